package io.github.picketlock;

import java.io.Serializable;
import java.util.List;
import java.util.Objects;

/** Somebody who holds a lock, as the cluster saw them at one moment. */
public final class Holder implements Serializable {
    private static final long serialVersionUID = 1;

    /** The fencing token. */
    private final long token;
    /** Who holds the lock. */
    private final String label;
    /** The published value. */
    private final String value;
    /** Whether others may hold the lock too. */
    private final boolean shared;
    /** The permits held. */
    private final int permits;

    Holder(Json holder) {
        token = holder.number("token", 0);
        label = holder.text("label");
        value = holder.text("value");
        shared = holder.text("mode").equals("shared");
        permits = (int) holder.number("permits", 1);
    }

    /** Returns the holders in a lock's view, without those that have ended and only keep a minimum hold. */
    static List<Holder> of(Json lock) {
        return lock.list("holders", Json.class).stream()
                .filter(holder -> !holder.flag("ended"))
                .map(Holder::new)
                .toList();
    }

    /** Returns the holder's fencing token. */
    public long token() {
        return token;
    }

    /** Returns the text that tells people who the holder is. */
    public String label() {
        return label;
    }

    /** Returns the value that the holder publishes, or an empty string. */
    public String value() {
        return value;
    }

    /** Returns whether this is a reader, or a holder of a semaphore's permits. */
    public boolean isShared() {
        return shared;
    }

    /** Returns the number of a semaphore's permits that the holder has, or 1 for a lock. */
    public int permits() {
        return permits;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Holder that
                && token == that.token
                && label.equals(that.label)
                && value.equals(that.value)
                && shared == that.shared
                && permits == that.permits;
    }

    @Override
    public int hashCode() {
        return Objects.hash(token, label, value, shared, permits);
    }

    @Override
    public String toString() {
        return label + " with token " + token;
    }
}
