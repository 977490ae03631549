package io.github.picketlock;

import java.time.Duration;
import java.time.temporal.ChronoUnit;

/**
 * A live view of what one client has done, for metrics. Reading it is cheap, and asks no node. Re-entries do not count.
 */
public final class PicketStats {
    private final Counters counters;

    PicketStats(Counters counters) {
        this.counters = counters;
    }

    /** Returns the number of locks that are held now. */
    public long held() {
        return counters.held.get();
    }

    /** Returns the number of acquisitions that are under way now. */
    public long waiting() {
        return counters.waiting.get();
    }

    /** Returns the number of acquisitions that were granted. */
    public long grants() {
        return counters.grants.get();
    }

    /** Returns the total time that the {@link #grants()} took. */
    public Duration waitTime() {
        return Duration.of(counters.waitMicros.get(), ChronoUnit.MICROS);
    }

    /** Returns the number of acquisitions that found the lock busy. */
    public long busy() {
        return counters.busy.get();
    }

    /**
     * Returns the number of acquisitions that failed in another way, such as for an outage. Cancelled ones do not
     * count.
     */
    public long failures() {
        return counters.failures.get();
    }

    /** Returns the number of locks that were lost before their release. */
    public long losses() {
        return counters.losses.get();
    }

    /** Returns the number of locks that were released or lost. */
    public long endedHolds() {
        return counters.endedHolds.get();
    }

    /** Returns the total time for which the {@link #endedHolds()} were held. */
    public Duration holdTime() {
        return Duration.of(counters.holdMicros.get(), ChronoUnit.MICROS);
    }
}
