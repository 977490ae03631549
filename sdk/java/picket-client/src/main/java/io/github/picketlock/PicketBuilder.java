package io.github.picketlock;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ProxySelector;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collection;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import javax.net.ssl.SSLContext;

/**
 * The settings of a client. The endpoints, the cluster, the key and the CA file default to the environment variables
 * that the {@code picket} command reads.
 */
public final class PicketBuilder {
    private final Map<String, String> environment;
    private String endpoints;
    private Duration sessionTtl = Duration.ofSeconds(10);
    private Duration timeout;
    private String label;
    private String cluster;
    private String apiKey;
    private Path apiKeyFile;
    private Path caFile;
    private SSLContext sslContext;
    private ProxySelector proxySelector;
    private Config.Resolver resolver = InetAddress::getAllByName;

    PicketBuilder(Map<String, String> environment) {
        this.environment = environment;
    }

    /**
     * Sets the nodes of the cluster, or the proxies before them, separated by commas. Each is {@code HOST},
     * {@code HOST:PORT} or a URL, which may have a path. A bare host means port 7400. The default is
     * {@code PICKET_ENDPOINTS}, or else {@code 127.0.0.1:7400}.
     */
    public PicketBuilder endpoints(String commaSeparated) {
        endpoints = Objects.requireNonNull(commaSeparated, "endpoints");
        return this;
    }

    /** As {@link #endpoints(String)}. */
    public PicketBuilder endpoints(Collection<String> list) {
        return endpoints(String.join(",", list));
    }

    /**
     * Sets the length of the session's lease, from 500 ms to 7 days. Locks outlast a crashed client for this long, and
     * survive an outage of about half of it. The default is 10 s.
     */
    public PicketBuilder sessionTtl(Duration ttl) {
        sessionTtl = Arguments.ttl(ttl);
        return this;
    }

    /**
     * Sets how long a call keeps trying while no quorum answers, before it throws {@link PicketUnavailableException}.
     * Time in a lock's queue does not count. By default a call with no wait tries for 15 s, a timed wait until 5 s
     * after its end, and a wait with no time limit for ever.
     */
    public PicketBuilder timeout(Duration outage) {
        Arguments.require(outage.compareTo(Duration.ZERO) > 0, "timeout must be positive");
        timeout = outage;
        return this;
    }

    /** Sets the text, of up to 256 bytes, that shows who holds a lock. The default names the program and its host. */
    public PicketBuilder label(String text) {
        label = Arguments.label(text);
        return this;
    }

    /**
     * Pins the cluster's id, which {@code picket status} shows, so that the client never uses another cluster. The
     * default is {@code PICKET_CLUSTER}, or else the cluster that most endpoints belong to.
     */
    public PicketBuilder cluster(String id) {
        cluster = checkCluster(id);
        return this;
    }

    /** Sets the API key, in place of a key file. The default is {@code PICKET_API_KEY}. */
    public PicketBuilder apiKey(String key) {
        apiKey = Credentials.checkKey(key);
        apiKeyFile = null;
        return this;
    }

    /** Reads the API key from a file, and again when it changes. The default is {@code PICKET_API_KEY_FILE}. */
    public PicketBuilder apiKeyFile(Path file) {
        apiKeyFile = Objects.requireNonNull(file, "file");
        apiKey = null;
        return this;
    }

    /**
     * Trusts only the authorities in a PEM file, which is read again when it changes. This makes {@code https} the
     * scheme of bare endpoints. The default is {@code PICKET_CA_FILE}, or else the JVM's trust store.
     */
    public PicketBuilder caFile(Path file) {
        caFile = Objects.requireNonNull(file, "file");
        sslContext = null;
        return this;
    }

    /**
     * Uses a TLS context in place of a CA file, as for a client certificate. Bare endpoints then mean {@code https}.
     */
    public PicketBuilder sslContext(SSLContext context) {
        sslContext = Objects.requireNonNull(context, "context");
        caFile = null;
        return this;
    }

    /**
     * Chooses forward proxies. By default {@code https} endpoints follow {@code HTTPS_PROXY} and {@code NO_PROXY}, or
     * else the JVM's settings, and {@code http} endpoints are reached directly.
     */
    public PicketBuilder proxySelector(ProxySelector selector) {
        proxySelector = Objects.requireNonNull(selector, "selector");
        return this;
    }

    PicketBuilder resolver(Config.Resolver names) {
        resolver = names;
        return this;
    }

    /**
     * Returns the client. It contacts no node yet, so a program can start while the cluster is down.
     *
     * @throws IllegalArgumentException if an endpoint, a file or an environment variable cannot be used
     */
    public Picket connect() {
        return new Picket(config());
    }

    Config config() {
        String key = apiKey;
        Path keyFile = apiKeyFile;
        if (key == null && keyFile == null) {
            key = variable("PICKET_API_KEY", Credentials::checkKey);
            keyFile = variable("PICKET_API_KEY_FILE", Path::of);
            Arguments.require(key == null || keyFile == null, "set PICKET_API_KEY or PICKET_API_KEY_FILE, not both");
        }
        Path authorities = caFile != null || sslContext != null ? caFile : variable("PICKET_CA_FILE", Path::of);
        String list = endpoints != null ? endpoints : variable("PICKET_ENDPOINTS", text -> text);
        return new Config(
                Endpoint.parseAll(list != null ? list : "127.0.0.1", authorities != null || sslContext != null),
                sessionTtl,
                label != null ? label : defaultLabel(),
                timeout,
                cluster != null ? cluster : variable("PICKET_CLUSTER", PicketBuilder::checkCluster),
                key,
                keyFile,
                authorities,
                sslContext,
                proxySelector != null ? proxySelector : new EnvironmentProxy(environment),
                resolver);
    }

    /** Returns null if the variable is unset or blank. */
    private <T> T variable(String name, Function<String, T> parse) {
        String text = Arguments.trim(environment.getOrDefault(name, ""));
        return text.isEmpty() ? null : parse.apply(text);
    }

    private static String checkCluster(String text) {
        String id = Arguments.trim(text);
        Arguments.require(ClusterIdentity.isWellFormed(id), "the cluster must be an id as `picket status` shows it");
        return id;
    }

    /** Names the main class or jar without its arguments, which may hold secrets. */
    private String defaultLabel() {
        String program = System.getProperty("sun.java.command", "java").split(" ", 2)[0];
        String shortName =
                program.replaceFirst("\\.jar$", "").replaceFirst(program.endsWith(".jar") ? ".*[/\\\\]" : ".*\\.", "");
        return Arguments.fitLabel(
                shortName + "@" + hostName() + " pid " + ProcessHandle.current().pid());
    }

    /** InetAddress.getLocalHost would ask DNS, which can take seconds. */
    private String hostName() {
        try {
            return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip();
        } catch (IOException notLinux) {
            return environment.getOrDefault("HOSTNAME", environment.getOrDefault("COMPUTERNAME", "localhost"));
        }
    }
}
