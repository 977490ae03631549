package io.github.picketlock;

import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * A claim that the cluster may have, from before its acquire is sent until its release is confirmed. Methods that say
 * so may be called by any thread. The rest run on the event loop.
 */
final class Claim {
    /** After this long without a release, the claim's lease has run out, or its session's renewals will find it. */
    private static final long MIN_BACKGROUND_RELEASE = 60 * SECOND;

    private static final long REFUSED_RELEASE_GAP = 2 * SECOND;

    final Client client;
    final String id = Ids.next();
    final ClaimSpec spec;
    final Lease lease;

    private final Owner owner;
    /** Completes once: with the loss, or with null when the release of a sound lock begins. */
    private final CompletableFuture<Loss> ended = new CompletableFuture<>();

    /** The acquisition that waits for this claim's grant, or null. */
    private Acquisition acquisition;

    private long token;
    private long grantedAt = NEVER;
    private Interrupter interrupter;
    private Changes changes;

    /** With no session, the claim has a lease of its own. The owner may be null. */
    Claim(Client client, Acquisition acquisition, ClaimSpec spec, Session session, Owner owner) {
        this.client = client;
        this.acquisition = acquisition;
        this.spec = spec;
        this.owner = owner;
        lease = session != null ? session : new ClaimLease(client, this);
        client.claims.add(this);
        if (session != null) {
            session.add(this);
        }
    }

    /** Notes the grant. The thread, if not null, is the one that took the lock. */
    void onGranted(long grantedToken, Thread thread) {
        acquisition = null;
        token = grantedToken;
        grantedAt = Clock.now();
        client.counters.onGrant();
        ended.thenAccept(this::onHoldEnded);
        if (thread != null && spec.options().interruptOnLoss) {
            interrupter = new Interrupter(thread);
            onLost(lost -> interrupter.interrupt(), () -> true);
        }
        if (spec.options().lossListener != null) {
            onLost(spec.options().lossListener, () -> true);
        }
    }

    /** Any thread. */
    long token() {
        return token;
    }

    /** Any thread. */
    boolean isHeld() {
        return loss() == null && !ended.isDone();
    }

    /** Any thread. Returns why the lock was lost, or null if it is held or was released. */
    Loss loss() {
        Loss leaseLoss = ended.isDone() ? null : lease.loss();
        if (leaseLoss != null) {
            ended.complete(leaseLoss);
        }
        return ended.getNow(null);
    }

    /** Any thread. */
    void throwIfLost() {
        Loss loss = loss();
        if (loss != null) {
            throw loss.toException(spec);
        }
    }

    /** Any thread. The listener is called if the lock is lost while wanted is true. */
    void onLost(Consumer<? super LockLostException> listener, BooleanSupplier wanted) {
        loss();
        ended.thenAccept(loss -> {
            if (loss != null && wanted.getAsBoolean()) {
                client.runListener(() -> listener.accept(loss.toException(spec)));
            }
        });
    }

    /** Any thread. Sets a new TTL or value, whichever is not null. */
    CompletableFuture<Void> change(Duration ttl, String value) {
        var outcome = new CompletableFuture<Void>();
        client.loop.execute(() -> changes().add(ttl, value, outcome));
        return outcome;
    }

    /** Any thread, once. The lock stops counting as held before the release is sent. */
    CompletableFuture<Void> release() {
        Loss loss = endHold();
        if (loss != null) {
            client.loop.execute(this::withdraw);
            return CompletableFuture.failedFuture(loss.toException(spec));
        }
        var outcome = new CompletableFuture<Void>();
        client.loop.submitCall(() -> sendRelease(outcome));
        return outcome;
    }

    boolean wasGrantedBefore(long instant) {
        return grantedAt < instant;
    }

    void lose(Loss why) {
        ended.complete(why);
    }

    void onLeaseEnded(Loss why) {
        if (acquisition != null) {
            acquisition.onLeaseEnded(why);
        } else {
            lose(why);
            client.claims.remove(this); // a holder whose TTL was meant to run out may never release
        }
    }

