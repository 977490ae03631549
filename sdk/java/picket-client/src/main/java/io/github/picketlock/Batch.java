package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.SECOND;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** One POST /v1/batch. It hands each answer to its call, and tells the router what the reply shows of the target. */
final class Batch implements Exchange.Listener {
    private static final int MAX_CALLS = 1000;
    /** The largest call is about 220 KiB, so a body stays under the limit of 1 MiB. */
    private static final int FULL_BYTES = 256 << 10;
    /**
     * A wait that breaks off after this long was cut by a proxy's idle timeout, and says nothing against the target.
     */
    private static final long MIN_CUT_WAIT = 500 * MILLISECOND;
    /** How long a reply that owes no more answers may take to end, so that its connection can be used again. */
    private static final long END_TIMEOUT = 5 * SECOND;

    private static final byte[] BODY_START = "{\"calls\":[".getBytes(StandardCharsets.US_ASCII);

    final Target target;

    private final Dispatcher dispatcher;
    private final Router router;
    private final ByteArrayOutputStream body = new ByteArrayOutputStream(256);
    /** By index. An item is null once it is answered or abandoned. */
    private final List<Call.Attempt> attempts = new ArrayList<>();

    private final EventLoop.Timer endTimer;
    private Exchange exchange;
    private int awaited;
    private boolean anyAbandoned;

    Batch(Dispatcher dispatcher, Target target) {
        this.dispatcher = dispatcher;
        this.target = target;
        router = dispatcher.router;
        endTimer = dispatcher.loop.timer(() -> exchange.abort());
        body.writeBytes(BODY_START);
    }

    boolean isFull() {
        return attempts.size() == MAX_CALLS || body.size() >= FULL_BYTES;
    }

    void add(Call call) {
        if (awaited++ > 0) {
            body.write(',');
        }
        body.writeBytes(call.encode());
        attempts.add(call.beginAttempt(this, attempts.size()));
    }

    void send() {
        body.write(']');
        body.write('}');
        exchange = dispatcher.transport.post(target, body.toByteArray(), router.identity.id(), this);
    }

    long heardAt() {
        return exchange == null ? 0 : exchange.heardAt;
    }

    /** Notes that nobody wants an attempt's answer. The request is dropped once that is true of all that are left. */
    void abandon(Call.Attempt attempt) {
        if (take(attempt.index) != null) {
            anyAbandoned = true;
            closeIfUnwanted();
        }
    }

    @Override
    public void onObjects(Exchange from, List<Json> answers) {
        for (Json answer : answers) {
            if (exchange.failure == null && !isUsable(answer)) {
                exchange.failure = new IOException(target + " gave an answer that fits no call");
            }
        }
        if (exchange.failure != null || !answers.isEmpty() && !router.accept(exchange)) {
            exchange.abort();
            onEnd(exchange);
            return;
        }
        for (Json answer : answers) {
            Call.Attempt attempt = take((int) answer.number("index", -1));
            if (attempt != null && answer.has("error")) {
                onRefusal(attempt, answer.object("error"));
            } else if (attempt != null) {
                router.onAnswer(target);
                attempt.call().onResult(attempt, answer.object(attempt.call().name));
            }
        }
        closeIfUnwanted();
    }

    @Override
    public void onEnd(Exchange from) {
        endTimer.cancel();
        if (awaited == 0) {
            return;
        }
        boolean refused = exchange.refusal != null;
        if (refused && router.accept(exchange)) {
            onRefusedWhole(takeAll());
            return;
        }
        Throwable failure =
                exchange.failure != null ? exchange.failure : new IOException(target + " broke off a reply");
        boolean mayHaveApplied = !refused && !exchange.failedToConnect();
        boolean wasCut = mayHaveApplied && !target.stray && Clock.now() - exchange.sentAt > MIN_CUT_WAIT;
        boolean trustChanged = exchange.failedOnCertificate() && exchange.usedOldCredentials();
        boolean targetFailed = false;
        for (Call.Attempt attempt : takeAll()) {
            if (wasCut && attempt.waits || trustChanged) {
                repeatNow(attempt, mayHaveApplied);
            } else {
                targetFailed = true;
                attempt.call().onFailure(attempt, failure, mayHaveApplied);
            }
        }
        if (targetFailed) {
            router.onCallFailure(target, failure);
            if (exchange.failedOnCertificate()) {
                router.onUntrusted(target, failure);
            }
        }
    }

    private boolean isUsable(Json answer) {
        long index = answer.number("index", -1);
        if (index < 0 || index >= attempts.size()) {
            return false;
        }
        Call.Attempt attempt = attempts.get((int) index);
        return attempt == null
                || answer.has(attempt.call().name)
                || answer.object("error").has("code");
    }

    private void onRefusedWhole(List<Call.Attempt> refused) {
        String code = exchange.refusal.text("code");
        if (attempts.size() > 1 && (code.equals("invalid") || code.equals("too_large"))) {
            // One call may be at fault, and none was applied. Halving the batch finds it.
            List<Call> calls = refused.stream()
                    .filter(attempt -> attempt.call().onInterruption(attempt, false))
                    .map(Call.Attempt::call)
                    .toList();
            dispatcher.post(target, calls.subList(0, calls.size() / 2));
            dispatcher.post(target, calls.subList(calls.size() / 2, calls.size()));
        } else if (exchange.head.status() == Exchange.UNAUTHENTICATED && exchange.usedOldCredentials()) {
            refused.forEach(attempt -> repeatNow(attempt, false));
        } else {
            refused.forEach(attempt -> onRefusal(attempt, exchange.refusal));
        }
    }

    private void onRefusal(Call.Attempt attempt, Json refusal) {
        Call call = attempt.call();
        String code = refusal.text("code");
        if (code.equals("unavailable") || code.equals("outcome_unknown") || code.equals("overloaded")) {
            PicketException cause = Outcome.describe(refusal);
            call.onFailure(attempt, cause, code.equals("outcome_unknown"));
            if (code.equals("unavailable")) {
                router.onCallFailure(target, cause);
            } else {
                router.onDelay(cause);
            }
        } else {
            router.onAnswer(target);
            call.onRefusal(attempt, refusal);
        }
    }

    private static void repeatNow(Call.Attempt attempt, boolean mayHaveApplied) {
        if (attempt.call().onInterruption(attempt, mayHaveApplied)) {
            attempt.call().send();
        }
    }

    private Call.Attempt take(int index) {
        Call.Attempt attempt = attempts.set(index, null);
        awaited -= attempt == null ? 0 : 1;
        return attempt;
    }

    private List<Call.Attempt> takeAll() {
        var open = new ArrayList<Call.Attempt>();
        for (int i = 0; i < attempts.size(); i++) {
            if (attempts.get(i) != null) {
                open.add(take(i));
            }
        }
        return open;
    }

    private void closeIfUnwanted() {
        if (awaited == 0 && anyAbandoned) {
            exchange.abort();
        } else if (awaited == 0) {
            endTimer.set(Clock.now() + END_TIMEOUT);
        }
    }
}
