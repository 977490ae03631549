package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;

/**
 * How long a call may take. Instants and lengths may be NEVER.
 *
 * @param waitUntil the end of the call's wait_ms, or 0 if it has none
 * @param outageLimit the longest outage to sit through; time in a lock's queue is no outage
 * @param deadline when to give up in any case
 */
record Budget(long began, long waitUntil, long outageLimit, long deadline) {
    static final Budget ENDLESS = new Budget(0, 0, NEVER, NEVER);

    static Budget within(long nanos) {
        long now = Clock.now();
        return new Budget(now, 0, NEVER, Clock.after(now, nanos));
    }
}
