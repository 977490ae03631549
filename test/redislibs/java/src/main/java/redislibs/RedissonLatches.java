package redislibs;

import static java.util.concurrent.TimeUnit.SECONDS;
import static redislibs.Threads.WAIT_SECONDS;

import java.util.UUID;
import org.redisson.api.RCountDownLatch;
import org.redisson.api.RedissonClient;

/** Protects a counter with latches: one thread increments it and opens a latch, behind which another waits to. */
record RedissonLatches(RedissonClient redisson, Counter counter) {
    void start() throws InterruptedException {
        // An await with no time limit never polls: only a message ends it.
        RCountDownLatch latch = newLatch(2);
        Thread waiter = Threads.start(counter.lock(), latch::await);
        Threads.awaitAsleep(waiter, "org.redisson.misc.ReclosableLatch.await");
        latch.countDown();
        latch.countDown();
        waiter.join();

        Threads.repeat(counter.lock(), this::relay);
    }

    private RCountDownLatch newLatch(int count) throws InterruptedException {
        RCountDownLatch latch = redisson.getCountDownLatch(counter.lock() + "/" + UUID.randomUUID());
        Threads.retry(() -> latch.trySetCount(count));
        return latch;
    }

    private void relay() throws Exception {
        RCountDownLatch latch = newLatch(1);
        Thread second = Threads.start(counter.lock(), () -> Threads.retry(() -> incrementWhenOpen(latch)));
        Threads.retry(counter::increment);
        Threads.retry(latch::countDown);
        second.join();
    }

    private void incrementWhenOpen(RCountDownLatch latch) throws Exception {
        while (!latch.await(WAIT_SECONDS, SECONDS)) {
            System.out.println(counter.lock() + ": the latch is still closed");
        }
        counter.increment();
    }
}
