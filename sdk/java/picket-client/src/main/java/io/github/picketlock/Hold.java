package io.github.picketlock;

import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * One acquisition of a lock, of a semaphore's permits, or of an election's leadership. Closing it releases it.
 *
 * <p>A hold from {@link FencedLock#acquire()} or {@link FencedLock#currentHold()} belongs to its thread, and only that
 * thread may release it. Any thread may release any other hold, and call the other methods of every hold.
 */
public final class Hold implements AutoCloseable {
    private final Claim claim;
    private final Thread owner;
    private final Function<Hold, CompletableFuture<Void>> releaser;
    private final AtomicReference<CompletableFuture<Void>> released = new AtomicReference<>();

    /** Makes a hold that belongs to no thread. */
    Hold(Claim claim) {
        this(claim, null, hold -> claim.release());
    }

    Hold(Claim claim, Thread owner, Function<Hold, CompletableFuture<Void>> releaser) {
        this.claim = claim;
        this.owner = owner;
        this.releaser = releaser;
    }

    /**
     * Returns the fencing token, which is higher than that of every earlier grant. Send it with each write: only a
     * resource that checks it can stop a holder that was paused past its lease.
     *
     * @see JdbcFence
     */
    public long token() {
        return claim.token();
    }

    /** Returns the names of the locks, sorted. */
    public List<String> names() {
        return claim.spec.names();
    }

    /** Returns whether the lock can still be relied on. This reads the clock, and asks no node. */
    public boolean isHeld() {
        return released.get() == null && claim.isHeld();
    }

    /**
     * Throws unless the lock can still be relied on. This reads the clock, and asks no node.
     *
     * @throws LockLostException if the lock has been lost
     * @throws IllegalStateException if the hold has been released
     */
    public void ensureHeld() {
        if (!isHeld()) {
            claim.throwIfLost();
            throw new IllegalStateException(claim.spec + " has been released");
        }
    }

    /** Returns how long the lock can be relied on if no further renewal succeeds, or zero if it is not held. */
    public Duration remaining() {
        return isHeld() ? claim.lease.remaining() : Duration.ZERO;
    }

    /**
     * Calls the listener once if the lock is lost before this hold is released, or at once if it has been lost already.
     * The client signals an expiry before the cluster can grant the lock to anybody else. It learns of a revoke at its
     * next renewal.
     *
     * <p>The listener runs on a thread of the client's. It may block without delaying renewals or other listeners.
     *
     * @return this hold
     */
    public Hold onLost(Consumer<? super LockLostException> listener) {
        claim.onLost(Objects.requireNonNull(listener, "listener"), () -> released.get() == null);
        return this;
    }

    /**
     * Renews the lock now, and sets its TTL from now on. A shorter TTL does not cut the lease that is already granted,
     * and no TTL reaches past a maximum hold.
     *
     * @throws IllegalStateException if the lock is on the client's session; see {@link LockOptions#withTtl}
     * @throws LockLostException if the lock has been lost
     * @throws PicketUnavailableException if no quorum answered; the TTL may or may not have changed
     */
    public void extend(Duration ttl) {
        Arguments.ttl(ttl);
        if (!claim.spec.options().needsOwnLease()) {
            throw new IllegalStateException(
                    claim.spec + " is on the client's session: take it with LockOptions.withTtl to extend it");
        }
        ensureHeld();
        Futures.join(claim.change(ttl, null));
    }

    /**
     * Replaces the published value, under the same token. Observers see the change.
     *
     * @throws LockLostException if the lock has been lost
     * @throws PicketUnavailableException if no quorum answered; the value may or may not have changed
     */
    public void publish(String value) {
        Arguments.value(value);
        ensureHeld();
        Futures.join(claim.change(null, value));
    }

    /**
     * Releases the hold, and waits until the cluster confirms it. An interrupt does not stop the release. A second call
     * does nothing.
     *
     * @throws LockLostException if the lock had been lost, so that the work may have been unprotected
     * @throws PicketUnavailableException if no quorum confirmed the release, which goes on in the background
     * @throws IllegalMonitorStateException if the hold belongs to another thread
     */
    @Override
    public void close() {
        if (beginRelease()) {
            Futures.join(released.get());
        }
    }

    /**
     * Begins the release, and returns a future with the outcome that {@link #close()} describes. Cancelling the future
     * does not stop the release.
     *
     * @throws IllegalMonitorStateException if the hold belongs to another thread
     */
    public CompletableFuture<Void> releaseAsync() {
        beginRelease();
        return Futures.publish(released.get(), claim.client.futures);
    }

    /** Returns false if the release had begun already. */
    private boolean beginRelease() {
        if (owner != null && owner != Thread.currentThread()) {
            throw new IllegalMonitorStateException(claim.spec + " is held by the thread " + owner.getName()
                    + "; use acquireAsync for a lock that passes between threads");
        }
        var outcome = new CompletableFuture<Void>();
        if (!released.compareAndSet(null, outcome)) {
            return false;
        }
        releaser.apply(this).whenComplete((value, error) -> Futures.complete(outcome, value, error));
        return true;
    }

    @Override
    public String toString() {
        return claim.spec + " with token " + token();
    }
}
