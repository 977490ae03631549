package io.github.picketlock;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * One thread as the owner of locks. It counts the thread's re-entries, which the cluster never hears of. An idle owner
 * does not refer to its client, so that a pooled thread does not keep a closed client in memory.
 */
final class Owner {
    /** The thread's name in the cluster's deadlock detection, unique in this JVM. */
    final String name;

    /**
     * The owner's releases that are not confirmed yet, and the acquire that waits for them, or null. The cluster would
     * take a claim that is on its way out for a second wait, or for a lock to re-enter. Only the event loop uses these.
     */
    private int pendingReleases;

    private Runnable nextAcquire;

    private final Thread thread = Thread.currentThread();
    /** What the thread has taken, under each of the locks' names. Only the thread uses it. */
    private final Map<String, Taken> taken = new HashMap<>(4);

    @SuppressWarnings("deprecation") // Thread.threadId replaces getId only in Java 19
    Owner() {
        name = Arguments.fitLabel("#" + thread.getId() + " " + thread.getName()).strip();
    }

    /** Returns the claim under which the thread may enter: one that it has, or else a new one. */
    CompletableFuture<Claim> claim(Client client, ClaimSpec spec, long waitNanos) {
        Taken locks = find(spec);
        if (locks == null) {
            for (String lock : spec.names()) {
                if (taken.containsKey(lock)) {
                    return refuse(
                            waitNanos, "this thread holds " + lock + " in another set of locks: release it first");
                }
            }
            return client.acquire(spec, this, null, waitNanos, thread);
        }
        Entries same = locks.entries(spec);
        if (same.claim != null) {
            same.claim.throwIfLost();
            return CompletableFuture.completedFuture(same.claim);
        }
        if (!spec.shared()) {
            return refuse(waitNanos, "this thread holds the read lock of " + spec + ", and cannot upgrade it");
        }
        Claim write = locks.exclusive.claim;
        write.throwIfLost();
        if (write.spec.options().needsOwnLease() || spec.options().needsOwnLease()) {
            // The cluster downgrades only within a session. The read lock keeps the exclusive claim instead.
            return CompletableFuture.completedFuture(write);
        }
        return client.acquire(spec, this, write, waitNanos, thread);
    }

    private static CompletableFuture<Claim> refuse(long waitNanos, String message) {
        throw waitNanos == 0 ? new LockBusyException(message, List.of()) : new DeadlockException(message);
    }

    Hold enter(ClaimSpec spec, Claim claim) {
        Taken found = find(spec);
        Taken locks = found != null ? found : new Taken(spec.names());
        if (found == null) {
            spec.names().forEach(lock -> taken.put(lock, locks));
        }
        Entries entries = locks.entries(spec);
        var hold = new Hold(claim, thread, released -> exit(locks, entries, released));
        entries.claim = claim;
        entries.holds.push(hold);
        return hold;
    }

    private CompletableFuture<Void> exit(Taken locks, Entries entries, Hold hold) {
        Claim claim = entries.claim;
        entries.holds.remove(hold);
        if (entries.holds.isEmpty()) {
            entries.claim = null;
        }
        if (locks.exclusive.claim == null && locks.shared.claim == null) {
            locks.names.forEach(taken::remove);
        }
        if (locks.exclusive.claim != claim && locks.shared.claim != claim) {
            return claim.release();
        }
        Loss loss = claim.loss();
        return loss == null
                ? CompletableFuture.completedFuture(null)
                : CompletableFuture.failedFuture(loss.toException(claim.spec));
    }

    void beginRelease() {
        pendingReleases++;
    }

    void endRelease() {
        if (--pendingReleases == 0 && nextAcquire != null) {
            afterReleases(nextAcquire);
        }
    }

    void afterReleases(Runnable acquire) {
        nextAcquire = pendingReleases == 0 ? null : acquire;
        if (nextAcquire == null) {
            acquire.run();
        }
    }

    Hold latestHold(ClaimSpec spec) {
        Taken locks = find(spec);
        return locks == null ? null : locks.entries(spec).holds.peek();
    }

    int holdCount(ClaimSpec spec) {
        Taken locks = find(spec);
        return locks == null ? 0 : locks.entries(spec).holds.size();
    }

    private Taken find(ClaimSpec spec) {
        Taken locks = taken.get(spec.names().get(0));
        return locks != null && locks.names.equals(spec.names()) ? locks : null;
    }

    /** One set of locks that the thread has taken, in either mode or in both. */
    private record Taken(List<String> names, Entries exclusive, Entries shared) {
        Taken(List<String> names) {
            this(names, new Entries(), new Entries());
        }

        Entries entries(ClaimSpec spec) {
            return spec.shared() ? shared : exclusive;
        }
    }

    /** The thread's open entries in one mode, latest first, and their claim, which is null if there are none. */
    private static final class Entries {
        final Deque<Hold> holds = new ArrayDeque<>(1);
        Claim claim;
    }
}
