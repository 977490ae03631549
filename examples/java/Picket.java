import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/**
 * A Picket client in one file, for Java 17 or later. Copy it into your project. Threads may share one.
 *
 * <pre>{@code
 * var picket = new Picket(List.of("10.0.0.1:7400", "10.0.0.2:7400", "10.0.0.3:7400"));
 * try (var lock = picket.lock("stock/42", Duration.ofSeconds(10), Duration.ofMinutes(1), "worker 3")) {
 *     for (var item : work) {
 *         lock.check();                      // throws LockLost
 *         store.write(item, lock.token());   // the store refuses an old token
 *     }
 * }
 * }</pre>
 */
public final class Picket {
    /** One node's time to answer. A waiter keeps its place for 5 s with no request open. */
    private static final long ATTEMPT_MS = 3000;
    /** The most time to look for a quorum beyond the wait, and to release. */
    private static final long PATIENCE_MS = 10_000;

    /** A failure. Its code is the API's, such as "invalid" or "forbidden". */
    @SuppressWarnings("serial")
    public static class Failure extends Exception {
        public final String code;

        Failure(String code, String message) {
            super(message);
            this.code = code;
        }
    }

    /** Somebody else kept the lock for the whole wait. */
    @SuppressWarnings("serial")
    public static final class Busy extends Failure {
        Busy(String message) { super("busy", message); }
    }

    /** No node with a quorum answered in time. */
    @SuppressWarnings("serial")
    public static final class Unavailable extends Failure {
        Unavailable(String message) { super("unavailable", message); }
    }

    /** The lock may have another holder, so the work was not protected. */
    @SuppressWarnings("serial")
    public static final class LockLost extends Failure {
        LockLost(String message) { super("ended", message); }
    }

    private record Reply(int status, String json, long sent) {}

    private final List<String> nodes;
    private final String apiKey;
    private final SSLSocketFactory tls;
    private final String cluster;
    private volatile int current;

    /** Each endpoint is HOST:PORT or a URL. */
    public Picket(List<String> endpoints) {
        this(endpoints, null, null);
    }

    /** apiKey and tls may be null. With tls, HOST:PORT means HTTPS; see {@link #trust}. */
    public Picket(List<String> endpoints, String apiKey, SSLSocketFactory tls) {
        this(endpoints, apiKey, tls, null);
    }

    /** cluster is the cluster's id, or null. With it, a node of another cluster refuses each call. */
    public Picket(List<String> endpoints, String apiKey, SSLSocketFactory tls, String cluster) {
        String scheme = tls == null ? "http://" : "https://";
        this.nodes = endpoints.stream().map(String::strip).filter(e -> !e.isEmpty())
            .map(e -> (e.contains("://") ? e : scheme + e.replaceFirst("^(\\[.*]|[^:/]+)(?=/|$)", "$0:7400")))
            .map(e -> e.replaceAll("/+$", "")).toList();
        if (nodes.isEmpty() || !nodes.stream().allMatch(node -> node.matches("https?://\\S+"))) {
            throw new IllegalArgumentException("endpoints must be a list such as [127.0.0.1:7400]");
        }
        this.apiKey = apiKey == null ? "" : apiKey.strip();
        this.tls = tls;
        this.cluster = cluster == null ? "" : cluster.strip();
    }

