package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.io.IOException;
import java.util.List;

/**
 * Chooses the target for calls: a ready node of the client's cluster, and the leader if an endpoint leads to it.
 *
 * <p>It acts on the outcomes of calls, and of the {@link Monitor}'s probes. Every call is safe to send again after a
 * move.
 */
final class Router {
    /** How long a target that failed a call is passed over, though it leads and answers probes. */
    private static final long FAILED_LEADER_PAUSE = 10 * SECOND;

    final ClusterIdentity identity;
    final Monitor monitor;

    private final Client client;
    private final Dispatcher dispatcher;
    private final Transport transport;
    private final Targets targets;
    private final Prober prober;

    private Target current;
    private long outageSince = NEVER;
    private volatile Throwable lastFailure;
    private long highestTerm;
    private Json probeDenial;
    private int hedges;

    Router(Client client, Dispatcher dispatcher, Transport transport) {
        this.client = client;
        this.dispatcher = dispatcher;
        this.transport = transport;
        Config config = client.config;
        identity = new ClusterIdentity(config.endpoints(), config.cluster(), client.log);
        targets = new Targets(config, transport);
        prober = new Prober(transport, identity, this::onProbe);
        monitor = new Monitor(client, dispatcher, this, targets, prober);
        current = targets.all().get(0);
    }

    /** Returns null while the client has no cluster id. */
    Target current() {
        return identity.id() == null ? null : current;
    }

    /** Returns the target for a renewal that is late or was refused: each usable one in turn. */
    Target hedgeTarget() {
        List<Target> usable = targets.configuredAfter(current).stream()
                .filter(target -> target.ready && !target.stray && target != current)
                .toList();
        int turn = Math.floorMod(hedges++, usable.size() + 1);
        return turn < usable.size() ? usable.get(turn) : current;
    }

    /** Returns when the present outage began, or NEVER. */
    long outageSince() {
        return outageSince;
    }

    /** Returns the last failure since the cluster last answered a call, or null. Any thread may call it. */
    Throwable lastFailure() {
        return lastFailure;
    }

    /** Begins a new search for the cluster's id. */
    void beginRound() {
        identity.beginRound();
        probeDenial = null;
    }

    /**
     * Takes in a reply's head. Returns false if the reply is from another cluster, so that nothing in it may be used.
     */
    boolean accept(Exchange exchange) {
        Exchange.Head head = exchange.head;
        // An older node names no cluster, but gives a 200 only if the id that was sent is its own.
        String named = head.cluster().isEmpty() && head.status() == Exchange.OK ? exchange.sentCluster : head.cluster();
        return accept(exchange, named == null ? "" : named);
    }

    private boolean accept(Exchange exchange, String cluster) {
        Target target = exchange.target;
        target.untrusted = false;
        if (!cluster.isEmpty()) {
            if (!target.isLearned() && ClusterIdentity.isWellFormed(cluster)) {
                identity.recordVote(target.configured, cluster, exchange.pool);
            }
            target.stray = identity.id() != null && !cluster.equals(identity.id());
            if (target.stray) {
                exchange.failure =
                        new IOException(target + " belongs to the cluster " + cluster + ", not " + identity.id());
                return false;
            }
        }
        String node = exchange.head.node();
        if (!node.isEmpty()) {
            target.balanced |= !target.node.isEmpty() && !target.node.equals(node);
            target.node = node;
            target.leader = exchange.head.leader();
        }
        return true;
    }

    /** Notes that the cluster has answered a call. */
    void onAnswer(Target target) {
        target.heardAt = Clock.now();
        target.probedSince = NEVER;
        target.ready = true;
        outageSince = NEVER;
        lastFailure = null;
    }

    /** Notes why a call must be repeated, where the target is not at fault. */
    void onDelay(Throwable cause) {
        lastFailure = cause;
    }

    /** Notes that a target failed a call, or has no quorum. */
    void onCallFailure(Target target, Throwable cause) {
        target.callFailedAt = Clock.now();
        onFailure(target, cause);
    }

    /** Notes a refused certificate. If no endpoint has a good one, no wait will help, so the open calls fail now. */
    void onUntrusted(Target target, Throwable cause) {
        target.untrusted = true;
        List<Target> configured = targets.configuredAfter(target);
        if (client.config.endpoints().stream()
                        .allMatch(endpoint ->
                                configured.stream().anyMatch(t -> t.untrusted && endpoint.equals(t.configured)))
                && configured.stream().noneMatch(t -> t.ready && !t.untrusted)) {
            configured.forEach(t -> t.untrusted = false);
            dispatcher.failAll(cause, null);
        }
    }

