package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The client's side of a session's lease, or of one claim's own. It renews the lease, and ends it before the cluster
 * can. Once it has ended nothing revives it, not even a renewal that succeeds late.
 *
 * <p>Any thread may call {@link #loss} and {@link #remaining}. The rest runs on the event loop.
 */
abstract class Lease {
    /** Java cannot read a clock that NTP does not slew, so a tenth comes off each lease. */
    private static final int DRIFT_DIVISOR = 10;
    /** A tenth of the TTL comes off too, up to this, for a timer that fires late. */
    private static final long MAX_TIMER_SLACK = 250 * MILLISECOND;

    private static final long MIN_RENEWAL_GAP = 100 * MILLISECOND;
    private static final long MAX_REFUSED_RENEWAL_GAP = 5 * SECOND;
    private static final long EXPIRED = -1;

    final Client client;
    final String id;

    private final String renewCall;
    /** NEVER until the lease starts. It then only rises, until whichever thread first sees it pass sets EXPIRED. */
    private final AtomicLong deadline = new AtomicLong(NEVER);

    private final EventLoop.Timer expiryTimer;
    private final EventLoop.Timer renewalTimer;
    private volatile Loss loss;
    private volatile Throwable lastRenewalFailure;
    private Call renewal;
    /** The end of the lease on a clock that may run slow, before the slack for timers. */
    private long safeUntil;

    long ttl;

    Lease(Client client, String id, String renewCall, long ttl) {
        this.client = client;
        this.id = id;
        this.renewCall = renewCall;
        this.ttl = ttl;
        expiryTimer = client.loop.timer(this::checkExpiry);
        renewalTimer = client.loop.timer(this::renew);
    }

    /** Takes in a renewal's result, after the lease has been extended. */
    abstract void onRenewed(Outcome renewed);

    /** Tells the lease's claims that it has ended. */
    abstract void onEnded(Loss why);

    /** Returns why the lease ran out, given the last failure of a renewal or null. Any thread may call it. */
    Loss expiry(Throwable failure) {
        String detail = failure == null ? "" : ": " + failure.getMessage();
        return new Loss("expired", "its lease could not be renewed in time" + detail, failure);
    }

    boolean renewsItself() {
        return true;
    }

    /** Returns why the lease has ended, or null. This reads the clock, since timers are late after a pause. */
    final Loss loss() {
        if (loss == null && isExpired()) {
            Throwable failure = lastRenewalFailure;
            return expiry(failure != null ? failure : client.dispatcher.router.lastFailure());
        }
        return loss;
    }

    final Duration remaining() {
        return Duration.ofNanos(Math.max(deadline.get() - Clock.now(), 0));
    }

    final boolean isStarted() {
        return deadline.get() != NEVER;
    }

    /** Returns whether the time that the cluster granted is up, even if the lease was given up before. */
    final boolean isOverdue() {
        return Clock.now() >= safeUntil - slack();
    }

    /** Returns whether two thirds of the TTL are left, so that the first renewal has its usual time to get through. */
    final boolean isFresh() {
        return safeUntil - Clock.now() >= ttl * 2 / 3;
    }

    /** Takes in the lease_ms of an answer. It counts from the sending of that attempt, never from the reply. */
    void grant(Outcome granted) {
        long length = Clock.fromMillis(granted.result().number("lease_ms", 0));
        safeUntil = Math.max(safeUntil, Clock.after(granted.sentAt(), length - length / DRIFT_DIVISOR));
        lastRenewalFailure = null;
        if (isStarted()) {
            raiseDeadline();
        }
    }

    /** Begins to rely on the lease, and to renew it. */
    final void start() {
        deadline.set(Math.max(safeUntil - slack(), 0));
        expiryTimer.set(deadline.get());
        scheduleRenewal();
    }

    /** Ends the lease. It releases nothing: the holders need what is left of it to stop their work. */
    final void end(Loss why) {
        if (loss == null) {
            loss = why;
            stop();
            onEnded(why);
        }
    }

    /** Stops the renewals and the timers. */
    final void stop() {
        expiryTimer.cancel();
        renewalTimer.cancel();
        if (renewal != null) {
            renewal.cancel();
        }
    }

    final Json idField() {
        return new Json().put("id", id);
    }

    final String renewCall() {
        return renewCall;
    }

    private long slack() {
        return Math.min(ttl / 10, MAX_TIMER_SLACK);
    }

    private boolean isExpired() {
        for (long at = deadline.get(); at != EXPIRED; at = deadline.get()) {
            if (Clock.now() < at) {
                return false;
            }
            deadline.compareAndSet(at, EXPIRED);
        }
        return true;
    }

    private void raiseDeadline() {
        if (loss == null && !isExpired()) {
            long raised = safeUntil - slack();
            deadline.updateAndGet(at -> at == EXPIRED ? EXPIRED : Math.max(at, raised));
            scheduleRenewal();
        }
    }

    private void checkExpiry() {
        if (!isExpired()) {
            expiryTimer.set(deadline.get());
            return;
        }
        if (lastRenewalFailure == null && renewal != null) {
            lastRenewalFailure = renewal.lastFailure();
        }
        end(loss());
    }

    private void scheduleRenewal() {
        if (!renewsItself()) {
            return;
        }
        long now = Clock.now();
        // safeUntil is nine tenths of the lease, so this is when a third of it has passed.
        long due = safeUntil - Math.max(ttl, safeUntil - now) / 30 * 17;
        // Leases with one TTL that fall due close together then share a request.
        due -= Math.floorMod(due, Math.max(ttl / 30, 1));
        renewalTimer.set(Math.max(due, now + Math.max(MIN_RENEWAL_GAP, (safeUntil - now) / 10)));
    }

    private void renew() {
        if (renewal == null || renewal.isDone()) {
            renewal = client.call(renewCall, idField(), Budget.ENDLESS, this::onRenewalDone);
            renewal.asRenewal(deadline::get, lastRenewalFailure != null).start();
        }
    }

    private void onRenewalDone(Outcome outcome) {
        if (isExpired()) {
            checkExpiry();
        } else if (outcome.isOk()) {
            grant(outcome);
            onRenewed(outcome);
        } else if (outcome.isRefused("ended")) {
            end(reported(outcome));
        } else {
            // Such as a key that was removed. The lease stands until its deadline, and the key may come back.
            lastRenewalFailure = outcome.withoutDoubt().toException();
            renewalTimer.set(Clock.now() + Math.min(ttl / 20, MAX_REFUSED_RENEWAL_GAP));
        }
    }

    Loss reported(Outcome ended) {
        return Loss.reportedBy(ended);
    }
}