    /** Returns sockets that trust the certificates of a PEM file, and no others. */
    public static SSLSocketFactory trust(Path caFile) throws IOException, GeneralSecurityException {
        KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
        roots.load(null, null);
        try (InputStream in = Files.newInputStream(caFile)) {
            for (Certificate root : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                roots.setCertificateEntry("root" + roots.size(), root);
            }
        }
        var managers = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        managers.init(roots);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, managers.getTrustManagers(), null);
        return context.getSocketFactory();
    }

    /** Takes an exclusive lock, and renews it until it is closed. A wait of zero tries once. */
    public Lock lock(String name, Duration ttl, Duration wait, String label) throws Failure, InterruptedException {
        long waitUntil = now() + wait.toMillis();
        long giveUp = waitUntil + Math.min(ttl.toMillis(), PATIENCE_MS);
        while (true) {
            Lock lock = new Lock(name, ttl.toMillis());
            Supplier<String> body = () -> "{\"id\":" + quote(lock.id) + ",\"lock\":" + quote(name) + ",\"label\":" + quote(label)
                + ",\"ttl_ms\":" + lock.ttl + ",\"wait_ms\":" + Math.max(0, waitUntil - now()) + "}";
            try {
                lock.extend(call("acquire", body, giveUp, ATTEMPT_MS));
                // A late or repeated reply may leave little of the lease.
                while (now() >= lock.safeUntil - lock.ttl / 3) {
                    lock.extend(lock.ask("renew", giveUp));
                }
                // The watch has its own thread, since a call can block past its timeout.
                lock.start(lock::keepRenewing);
                lock.start(lock::watch);
                return lock;
            } catch (Unavailable | InterruptedException e) {
                lock.release(1000); // a grant's reply may have been lost
                throw e;
            } catch (Failure e) {
                // A claim that ended before it could be used is tried anew.
                if (!e.code.equals("ended")) throw e;
            }
        }
    }

    /** A held lock. Java cannot stop your work for you: call check, or act on lost. */
    public final class Lock implements AutoCloseable {
        private final String id = UUID.randomUUID().toString();
        private final String name;
        private final long ttl;
        private final CompletableFuture<String> lost = new CompletableFuture<>();
        private final CountDownLatch closed = new CountDownLatch(1);
        private volatile long token, safeUntil, renewAt;

        private Lock(String name, long ttl) {
            this.name = name;
            this.ttl = ttl;
        }

        /** Returns the fencing token, to be sent with each use of the resource. */
        public long token() { return token; }

        /** Completes, with the cause, if the lock is lost before it is closed. */
        public CompletionStage<String> lost() { return lost.minimalCompletionStage(); }

        /** Throws unless the lock is safe at this moment. */
        public void check() throws LockLost {
            if (closed.getCount() == 0) throw new LockLost(name + " was released");
            if (left() <= 0) throw new LockLost(lost.join());
        }

        /** Releases the lock, and throws if it had been lost. A second call does nothing. */
        @Override
        public synchronized void close() throws LockLost {
            if (closed.getCount() == 0) return;
            long left = left();
            closed.countDown();
            String refusal = release(Math.min(Math.max(left, 1000), PATIENCE_MS));
            if (left <= 0) throw new LockLost(lost.join());
            if (refusal != null) throw new LockLost("lost " + name + ": " + refusal);
        }

        private long left() {
            long left = safeUntil - now();
            if (left <= 0) lose("its lease ran out before it could be renewed");
            return lost.isDone() ? 0 : left;
        }

        private void lose(String why) {
            lost.complete("lost " + name + ": " + why);
        }

        private void extend(Reply reply) {
            token = Long.parseLong(field(reply.json, "token"));
            // The lease counts from sending: the reply may have been long on its way. A tenth
            // comes off, for clock drift and to give the work time to stop.
            long lease = Long.parseLong(field(reply.json, "lease_ms"));
            safeUntil = reply.sent + lease - Math.max(ttl, lease) / 10;
            renewAt = reply.sent + lease - ttl * 2 / 3;
        }

        private Reply ask(String route, long giveUp) throws Failure, InterruptedException {
            // A silent node must leave time to try the others.
            return call(route, () -> "{\"id\":" + quote(id) + "}", giveUp, Math.min(ATTEMPT_MS, ttl / 5));
        }

        private interface Task {
            void run() throws Failure, InterruptedException;
        }

        private void start(Task task) {
            Thread thread = new Thread(() -> {
                try {
                    task.run();
                } catch (Failure | InterruptedException e) {
                    if (closed.getCount() > 0) lose(e.getMessage());
                }
            }, "picket " + name);
            thread.setDaemon(true);
            thread.start();
        }

        private void keepRenewing() throws Failure, InterruptedException {
            while (!closed.await(renewAt - now(), MILLISECONDS) && left() > 0) {
                extend(ask("renew", safeUntil));
            }
        }

        private void watch() throws InterruptedException {
            long left = left();
            while (left > 0 && !closed.await(left, MILLISECONDS)) {
                left = left();
            }
        }

        /** Returns the refusal if the claim had ended, else null. One that cannot be released expires. */
        private String release(long patience) {
            boolean interrupted = Thread.interrupted(); // an interrupted worker must still let go
            try {
                ask("release", now() + patience);
            } catch (Failure e) {
                if (e.code.equals("ended")) return e.getMessage();
            } catch (InterruptedException e) {
                interrupted = true;
            } finally {
                if (interrupted) Thread.currentThread().interrupt();
            }
            return null;
        }
    }

    /** Tries the nodes in turn, until one gives a success or a refusal. */
    private Reply call(String route, Supplier<String> body, long giveUp, long timeout) throws Failure, InterruptedException {
        String failure = "no time was left";
        for (long left = giveUp - now(); left > 0; left = giveUp - now()) {
            int index = current;
            try {
                Reply reply = post(nodes.get(index) + "/v1/" + route, body.get(), (int) Math.min(timeout, left));
                if (reply.status == 200) return reply;
                String code = field(reply.json, "code"), message = field(reply.json, "message");
                if (code.equals("busy")) throw new Busy(message);
                if (reply.status < 500 && reply.status != 429) throw new Failure(code, message);
                failure = nodes.get(index) + ": " + message;
            } catch (IOException e) {
                failure = nodes.get(index) + ": " + e.getMessage();
            }
            current = (index + 1) % nodes.size();
            Thread.sleep(50);
        }
        throw new Unavailable("no quorum within reach (" + failure + ")");
    }

    private Reply post(String url, String body, int timeout) throws IOException {
        long sent = now();
        var http = (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
        if (tls != null && http instanceof HttpsURLConnection https) https.setSSLSocketFactory(tls);
        if (!apiKey.isEmpty()) http.setRequestProperty("Authorization", "Bearer " + apiKey);
        if (!cluster.isEmpty()) http.setRequestProperty("Picket-Cluster", cluster);
        http.setRequestProperty("Content-Type", "application/json");
        http.setInstanceFollowRedirects(false);
        http.setConnectTimeout(timeout);
        http.setReadTimeout(timeout);
        http.setDoOutput(true);
        try {
            http.getOutputStream().write(body.getBytes(UTF_8));
            int status = http.getResponseCode();
            InputStream in = status < 400 ? http.getInputStream() : http.getErrorStream();
            String json = in == null ? "" : new String(in.readAllBytes(), UTF_8).strip();
            if (!json.endsWith("}")) throw new IOException("status " + status + ", with no whole JSON reply");
            return new Reply(status, json, sent);
        } finally {
            http.disconnect();
        }
    }

    private static long now() {
        return System.nanoTime() / 1_000_000;
    }

    private static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            boolean plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
            json.append(plain ? String.valueOf(c) : String.format("\\u%04x", (int) c));
        }
        return json.append('"').toString();
    }

    /** Returns the first field of that name. Users' text cannot pass for one, as its quotes are escaped. */
    private static String field(String json, String name) {
        Matcher value = Pattern.compile("[{,]\"" + name + "\":(?:(\\d+)|\"((?:[^\"\\\\]++|\\\\.)*+)\")").matcher(json);
        if (!value.find()) return "";
        return value.group(1) != null ? value.group(1) : value.group(2).replaceAll("\\\\([\"\\\\])", "$1");
    }
}
