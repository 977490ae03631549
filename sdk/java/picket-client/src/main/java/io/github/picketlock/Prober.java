package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;

/** Asks targets for their status, one probe at a time for each. */
final class Prober {
    private static final long TIMEOUT = 2 * SECOND;
    /** The first requests of a JVM load the HTTP and TLS classes, which takes seconds on a busy machine. */
    private static final long FIRST_TIMEOUT = 6 * SECOND;

    private static final int UNAVAILABLE = 503;

    private final Transport transport;
    private final ClusterIdentity identity;
    private final BiConsumer<Exchange, Json> onResult;
    private final Set<Target> probing = new HashSet<>();

    /** onResult takes each probe's ended exchange, and the status or null. */
    Prober(Transport transport, ClusterIdentity identity, BiConsumer<Exchange, Json> onResult) {
        this.transport = transport;
        this.identity = identity;
        this.onResult = onResult;
    }

    void probe(Target target) {
        target.probedSince = Math.min(target.probedSince, Clock.now());
        if (probing.add(target)) {
            new Probe(target).send(identity.id());
        }
    }

    private final class Probe implements Exchange.Listener {
        private final Target target;
        private final boolean verifying;
        private final EventLoop.Timer timeout = transport.loop.timer(() -> this.exchange.timeOut());
        private Exchange exchange;
        private Json status;

        Probe(Target target) {
            this.target = target;
            verifying = target.isLearned() && !target.verified;
        }

        void send(String cluster) {
            // A member's address may lead somewhere else from this host, so it gets no key until it has shown its name.
            exchange = transport.get(target, verifying ? "/readyz" : "/v1/status", cluster, !verifying, this);
            timeout.set(Clock.now() + (target.heardAt == 0 ? FIRST_TIMEOUT : TIMEOUT));
        }

        @Override
        public void onObjects(Exchange from, List<Json> objects) {
            status = objects.size() == 1 && objects.get(0).has("state") ? objects.get(0) : null;
        }

        @Override
        public void onEnd(Exchange from) {
            timeout.cancel();
            Exchange.Head head = exchange.head;
            if (!verifying
                    && exchange.refusal != null
                    && head.status() == UNAVAILABLE
                    && head.cluster().isEmpty()
                    && exchange.sentCluster != null) {
                send(null); // an older node refuses another cluster's id without naming its own
                return;
            }
            probing.remove(target);
            if (exchange.failure == null) {
                target.probedSince = NEVER;
            }
            if (!verifying) {
                onResult.accept(exchange, exchange.failure == null ? status : null);
            } else if (exchange.failure == null
                    && head.node().equals(target.member)
                    && (head.cluster().isEmpty() || head.cluster().equals(identity.id()))) {
                target.verified = true;
                probe(target);
            }
        }
    }
}
