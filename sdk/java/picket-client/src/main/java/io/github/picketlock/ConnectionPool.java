package io.github.picketlock;

import java.net.ProxySelector;
import java.net.http.HttpClient;
import java.time.Duration;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;

/**
 * One HttpClient and its open requests. HttpClient cannot be asked for a fresh connection, so the client gets one by
 * replacing the whole pool.
 *
 * <p>It always speaks HTTP/1.1. HttpClient would use HTTP/2 only over TLS, and there on one connection, where a renewal
 * could wait behind other calls or be refused for a proxy's limit on streams.
 */
final class ConnectionPool {
    private static final Duration CONNECT_TIMEOUT = Duration.ofSeconds(5);
    private static final Pattern CLIENT_NUMBER = Pattern.compile("\\((\\d+)\\)$");

    final HttpClient http;
    final Set<Exchange> open = new HashSet<>();
    final long createdAt = Clock.now();
    /** A reply has arrived, so the pool may keep an idle connection. */
    boolean used;

    private final Thread selector;

    ConnectionPool(SSLContext tls, ProxySelector proxy, Executor executor) {
        http = HttpClient.newBuilder()
                .version(HttpClient.Version.HTTP_1_1)
                .followRedirects(HttpClient.Redirect.NEVER)
                .connectTimeout(CONNECT_TIMEOUT)
                .sslContext(tls)
                .proxy(proxy)
                .executor(executor)
                .build();
        selector = http instanceof AutoCloseable ? null : findSelector();
    }

    /** Closes the connections, and ends HttpClient's thread. */
    void close() {
        if (selector != null) {
            selector.interrupt();
        } else if (http instanceof AutoCloseable) {
            try {
                HttpClient.class.getMethod("shutdownNow").invoke(http);
            } catch (ReflectiveOperationException e) {
                throw new IllegalStateException("HttpClient has close but no shutdownNow", e);
            }
        }
    }

    /**
     * Before Java 21 an HttpClient cannot be closed, and keeps its thread and sockets until it is garbage collected.
     * But it shuts down if that thread is interrupted, and the thread's name has the number that ends the client's
     * toString.
     */
    private Thread findSelector() {
        Matcher number = CLIENT_NUMBER.matcher(http.toString());
        String name = number.find() ? "HttpClient-" + number.group(1) + "-SelectorManager" : null;
        var threads = new Thread[Thread.activeCount() * 2];
        for (int i = Thread.enumerate(threads) - 1; i >= 0; i--) {
            if (threads[i].getName().equals(name)) {
                return threads[i];
            }
        }
        return null;
    }
}
