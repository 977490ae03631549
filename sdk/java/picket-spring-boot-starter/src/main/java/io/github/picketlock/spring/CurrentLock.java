package io.github.picketlock.spring;

import io.github.picketlock.Hold;

/** Gives a {@link Locked} method, and the code that it calls, the lock that it runs under. */
public final class CurrentLock {
    private static final ThreadLocal<Frame> INNERMOST = new ThreadLocal<>();

    /** One Locked call, and the one that encloses it or null. */
    private record Frame(Hold hold, Frame outer) {}

    private CurrentLock() {}

    /**
     * Returns the hold of the thread's innermost Locked method, for its token and its signals. Do not close it.
     *
     * @throws IllegalStateException if the thread is in no Locked method, as after a call that bypassed the proxy
     */
    public static Hold hold() {
        Frame frame = INNERMOST.get();
        if (frame == null) {
            throw new IllegalStateException("this thread is in no @Locked method; a call on `this` takes no lock");
        }
        return frame.hold;
    }

    static void push(Hold hold) {
        INNERMOST.set(new Frame(hold, INNERMOST.get()));
    }

    static void pop() {
        INNERMOST.set(INNERMOST.get().outer);
    }

    /** Throws LockLostException if the lock of any Locked method that the thread is in has been lost. */
    static void ensureAllHeld() {
        for (Frame frame = INNERMOST.get(); frame != null; frame = frame.outer) {
            frame.hold.ensureHeld();
        }
    }
}
