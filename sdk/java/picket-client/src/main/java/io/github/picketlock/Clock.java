package io.github.picketlock;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongSupplier;

/**
 * The clock that leases count on: nanoseconds from an arbitrary start, never negative.
 *
 * <p>On Linux, System.nanoTime stops while the machine is suspended, and the cluster's clock does not. /proc/uptime
 * counts suspend, but is too slow to read each time. So it is read only when the wall clock jumps, as it does at a
 * resume. The wall clock itself is never added, so setting it ends no lease.
 */
final class Clock {
    static final long NEVER = Long.MAX_VALUE;
    static final long MILLISECOND = 1_000_000;
    static final long SECOND = 1000 * MILLISECOND;

    /** Differences below this are noise: uptime has steps of 10 ms. */
    private static final long NOISE = 30 * MILLISECOND;

    private static final Clock SYSTEM = new Clock(System::nanoTime, System::currentTimeMillis, Clock::uptime);

    private final LongSupplier monotonic;
    private final LongSupplier wallMillis;
    private final LongSupplier uptime;
    private final long origin;
    private final long uptimeAtOrigin;
    private final AtomicReference<Offsets> offsets = new AtomicReference<>(new Offsets(0, 0));

    /**
     * How far the wall clock was ahead of the monotonic one when uptime was last read, and the suspend found so far.
     */
    private record Offsets(long wall, long suspended) {}

    Clock(LongSupplier monotonic, LongSupplier wallMillis, LongSupplier uptime) {
        this.monotonic = monotonic;
        this.wallMillis = wallMillis;
        this.uptime = uptime;
        origin = monotonic.getAsLong();
        uptimeAtOrigin = uptime.getAsLong();
    }

    static long now() {
        return SYSTEM.read();
    }

    long read() {
        long running = monotonic.getAsLong() - origin;
        long wall = wallMillis.getAsLong() * MILLISECOND - running;
        Offsets known = offsets.get();
        if (Math.abs(wall - known.wall) > NOISE) {
            // Uptime is read first, so that a pause between the two readings is not taken for a suspend.
            long suspended = uptime.getAsLong() - uptimeAtOrigin - (monotonic.getAsLong() - origin);
            known = offsets.updateAndGet(old -> new Offsets(
                    wall, uptimeAtOrigin > 0 && suspended > old.suspended + NOISE ? suspended : old.suspended));
        }
        return running + known.suspended;
    }

    /** Returns 0 on a system that has no /proc/uptime. */
    private static long uptime() {
        try {
            String seconds = Files.readString(Path.of("/proc/uptime")).split(" ")[0];
            return new BigDecimal(seconds).movePointRight(9).longValue();
        } catch (IOException | NumberFormatException e) {
            return 0;
        }
    }

    /** Adds without overflow. */
    static long after(long instant, long nanos) {
        return instant + Math.min(nanos, NEVER - instant);
    }

    /** Rounds up, so that no wait turns into the zero that means "do not wait". */
    static long ceilMillis(long nanos) {
        return -Math.floorDiv(-nanos, MILLISECOND);
    }

    static long fromMillis(long millis) {
        return TimeUnit.MILLISECONDS.toNanos(millis);
    }

    /** A negative wait is no wait, and one too long to count is endless, as in java.util.concurrent. */
    static long waitNanos(Duration wait) {
        return Math.max(TimeUnit.NANOSECONDS.convert(wait), 0);
    }
}
