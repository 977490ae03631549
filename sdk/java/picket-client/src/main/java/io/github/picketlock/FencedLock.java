package io.github.picketlock;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;

/**
 * A distributed {@link Lock} with a fair queue and a fencing token.
 *
 * <pre>{@code
 * try (Hold hold = picket.lock("stock/42").acquire()) {
 *     sell(hold.token());
 * }
 * }</pre>
 *
 * <p>The lock is re-entrant for each thread, through any object that the same client made for the same names. A
 * re-entry costs no request, and keeps the token and the options of the first entry. The threads of one client exclude
 * each other as separate programs do. An instance has no state of its own, so it is cheap to make and safe to share.
 *
 * <p>Every method that takes the lock can throw these unchecked exceptions:
 *
 * <ul>
 *   <li>{@link PicketUnavailableException} if no quorum answers within the client's timeout. A wait with no time limit
 *       outlasts any outage, unless {@link PicketBuilder#timeout} was set.
 *   <li>{@link PicketDeniedException} if the API key does not allow the call.
 *   <li>{@link DeadlockException} if the wait could never end.
 *   <li>{@link LockLostException} on re-entry into a lock that has been lost.
 *   <li>{@link IllegalStateException} if the client is closed.
 * </ul>
 */
public final class FencedLock implements Lock {
    private final Client client;
    private final ClaimSpec spec;

    FencedLock(Client client, ClaimSpec spec) {
        this.client = client;
        this.spec = spec;
    }

    /** Waits for the lock with no time limit. An interrupt does not end the wait, and stays set. */
    @Override
    public void lock() {
        enterUninterruptibly(Clock.NEVER);
    }

    /** Waits for the lock with no time limit. An interrupt takes the thread out of the queue. */
    @Override
    public void lockInterruptibly() throws InterruptedException {
        enter(Clock.NEVER);
    }

    /** Takes the lock if it is free and nobody waits for it. False means busy: an outage is an exception. */
    @Override
    public boolean tryLock() {
        try {
            enterUninterruptibly(0);
            return true;
        } catch (LockBusyException busy) {
            return false;
        }
    }

    /** Waits for the lock for up to the given time. False means busy: an outage is an exception. */
    @Override
    public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
        try {
            enter(Math.max(unit.toNanos(time), 0));
            return true;
        } catch (LockBusyException busy) {
            return false;
        }
    }

    /**
     * Undoes the thread's latest entry. The last one releases the lock, and waits until the cluster confirms it. The
     * entry is undone even if this throws.
     *
     * @throws LockLostException if the lock had been lost, so that the work may have been unprotected
     * @throws PicketUnavailableException if no quorum confirmed the release, which goes on in the background
     * @throws IllegalMonitorStateException if the thread has not taken the lock
     */
    @Override
    public void unlock() {
        currentHold().close();
    }

    /** Throws {@link UnsupportedOperationException}: Picket has no conditions. */
    @Override
    public Condition newCondition() {
        throw new UnsupportedOperationException("Picket locks have no conditions");
    }

    /** As {@link #lockInterruptibly()}, for try-with-resources. */
    public Hold acquire() throws InterruptedException {
        return enter(Clock.NEVER);
    }

    /**
     * As {@link #tryLock(long, TimeUnit)}, for try-with-resources.
     *
     * @throws LockBusyException if the lock was not granted in time; it names the holders
     */
    public Hold acquire(Duration maxWait) throws InterruptedException {
        return enter(Clock.waitNanos(maxWait));
    }

    /**
     * Waits for the lock with no time limit, and with no thread. The hold belongs to no thread, so it is not re-entrant
     * and any thread may release it.
     *
     * <p>Cancelling the returned future, or completing it in any other way such as with {@code orTimeout}, leaves the
     * queue and releases a grant that crosses it. Cancelling a dependent stage does not.
     */
    public CompletableFuture<Hold> acquireAsync() {
        return client.acquireAsync(spec, Clock.NEVER);
    }

    /** As {@link #acquireAsync()}, but fails with {@link LockBusyException} after the given time. Zero tries once. */
    public CompletableFuture<Hold> acquireAsync(Duration maxWait) {
        return client.acquireAsync(spec, Clock.waitNanos(maxWait));
    }

    /**
     * Returns the fencing token of the thread's hold.
     *
     * @throws IllegalMonitorStateException if the thread has not taken the lock
     */
    public long token() {
        return currentHold().token();
    }

    /**
     * Returns the thread's latest entry, through which it can watch for a loss, extend the lock or publish a value.
     *
     * @throws IllegalMonitorStateException if the thread has not taken the lock
     */
    public Hold currentHold() {
        Hold hold = client.owner().latestHold(spec);
        if (hold == null) {
            throw new IllegalMonitorStateException(spec + " is not held by this thread");
        }
        return hold;
    }

    /** Returns whether the thread has taken the lock and has not lost it. This asks no node. */
    public boolean isHeldByCurrentThread() {
        Hold hold = client.owner().latestHold(spec);
        return hold != null && hold.isHeld();
    }

    /** Returns how many calls to {@link #unlock()} the thread owes, whether or not the lock has been lost. */
    public int getHoldCount() {
        return client.owner().holdCount(spec);
    }

    /** Returns the names of the locks, sorted. */
    public List<String> names() {
        return spec.names();
    }

    private Hold enter(long waitNanos) throws InterruptedException {
        Futures.throwIfInterrupted();
        Owner owner = client.owner();
        return owner.enter(spec, Futures.get(owner.claim(client, spec, waitNanos)));
    }

    private void enterUninterruptibly(long waitNanos) {
        Owner owner = client.owner();
        owner.enter(spec, Futures.join(owner.claim(client, spec, waitNanos)));
    }

    @Override
    public String toString() {
        return (spec.shared() ? "FencedLock[shared " : "FencedLock[") + spec + "]";
    }
}
