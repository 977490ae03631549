package io.github.picketlock;

/**
 * Why a lock ended before its release.
 *
 * @param cause the last failure of a renewal, or null
 */
record Loss(String reason, String explanation, Throwable cause) {
    static final Loss CLOSED = new Loss("closed", "the client was closed", null);

    /** Returns the loss that an answer with the code "ended" reports. */
    static Loss reportedBy(Outcome ended) {
        return new Loss(ended.endReason(), ended.refusal().text("message"), null);
    }

    /** Returns a new exception each time, because try-with-resources cannot add an exception to itself. */
    LockLostException toException(ClaimSpec spec) {
        return new LockLostException(reason, "the lock " + spec + " was lost: " + explanation, cause);
    }
}
