package io.github.picketlock;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * A distributed semaphore with a fair queue: a small request does not overtake a large one.
 *
 * <p>Permits belong to their {@link Hold}, so closing it twice frees them once, and a crashed holder's permits come
 * back. A hold belongs to no thread, and is not re-entrant. Its token cannot fence, because holders are meant to
 * overlap. The methods fail as those of {@link FencedLock} do, but the cluster does not detect deadlocks over permits.
 */
public final class PicketSemaphore {
    private static final int MAX_LIMIT = 100_000;

    private final Client client;
    private final ClaimSpec one;

    PicketSemaphore(Client client, String name, int limit, LockOptions options) {
        Arguments.range("limit", limit, 1, MAX_LIMIT);
        this.client = client;
        one = new ClaimSpec(List.of(name), true, limit, 1, options.settings);
    }

    /** Waits for one permit with no time limit. */
    public Hold acquire() throws InterruptedException {
        return acquire(1);
    }

    /** Waits for the permits with no time limit. They are granted all at once. */
    public Hold acquire(int permits) throws InterruptedException {
        return client.acquireUnowned(spec(permits), Clock.NEVER);
    }

    /**
     * Waits for the permits for up to the given time.
     *
     * @throws LockBusyException if they were not granted in time
     */
    public Hold acquire(int permits, Duration maxWait) throws InterruptedException {
        return client.acquireUnowned(spec(permits), Clock.waitNanos(maxWait));
    }

    /** Takes the permits if they are free and nobody waits. Empty means busy: an outage is an exception. */
    public Optional<Hold> tryAcquire(int permits) {
        try {
            Claim claim = Futures.join(client.acquire(spec(permits), null, null, 0, Thread.currentThread()));
            return Optional.of(new Hold(claim));
        } catch (LockBusyException busy) {
            return Optional.empty();
        }
    }

    /** Waits for the permits with no time limit, as {@link FencedLock#acquireAsync()} does for a lock. */
    public CompletableFuture<Hold> acquireAsync(int permits) {
        return client.acquireAsync(spec(permits), Clock.NEVER);
    }

    /** As {@link #acquireAsync(int)}, but fails with {@link LockBusyException} after the given time. */
    public CompletableFuture<Hold> acquireAsync(int permits, Duration maxWait) {
        return client.acquireAsync(spec(permits), Clock.waitNanos(maxWait));
    }

    private ClaimSpec spec(int permits) {
        Arguments.range("permits", permits, 1, one.limit());
        return new ClaimSpec(one.names(), true, one.limit(), permits, one.options());
    }
}
