package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.util.Queue;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The one thread that owns a client's state. It runs none of the application's code and never blocks, and applications
 * reach it through a queue that has no lock. So no slow, starved or unmounted thread can delay a renewal or a loss.
 *
 * <p>The loop also decides when calls are sent. One commit wakes many callers, who soon make their next calls. The loop
 * <em>lingers</em> until they have, or for a few milliseconds at most, so that those calls share a request. A lone
 * caller never waits.
 */
final class EventLoop {
    private static final long MIN_LINGER = MILLISECOND / 2;
    private static final long LINGER_PER_CALLER = MILLISECOND / 40;
    private static final long MAX_LINGER = 4 * MILLISECOND;
    /** The most tasks between two looks at the timers. */
    private static final int TASKS_PER_TURN = 2000;

    private final Log log;
    private final Thread thread = new Thread(null, this::run, "picket-loop", 0, false);
    private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
    private final TreeSet<Timer> timers = new TreeSet<>();
    private final AtomicInteger expectedCallers = new AtomicInteger();
    /**
     * Once the thread has ended, callers run their own tasks under this lock, and those tasks find the client closed.
     */
    private final ReentrantLock afterStop = new ReentrantLock();

    private final CompletableFuture<Void> terminated = new CompletableFuture<>();
    private boolean stopping;
    private Runnable endOfTurn;
    private long timerCount;
    private long lingerBegan;
    private long lingerUntil;

    EventLoop(Log log) {
        this.log = log;
    }

    /** Starts the thread. It runs endOfTurn whenever it has run the tasks and timers that were ready. */
    void start(Runnable endOfTurn) {
        this.endOfTurn = endOfTurn;
        thread.setDaemon(true);
        thread.start();
    }

    /** Runs a task on the loop. Any thread may call this. */
    void execute(Runnable task) {
        tasks.add(task);
        wake();
    }

    /** As {@link #execute}, for an application's call. A lingering loop sleeps on until the last expected caller. */
    void submitCall(Runnable task) {
        tasks.add(task);
        if (expectedCallers.getAndUpdate(n -> Math.max(n - 1, 0)) <= 1 || terminated.isDone()) {
            wake();
        }
    }

    /** Notes that a caller is about to be woken, and is likely to call again. */
    void expectCaller() {
        int expected = expectedCallers.incrementAndGet();
        if (lingerUntil == 0) {
            lingerBegan = Clock.now();
        }
        long linger = Math.min(MIN_LINGER + expected * LINGER_PER_CALLER, MAX_LINGER);
        lingerUntil = Math.max(lingerUntil, lingerBegan + linger);
    }

    boolean isLingering() {
        return lingerUntil != 0;
    }

    boolean isCurrentThread() {
        return Thread.currentThread() == thread;
    }

    /** Returns a timer that is not set. Only the loop may use it. */
    Timer timer(Runnable task) {
        return new Timer(task);
    }

    void stop() {
        stopping = true;
    }

    /** Waits, through interrupts, until the loop has stopped. Any other thread may call this. */
    void join() {
        if (!isCurrentThread()) {
            terminated.join();
        }
    }

    private void wake() {
        if (terminated.isDone()) {
            drainAfterStop();
        } else {
            LockSupport.unpark(thread);
        }
    }

    private void run() {
        while (!stopping) {
            if (lingerUntil != 0 && (expectedCallers.get() == 0 || Clock.now() >= lingerUntil)) {
                // This comes before the tasks are read, so a caller that did not wake the loop is still seen.
                expectedCallers.set(0);
                lingerUntil = 0;
            }
            for (int i = 0; i < TASKS_PER_TURN && !tasks.isEmpty(); i++) {
                runSafely(tasks.poll());
            }
            for (long now = Clock.now(); !timers.isEmpty() && timers.first().due <= now; ) {
                Timer timer = timers.pollFirst();
                timer.due = NEVER;
                runSafely(timer.task);
            }
            runSafely(endOfTurn);
            park();
        }
        terminated.complete(null);
        drainAfterStop();
    }

    private void park() {
        if (stopping || !tasks.isEmpty() || lingerUntil != 0 && expectedCallers.get() == 0) {
            return;
        }
        long due = Math.min(timers.isEmpty() ? NEVER : timers.first().due, lingerUntil != 0 ? lingerUntil : NEVER);
        Thread.interrupted(); // a stray interrupt would make every park return at once
        LockSupport.parkNanos(this, Math.min(due - Clock.now(), SECOND)); // parking does not count suspend
    }

    private void drainAfterStop() {
        afterStop.lock();
        try {
            for (Runnable task; (task = tasks.poll()) != null; ) {
                runSafely(task);
            }
        } finally {
            afterStop.unlock();
        }
    }

    private void runSafely(Runnable task) {
        try {
            task.run();
        } catch (RuntimeException | Error e) {
            log.error("A task of the Picket client failed", e); // the other leases still need the loop
        }
    }

    /** A task that runs on the loop at a set time. */
    final class Timer implements Comparable<Timer> {
        private final Runnable task;
        private final long number = timerCount++;
        private long due = NEVER;

        private Timer(Runnable task) {
            this.task = task;
        }

        /** Replaces the time that was set. NEVER unsets the timer. */
        void set(long instant) {
            if (due != NEVER) {
                timers.remove(this);
            }
            due = instant;
            if (due != NEVER) {
                timers.add(this);
            }
        }

        void setNoLaterThan(long instant) {
            if (instant < due) {
                set(instant);
            }
        }

        void cancel() {
            set(NEVER);
        }

        @Override
        public int compareTo(Timer other) {
            return due != other.due ? Long.compare(due, other.due) : Long.compare(number, other.number);
        }
    }
}
