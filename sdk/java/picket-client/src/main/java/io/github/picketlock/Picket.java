package io.github.picketlock;

import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;

/**
 * A client of one Picket cluster. Make one, share it among all threads, and close it when the program stops.
 *
 * <pre>{@code
 * try (Picket picket = Picket.connect("127.0.0.1:7400,127.0.0.1:7401,127.0.0.1:7402")) {
 *     FencedLock lock = picket.lock("stock/42");
 *     lock.lock();
 *     try {
 *         sell(lock.token());
 *     } finally {
 *         lock.unlock();
 *     }
 * }
 * }</pre>
 *
 * <p>The client contacts no node until its first call. A lock's name is 1 to 512 bytes of UTF-8, exact and
 * case-sensitive, with no control character and no white space at either end. An argument that breaks such a rule
 * causes an {@link IllegalArgumentException}.
 */
public final class Picket implements AutoCloseable {
    private final Client client;

    Picket(Config config) {
        client = new Client(config);
    }

    /** Returns a client with the defaults that {@link PicketBuilder} describes. */
    public static Picket connect() {
        return builder().connect();
    }

    /** Returns a client of the given endpoints. See {@link PicketBuilder#endpoints(String)}. */
    public static Picket connect(String endpoints) {
        return builder().endpoints(endpoints).connect();
    }

    /** Returns a builder, for a client with other settings. */
    public static PicketBuilder builder() {
        return new PicketBuilder(System.getenv());
    }

    /** Returns the exclusive lock of that name. This does not take it. */
    public FencedLock lock(String name) {
        return lock(name, LockOptions.defaults());
    }

    /** Returns the exclusive lock of that name, to be taken with the given options. */
    public FencedLock lock(String name, LockOptions options) {
        return new FencedLock(client, ClaimSpec.lock(List.of(Arguments.name(name)), false, options));
    }

    /** Returns a lock that takes up to 64 locks under one token, all or none. Their order cannot cause a deadlock. */
    public FencedLock multiLock(Collection<String> names) {
        return multiLock(names, LockOptions.defaults());
    }

    /** As {@link #multiLock(Collection)}, to be taken with the given options. */
    public FencedLock multiLock(Collection<String> names, LockOptions options) {
        return new FencedLock(client, ClaimSpec.lock(Arguments.names(names), false, options));
    }

    /** Returns the lock of that name for many readers or one writer. */
    public FencedReadWriteLock readWriteLock(String name) {
        return readWriteLock(name, LockOptions.defaults());
    }

    /** As {@link #readWriteLock(String)}, to be taken with the given options, which must have no minimum hold. */
    public FencedReadWriteLock readWriteLock(String name, LockOptions options) {
        return new FencedReadWriteLock(client, Arguments.name(name), options);
    }

    /**
     * Returns the semaphore of that name, with 1 to 100,000 permits. There is nothing to create: each request brings
     * the limit, and the holders' permits never add up to more than the lowest limit among them.
     */
    public PicketSemaphore semaphore(String name, int limit) {
        return semaphore(name, limit, LockOptions.defaults());
    }

    /** As {@link #semaphore(String, int)}, to be taken with the given options, which must have no minimum hold. */
    public PicketSemaphore semaphore(String name, int limit, LockOptions options) {
        return new PicketSemaphore(client, Arguments.name(name), limit, options);
    }

    /** Returns the leader election of that name. */
    public Election election(String name) {
        return election(name, LockOptions.defaults());
    }

    /** As {@link #election(String)}, with the given options for campaigns. */
    public Election election(String name, LockOptions options) {
        return new Election(client, Arguments.name(name), Objects.requireNonNull(options, "options"));
    }

    /** Asks the cluster who holds a lock, and returns up to 1,000 holders in the order of their tokens. */
    public List<Holder> holders(String name) {
        return Holder.of(client.read("lock", new Json().put("name", Arguments.name(name))));
    }

    /**
     * Asks the cluster whether a token holds a lock. The answer can be out of date on arrival, which a fence cannot.
     */
    public boolean validate(String name, long token) {
        return isCurrent("validate", name, token, new Json());
    }

    /**
     * Ends the hold that has the token, which needs an admin key. The holder learns of it at its next renewal, so only
     * a fence stops it before then.
     *
     * @param reason for the cluster's history, in up to 256 bytes
     * @return false if the token did not hold the lock
     */
    public boolean revoke(String name, long token, String reason) {
        var fields = new Json().put("id", Ids.next()).put("reason", Arguments.label(reason));
        return isCurrent("revoke", name, token, fields.put("by", client.config.label()));
    }

    private boolean isCurrent(String call, String name, long token, Json fields) {
        fields.put("lock", Arguments.name(name)).put("token", Arguments.token(token));
        return client.callAndWait(call, fields, client.budget(0), outcome -> {
            if (outcome.isRefused("stale_token")) {
                return false;
            }
            Client.resultOf(call.equals("validate") ? outcome.withoutDoubt() : outcome);
            return true;
        });
    }

    /**
     * Checks that a quorum answers and accepts the key, as a health check would.
     *
     * @throws PicketUnavailableException if no quorum answers within the timeout
     * @throws PicketDeniedException if the key is missing or unknown
     */
    public ClusterStatus ping(Duration timeout) {
        var budget = Budget.within(Clock.waitNanos(timeout));
        return client.callAndWait("locks", new Json().put("limit", 1), budget, outcome -> {
            Client.resultOf(outcome.withoutDoubt());
            Router router = client.dispatcher.router;
            return new ClusterStatus(
                    router.identity.id(),
                    router.current().leader,
                    router.current().endpoint.toString());
        });
    }

    /** Returns a live view of the client's counts, for metrics. */
    public PicketStats stats() {
        return new PicketStats(client.counters);
    }

    /**
     * Releases every lock, ends every wait and stops the client's threads, within about 3 s. Stop the work first: a
     * lock that is still held counts as lost, with the reason {@code closed}. A second call does nothing.
     */
    @Override
    public void close() {
        client.close();
    }
}
