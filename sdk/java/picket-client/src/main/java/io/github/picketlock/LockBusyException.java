package io.github.picketlock;

import java.util.List;

/** The lock was not granted within the wait. The cluster is sound, and the caller is in no queue. */
public final class LockBusyException extends PicketException {
    private static final long serialVersionUID = 1;

    /** An array, because a List is not known to be serializable. */
    private final Holder[] holders;

    LockBusyException(String message, List<Holder> holders) {
        super("busy", message);
        this.holders = holders.toArray(Holder[]::new);
    }

    /** Returns up to ten holders. The list is empty if only a waiter ahead of the caller was in the way. */
    public List<Holder> holders() {
        return List.of(holders);
    }
}
