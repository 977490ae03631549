/**
 * Picket for Spring Boot 3.5 and 4: a client from the {@code picket.*} properties,
 * {@link io.github.picketlock.spring.Locked}, a LockRegistry for Spring Integration, a health indicator and metrics.
 */
package io.github.picketlock.spring;