    void noteChangeNumber(Json renewal) {
        if (renewal.has("seq")) {
            changes().noteNumber(renewal);
        }
    }

    /** Releases a granted claim that its caller will never get. */
    void discard() {
        endHold();
        withdraw();
    }

    /** Releases the claim in the background. */
    void withdraw() {
        beginRelease();
        releaseInBackground();
    }

    /** Drops a claim that the cluster does not have. If it does have it in a session, a renewal finds the orphan. */
    void forget() {
        acquisition = null;
        client.claims.remove(this);
        if (lease instanceof Session session) {
            session.remove(this);
        } else {
            lease.stop();
        }
    }

    /** Returns the loss, if one came first. */
    private Loss endHold() {
        if (interrupter != null) {
            interrupter.disarm();
        }
        loss();
        ended.complete(null);
        return ended.join();
    }

    private Changes changes() {
        if (changes == null) {
            changes = new Changes(this);
        }
        return changes;
    }

    /** Runs on whichever thread ends the hold. */
    private void onHoldEnded(Loss loss) {
        boolean lost = loss != null && loss != Loss.CLOSED;
        client.counters.onHoldEnd(Clock.now() - grantedAt, lost);
        if (lost && (lease instanceof ClaimLease || lease.loss() == null)) { // a session warns once for all its locks
            client.log.warn("The Picket lock " + spec + " was lost: " + loss.explanation());
        }
    }

    private void beginRelease() {
        acquisition = null;
        if (owner != null) {
            owner.beginRelease();
        }
        if (lease instanceof ClaimLease) {
            lease.stop();
        }
    }

    private void endRelease() {
        forget();
        if (owner != null) {
            owner.endRelease();
        }
    }

    private void sendRelease(CompletableFuture<Void> outcome) {
        beginRelease();
        client.call("release", idField(), client.budget(0), released -> {
                    if (released.isOk() || released.isRefused("ended")) {
                        endRelease();
                    } else {
                        releaseInBackground();
                    }
                    client.loop.expectCaller();
                    Futures.complete(outcome, null, failureOf(released));
                })
                .start();
    }

    private RuntimeException failureOf(Outcome released) {
        String reason = released.endReason();
        if (released.isOk() || (reason.equals("expired") || reason.equals("max_hold")) && lease.isOverdue()) {
            return null; // if the time ran out, it was on the way: the lease was good when the work ended
        }
        if (reason.isEmpty()) {
            return released.toException();
        }
        if (client.isClosed() && reason.equals("session_ended")) {
            return null; // the client's own close came first
        }
        client.counters.onLossFoundAtRelease();
        return Loss.reportedBy(released).toException(spec);
    }

    private void releaseInBackground() {
        releaseWithin(Budget.within(Math.max(MIN_BACKGROUND_RELEASE, lease.ttl)), this::endRelease);
    }

    /** After a refused key or certificate it tries on, but lets the owner go ahead and be told of the refusal. */
    private void releaseWithin(Budget budget, Runnable onFirstOutcome) {
        Consumer<Outcome> onDone = released -> {
            onFirstOutcome.run();
            long retryAt = Clock.now() + REFUSED_RELEASE_GAP;
            if (!released.isOk() && !released.isRefused("ended") && retryAt < budget.deadline() && !client.isClosed()) {
                client.loop.timer(() -> releaseWithin(budget, () -> {})).set(retryAt);
            }
        };
        client.call("release", idField(), budget, onDone).start();
    }

    private Json idField() {
        return new Json().put("id", id);
    }

    /** Interrupts the holder's thread, but never once that thread has begun the release and moved on. */
    private static final class Interrupter {
        private final ReentrantLock lock = new ReentrantLock();
        private Thread thread;

        Interrupter(Thread thread) {
            this.thread = thread;
        }

        void interrupt() {
            lock.lock();
            try {
                if (thread != null) {
                    thread.interrupt();
                }
            } finally {
                lock.unlock();
            }
        }

        void disarm() {
            lock.lock();
            thread = null;
            lock.unlock();
        }
    }
}
