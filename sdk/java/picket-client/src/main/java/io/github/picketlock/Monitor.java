package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.io.IOException;

/**
 * Decides when to probe which targets. A frozen node closes no connection, and a wait expects no answer. So while calls
 * are open and the current target is silent, the monitor probes it. If that probe stalls too, it probes the others.
 */
final class Monitor {
    private static final long TICK = 100 * MILLISECOND;
    private static final long IDLE_TICK = SECOND;
    /** The silence after which a target that has only old waits is probed. */
    private static final long PROBE_WAITS_AFTER = 400 * MILLISECOND;

    private static final long MAX_LEARN_INTERVAL = 10 * SECOND;
    private static final long SEEK_LEADER_INTERVAL = 10 * SECOND;
    private static final long CHALLENGE_INTERVAL = 200 * MILLISECOND;

    private final Client client;
    private final Dispatcher dispatcher;
    private final Router router;
    private final Targets targets;
    private final Prober prober;
    private final EventLoop.Timer ticker;
    /** How long a probe may stall before any other ready target will do. */
    private final long stallLimit;

    private final long learnInterval;

    private long silentSince;
    private long nextSurvey;
    private String soughtLeader = "";
    private long soughtAt;
    private long challengedAt;

    Monitor(Client client, Dispatcher dispatcher, Router router, Targets targets, Prober prober) {
        this.client = client;
        this.dispatcher = dispatcher;
        this.router = router;
        this.targets = targets;
        this.prober = prober;
        ticker = client.loop.timer(this::tick);
        long ttl = client.config.sessionTtl().toNanos();
        stallLimit = Math.min(SECOND, ttl / 6);
        learnInterval = Math.max(SECOND, Math.min(ttl / 10, MAX_LEARN_INTERVAL));
    }

    /** Begins to watch, since the first call after a pause has been made. */
    void onBusy() {
        long now = Clock.now();
        ticker.setNoLaterThan(now + TICK);
        silentSince = now;
        Target current = router.current();
        if (current == null) {
            router.beginRound();
        }
        if (current == null || current.statusAt == 0 && now >= nextSurvey) {
            nextSurvey = now + learnInterval;
            client.config.endpoints().forEach(targets::lookUp);
            probeAll(false);
        } else if (current.statusAt != 0 && now - current.statusAt >= MAX_LEARN_INTERVAL) {
            prober.probe(current); // a client whose locks are all brief must learn of new members too
        }
    }

    /** Gives a target that the router has just moved to its full time to answer. */
    void restartSilence() {
        silentSince = Clock.now();
    }

    /** Returns whether any other ready target is better than this one. */
    boolean isSuspect(Target target) {
        return !target.ready || probeStall(target) >= stallLimit;
    }

    private void tick() {
        long now = Clock.now();
        boolean challenged = router.identity.isChallenged();
        ticker.set(now + (dispatcher.isBusy() || challenged ? TICK : IDLE_TICK));
        if (challenged && now - challengedAt >= CHALLENGE_INTERVAL) {
            challengedAt = now;
            dispatcher.transport.useFreshConnections(); // one endpoint may lead to both clusters
            probeAll(false);
        }
        Target current = router.current();
        if (current == null) {
            if (dispatcher.isBusy()) {
                probeAll(false);
                router.decideIdentity();
            }
            return;
        }
        if (dispatcher.isBusy()) {
            watch(current, now);
        }
        if (client.hasClaims()) {
            if (now - current.statusAt >= learnInterval) {
                prober.probe(current);
            }
            seekLeader(current, now);
        }
    }

    private void watch(Target current, long now) {
        long silence = now - Math.max(current.heardAt, silentSince);
        if (!current.ready || silence >= (dispatcher.sentRecently() ? TICK : PROBE_WAITS_AFTER)) {
            prober.probe(current);
        }
        if (current.ready && isSuspect(current)) {
            router.noteOutage(new IOException(current + " does not answer"));
        }
        if (!current.ready || probeStall(current) >= TICK) {
            probeAll(isSuspect(current));
        }
    }

    private void seekLeader(Target current, long now) {
        boolean onFollower = !current.leader.isEmpty() && !current.leader.equals(current.node);
        boolean due = !current.leader.equals(soughtLeader) || now - soughtAt >= SEEK_LEADER_INTERVAL;
        if ((onFollower || current.isLearned()) && due && targets.all().size() > 1) {
            soughtLeader = current.leader;
            soughtAt = now;
            probeAll(false);
        }
    }

    private static long probeStall(Target target) {
        return target.probedSince == NEVER ? 0 : Clock.now() - Math.max(target.probedSince, target.heardAt);
    }

    private void probeAll(boolean learnedToo) {
        targets.all().stream()
                .filter(target -> learnedToo || !target.isLearned())
                .forEach(prober::probe);
    }
}
