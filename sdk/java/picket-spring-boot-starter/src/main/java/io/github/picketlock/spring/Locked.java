package io.github.picketlock.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Runs a bean's method under a Picket lock, which is re-entrant for each thread.
 *
 * <pre>
 * &#64;Locked("stock/#{#id}")
 * &#64;Transactional
 * public void sell(long id) { … }
 * </pre>
 *
 * <p>The lock is taken before the method's transaction begins, and released after it ends. If the caller is in a
 * transaction already, the lock is kept until that one ends. A commit fails if the lock is known to be lost.
 * {@link CurrentLock} gives the method its fencing token.
 *
 * <p>As with Transactional, only calls through the bean's proxy are locked: a call on {@code this} is not. The
 * application fails to start if the method is private, static or final, or if it returns a future or a reactive type
 * without being Async, since its work would go on after the release.
 *
 * <p>The attributes of type String may hold {@code ${…}} placeholders. Durations are written as {@code 500ms},
 * {@code 5s} or {@code PT5S}.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface Locked {
    /**
     * The lock's name. Each {@code #{…}} in it is a SpEL expression, which can use the method's parameters by name or
     * as {@code #p0}, and beans. An expression that gives null is an error.
     */
    String value();

    /** How long to wait before throwing LockBusyException. {@code 0} tries once. The default waits for ever. */
    String maxWait() default "";

    /** Whether to take the read lock, which other readers may hold too. */
    boolean shared() default false;

    /** A lease of the lock's own, in place of the client's session. */
    String ttl() default "";

    /** How long the lock stays taken after the grant, even if the method returns sooner. */
    String minHold() default "";

    /** How long after the grant the lock ends, even if the method has not returned. */
    String maxHold() default "";

    /** Whether to interrupt the method's thread if the lock is lost. */
    boolean interruptOnLoss() default false;
}
