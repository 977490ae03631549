package io.github.picketlock.testing;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/** The one place where tests poll. */
public final class Await {
    private static final Duration LIMIT = Duration.ofSeconds(45);
    private static final Duration PAUSE = Duration.ofMillis(20);

    private Await() {}

    /** Waits until the condition holds. An exception counts as "not yet". */
    public static void until(String what, Callable<Boolean> condition) {
        Exception last = null;
        for (long began = System.nanoTime(); System.nanoTime() - began < LIMIT.toNanos(); ) {
            try {
                if (condition.call()) {
                    return;
                }
            } catch (Exception e) {
                last = e;
            }
            LockSupport.parkNanos(PAUSE.toNanos());
        }
        throw new AssertionError("timed out waiting until " + what, last);
    }

    /** Runs a task on a new thread, which is another owner of locks. */
    public static <T> CompletableFuture<T> inThread(Callable<T> task) {
        var result = new CompletableFuture<T>();
        var thread = new Thread(() -> {
            try {
                result.complete(task.call());
            } catch (Exception | AssertionError e) {
                result.completeExceptionally(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        return result;
    }
}
