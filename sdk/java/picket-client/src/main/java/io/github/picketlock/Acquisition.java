package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;

/**
 * One caller's effort to get a lock. It may take several claims, one after another, since an outage can end a claim
 * that waits. Whatever way it ends without a grant, it leaves no claim behind. It runs on the event loop.
 */
final class Acquisition {
    /** The pause before a new claim, so that a cluster that ends every claim is not asked in a tight loop. */
    private static final long REQUEUE_PAUSE = 50 * MILLISECOND;

    private static final int MAX_REFRESHES = 3;

    /** The caller may cancel this from any thread. */
    final CompletableFuture<Claim> result = new CompletableFuture<>();

    private final Client client;
    private final ClaimSpec spec;
    private final Owner owner;
    private final Claim downgradeOf;
    private final Thread thread;
    private final Budget budget;

    private Claim claim;
    private Call call;
    /** The cluster may have the claim, even if no attempt is open. */
    private boolean mayExist;

    private long claimedAt;
    private long token;
    private int refreshes;
    private boolean finished;

    /** The owner, the exclusive claim that is to be downgraded, and the thread to interrupt may each be null. */
    Acquisition(Client client, ClaimSpec spec, Owner owner, Claim downgradeOf, long waitNanos, Thread thread) {
        this.client = client;
        this.spec = spec;
        this.owner = owner;
        this.downgradeOf = downgradeOf;
        this.thread = thread;
        budget = client.budget(waitNanos);
        result.whenComplete((granted, error) -> {
            if (result.isCancelled()) {
                client.loop.execute(this::abandon);
            }
        });
    }

    void start() {
        client.counters.onWaitBegin();
        client.acquisitions.add(this);
        makeClaim();
    }

    void onSessionOpen() {
        Call acquire = call;
        if (owner != null) {
            owner.afterReleases(acquire::send);
        } else {
            acquire.send();
        }
    }

    void onLeaseEnded(Loss why) {
        if (client.isClosed()) {
            fail(Client.closedException());
        } else {
            requeue();
        }
    }

    void fail(RuntimeException failure) {
        if (!finished) {
            dropClaim();
            finish(failure);
            result.completeExceptionally(failure);
        }
    }

    private void abandon() {
        if (!finished) {
            dropClaim();
            finished = true;
            client.acquisitions.remove(this);
            client.counters.onWaitCancelled();
        }
    }

    private void makeClaim() {
        if (finished) {
            return;
        }
        if (client.isClosed()) {
            fail(Client.closedException());
            return;
        }
        if (downgradeOf != null && downgradeOf.loss() != null) {
            fail(downgradeOf.loss().toException(spec));
            return;
        }
        Session session = downgradeOf != null ? (Session) downgradeOf.lease : client.sessionFor(spec);
        if (downgradeOf != null && !session.hasRoomFor(spec)) {
            finish(null);
            result.complete(downgradeOf); // the read lock keeps the exclusive claim
            return;
        }
        claim = new Claim(client, this, spec, session, owner);
        claimedAt = Clock.now();
        refreshes = 0;
        Json fields = spec.toJson().put("id", claim.id);
        if (session != null) {
            fields.put("session", session.id).put("owner", owner == null ? null : owner.name);
        } else {
            fields.put("ttl_ms", Clock.ceilMillis(claim.lease.ttl));
            fields.put("label", spec.options().label == null ? client.config.label() : null);
        }
        call = client.call("acquire", fields, budget, this::onAnswer);
        call.prepare();
        if (session != null) {
            session.whenOpen(this);
        } else {
            onSessionOpen();
        }
    }

    private void onAnswer(Outcome outcome) {
        // These refusals are about the claim itself, so they settle every earlier attempt.
        boolean settled = outcome.isRefused("busy") || outcome.isRefused("deadlock") || outcome.isRefused("ended");
        mayExist = !settled && (mayExist || outcome.isOk() || outcome.uncertain());
        call = null;
        if (outcome.isOk()) {
            onGrant(outcome);
        } else if (outcome.endReason().equals("session_ended")) {
            Lease session = claim.lease;
            session.end(session.reported(outcome));
        } else if (outcome.endReason().equals("expired")
                || outcome.endReason().equals("abandoned")
                || outcome.isRefused("busy") && outlastedLongestWait()) {
            requeue();
        } else {
            fail(outcome.toException());
        }
    }

    /** One claim waits for 7 days at most. */
    private boolean outlastedLongestWait() {
        long now = Clock.now();
        return now - claimedAt > Arguments.MAX_DURATION.toNanos() / 10 * 9 && now < budget.waitUntil();
    }

    private void onGrant(Outcome granted) {
        token = granted.result().number("token", 0);
        if (claim.lease instanceof ClaimLease lease) {
            lease.grant(granted);
            if (refreshes == 0 && !lease.isFresh() || lease.isOverdue()) {
                refresh(lease);
                return;
            }
            lease.start();
        } else if (claim.lease.loss() != null) {
            claim.lease.end(claim.lease.loss()); // the session ran out just now; this queues again
            return;
        }
        Claim held = claim;
        held.onGranted(token, thread);
        finish(null);
        if (!result.complete(held)) {
            held.discard(); // the caller gave up as the grant arrived
        }
    }

    /** Renews a claim's own lease before the caller gets it, because a long wait or a slow reply left little of it. */
    private void refresh(ClaimLease lease) {
        if (refreshes > 0 && lease.isCapped()) {
            fail(lease.expiry(null).toException(spec));
        } else if (refreshes++ == MAX_REFRESHES) {
            var slow = new IOException("its answers take longer than the lock's TTL");
            fail(new Outcome(null, null, 0, false, slow).toException());
        } else {
            call = client.call(lease.renewCall(), lease.idField(), client.budget(0), this::onAnswer);
            call.asRenewal(() -> Clock.now() + lease.ttl, false).start();
        }
    }

    private void requeue() {
        dropClaim();
        client.loop.timer(this::makeClaim).set(Clock.now() + REQUEUE_PAUSE);
    }

    private void dropClaim() {
        if (call != null) {
            mayExist |= call.cancel();
        }
        Claim dropped = claim;
        boolean needsRelease = mayExist;
        claim = null;
        call = null;
        mayExist = false;
        if (dropped == null) {
            return;
        }
        if (dropped.lease instanceof Session session) {
            session.stopAwaiting(this);
        }
        if (needsRelease) {
            dropped.withdraw();
        } else {
            dropped.forget();
        }
    }

    private void finish(RuntimeException failure) {
        finished = true;
        client.acquisitions.remove(this);
        client.counters.onWaitEnd(Clock.now() - budget.began(), failure);
        client.loop.expectCaller();
    }
}
