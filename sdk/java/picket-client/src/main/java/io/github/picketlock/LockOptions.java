package io.github.picketlock;

import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * How a lock is asked for and held. Instances are immutable: each {@code with} method returns a changed copy, and
 * throws {@link IllegalArgumentException} for a value outside the cluster's limits.
 *
 * <p>A lock is on the client's session unless it has a TTL, a minimum hold, a maximum hold or no automatic renewal.
 * Then it has a lease of its own, which {@link Hold#extend} can change, and the cluster does not detect deadlocks
 * through it.
 */
public final class LockOptions {
    private static final LockOptions DEFAULTS = new LockOptions(new Settings());
    private static final int MAX_PRIORITY = 1_000_000;

    final Settings settings;

    private LockOptions(Settings settings) {
        this.settings = settings;
    }

    /** Returns the options of a plain lock on the client's session. */
    public static LockOptions defaults() {
        return DEFAULTS;
    }

    /** Gives the lock a lease of its own, from 500 ms to 7 days: the time for which it outlasts a crashed holder. */
    public LockOptions withTtl(Duration ttl) {
        return with(copy -> copy.ttl = Arguments.ttl(ttl));
    }

    /**
     * With false, the client does not renew the lock, so it ends after its TTL unless {@link Hold#extend} is called.
     */
    public LockOptions withAutoRenew(boolean autoRenew) {
        return with(copy -> copy.autoRenew = autoRenew);
    }

    /** Keeps an exclusive lock taken for this long after the grant, even if it is released or its holder crashes. */
    public LockOptions withMinHold(Duration minHold) {
        Arguments.duration("minHold", minHold, Duration.ZERO);
        return with(copy -> copy.minHold = minHold.isZero() ? null : minHold);
    }

    /** Ends the lock this long after the grant, even if it is renewed. This bounds a holder that hangs. */
    public LockOptions withMaxHold(Duration maxHold) {
        return with(copy -> copy.maxHold = Arguments.duration("maxHold", maxHold, Duration.ofMillis(1)));
    }

    /** Queues ahead of waiters with a lower priority, from -1,000,000 to 1,000,000. The default is 0. */
    public LockOptions withPriority(int priority) {
        Arguments.range("priority", priority, -MAX_PRIORITY, MAX_PRIORITY);
        return with(copy -> copy.priority = priority);
    }

    /** Tells people who holds the lock and why, in up to 256 bytes. The default is the client's label. */
    public LockOptions withLabel(String label) {
        return with(copy -> copy.label = Arguments.label(label));
    }

    /** Publishes up to 4 KiB of text, such as an address, for as long as the lock is held. */
    public LockOptions withValue(String value) {
        return with(copy -> copy.value = Arguments.value(value));
    }

    /**
     * With true, the client interrupts the thread that took the lock if the lock is lost. No interrupt is sent after
     * the release has begun. This has no effect on a lock taken asynchronously, which belongs to no thread.
     */
    public LockOptions withInterruptOnLoss(boolean interrupt) {
        return with(copy -> copy.interruptOnLoss = interrupt);
    }

    /** Registers a listener with every grant of the lock, as {@link Hold#onLost} does with one. */
    public LockOptions withLossListener(Consumer<? super LockLostException> listener) {
        return with(copy -> copy.lossListener = Objects.requireNonNull(listener, "listener"));
    }

    private LockOptions with(Consumer<Settings> change) {
        Settings copy = settings.copy();
        change.accept(copy);
        return new LockOptions(copy);
    }

    /** The values, null where not set. They are not changed once a LockOptions has them. */
    static final class Settings {
        Duration ttl;
        Duration minHold;
        Duration maxHold;
        boolean autoRenew = true;
        int priority;
        String label;
        String value;
        boolean interruptOnLoss;
        Consumer<? super LockLostException> lossListener;

        boolean needsOwnLease() {
            return ttl != null || minHold != null || maxHold != null || !autoRenew;
        }

        private Settings copy() {
            var copy = new Settings();
            copy.ttl = ttl;
            copy.minHold = minHold;
            copy.maxHold = maxHold;
            copy.autoRenew = autoRenew;
            copy.priority = priority;
            copy.label = label;
            copy.value = value;
            copy.interruptOnLoss = interruptOnLoss;
            copy.lossListener = lossListener;
            return copy;
        }
    }
}