    private void onFailure(Target target, Throwable cause) {
        client.log.debug("Picket request failed: " + cause.getMessage());
        target.ready = false;
        target.verified = false;
        if (!target.isLearned()) {
            targets.lookUp(target.configured);
        }
        if (target == current) {
            noteOutage(cause);
            List<Target> next = targets.configuredAfter(current);
            moveTo(next.stream()
                    .filter(other -> other.ready)
                    .findFirst()
                    .or(() -> next.stream().filter(other -> !other.stray).findFirst())
                    .orElse(next.get(0)));
        }
    }

    void noteOutage(Throwable cause) {
        outageSince = Math.min(outageSince, Clock.now());
        lastFailure = cause;
    }

    private void moveTo(Target target) {
        if (target != current) {
            current = target;
            current.probedSince = NEVER;
            monitor.restartSilence();
            dispatcher.resendAll();
        }
    }

    private void onProbe(Exchange exchange, Json status) {
        Target target = exchange.target;
        if (exchange.failure == null && status == null && exchange.refusal == null) {
            exchange.failure = new IOException(target + " answered, but not as Picket does");
        }
        if (exchange.failure == null) {
            String named = exchange.head.cluster();
            accept(exchange, named.isEmpty() && status != null ? status.text("cluster") : named);
        }
        if (exchange.usedOldCredentials() && status == null) {
            prober.probe(target);
            return;
        }
        if (!target.isLearned()) {
            identity.recordAbstention(target.configured);
        }
        if (exchange.failure != null) {
            onProbeFailure(exchange);
        } else if (status != null) {
            onStatus(target, status);
        } else {
            target.heardAt = Clock.now();
            if (Outcome.isDenial(exchange.refusal) && exchange.head.cluster().isEmpty()) {
                probeDenial = exchange.refusal;
                identity.recordDenialWithoutId();
            }
        }
        decideIdentity();
    }

    private void onProbeFailure(Exchange exchange) {
        Target target = exchange.target;
        if (target.heardAt > exchange.sentAt && !target.stray) {
            target.probedSince = NEVER; // a balancer sent the probe to a bad node, and later requests to good ones
            return;
        }
        if (target == current && exchange.timedOut) {
            transport.useFreshConnections();
        }
        onFailure(target, exchange.failure);
        if (identity.id() == null) {
            lastFailure = exchange.failure;
        }
        if (exchange.failedOnCertificate()) {
            onUntrusted(target, exchange.failure);
        }
    }

    private void onStatus(Target target, Json status) {
        target.heardAt = target.statusAt = Clock.now();
        target.ready = status.flag("ready");
        if (identity.id() == null) {
            target.statusAt = 0; // ask again once the id is known: this may be a stray
            return;
        }
        if (!target.ready) {
            if (target == current) {
                noteOutage(new IOException(target + " has no leader, or has not caught up with one"));
            }
            return;
        }
        targets.learn(target, status.list("members", Json.class));
        long term = status.number("term", 0);
        highestTerm = Math.max(highestTerm, term);
        boolean isBetter = term == highestTerm
                && target.node.equals(target.leader)
                && (!target.node.equals(current.node) || current.isLearned())
                && !target.isLearned()
                && !target.balanced
                && !target.callFailedWithin(FAILED_LEADER_PAUSE);
        if (isBetter || monitor.isSuspect(current) && !target.callFailedWithin(SECOND)) {
            moveTo(target);
        }
        if (target == current) {
            outageSince = NEVER;
        }
    }

    void decideIdentity() {
        String old = identity.id();
        if (identity.decide()) {
            onNewIdentity(old);
        } else if (old == null && identity.isRoundOver() && identity.isSplit()) {
            lastFailure = new IOException("the endpoints belong to different clusters: " + identity.describeVotes()
                    + "; correct the list, or pin the cluster's id");
            if (identity.haveAllVoted()) {
                dispatcher.failAll(lastFailure, null);
            }
        } else if (old == null && identity.isRoundOver() && probeDenial != null) {
            dispatcher.failAll(null, probeDenial); // an older node names its cluster only to a good key
            probeDenial = null;
        }
    }

    private void onNewIdentity(String old) {
        highestTerm = 0;
        targets.forgetMembers();
        for (Target target : targets.all()) {
            target.stray = identity.namesAnother(target.configured);
            target.ready &= !target.stray;
        }
        if (old != null) {
            client.onClusterChange(old, identity.id());
        }
        List<Target> usable =
                targets.all().stream().filter(target -> !target.stray).toList();
        moveTo(usable.stream()
                .filter(target -> target.ready && target.node.equals(target.leader))
                .findFirst()
                .or(() -> usable.stream().filter(target -> target.ready).findFirst())
                .orElse(usable.get(0)));
        prober.probe(current);
    }
}
