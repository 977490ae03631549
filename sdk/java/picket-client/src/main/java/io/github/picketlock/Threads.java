package io.github.picketlock;

import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A client's threads beside its event loop. All are daemons, start on demand, and end when idle. */
final class Threads {
    private static final int POOL_SIZE = 4;
    private static final int IDLE_SECONDS = 10;

    /** For tasks that may block, such as listeners and DNS lookups. No task waits for another. */
    private final ExecutorService blocking = new ThreadPoolExecutor(
            0, Integer.MAX_VALUE, IDLE_SECONDS, TimeUnit.SECONDS, new SynchronousQueue<>(), named("picket-worker"));

    /** Completes the application's futures. It adds a thread while a dependent stage waits for another lock. */
    private final ExecutorService futures = new ForkJoinPool(POOL_SIZE, FutureThread::new, null, true);

    private final ThreadPoolExecutor tls = new ThreadPoolExecutor(
            POOL_SIZE, POOL_SIZE, IDLE_SECONDS, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), named("picket-tls"));

    Threads() {
        tls.allowCoreThreadTimeOut(true);
    }

    static ThreadFactory named(String name) {
        return task -> {
            var thread = new Thread(null, task, name, 0, false);
            thread.setDaemon(true);
            return thread;
        };
    }

    void runBlocking(Runnable task) {
        run(blocking, task);
    }

    void completeFuture(Runnable task) {
        run(futures, task);
    }

    void runTls(Runnable task) {
        run(tls, task);
    }

    /** Lets the tasks that were submitted finish, without waiting for them: a listener may be the caller. */
    void close() {
        blocking.shutdown();
        futures.shutdown();
        tls.shutdown();
    }

    private static void run(Executor pool, Runnable task) {
        try {
            pool.execute(task);
        } catch (RejectedExecutionException closed) {
            task.run(); // the client is closed, so there is no renewal left to delay
        }
    }

    private static final class FutureThread extends ForkJoinWorkerThread {
        FutureThread(ForkJoinPool pool) {
            super(pool);
            setName("picket-future");
        }
    }
}
