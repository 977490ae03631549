package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.SECOND;

import java.util.concurrent.ThreadLocalRandom;

/** The pauses between a call's attempts: exponential, with jitter. */
final class Backoff {
    private static final long MIN = 5 * MILLISECOND;
    private static final long MAX = 400 * MILLISECOND;
    private static final long MIN_IN_OVERLOAD = 80 * MILLISECOND;
    private static final long MAX_IN_OVERLOAD = SECOND;

    private long last;

    /** Returns the next pause, which is shorter than the limit. */
    long next(boolean overloaded, long limit) {
        last = Math.min(Math.max(2 * last, overloaded ? MIN_IN_OVERLOAD : MIN), overloaded ? MAX_IN_OVERLOAD : MAX);
        long pause = Math.min(last, limit);
        return ThreadLocalRandom.current().nextLong(pause / 2, pause);
    }

    void reset() {
        last = 0;
    }
}
