package io.github.picketlock;

/**
 * The wait could never end, because it depends on a lock that the calling thread holds. The message names the cycle.
 * Release the thread's locks, then try again.
 */
public final class DeadlockException extends PicketException {
    private static final long serialVersionUID = 1;

    DeadlockException(String message) {
        super("deadlock", message);
    }
}
