package redislibs;

import static redislibs.Threads.WAIT_SECONDS;

import java.time.Duration;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.redisson.api.RSemaphore;
import org.redisson.api.RedissonClient;
import org.redisson.client.RedisException;

/**
 * Protects a counter with a semaphore of one permit.
 *
 * <p>A permit has no owner and no lease, so after a call with no reply nobody can know how many there are. Both workers
 * then move to a new semaphore.
 */
final class RedissonSemaphores {
    private final RedissonClient redisson;
    private final Counter counter;
    /** Workers share this, so it keeps neither from the other. It only keeps a move out of their turns. */
    private final ReadWriteLock moving = new ReentrantReadWriteLock();

    private RSemaphore semaphore;
    private int moves;

    RedissonSemaphores(RedissonClient redisson, Counter counter) {
        this.redisson = redisson;
        this.counter = counter;
    }

    void start() throws InterruptedException {
        // An acquire with no time limit never polls: only a message ends it.
        RSemaphore empty = redisson.getSemaphore(counter.lock() + "/empty");
        Thread waiter = Threads.start(counter.lock(), empty::acquire);
        Threads.awaitAsleep(waiter, "org.redisson.RedissonSemaphore.acquire");
        empty.release();
        waiter.join();

        move();
        Threads.repeat(counter.lock(), this::takeTurnOrMove);
        Threads.repeat(counter.lock(), this::takeTurnOrMove);
    }

    private void takeTurnOrMove() throws Exception {
        try {
            takeTurn();
        } catch (RedisException e) {
            move();
            throw e;
        }
    }

    private void takeTurn() throws Exception {
        moving.readLock().lock();
        try {
            if (semaphore.tryAcquire(Duration.ofSeconds(WAIT_SECONDS))) {
                counter.increment();
                semaphore.release();
            }
        } finally {
            moving.readLock().unlock();
        }
    }

    private void move() throws InterruptedException {
        moving.writeLock().lock();
        try {
            semaphore = redisson.getSemaphore(counter.lock() + "/" + moves++);
            Threads.retry(() -> semaphore.trySetPermits(1));
        } finally {
            moving.writeLock().unlock();
        }
    }
}
