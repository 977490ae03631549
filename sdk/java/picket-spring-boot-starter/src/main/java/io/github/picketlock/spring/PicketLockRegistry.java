package io.github.picketlock.spring;

import io.github.picketlock.FencedLock;
import io.github.picketlock.Hold;
import io.github.picketlock.LockOptions;
import io.github.picketlock.Picket;
import java.time.Duration;
import java.util.Objects;
import org.springframework.integration.support.locks.RenewableLockRegistry;

/**
 * Spring Integration's LockRegistry on Picket. Its locks are fair, re-entrant and renewed by the client. It keeps
 * nothing for a key, so there is nothing to expire.
 */
public final class PicketLockRegistry implements RenewableLockRegistry {
    private final Picket picket;
    private final String prefix;
    private final LockOptions options;

    /** Makes a registry whose locks are named by the prefix and then the key, and are taken with the options. */
    public PicketLockRegistry(Picket picket, String prefix, LockOptions options) {
        this.picket = Objects.requireNonNull(picket, "picket");
        this.prefix = Objects.requireNonNull(prefix, "prefix");
        this.options = Objects.requireNonNull(options, "options");
    }

    /**
     * Returns the key's lock.
     *
     * @throws IllegalArgumentException if the key has no toString of its own, and so differs between JVMs
     */
    @Override
    public FencedLock obtain(Object key) {
        return picket.lock(prefix + LockNames.textOf(key, "a lock's key"), options);
    }

    /**
     * Checks that the thread still holds the key's lock. The client renews it without being asked.
     *
     * @throws IllegalMonitorStateException if the thread has not taken the lock
     * @throws io.github.picketlock.LockLostException if the lock has been lost
     */
    @Override
    public void renewLock(Object key) {
        obtain(key).currentHold().ensureHeld();
    }

    /**
     * Sets the TTL of the thread's lock, as {@link Hold#extend} does, so the registry's options must have a TTL. Spring
     * Integration 7 has this method in its interface.
     */
    public void renewLock(Object key, Duration ttl) {
        obtain(key).currentHold().extend(ttl);
    }
}
