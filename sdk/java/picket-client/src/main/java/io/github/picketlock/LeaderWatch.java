package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * Long-polls an election's lock, and tells a listener of each change. It polls again once the listener has returned.
 */
final class LeaderWatch {
    private static final long POLL = 60 * SECOND;

    private final Client client;
    private final String name;
    private final Consumer<? super Optional<Holder>> listener;
    private final CompletableFuture<Void> ended = new CompletableFuture<>();
    /** The open poll, or null while the listener runs. */
    private Call call;
    /** Null until the first answer from the present cluster. */
    private Long revision;

    private boolean everTold;
    private Holder leader;

    LeaderWatch(Client client, String name, Consumer<? super Optional<Holder>> listener) {
        this.client = client;
        this.name = name;
        this.listener = listener;
    }

    static Optional<Holder> leaderOf(Json lock) {
        return Holder.of(lock).stream().filter(holder -> !holder.isShared()).findFirst();
    }

    /** Any thread. Completing the returned future ends the watch. */
    CompletableFuture<Void> start() {
        client.ensureOpen();
        client.loop.execute(() -> {
            client.watches.add(this);
            poll();
        });
        ended.whenComplete((nothing, error) -> client.loop.execute(() -> {
            client.watches.remove(this);
            if (call != null) {
                call.cancel();
            }
        }));
        return ended;
    }

    void close() {
        ended.complete(null);
    }

    /** Reads the lock afresh, since another cluster's revisions mean nothing. */
    void restart() {
        revision = null;
        if (call != null) {
            call.cancel();
            poll();
        }
    }

    private void poll() {
        if (client.isClosed()) {
            close();
        } else if (!ended.isDone()) {
            long now = Clock.now();
            var budget = new Budget(
                    now, revision == null ? 0 : now + POLL, client.budget(NEVER).outageLimit(), NEVER);
            call = client.call("lock", new Json().put("name", name).put("after", revision), budget, this::onAnswer);
            call.start();
        }
    }

    private void onAnswer(Outcome outcome) {
        call = null;
        if (!outcome.isOk()) {
            PicketException failure = outcome.withoutDoubt().toException();
            client.log.warn("Picket no longer observes the election " + name + ": " + failure.getMessage());
            ended.completeExceptionally(failure);
            return;
        }
        revision = outcome.result().number("revision", 0);
        Optional<Holder> seen = leaderOf(outcome.result());
        if (everTold && seen.equals(Optional.ofNullable(leader))) {
            poll();
            return;
        }
        everTold = true;
        leader = seen.orElse(null);
        client.runListener(() -> {
            try {
                if (!ended.isDone()) {
                    listener.accept(seen);
                }
            } finally {
                client.loop.execute(this::poll);
            }
        });
    }
}
