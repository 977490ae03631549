package io.github.picketlock;

import java.util.concurrent.atomic.AtomicLong;

/** The running totals behind {@link PicketStats}. */
final class Counters {
    final AtomicLong held = new AtomicLong();
    final AtomicLong waiting = new AtomicLong();
    final AtomicLong grants = new AtomicLong();
    final AtomicLong busy = new AtomicLong();
    final AtomicLong failures = new AtomicLong();
    final AtomicLong losses = new AtomicLong();
    final AtomicLong endedHolds = new AtomicLong();
    // Microseconds, since the nanoseconds of 10,000 holders overflow in 11 days.
    final AtomicLong waitMicros = new AtomicLong();
    final AtomicLong holdMicros = new AtomicLong();

    void onWaitBegin() {
        waiting.incrementAndGet();
    }

    void onWaitCancelled() {
        waiting.decrementAndGet();
    }

    /** The failure is null for a grant. */
    void onWaitEnd(long nanos, RuntimeException failure) {
        waiting.decrementAndGet();
        if (failure == null) {
            grants.incrementAndGet();
            waitMicros.addAndGet(nanos / 1000);
        } else {
            (failure instanceof LockBusyException ? busy : failures).incrementAndGet();
        }
    }

    void onGrant() {
        held.incrementAndGet();
    }

    void onHoldEnd(long nanos, boolean lost) {
        held.decrementAndGet();
        endedHolds.incrementAndGet();
        holdMicros.addAndGet(nanos / 1000);
        if (lost) {
            losses.incrementAndGet();
        }
    }

    void onLossFoundAtRelease() {
        losses.incrementAndGet();
    }
}
