package io.github.picketlock;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;

/** Carries results from the event loop, whose futures no application may see, to the application's threads. */
final class Futures {
    private Futures() {}

    /** Waits through interrupts, and leaves the thread's interrupt status as it would have been. */
    static <T> T join(CompletableFuture<T> future) {
        try {
            return future.join();
        } catch (CompletionException e) {
            throw inThisThread(e.getCause());
        }
    }

    /** Waits, and cancels the future on an interrupt. If the result came first, returns it with the interrupt set. */
    static <T> T get(CompletableFuture<T> future) throws InterruptedException {
        try {
            return future.get();
        } catch (ExecutionException e) {
            throw inThisThread(e.getCause());
        } catch (InterruptedException e) {
            if (future.cancel(false)) {
                throw e;
            }
            Thread.currentThread().interrupt();
            return join(future);
        }
    }

    static void throwIfInterrupted() throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException();
        }
    }

    /** Returns a copy that completes on the executor, so that no dependent stage runs on the event loop. */
    static <T> CompletableFuture<T> publish(CompletableFuture<T> source, Executor executor) {
        var copy = new CompletableFuture<T>();
        source.whenComplete((value, error) -> executor.execute(() -> complete(copy, value, error)));
        return copy;
    }

    static <T> boolean complete(CompletableFuture<T> future, T value, Throwable error) {
        return error == null ? future.complete(value) : future.completeExceptionally(unwrap(error));
    }

    static Throwable unwrap(Throwable error) {
        return error instanceof CompletionException && error.getCause() != null ? error.getCause() : error;
    }

    /** Gives an error that was made on the event loop, for one caller, the stack trace of that caller. */
    private static RuntimeException inThisThread(Throwable error) {
        if (error instanceof RuntimeException unchecked) {
            unchecked.fillInStackTrace();
            return unchecked;
        }
        return new IllegalStateException(error);
    }
}
