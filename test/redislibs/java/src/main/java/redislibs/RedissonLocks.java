package redislibs;

import static java.util.concurrent.TimeUnit.SECONDS;
import static redislibs.Threads.WAIT_SECONDS;

import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.redisson.Redisson;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Uses each kind of Redisson lock, with Redisson's default settings but for the semaphore by Sentinel.
 *
 * <p>Beside the workers of each counter, one thread waits for the lock NAME/kept, which a native caller holds at first.
 * It prints "NAME/kept waits", then "NAME/kept held", and leaves the lock to the watchdog until the input ends.
 */
final class RedissonLocks {
    private static final CountDownLatch END_OF_INPUT = new CountDownLatch(1);

    private final RedissonClient redisson;

    private RedissonLocks(Config config) {
        redisson = Redisson.create(config);
    }

    @SuppressWarnings("deprecation") // Redisson 3 has no other way to set a password
    public static void main(String[] arguments) throws Exception {
        Config address = new Config();
        address.useSingleServer().setAddress("redis://" + Settings.ADDRESS).setPassword(Settings.PASSWORD);
        Config sentinel = new Config();
        sentinel.useSentinelServers().setMasterName(Settings.MASTER).setPassword(Settings.PASSWORD);
        for (String node : Settings.SENTINELS) {
            sentinel.useSentinelServers().addSentinelAddress("redis://" + node);
        }
        RedissonLocks byAddress = new RedissonLocks(address);
        RedissonLocks bySentinel = new RedissonLocks(sentinel);
        // With Sentinel settings, Redisson sends a script again if it gets no reply. One release of a semaphore can
        // then add two permits, on Redis too.
        Config once = new Config(sentinel);
        once.useSentinelServers().setRetryAttempts(0);
        RedissonLocks bySentinelOnce = new RedissonLocks(once);
        Threads.awaitStart();
        for (Counter counter : Counter.parse(arguments)) {
            if (counter.bySentinel()) {
                (counter.kind().equals("semaphore") ? bySentinelOnce : bySentinel).start(counter);
            } else {
                byAddress.start(counter);
            }
        }
        System.in.readAllBytes();
        END_OF_INPUT.countDown();
    }

    private void start(Counter counter) {
        String name = counter.lock();
        switch (counter.kind()) {
            case "semaphore" -> Threads.start(name, new RedissonSemaphores(redisson, counter)::start);
            case "latch" -> Threads.start(name, new RedissonLatches(redisson, counter)::start);
            case "misused" -> {
                // Read locks are shared, so these two must lose increments.
                work("read", name, counter::increment);
                work("read", name, counter::increment);
            }
            case "read" -> {
                work("read", name, counter::read);
                work("read", name, counter::read);
                work("write", name, counter::increment);
                keep("read", name + "/kept");
            }
            case "fenced" -> {
                Threads.repeat(name, () -> takeFencedTurn(counter));
                Threads.repeat(name, () -> takeFencedTurn(counter));
                keep("fenced", name + "/kept");
            }
            default -> {
                work(counter.kind(), name, counter::increment);
                work(counter.kind(), name, counter::increment);
                keep(counter.kind(), name + "/kept");
            }
        }
    }

    /** Returns the locks that a kind consists of. Only a multi-lock has more than one. */
    private List<RLock> parts(String kind, String name) {
        return switch (kind) {
            case "plain" -> List.of(redisson.getLock(name));
            case "fair" -> List.of(redisson.getFairLock(name));
            case "fenced" -> List.of(redisson.getFencedLock(name));
            case "read" -> List.of(redisson.getReadWriteLock(name).readLock());
            case "write" -> List.of(redisson.getReadWriteLock(name).writeLock());
            case "multi" -> List.of(redisson.getLock(name + "/first"), redisson.getLock(name));
            default -> throw new IllegalArgumentException("no kind of lock is called " + kind);
        };
    }

    private RLock whole(List<RLock> parts) {
        return parts.size() == 1 ? parts.get(0) : redisson.getMultiLock(parts.toArray(RLock[]::new));
    }

    private void work(String kind, String name, Threads.Work underLock) {
        List<RLock> parts = parts(kind, name);
        RLock lock = whole(parts);
        Threads.repeat(name, () -> {
            try {
                if (lock.tryLock(WAIT_SECONDS, SECONDS)) {
                    underLock.run();
                    lock.unlock();
                }
            } finally {
                releaseLeftovers(parts);
            }
        });
    }

    private void takeFencedTurn(Counter counter) throws Exception {
        RFencedLock lock = redisson.getFencedLock(counter.lock());
        try {
            Long token = lock.tryLockAndGetToken(WAIT_SECONDS, SECONDS);
            if (token != null) {
                counter.increment(token);
                lock.unlock();
            }
        } finally {
            releaseLeftovers(List.of(lock));
        }
    }

    /**
     * An acquire that threw may have taken the lock, and one that was sent again may have taken it twice. The next turn
     * would re-enter it, and never let go.
     */
    private static void releaseLeftovers(List<RLock> parts) throws InterruptedException {
        for (RLock part : parts) {
            Threads.retry(() -> {
                while (part.isHeldByCurrentThread()) {
                    part.unlock();
                }
            });
        }
    }

    private void keep(String kind, String name) {
        RLock lock = whole(parts(kind, name));
        Thread keeper = Threads.start(name, () -> {
            lock.lock();
            lock.lock();
            lock.unlock();
            System.out.println(name + " held" + (lock instanceof RFencedLock fenced ? " " + fenced.getToken() : ""));
            END_OF_INPUT.await();
            lock.unlock();
        });
        Threads.start(name, () -> {
            Threads.awaitAsleep(keeper, "org.redisson.RedissonLock.(lock|tryLock)");
            System.out.println(name + " waits");
        });
    }
}
