package io.github.picketlock;

import java.util.List;
import java.util.concurrent.locks.ReadWriteLock;

/**
 * A lock for many readers or one writer. A reader queues behind a waiting writer, so writers do not starve. The write
 * lock is the same lock as {@link Picket#lock(String)} of the same name.
 *
 * <p>A thread that holds the write lock may take the read lock, and downgrade by then releasing the write lock. If
 * either has a lease of its own, the lock stays exclusive until both are released. A thread that holds only the read
 * lock cannot upgrade: waiting for the write lock throws {@link DeadlockException}.
 */
public final class FencedReadWriteLock implements ReadWriteLock {
    private final FencedLock readLock;
    private final FencedLock writeLock;

    FencedReadWriteLock(Client client, String name, LockOptions options) {
        readLock = new FencedLock(client, ClaimSpec.lock(List.of(name), true, options));
        writeLock = new FencedLock(client, ClaimSpec.lock(List.of(name), false, options));
    }

    @Override
    public FencedLock readLock() {
        return readLock;
    }

    @Override
    public FencedLock writeLock() {
        return writeLock;
    }
}
