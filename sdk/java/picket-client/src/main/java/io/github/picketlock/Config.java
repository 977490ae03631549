package io.github.picketlock;

import java.net.InetAddress;
import java.net.ProxySelector;
import java.net.UnknownHostException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import javax.net.ssl.SSLContext;

/** A client's checked settings. Those from timeout to sslContext are null if they were not given. */
record Config(
        List<Endpoint> endpoints,
        Duration sessionTtl,
        String label,
        Duration timeout,
        String cluster,
        String apiKey,
        Path apiKeyFile,
        Path caFile,
        SSLContext sslContext,
        ProxySelector proxySelector,
        Resolver resolver) {

    /** Looks up all the addresses of a name. */
    interface Resolver {
        InetAddress[] resolve(String name) throws UnknownHostException;
    }

    /** Leaves out the key. */
    @Override
    public String toString() {
        return endpoints.toString();
    }
}
