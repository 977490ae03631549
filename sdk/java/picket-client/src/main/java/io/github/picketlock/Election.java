package io.github.picketlock;

import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A leader election: an exclusive lock whose holder publishes a value, such as its address. Candidates lead in the
 * order in which they began to campaign, and the {@link Hold#token() token} numbers the terms.
 */
public final class Election {
    private final Client client;
    private final String name;
    private final LockOptions options;

    Election(Client client, String name, LockOptions options) {
        this.client = client;
        this.name = name;
        this.options = options;
    }

    /**
     * Waits until the caller leads. {@link Hold#publish} then changes the value, {@link Hold#onLost} tells of a lost
     * leadership, and closing the hold, from any thread, resigns.
     */
    public Hold campaign(String value) throws InterruptedException {
        return client.acquireUnowned(spec(value), Clock.NEVER);
    }

    /** As {@link #campaign}, with no thread. Cancelling the future withdraws the candidate. */
    public CompletableFuture<Hold> campaignAsync(String value) {
        return client.acquireAsync(spec(value), Clock.NEVER);
    }

    /** Asks the cluster who leads. Empty means nobody. */
    public Optional<Holder> leader() {
        return LeaderWatch.leaderOf(client.read("lock", new Json().put("name", name)));
    }

    /**
     * Tells the listener who leads, and then of each change of the leader or of its value. Empty means that nobody
     * leads. Calls come one at a time, on a thread of the client's. A state that passes while the listener is busy is
     * skipped. The observation outlasts any outage, unless {@link PicketBuilder#timeout} was set.
     */
    public Observation observe(Consumer<? super Optional<Holder>> listener) {
        var watch = new LeaderWatch(client, name, Objects.requireNonNull(listener, "listener"));
        return new Observation(watch.start(), client);
    }

    private ClaimSpec spec(String value) {
        return ClaimSpec.lock(List.of(name), false, options.withValue(value));
    }

    /** A running {@link Election#observe}. */
    public static final class Observation implements AutoCloseable {
        private final CompletableFuture<Void> ended;
        private final Client client;

        private Observation(CompletableFuture<Void> ended, Client client) {
            this.ended = ended;
            this.client = client;
        }

        /**
         * Returns a future that completes when this or the client is closed, or fails with what ended the observation.
         */
        public CompletableFuture<Void> whenEnded() {
            return Futures.publish(ended, client.futures);
        }

        /** Ends the observation. A call of the listener that is under way is not waited for. */
        @Override
        public void close() {
            ended.complete(null);
        }
    }
}
