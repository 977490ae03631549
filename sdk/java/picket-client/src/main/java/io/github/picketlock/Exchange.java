package io.github.picketlock;

import com.fasterxml.jackson.core.JsonProcessingException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.http.HttpConnectTimeoutException;
import java.net.http.HttpHeaders;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.channels.UnresolvedAddressException;
import java.security.cert.CertificateException;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import javax.net.ssl.SSLHandshakeException;

/** One HTTP request and its reply. The listener is called on the event loop, and never after {@link #abort}. */
final class Exchange {
    static final int OK = 200;
    static final int UNAUTHENTICATED = 401;

    interface Listener {
        /** Takes the objects of a reply with the status 200, as they arrive. */
        void onObjects(Exchange exchange, List<Json> objects);

        /** Is called once. The exchange then has a refusal, a failure, or neither if a 200 reply was complete. */
        void onEnd(Exchange exchange);
    }

    /** A reply's status and headers. An absent header is empty. */
    record Head(int status, String node, String leader, String cluster) {}

    final Target target;
    final ConnectionPool pool;
    /** The cluster's id that was sent, or null. */
    final String sentCluster;

    final long sentAt = Clock.now();
    /** When the last bytes arrived. */
    long heardAt = sentAt;
    /** Null until a reply begins. */
    volatile Head head;
    /** The error with which Picket refused the whole request, or null. */
    Json refusal;
    /** Why there is no complete reply from Picket, or null. */
    IOException failure;

    boolean timedOut;

    private final Transport transport;
    private final Listener listener;
    private final int credentialsVersion;
    private volatile CompletableFuture<?> response;
    private boolean ended;

    Exchange(Transport transport, ConnectionPool pool, Target target, String sentCluster, Listener listener) {
        this.transport = transport;
        this.pool = pool;
        this.target = target;
        this.sentCluster = sentCluster;
        this.listener = listener;
        credentialsVersion = transport.credentials.version();
    }

    void start(HttpRequest request) {
        boolean batch = request.method().equals("POST");
        try {
            response = pool.http.sendAsync(request, reply -> read(reply, batch));
        } catch (RuntimeException e) {
            response = CompletableFuture.failedFuture(e);
        }
        // The future completes on the common pool, which the application may keep busy. So answers do not depend on it.
        response.whenComplete((reply, error) -> {
            if (error != null) {
                postEnd(Futures.unwrap(error));
            }
        });
    }

    /** Closes the connection. */
    void abort() {
        if (!ended) {
            response.cancel(true);
            finish();
        }
    }

    /** Closes the connection, and tells the listener that no answer came. */
    void timeOut() {
        if (!ended) {
            abort();
            timedOut = true;
            failure = new IOException(target + " does not answer");
            listener.onEnd(this);
        }
    }

    /** Returns whether the key or the authorities that this request used have been replaced since. */
    boolean usedOldCredentials() {
        return credentialsVersion != transport.credentials.version();
    }

    boolean failedOnCertificate() {
        return isCausedBy(failure, CertificateException.class);
    }

    /** Returns whether the request failed before any of it could be sent. */
    boolean failedToConnect() {
        return head == null
                && (failedOnCertificate()
                        || isCausedBy(failure, ConnectException.class)
                        || isCausedBy(failure, HttpConnectTimeoutException.class));
    }

    private HttpResponse.BodySubscriber<Void> read(HttpResponse.ResponseInfo reply, boolean batch) {
        HttpHeaders headers = reply.headers();
        head = new Head(
                reply.statusCode(),
                headers.firstValue("Picket-Node").orElse(""),
                headers.firstValue("Picket-Leader").orElse(""),
                headers.firstValue(Transport.CLUSTER_HEADER).orElse(""));
        return new ReplyReader(
                batch && head.status == OK, objects -> transport.loop.execute(() -> receive(objects)), this::onBodyEnd);
    }

    private void receive(List<Json> objects) {
        if (ended) {
            return;
        }
        heardAt = Clock.now();
        pool.used = true;
        if (head.status == OK) {
            listener.onObjects(this, objects);
        } else if (objects.size() == 1
                && !objects.get(0).object("error").text("code").isEmpty()) {
            refusal = objects.get(0).object("error");
        }
    }

    private void onBodyEnd(Throwable error) {
        // HttpClient would complete its future through CompletableFuture's default executor. With two cores or fewer,
        // that starts a thread for each request. A future that is complete already needs no such task.
        if (response != null) {
            response.complete(null);
        }
        postEnd(error);
    }

    private void postEnd(Throwable error) {
        boolean rejected =
                head != null ? head.status == UNAUTHENTICATED : isCausedBy(error, CertificateException.class);
        if (rejected && transport.credentials.hasFiles()) {
            transport.threads.runBlocking(() -> {
                transport.credentials.reload();
                transport.loop.execute(() -> end(error));
            });
        } else {
            transport.loop.execute(() -> end(error));
        }
    }

    private void end(Throwable error) {
        if (ended) {
            return;
        }
        finish();
        if (refusal == null && (error != null || head.status != OK)) {
            // A parser's exception quotes the reply, which may hold the ids of claims.
            failure =
                    new IOException(target + describe(error), error instanceof JsonProcessingException ? null : error);
        }
        listener.onEnd(this);
    }

    private void finish() {
        ended = true;
        pool.open.remove(this);
        transport.closeIfDrained(pool);
    }

    private String describe(Throwable error) {
        if (head != null && (head.status != OK || error instanceof JsonProcessingException)) {
            return " answered " + head.status + ", and not as Picket does";
        }
        if (isCausedBy(error, CertificateException.class)) {
            return " has a certificate that is not trusted: " + error.getMessage();
        }
        if (isCausedBy(error, UnresolvedAddressException.class)) {
            return " has a name that does not resolve";
        }
        if (isCausedBy(error, ConnectException.class)) {
            return " accepts no connection";
        }
        return (error instanceof SSLHandshakeException ? " failed the TLS handshake: " : " failed: ") + error;
    }

    private static boolean isCausedBy(Throwable error, Class<? extends Throwable> type) {
        return Stream.iterate(error, Objects::nonNull, Throwable::getCause).anyMatch(type::isInstance);
    }
}
