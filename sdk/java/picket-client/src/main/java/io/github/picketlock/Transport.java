package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.SECOND;

import java.net.URI;
import java.net.http.HttpRequest;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.net.ssl.SSLContext;

/** Sends HTTP requests, with the key and the cluster's id. It runs on the event loop. */
final class Transport {
    static final String CLUSTER_HEADER = "Picket-Cluster";

    /** How long a replaced pool's requests may still be answered. A node keeps a call for 3 s during an election. */
    private static final long RETIRED_POOL_GRACE = 4 * SECOND;

    private static final long MIN_POOL_AGE = 100 * MILLISECOND;
    private static final long RELOAD_INTERVAL = 500 * MILLISECOND;

    final EventLoop loop;
    final Threads threads;
    final Credentials credentials;
    /** For each HOST:PORT that the client resolved from a name, that name. */
    final Map<String, String> certificateNames = new ConcurrentHashMap<>();

    private final Config config;
    private final SSLContext tls;
    private final boolean usesTls;
    private final List<ConnectionPool> retired = new ArrayList<>();
    private final EventLoop.Timer reloadTimer;
    private ConnectionPool pool;
    /** The request that is being started needs a DNS lookup. */
    private boolean lookingUp;

    Transport(Config config, EventLoop loop, Threads threads, Log log) {
        this.config = config;
        this.loop = loop;
        this.threads = threads;
        credentials = new Credentials(config, log);
        tls = TlsContext.of(credentials::tls, certificateNames::get);
        usesTls = config.endpoints().stream().anyMatch(Endpoint::tls);
        pool = newPool();
        reloadTimer = loop.timer(this::reloadCredentials);
        if (credentials.hasFiles()) {
            loop.execute(this::scheduleReload);
        }
    }

    /** Sends a batch. The cluster's id is never null. */
    Exchange post(Target target, byte[] body, String cluster, Exchange.Listener listener) {
        var request = HttpRequest.newBuilder(target.batchUri)
                .header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofByteArray(body));
        return send(target, request, cluster, true, listener);
    }

    /** Sends a GET, with the cluster's id unless that is null. */
    Exchange get(Target target, String path, String cluster, boolean withKey, Exchange.Listener listener) {
        return send(target, HttpRequest.newBuilder(target.uri(path)), cluster, withKey, listener);
    }

    private Exchange send(
            Target target, HttpRequest.Builder request, String cluster, boolean withKey, Exchange.Listener listener) {
        // The exchange notes the credentials' version before the key is read, so that no change is missed.
        var exchange = new Exchange(this, pool, target, cluster, listener);
        String key = credentials.key();
        if (withKey && key != null) {
            request.header("Authorization", "Bearer " + key);
        }
        if (cluster != null) {
            request.header(CLUSTER_HEADER, cluster);
        }
        if (target.endpoint.tls() && config.proxySelector() instanceof EnvironmentProxy proxy) {
            String authorization = proxy.authorization(target.batchUri);
            if (authorization != null) {
                request.header("Proxy-Authorization", authorization);
            }
        }
        lookingUp = target.needsLookup || !(config.proxySelector() instanceof EnvironmentProxy);
        pool.open.add(exchange);
        exchange.start(request.build());
        lookingUp = false;
        return exchange;
    }

    /** This may block. */
    boolean isProxied(URI uri) {
        return config.proxySelector().select(uri).stream().anyMatch(proxy -> proxy.address() != null);
    }

    /** Makes later requests use fresh connections. After one has hung, the idle ones may lead to the same node. */
    void useFreshConnections() {
        if (!pool.used || Clock.now() - pool.createdAt < MIN_POOL_AGE) {
            return;
        }
        ConnectionPool old = pool;
        pool = newPool();
        retired.add(old);
        closeIfDrained(old);
        loop.timer(() -> List.copyOf(old.open).forEach(Exchange::timeOut)).set(Clock.now() + RETIRED_POOL_GRACE);
    }

    void closeIfDrained(ConnectionPool old) {
        if (old != pool && old.open.isEmpty() && retired.remove(old)) {
            old.close();
        }
    }

    void close() {
        reloadTimer.cancel();
        var pools = new ArrayList<>(retired);
        pools.add(pool);
        retired.clear();
        for (ConnectionPool each : pools) {
            List.copyOf(each.open).forEach(Exchange::abort);
            each.close();
        }
    }

    private ConnectionPool newPool() {
        return new ConnectionPool(tls, config.proxySelector(), this::runHttpTask);
    }

    /** A hand-off between threads costs more than HttpClient's small tasks, so only those that can be slow get one. */
    private void runHttpTask(Runnable task) {
        if (loop.isCurrentThread() && lookingUp) {
            threads.runBlocking(task);
        } else if (usesTls) {
            threads.runTls(task);
        } else {
            task.run();
        }
    }

    private void reloadCredentials() {
        threads.runBlocking(() -> {
            credentials.reload();
            loop.execute(this::scheduleReload);
        });
    }

    private void scheduleReload() {
        reloadTimer.set(Clock.now() + RELOAD_INTERVAL);
    }
}
