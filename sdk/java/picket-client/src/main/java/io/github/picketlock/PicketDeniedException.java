package io.github.picketlock;

/** The API key is missing, unknown, or not allowed to make the call. */
public final class PicketDeniedException extends PicketException {
    private static final long serialVersionUID = 1;

    PicketDeniedException(String code, String message) {
        super(code, message);
    }
}
