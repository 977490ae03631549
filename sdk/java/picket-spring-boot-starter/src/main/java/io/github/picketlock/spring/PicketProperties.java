package io.github.picketlock.spring;

import io.github.picketlock.PicketBuilder;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.StringUtils;

/**
 * The picket.* properties. One that is not set leaves the client's default.
 *
 * @param endpoints The nodes of the cluster, or the proxies before them, each as HOST, HOST:PORT or a URL.
 * @param sessionTtl How long locks outlast a crash of the application. The default is 10s.
 * @param timeout How long a call keeps trying while no quorum answers. Time in a lock's queue does not count.
 * @param label The text that shows who holds a lock. The default names the program and its host.
 * @param cluster The id of the only cluster that the client may use.
 * @param apiKey The API key.
 * @param apiKeyFile A file with the API key, which is read again when it changes.
 * @param caFile A PEM file of the authorities to trust, which is read again when it changes.
 * @param sslBundle The name of an SSL bundle to use in place of a CA file.
 * @param healthTimeout How long the health indicator waits for a quorum.
 * @param lockRegistry The settings of the LockRegistry for Spring Integration.
 */
@ConfigurationProperties("picket")
record PicketProperties(
        @DefaultValue List<String> endpoints,
        Duration sessionTtl,
        Duration timeout,
        String label,
        String cluster,
        String apiKey,
        String apiKeyFile,
        String caFile,
        String sslBundle,
        @DefaultValue("3s") Duration healthTimeout,
        @DefaultValue Registry lockRegistry) {

    /**
     * The settings of the LockRegistry.
     *
     * @param prefix What comes before each key in the name of its lock.
     * @param ttl Gives each lock a lease of its own, which renewLock can change. By default locks are on the session.
     */
    record Registry(@DefaultValue("") String prefix, Duration ttl) {}

    PicketProperties {
        if (StringUtils.hasText(apiKey) && StringUtils.hasText(apiKeyFile)) {
            throw new IllegalArgumentException("set picket.api-key or picket.api-key-file, not both");
        }
        if (StringUtils.hasText(caFile) && StringUtils.hasText(sslBundle)) {
            throw new IllegalArgumentException("set picket.ca-file or picket.ssl-bundle, not both");
        }
    }

    /** Applies the settings that need no other bean. */
    void applyTo(PicketBuilder builder) {
        given(String.join(",", endpoints)).ifPresent(builder::endpoints);
        Optional.ofNullable(sessionTtl).ifPresent(builder::sessionTtl);
        Optional.ofNullable(timeout).ifPresent(builder::timeout);
        given(label).ifPresent(builder::label);
        given(cluster).ifPresent(builder::cluster);
        given(apiKey).ifPresent(builder::apiKey);
        given(apiKeyFile).map(Path::of).ifPresent(builder::apiKeyFile);
        given(caFile).map(Path::of).ifPresent(builder::caFile);
    }

    /** A blank property, as from a placeholder with an empty default, counts as not set. */
    static Optional<String> given(String property) {
        return Optional.ofNullable(property).filter(StringUtils::hasText).map(String::strip);
    }

    /** Leaves out the key. */
    @Override
    public String toString() {
        return "PicketProperties" + endpoints;
    }
}
