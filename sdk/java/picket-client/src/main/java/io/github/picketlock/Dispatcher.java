package io.github.picketlock;

import static io.github.picketlock.Clock.SECOND;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Keeps the open calls, and packs those that are ready together into requests. It runs on the event loop. */
final class Dispatcher {
    /** More waits than this are worth holding back for a streaming check, since each would take a connection. */
    private static final int MAX_UNSHARED_BURST = 16;

    final EventLoop loop;
    final Transport transport;
    final Router router;

    private final Set<Call> open = new LinkedHashSet<>();
    private List<Call> readyCalls = new ArrayList<>();
    private List<Call> readyRenewals = new ArrayList<>();
    private long lastSentAt;
    private boolean closed;

    Dispatcher(Client client) {
        loop = client.loop;
        transport = new Transport(client.config, loop, client.threads, client.log);
        router = new Router(client, this, transport);
    }

    /** Returns false if the client is closed. */
    boolean register(Call call) {
        if (!closed && open.add(call) && open.size() == 1) {
            router.monitor.onBusy();
        }
        return !closed;
    }

    void unregister(Call call) {
        open.remove(call);
    }

    void enqueue(Call call) {
        (call.isRenewal() ? readyRenewals : readyCalls).add(call);
    }

    boolean isBusy() {
        return !open.isEmpty();
    }

    /** Returns false if the open calls have all been out for a while, and so are likely to be in locks' queues. */
    boolean sentRecently() {
        return Clock.now() - lastSentAt < SECOND;
    }

    /** Repeats the calls that are in flight, since the router has moved. */
    void resendAll() {
        open.stream().filter(Call::isInFlight).toList().forEach(Call::send);
    }

    /** Ends the open calls with a refusal or, if that is null, a failure. Renewals go on until their leases end. */
    void failAll(Throwable failure, Json refusal) {
        for (Call call : List.copyOf(open)) {
            if (refusal != null && !call.isRenewal()) {
                call.refuse(refusal);
            } else if (!call.isRenewal()) {
                call.giveUp(failure);
            }
        }
    }

    void flush() {
        Target target = router.current();
        if (target == null || closed) {
            readyCalls.removeIf(Call::isDone);
            return;
        }
        if (!readyRenewals.isEmpty()) {
            List<Call> renewals = readyRenewals;
            readyRenewals = new ArrayList<>();
            post(renewals.stream().anyMatch(Call::isHedged) ? router.hedgeTarget() : target, renewals);
        }
        if (!readyCalls.isEmpty() && !loop.isLingering()) {
            List<Call> calls = readyCalls;
            readyCalls = new ArrayList<>();
            if (target.streaming == Target.Streaming.YES || calls.size() == 1) {
                post(target, calls);
            } else {
                postWaitsAlone(target, calls);
            }
        }
    }

    /** Sends calls in as few requests as hold them. */
    void post(Target target, List<Call> calls) {
        Batch batch = null;
        for (Call call : calls) {
            if (call.isDone()) {
                continue;
            }
            if (batch == null) {
                batch = new Batch(this, target);
            }
            batch.add(call);
            if (batch.isFull()) {
                batch.send();
                batch = null;
            }
            lastSentAt = Clock.now();
        }
        if (batch != null) {
            batch.send();
        }
    }

    void close() {
        closed = true;
        List.copyOf(open).forEach(call -> call.giveUp(new IllegalStateException("the client is closed")));
        transport.close();
    }

    private void postWaitsAlone(Target target, List<Call> calls) {
        var waits = new ArrayList<Call>();
        var others = new ArrayList<Call>();
        calls.forEach(call -> (call.waits() ? waits : others).add(call));
        post(target, others);
        if (waits.isEmpty()) {
            return;
        }
        StreamingCheck.startIfDue(this, target, waits.get(0));
        if (target.streaming == Target.Streaming.CHECKING && waits.size() > MAX_UNSHARED_BURST) {
            readyCalls.addAll(waits);
        } else {
            waits.forEach(wait -> post(target, List.of(wait)));
        }
    }
}
