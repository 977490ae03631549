package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * What is behind a {@link Picket}. From top to bottom:
 *
 * <ul>
 *   <li>{@link Owner} counts a thread's re-entries, on that thread. All the rest runs on one {@link EventLoop}.
 *   <li>An {@link Acquisition} makes a {@link Claim}, which is on a {@link Session} or has a {@link ClaimLease}.
 *   <li>Each of them makes a {@link Call}, which repeats itself until it is answered.
 *   <li>The {@link Dispatcher} packs calls into a {@link Batch}, for the target that the {@link Router} has chosen.
 *   <li>The {@link Transport} sends it with the JDK's HttpClient.
 * </ul>
 */
final class Client {
    private static final long DEFAULT_TIMEOUT = 15 * SECOND;
    /** How long past the end of a timed wait its answer may take, if no timeout was set. An election may take 3 s. */
    private static final long TIMED_WAIT_GRACE = 5 * SECOND;

    private static final long CLOSE_TIMEOUT = 3 * SECOND;

    final Config config;
    final Log log = new Log();
    final Threads threads = new Threads();
    final Executor futures = threads::completeFuture;
    final Counters counters = new Counters();
    final EventLoop loop = new EventLoop(log);
    final Dispatcher dispatcher;

    // Only the event loop uses these.
    final Set<Claim> claims = new HashSet<>();
    final Set<Acquisition> acquisitions = new HashSet<>();
    final Set<LeaderWatch> watches = new HashSet<>();
    private final List<Session> sessions = new ArrayList<>();

    private int awaitedAtClose;

    private final ThreadLocal<Owner> owners = ThreadLocal.withInitial(Owner::new);
    private final AtomicBoolean closed = new AtomicBoolean();

    Client(Config config) {
        this.config = config;
        dispatcher = new Dispatcher(this);
        loop.start(dispatcher::flush);
    }

    static IllegalStateException closedException() {
        return new IllegalStateException("the Picket client is closed");
    }

    // Any thread may call the methods from here to close.

    Owner owner() {
        return owners.get();
    }

    boolean isClosed() {
        return closed.get();
    }

    void ensureOpen() {
        if (isClosed()) {
            throw closedException();
        }
    }

    /** Returns the time limits of a call that begins now, and may wait for so long: 0, or up to NEVER. */
    Budget budget(long waitNanos) {
        long now = Clock.now();
        long waitUntil = waitNanos == 0 ? 0 : Clock.after(now, waitNanos);
        if (config.timeout() != null) {
            return new Budget(now, waitUntil, Clock.waitNanos(config.timeout()), NEVER);
        }
        long deadline = waitNanos == 0 ? now + DEFAULT_TIMEOUT : Clock.after(waitUntil, TIMED_WAIT_GRACE);
        return new Budget(now, waitUntil, NEVER, deadline);
    }

    /** Begins an acquisition. Cancelling the result gives it up. See {@link Acquisition} for the arguments. */
    CompletableFuture<Claim> acquire(ClaimSpec spec, Owner owner, Claim downgradeOf, long waitNanos, Thread thread) {
        var acquisition = new Acquisition(this, spec, owner, downgradeOf, waitNanos, thread);
        loop.submitCall(acquisition::start);
        return acquisition.result;
    }

    Hold acquireUnowned(ClaimSpec spec, long waitNanos) throws InterruptedException {
        Futures.throwIfInterrupted();
        return new Hold(Futures.get(acquire(spec, null, null, waitNanos, Thread.currentThread())));
    }

    CompletableFuture<Hold> acquireAsync(ClaimSpec spec, long waitNanos) {
        CompletableFuture<Claim> granted = acquire(spec, null, null, waitNanos, null);
        var hold = new CompletableFuture<Hold>();
        hold.whenComplete((value, error) -> granted.cancel(false));
        granted.whenCompleteAsync(
                (claim, error) -> {
                    if (!Futures.complete(hold, claim == null ? null : new Hold(claim), error) && claim != null) {
                        claim.release();
                    }
                },
                futures);
        return hold;
    }

