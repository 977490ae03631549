package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.io.IOException;
import java.util.List;

/**
 * Chooses the target for calls: a ready node of the client's cluster, and the leader if an endpoint leads to it.
 *
 * <p>A frozen node closes no connection, and a wait expects no answer. So while calls are open and the target is silent,
 * the router probes it. If the probe stalls too, it probes the others and moves. Every call is safe to send again.
 */
final class Router {
    private static final long TICK = 100 * MILLISECOND;
    private static final long IDLE_TICK = SECOND;
    /** The silence after which a target that has only old waits is probed. */
    private static final long PROBE_WAITS_AFTER = 400 * MILLISECOND;

    private static final long SEEK_LEADER_INTERVAL = 10 * SECOND;
    private static final long CHALLENGE_INTERVAL = 200 * MILLISECOND;

    final ClusterIdentity identity;

    private final Client client;
    private final Dispatcher dispatcher;
    private final Transport transport;
    private final Targets targets;
    private final Prober prober;
    private final EventLoop.Timer ticker;
    /** How long a probe may stall before any other ready target will do. */
    private final long stallLimit;

    private final long learnInterval;

    private Target current;
    private long busySince;
    private long outageSince = NEVER;
    private volatile Throwable lastFailure;
    private long highestTerm;
    private String soughtLeader = "";
    private long soughtAt;
    private long challengedAt;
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
        ticker = client.loop.timer(this::tick);
        long ttl = config.sessionTtl().toNanos();
        stallLimit = Math.min(SECOND, ttl / 6);
        learnInterval = Math.max(SECOND, Math.min(ttl / 10, 10 * SECOND));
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

    /** Begins to watch the target, since the first call after a pause has been made. */
    void onBusy() {
        long now = Clock.now();
        ticker.setNoLaterThan(now + TICK);
        busySince = now;
        if (identity.id() == null || current.statusAt == 0) {
            if (identity.id() == null) {
                identity.beginRound();
                probeDenial = null;
            }
            client.config.endpoints().forEach(targets::lookUp);
            probeAll(false);
        }
    }

    /** Takes in a reply's head. Returns false if the reply is from another cluster, so that nothing in it may be used. */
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

    private void noteOutage(Throwable cause) {
        outageSince = Math.min(outageSince, Clock.now());
        lastFailure = cause;
    }

    private void moveTo(Target target) {
        if (target != current) {
            current = target;
            current.probedSince = NEVER;
            busySince = Clock.now();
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
            probeDenial = Outcome.isDenial(exchange.refusal) ? exchange.refusal : probeDenial;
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
                && !target.callFailedWithin(SEEK_LEADER_INTERVAL);
        if (isBetter || isCurrentSuspect() && !target.callFailedWithin(SECOND)) {
            moveTo(target);
        }
        if (target == current) {
            outageSince = NEVER;
        }
    }

    private void decideIdentity() {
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

    private void tick() {
        long now = Clock.now();
        boolean challenged = identity.isChallenged();
        ticker.set(now + (dispatcher.isBusy() || challenged ? TICK : IDLE_TICK));
        if (challenged && now - challengedAt >= CHALLENGE_INTERVAL) {
            challengedAt = now;
            transport.useFreshConnections(); // one endpoint may lead to both clusters
            probeAll(false);
        }
        if (identity.id() == null) {
            if (dispatcher.isBusy()) {
                probeAll(false);
                decideIdentity();
            }
            return;
        }
        if (dispatcher.isBusy()) {
            watchCurrent(now);
        }
        if (client.hasClaims() && now - current.statusAt >= learnInterval) {
            prober.probe(current);
        }
        seekLeader(now);
    }

    private void watchCurrent(long now) {
        long silence = now - Math.max(current.heardAt, busySince);
        if (!current.ready || silence >= (dispatcher.sentRecently() ? TICK : PROBE_WAITS_AFTER)) {
            prober.probe(current);
        }
        if (current.ready && isCurrentSuspect()) {
            noteOutage(new IOException(current + " does not answer"));
        }
        if (!current.ready || probeStall() >= TICK) {
            probeAll(isCurrentSuspect());
        }
    }

    private void seekLeader(long now) {
        boolean onFollower = !current.leader.isEmpty() && !current.leader.equals(current.node);
        if ((onFollower || current.isLearned())
                && client.hasClaims()
                && targets.all().size() > 1
                && (!current.leader.equals(soughtLeader) || now - soughtAt >= SEEK_LEADER_INTERVAL)) {
            soughtLeader = current.leader;
            soughtAt = now;
            probeAll(false);
        }
    }

    private boolean isCurrentSuspect() {
        return !current.ready || probeStall() >= stallLimit;
    }

    private long probeStall() {
        return current.probedSince == NEVER ? 0 : Clock.now() - Math.max(current.probedSince, current.heardAt);
    }

    private void probeAll(boolean learnedToo) {
        targets.all().stream()
                .filter(target -> learnedToo || !target.isLearned())
                .forEach(prober::probe);
    }
}
