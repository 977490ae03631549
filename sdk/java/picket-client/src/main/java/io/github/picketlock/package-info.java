/**
 * Distributed locks with leases and fencing tokens, on a Picket cluster. Start at {@link io.github.picketlock.Picket}.
 *
 * <p>A lock is a <em>lease</em>: the client renews it, and the cluster frees it if the renewals stop. A holder that is
 * cut off is told so before anybody else can have the lock. A holder that is paused cannot be told, so every grant has
 * a <em>fencing token</em>, with which the guarded resource can refuse it; see {@link io.github.picketlock.JdbcFence}.
 */
package io.github.picketlock;
