package io.github.picketlock;

import static io.github.picketlock.Clock.MILLISECOND;
import static io.github.picketlock.Clock.SECOND;

import java.util.List;

/**
 * Finds out whether a target delivers one answer of a batch while another call still waits. Until that is seen, each
 * wait gets a request of its own, because a proxy that buffers would keep a grant behind another caller's wait.
 *
 * <p>The check reads a lock that nobody uses, to learn its revision. It then sends a second read together with a short
 * watch of that lock, and looks whether the read's answer arrives first.
 */
final class StreamingCheck implements Exchange.Listener {
    private static final long WATCH_MILLIS = 300;
    private static final long TIMEOUT = 600 * MILLISECOND;
    private static final long FIRST_RETRY = SECOND;
    private static final long LAST_RETRY = 60 * SECOND;
    private static final int MAX_STEM_CHARS = 120;

    private final Dispatcher dispatcher;
    private final Target target;
    private final String lock;
    private final EventLoop.Timer timeout;
    private Exchange exchange;
    private boolean watching;

    private StreamingCheck(Dispatcher dispatcher, Target target, String lock) {
        this.dispatcher = dispatcher;
        this.target = target;
        this.lock = lock;
        timeout = dispatcher.loop.timer(() -> exchange.timeOut());
    }

    /** Starts a check if one is due. It uses a name that begins as the call's lock does, so that the key allows it. */
    static void startIfDue(Dispatcher dispatcher, Target target, Call wait) {
        if (target.streaming != Target.Streaming.UNKNOWN || Clock.now() < target.nextStreamingCheck) {
            return;
        }
        List<String> several = wait.fields.list("locks", String.class);
        String name = several.isEmpty() ? wait.fields.text("lock") + wait.fields.text("name") : several.get(0);
        int stem = name.offsetByCodePoints(0, Math.min(name.codePointCount(0, name.length()), MAX_STEM_CHARS));
        target.streaming = Target.Streaming.CHECKING;
        var check = new StreamingCheck(dispatcher, target, name.substring(0, stem) + "~" + Ids.next());
        check.send(List.of(check.read()));
    }

    private Json read() {
        return new Json().put("lock", new Json().put("name", lock));
    }

    private void send(List<Json> calls) {
        byte[] body = new Json().put("calls", calls).encode();
        exchange = dispatcher.transport.post(target, body, dispatcher.router.identity.id(), this);
        timeout.set(Clock.now() + TIMEOUT);
    }

    @Override
    public void onObjects(Exchange from, List<Json> answers) {
        if (from != exchange || answers.size() != 1 || !answers.get(0).has("lock")) {
            return;
        }
        if (!watching) {
            watching = true;
            long revision = answers.get(0).object("lock").number("revision", 0);
            var watch = new Json().put("name", lock).put("after", revision).put("wait_ms", WATCH_MILLIS);
            dispatcher.loop.timer(from::abort).set(Clock.now() + TIMEOUT);
            send(List.of(read(), new Json().put("lock", watch)));
        } else if (answers.get(0).number("index", -1) == 0 && Clock.now() - from.sentAt < WATCH_MILLIS * MILLISECOND) {
            target.streaming = Target.Streaming.YES;
        }
    }

    @Override
    public void onEnd(Exchange from) {
        if (from != exchange) {
            return;
        }
        timeout.cancel();
        if (target.streaming != Target.Streaming.YES) {
            // A slow cluster looks like a proxy that buffers, so the check is repeated, ever less often.
            target.streaming = Target.Streaming.UNKNOWN;
            target.nextStreamingCheck =
                    Clock.now() + Math.min(FIRST_RETRY << Math.min(target.streamingChecks++, 6), LAST_RETRY);
        }
    }
}
