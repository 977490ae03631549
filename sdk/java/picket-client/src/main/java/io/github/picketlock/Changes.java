package io.github.picketlock;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;

/**
 * Sends one claim's changes of TTL and value, one at a time. Each has a rising number, so that no late copy of a
 * request brings back an older TTL or value. It runs on the event loop.
 */
final class Changes {
    private final Claim claim;
    private final Queue<Change> queue = new ArrayDeque<>();
    /** The highest number that the cluster has reported, or refused as taken. */
    private long lastNumber;

    private record Change(Duration ttl, String value, Budget budget, CompletableFuture<Void> outcome) {}

    Changes(Claim claim) {
        this.claim = claim;
    }

    void add(Duration ttl, String value, CompletableFuture<Void> outcome) {
        queue.add(new Change(ttl, value, claim.client.budget(0), outcome));
        if (queue.size() == 1) {
            sendFirst();
        }
    }

    void noteNumber(Json renewal) {
        lastNumber = Math.max(lastNumber, renewal.number("seq", 0));
    }

    private void sendFirst() {
        Change change = queue.element();
        if (!claim.isHeld()) {
            finish(notHeld());
            return;
        }
        // No number is skipped: a change that failed may still arrive, and must not outrank somebody else's newer one.
        long number = lastNumber + 1;
        Json fields = new Json()
                .put("id", claim.id)
                .put("ttl_ms", change.ttl == null ? null : Clock.ceilMillis(change.ttl.toNanos()))
                .put("value", change.value)
                .put("seq", number);
        claim.client
                .call("renew", fields, change.budget, outcome -> onDone(outcome, number))
                .start();
    }

    private void onDone(Outcome outcome, long number) {
        if (outcome.isOk() || outcome.isRefused("id_reused")) {
            lastNumber = Math.max(lastNumber, number);
        }
        if (outcome.isOk()) {
            noteNumber(outcome.result());
            if (claim.lease instanceof ClaimLease && claim.isHeld()) {
                claim.lease.grant(outcome);
            }
        } else if (outcome.isRefused("ended")) {
            claim.lose(Loss.reportedBy(outcome));
        }
        boolean overtaken = outcome.isOk() && outcome.result().number("seq", number) > number;
        if (!claim.isHeld()) {
            finish(notHeld());
        } else if (overtaken && outcome.uncertain()) {
            finish(new PicketUnavailableException(
                    "outcome_unknown", "somebody else changed " + claim.spec + " at the same time", null));
        } else if (overtaken || outcome.isRefused("id_reused")) {
            sendFirst(); // somebody else took the number, so this change was not applied
        } else {
            finish(outcome.isOk() ? null : outcome.toException());
        }
    }

    private RuntimeException notHeld() {
        Loss loss = claim.loss();
        return loss != null
                ? loss.toException(claim.spec)
                : new IllegalStateException(claim.spec + " has been released");
    }

    private void finish(RuntimeException failure) {
        Futures.complete(queue.remove().outcome, null, failure);
        if (!queue.isEmpty()) {
            sendFirst();
        }
    }
}
