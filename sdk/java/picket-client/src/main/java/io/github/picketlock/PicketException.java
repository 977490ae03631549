package io.github.picketlock;

/**
 * A call that the cluster refused or did not answer. The failures that a program can act on have subclasses. This class
 * itself stands for the rest, such as a feature that the cluster's release lacks.
 */
public class PicketException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The error code. */
    private final String code;

    PicketException(String code, String message) {
        this(code, message, null);
    }

    PicketException(String code, String message, Throwable cause) {
        super(message, cause);
        this.code = code;
    }

    /** Returns the error's code in the HTTP API, such as {@code busy} or {@code invalid}. */
    public String code() {
        return code;
    }
}
