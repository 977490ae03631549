package io.github.picketlock;

/** The lock ended before its holder released it, so the work done under it may have been unprotected. */
public final class LockLostException extends PicketException {
    private static final long serialVersionUID = 1;

    /** Why the lock ended. */
    private final String reason;

    LockLostException(String reason, String message, Throwable cause) {
        super("ended", message, cause);
        this.reason = reason;
    }

    /**
     * Returns why the lock ended: {@code expired}, {@code revoked}, {@code max_hold}, {@code session_ended},
     * {@code released} (by somebody else), {@code unknown}, or {@code closed} if the client was closed.
     */
    public String reason() {
        return reason;
    }
}
