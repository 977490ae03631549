package io.github.picketlock.shedlock;

import io.github.picketlock.Hold;
import io.github.picketlock.LockBusyException;
import io.github.picketlock.LockLostException;
import io.github.picketlock.LockOptions;
import io.github.picketlock.Picket;
import io.github.picketlock.PicketException;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.LockException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A ShedLock provider on Picket. {@code lockAtMostFor}, of up to 7 days, is the lock's TTL, and only {@code extend}
 * renews it. {@code lockAtLeastFor} is its minimum hold. The cluster measures both, so the hosts' clocks need not
 * agree.
 */
public final class PicketLockProvider implements ExtensibleLockProvider {
    private static final Logger LOGGER = LoggerFactory.getLogger(PicketLockProvider.class);
    /** The shortest TTL that a cluster takes. */
    private static final Duration MIN_TTL = Duration.ofMillis(500);

    private final Picket picket;
    private final String prefix;

    /** Makes a provider whose locks are named {@code shedlock/} and then ShedLock's name. */
    public PicketLockProvider(Picket picket) {
        this(picket, "shedlock/");
    }

    /** Makes a provider whose locks are named by the prefix and then ShedLock's name. */
    public PicketLockProvider(Picket picket, String prefix) {
        this.picket = Objects.requireNonNull(picket, "picket");
        this.prefix = Objects.requireNonNull(prefix, "prefix");
    }

    /**
     * Tries once to take the lock. Empty means that somebody else has it.
     *
     * @throws LockException if the cluster is unavailable or denies the call, so that an outage does not pass for a
     *     skipped run
     */
    @Override
    public Optional<SimpleLock> lock(LockConfiguration configuration) {
        LockOptions options = LockOptions.defaults()
                .withTtl(ttlOf(configuration))
                .withAutoRenew(false)
                .withMinHold(configuration.getLockAtLeastFor());
        long minHoldEnd = endOfLeastTime(configuration);
        try {
            // ShedLock may unlock on another thread, and must not re-enter, so the hold belongs to no thread.
            Hold hold = picket.lock(prefix + configuration.getName(), options)
                    .acquireAsync(Duration.ZERO)
                    .join();
            return Optional.of(new PicketLock(configuration, hold, minHoldEnd, minHoldEnd));
        } catch (CompletionException e) {
            if (e.getCause() instanceof LockBusyException) {
                return Optional.empty();
            }
            throw new LockException("cannot lock " + configuration.getName(), e.getCause());
        }
    }

    private static Duration ttlOf(LockConfiguration configuration) {
        Duration ttl = configuration.getLockAtMostFor();
        return ttl.compareTo(MIN_TTL) < 0 ? MIN_TTL : ttl;
    }

    private static long endOfLeastTime(LockConfiguration configuration) {
        return System.nanoTime() + TimeUnit.NANOSECONDS.convert(configuration.getLockAtLeastFor());
    }

    private static final class PicketLock extends AbstractSimpleLock {
        private final Hold hold;
        /** Until when the cluster keeps the lock by itself, on System.nanoTime. */
        private final long minHoldEnd;
        /**
         * Until when it must be kept. An extension can put this after the minimum hold, which is fixed at the grant.
         */
        private final long keepUntil;

        PicketLock(LockConfiguration configuration, Hold hold, long minHoldEnd, long keepUntil) {
            super(configuration);
            this.hold = hold;
            this.minHoldEnd = minHoldEnd;
            this.keepUntil = keepUntil;
        }

        @Override
        protected Optional<SimpleLock> doExtend(LockConfiguration configuration) {
            long newKeepUntil = endOfLeastTime(configuration);
            try {
                hold.extend(ttlOf(configuration));
                return Optional.of(new PicketLock(configuration, hold, minHoldEnd, newKeepUntil));
            } catch (LockLostException lost) {
                release();
                return Optional.empty();
            } catch (PicketException e) {
                throw new LockException("cannot extend " + configuration.getName(), e);
            }
        }

        @Override
        protected void doUnlock() {
            long left = keepUntil - System.nanoTime();
            if (left > 0 && keepUntil - minHoldEnd > 0) {
                CompletableFuture.delayedExecutor(left, TimeUnit.NANOSECONDS).execute(hold::releaseAsync);
            } else {
                release();
            }
        }

        /** The task has run by now, so a failure is only logged. An unconfirmed release goes on. */
        private void release() {
            try {
                hold.close();
            } catch (PicketException e) {
                LOGGER.warn("Unlocking {}: {}", lockConfiguration.getName(), e.getMessage());
            }
        }
    }
}
