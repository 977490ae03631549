package io.github.picketlock.spring;

import org.springframework.util.ClassUtils;

/** Turns an application's values into parts of locks' names. */
final class LockNames {
    private LockNames() {}

    /** Refuses a value whose text would not name the same lock in every JVM. The description is for the message. */
    static String textOf(Object value, String description) {
        if (value == null) {
            throw new IllegalArgumentException(description + " is null");
        }
        if (!(value instanceof String)
                && ClassUtils.getMethod(value.getClass(), "toString").getDeclaringClass() == Object.class) {
            throw new IllegalArgumentException(
                    description + " is a " + value.getClass().getTypeName()
                            + ", which has no toString of its own, so equal values would name different locks");
        }
        return value.toString();
    }
}
