package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.NEVER;
import static io.github.picketlock.Clock.SECOND;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * One call of the HTTP API, over as many attempts as it takes. Every call is safe to repeat, so a late attempt is
 * followed by another while it is still open, and the first answer to any of them counts. It runs on the event loop.
 */
final class Call {
    /** A node may keep a call for 3 s during an election. */
    private static final long ANSWER_TIMEOUT = 6 * SECOND;
    /** Behind a balancer, another attempt is likely to reach another node. */
    private static final long BALANCED_ANSWER_TIMEOUT = SECOND;

    private static final long WAIT_SILENCE = 20 * SECOND;
    private static final long BALANCED_WAIT_SILENCE = 3 * SECOND;
    /** How long a wait's old request stays open beside the new one, so that the claim keeps its place. */
    private static final long WAIT_OVERLAP = SECOND;

    final String name;
    final Json fields;

    private final Dispatcher dispatcher;
    private final Consumer<Outcome> onDone;
    private final EventLoop.Timer timer;
    private final long createdAt = Clock.now();
    private final Backoff backoff = new Backoff();
    private final List<Attempt> attempts = new ArrayList<>(2);

    private final Budget budget;
    /** For a renewal, the end of its lease. Otherwise null. */
    private LongSupplier leaseEnd;

    private boolean hedged;
    private boolean queued;
    private boolean everSent;
    private boolean done;
    /** The open attempt that was sent last, or null. */
    private Attempt latest;

    private long retryAt = NEVER;
    private long failingSince = NEVER;
    private int lateAttempts;
    /** Attempts that may have taken effect. */
    private int unsettled;

    private Throwable lastFailure;

    /** One sending of the call. */
    final class Attempt {
        final Batch batch;
        final int index;
        final long sentAt = Clock.now();
        final boolean waits;
        private long dropAt = NEVER;

        private Attempt(Batch batch, int index, boolean waits) {
            this.index = index;
            this.batch = batch;
            this.waits = waits;
        }

        Call call() {
            return Call.this;
        }
    }

    Call(Dispatcher dispatcher, String name, Json fields, Budget budget, Consumer<Outcome> onDone) {
        this.dispatcher = dispatcher;
        this.name = name;
        this.fields = fields;
        this.budget = budget;
        this.onDone = onDone;
        timer = dispatcher.loop.timer(this::review);
    }

    /**
     * Makes this a renewal, which shares no request with other calls. It goes to the current target unless told
     * otherwise.
     */
    Call asRenewal(LongSupplier endOfLease, boolean tryAnotherTarget) {
        leaseEnd = endOfLease;
        hedged = tryAnotherTarget;
        return this;
    }

    /** Starts to count the call's time, without sending it yet. */
    Call prepare() {
        if (dispatcher.register(this)) {
            schedule();
        } else {
            giveUp(new IOException("the client is closed"));
        }
        return this;
    }

    /** Sends an attempt of a call that is prepared. */
    void send() {
        if (!done && !queued) {
            queued = true;
            retryAt = NEVER;
            dispatcher.enqueue(this);
        }
    }

    Call start() {
        prepare().send();
        return this;
    }

    /** Ends the call without calling back. Returns whether it may have taken effect. */
    boolean cancel() {
        finish();
        return unsettled > 0;
    }

    void giveUp(Throwable cause) {
        complete(new Outcome(null, null, 0, unsettled > 0, cause));
    }

    void refuse(Json refusal) {
        complete(new Outcome(null, refusal, 0, unsettled > 0, null));
    }

    boolean isDone() {
        return done;
    }

    boolean isRenewal() {
        return leaseEnd != null;
    }

    boolean isHedged() {
        return hedged;
    }

    boolean isInFlight() {
        return latest != null;
    }

    boolean waits() {
        return budget.waitUntil() > Clock.now();
    }

    Throwable lastFailure() {
        return lastFailure != null ? lastFailure : dispatcher.router.lastFailure();
    }

    /** Returns the call as an item of a batch, with what is left of its wait. */
    byte[] encode() {
        if (budget.waitUntil() != 0) {
            long left = Math.min(budget.waitUntil() - Clock.now(), Arguments.MAX_DURATION.toNanos());
            fields.put("wait_ms", Clock.ceilMillis(Math.max(left, 0)));
        }
        return new Json().put(name, fields).encode();
    }

    /** Notes that the call, as last encoded, is leaving in the batch. */
    Attempt beginAttempt(Batch batch, int index) {
        if (latest != null) {
            long overlap = Clock.now() + WAIT_OVERLAP;
            latest.dropAt = latest.waits ? overlap : Math.max(overlap, latest.sentAt + ANSWER_TIMEOUT);
        }
        queued = false;
        everSent = true;
        unsettled++;
        latest = new Attempt(batch, index, fields.number("wait_ms", 0) > 0);
        attempts.add(latest);
        schedule();
        return latest;
    }

