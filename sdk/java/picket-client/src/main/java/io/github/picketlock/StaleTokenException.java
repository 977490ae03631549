package io.github.picketlock;

/**
 * A fence refused a token, because a later holder of the lock has used the data. The same token can never pass again:
 * take the lock anew.
 */
public final class StaleTokenException extends PicketException {
    private static final long serialVersionUID = 1;

    StaleTokenException(String message) {
        super("stale_token", message);
    }
}
