package io.github.picketlock;

import java.util.List;

/**
 * How a call ended: with a result, with the cluster's refusal, or with neither if it ran out of time.
 *
 * @param sentAt when the attempt that was answered began, which is what a lease counts from
 * @param uncertain an attempt that got no answer may have taken effect
 * @param cause why there was no answer, or null
 */
record Outcome(Json result, Json refusal, long sentAt, boolean uncertain, Throwable cause) {
    static boolean isDenial(Json refusal) {
        String code = refusal.text("code");
        return code.equals("unauthenticated") || code.equals("forbidden");
    }

    static boolean isOverload(Throwable cause) {
        return cause instanceof PicketException refused && refused.code().equals("overloaded");
    }

    /** Returns a refusal as the cause of a later failure. */
    static PicketException describe(Json refusal) {
        return new PicketException(refusal.text("code"), refusal.text("message"));
    }

    boolean isOk() {
        return result != null;
    }

    boolean isRefused(String code) {
        return refusal != null && refusal.text("code").equals(code);
    }

    /** Returns why the cluster says that a claim or session ended, or an empty string. */
    String endReason() {
        return isRefused("ended") ? refusal.text("reason") : "";
    }

    /** Returns this outcome for a caller to whom it does not matter whether the call took effect. */
    Outcome withoutDoubt() {
        return new Outcome(result, refusal, sentAt, false, cause);
    }

    /** Returns a new exception for a call that has no result. */
    PicketException toException() {
        if (refusal == null) {
            return unavailable(cause);
        }
        String code = refusal.text("code");
        String message = refusal.text("message");
        if (isDenial(refusal)) {
            // A denial comes before the cluster looks at the id, so it does not settle an earlier attempt.
            var denied = new PicketDeniedException(code, message);
            return uncertain ? unavailable(denied) : denied;
        }
        return switch (code) {
            case "busy" -> busy(message);
            case "deadlock" -> new DeadlockException(message);
            case "ended" -> new LockLostException(endReason(), message, null);
            case "stale_token" -> new StaleTokenException(message);
            default -> new PicketException(code, message);
        };
    }

    private LockBusyException busy(String message) {
        List<Holder> holders =
                refusal.list("holders", Json.class).stream().map(Holder::new).toList();
        // The cluster's message for a repeated acquire speaks of ids, which the caller never saw.
        boolean repeated = uncertain && !holders.isEmpty();
        return new LockBusyException(
                repeated
                        ? refusal.text("lock") + " is held by " + holders.get(0).label()
                        : message,
                holders);
    }

    private PicketUnavailableException unavailable(Throwable why) {
        return new PicketUnavailableException(
                uncertain ? "outcome_unknown" : isOverload(why) ? "overloaded" : "unavailable",
                "the Picket cluster is unavailable" + (uncertain ? ", and the call may have taken effect" : "")
                        + (why == null ? ": it did not answer in time" : ": " + why.getMessage()),
                why);
    }
}