    /** Makes a call that changes nothing, and waits for its result. */
    Json read(String name, Json fields) {
        return callAndWait(name, fields, budget(0), outcome -> resultOf(outcome.withoutDoubt()));
    }

    /** Makes a call, and waits for it. The function runs on the event loop, and what it throws is thrown here. */
    <T> T callAndWait(String name, Json fields, Budget budget, Function<Outcome, T> interpret) {
        ensureOpen();
        var outcome = new CompletableFuture<Outcome>();
        CompletableFuture<T> result = outcome.thenApply(interpret);
        loop.submitCall(() -> call(name, fields, budget, outcome::complete).start());
        return Futures.join(result);
    }

    static Json resultOf(Outcome outcome) {
        if (!outcome.isOk()) {
            throw outcome.toException();
        }
        return outcome.result();
    }

    void runListener(Runnable listener) {
        threads.runBlocking(() -> {
            try {
                listener.run();
            } catch (RuntimeException e) {
                log.error("A listener that was given to Picket threw an exception", e);
            }
        });
    }

    void close() {
        if (closed.compareAndSet(false, true)) {
            loop.execute(this::beginClose);
        }
        loop.join();
    }

    Call call(String name, Json fields, Budget budget, Consumer<Outcome> onDone) {
        return new Call(dispatcher, name, fields, budget, onDone);
    }

    boolean hasClaims() {
        return !claims.isEmpty() || dispatcher.isBusy();
    }

    /**
     * Returns the session for a new claim, or null if it needs a lease of its own. A second opens if the first is full.
     */
    Session sessionFor(ClaimSpec spec) {
        if (spec.options().needsOwnLease()) {
            return null;
        }
        for (Session session : sessions) {
            if (session.hasRoomFor(spec) && session.loss() == null) {
                return session;
            }
        }
        var session = new Session(this);
        sessions.add(session);
        return session;
    }

    void onSessionEnded(Session session, Loss why, int claimCount) {
        sessions.remove(session);
        if (session.isStarted() && claimCount > 0 && why != Loss.CLOSED) {
            log.warn("The Picket session was lost, and its " + claimCount + " locks and waits with it: "
                    + why.explanation());
        }
    }

    /** Ends every lease, since the new cluster knows none of them. Callers that wait queue again. */
    void onClusterChange(String oldId, String newId) {
        log.warn("Most Picket endpoints now belong to the cluster " + newId + ", so the client has left " + oldId);
        endLeases(new Loss("unknown", "the endpoints now belong to another cluster, " + newId, null));
        List.copyOf(watches).forEach(LeaderWatch::restart);
    }

    private void endLeases(Loss why) {
        List.copyOf(sessions).forEach(session -> session.end(why));
        List.copyOf(claims).forEach(claim -> claim.lease.end(why));
    }

    private void beginClose() {
        List.copyOf(watches).forEach(LeaderWatch::close);
        List.copyOf(acquisitions).forEach(acquisition -> acquisition.fail(closedException()));
        var leases = new HashSet<Lease>(sessions);
        claims.forEach(claim -> leases.add(claim.lease));
        endLeases(Loss.CLOSED);

        awaitedAtClose = 1;
        for (Lease lease : leases) {
            giveUpAtClose(lease instanceof Session ? "close_session" : "release", lease);
        }
        onCloseStepDone();
    }

    private void giveUpAtClose(String name, Lease lease) {
        awaitedAtClose++;
        call(name, lease.idField(), Budget.within(CLOSE_TIMEOUT), outcome -> onCloseStepDone())
                .start();
    }

    private void onCloseStepDone() {
        if (--awaitedAtClose == 0) {
            loop.execute(() -> {
                dispatcher.close();
                threads.close();
                log.close();
                loop.stop();
            });
        }
    }
}