    void onResult(Attempt attempt, Json result) {
        attempts.remove(attempt);
        unsettled--;
        complete(new Outcome(result, null, attempt.sentAt, unsettled > 0, null));
    }

    void onRefusal(Attempt attempt, Json refusal) {
        attempts.remove(attempt);
        unsettled--;
        refuse(refusal);
    }

    /** Notes that an attempt got no usable answer, and repeats the call after a pause. */
    void onFailure(Attempt attempt, Throwable cause, boolean mayHaveApplied) {
        if (!endAttempt(attempt, mayHaveApplied)) {
            return;
        }
        long now = Clock.now();
        lastFailure = cause;
        if (now - attempt.sentAt > ANSWER_TIMEOUT) {
            failingSince = NEVER; // the attempt was in a lock's queue
        }
        if (now - attempt.sentAt > SECOND) {
            backoff.reset(); // a slow attempt was its own pause
        }
        failingSince = Math.min(failingSince, now);
        if (now - failingSince >= budget.outageLimit()) {
            giveUp(cause);
            return;
        }
        retryAt = now + backoff.next(Outcome.isOverload(cause), isRenewal() ? renewalTimeout(now) : NEVER);
        schedule();
    }

    /** Notes that an attempt ended through no fault of the cluster. Returns whether the call needs another at once. */
    boolean onInterruption(Attempt attempt, boolean mayHaveApplied) {
        failingSince = NEVER;
        return endAttempt(attempt, mayHaveApplied);
    }

    /** Returns whether this was the latest attempt, with no other on its way. */
    private boolean endAttempt(Attempt attempt, boolean mayHaveApplied) {
        attempts.remove(attempt);
        unsettled -= mayHaveApplied ? 0 : 1;
        if (attempt != latest) {
            return false;
        }
        latest = null;
        return !queued;
    }

    private void review() {
        long now = Clock.now();
        if (now >= giveUpAt(now)) {
            giveUp(lastFailure());
            return;
        }
        for (Attempt attempt : List.copyOf(attempts)) {
            if (now >= attempt.dropAt) {
                attempts.remove(attempt);
                attempt.batch.abandon(attempt);
            }
        }
        if (now >= lateAt()) {
            onLate();
        } else if (now >= retryAt) {
            send();
        }
        schedule();
    }

    private void onLate() {
        Target target = latest.batch.target;
        if (latest.waits && target.streaming == Target.Streaming.YES) {
            target.streaming = Target.Streaming.UNKNOWN; // the proxy may have been changed to buffer
        }
        if (!latest.waits || !waits()) {
            var silence = new IOException(target + " does not answer");
            // A refusal says more of what is wrong than a later silence does.
            lastFailure = lastFailure instanceof PicketException ? lastFailure : silence;
            hedged = isRenewal();
            dispatcher.transport.useFreshConnections();
            if (!isRenewal() && ++lateAttempts % 2 == 0) {
                dispatcher.router.onCallFailure(target, silence); // it may answer probes and nothing else
            }
        }
        send();
    }

    private void schedule() {
        if (!done) {
            long due = Math.min(giveUpAt(Clock.now()), Math.min(lateAt(), retryAt));
            for (Attempt attempt : attempts) {
                due = Math.min(due, attempt.dropAt);
            }
            timer.set(due);
        }
    }

    /** Returns the first instant at which the budget could run out. */
    private long giveUpAt(long now) {
        long stalledSince = Math.min(dispatcher.router.outageSince(), everSent ? now : createdAt);
        long countFrom = Math.max(budget.began(), Math.min(stalledSince, budget.waitUntil()));
        return Math.min(budget.deadline(), Clock.after(countFrom, budget.outageLimit()));
    }

    /** Returns when the latest attempt should be followed by another. */
    private long lateAt() {
        if (latest == null || queued) {
            return NEVER;
        }
        if (isRenewal()) {
            return latest.sentAt + renewalTimeout(latest.sentAt);
        }
        Target target = latest.batch.target;
        boolean direct = target.direct && !target.balanced;
        long answerTimeout = direct ? ANSWER_TIMEOUT : BALANCED_ANSWER_TIMEOUT;
        if (!latest.waits) {
            return latest.sentAt + answerTimeout;
        }
        long silent = Math.max(latest.sentAt, latest.batch.heardAt()) + (direct ? WAIT_SILENCE : BALANCED_WAIT_SILENCE);
        return Math.min(silent, Clock.after(budget.waitUntil(), answerTimeout));
    }

    private long renewalTimeout(long from) {
        return Math.max(50 * MILLISECOND, Math.min((leaseEnd.getAsLong() - from) / 8, 2 * SECOND));
    }

    private void complete(Outcome outcome) {
        if (!done) {
            finish();
            onDone.accept(outcome);
        }
    }

    private void finish() {
        done = true;
        timer.cancel();
        dispatcher.unregister(this);
        for (Attempt attempt : attempts) {
            attempt.batch.abandon(attempt);
        }
        attempts.clear();
        latest = null;
    }
}
