package io.github.picketlock;

import java.time.Duration;
import java.util.List;

/**
 * What an acquire asks for.
 *
 * @param names sorted, with no name twice
 * @param limit a semaphore's size, or 0 for a lock
 */
record ClaimSpec(List<String> names, boolean shared, int limit, int permits, LockOptions.Settings options) {
    ClaimSpec {
        Arguments.require(!shared || options.minHold == null, "a minimum hold is only for exclusive locks");
    }

    static ClaimSpec lock(List<String> names, boolean shared, LockOptions options) {
        return new ClaimSpec(names, shared, 0, 1, options.settings);
    }

    /** Returns the fields of the acquire, without its id, its lease and its wait. */
    Json toJson() {
        return new Json()
                .put("lock", names.size() == 1 ? names.get(0) : null)
                .put("locks", names.size() > 1 ? names : null)
                .put("mode", shared ? "shared" : null)
                .put("limit", limit > 0 ? limit : null)
                .put("permits", permits > 1 ? permits : null)
                .put("priority", options.priority != 0 ? options.priority : null)
                .put("min_hold_ms", millis(options.minHold))
                .put("max_hold_ms", millis(options.maxHold))
                .put("label", options.label)
                .put("value", options.value);
    }

    private static Long millis(Duration duration) {
        return duration == null ? null : Clock.ceilMillis(duration.toNanos());
    }

    @Override
    public String toString() {
        return String.join(", ", names);
    }
}
