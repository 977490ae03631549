package io.github.picketlock;

/**
 * No quorum answered in time. This says nothing about who holds the lock. A lock that the call may have taken is
 * released in the background.
 *
 * <p>The {@link #code() code} is {@code outcome_unknown} if the call may have taken effect, {@code overloaded} if the
 * cluster kept refusing it for load, and otherwise {@code unavailable}.
 */
public final class PicketUnavailableException extends PicketException {
    private static final long serialVersionUID = 1;

    PicketUnavailableException(String code, String message, Throwable cause) {
        super(code, message, cause);
    }
}
