package io.github.picketlock.conformance;

import io.github.picketlock.DeadlockException;
import io.github.picketlock.FencedLock;
import io.github.picketlock.Hold;
import io.github.picketlock.Holder;
import io.github.picketlock.LockBusyException;
import io.github.picketlock.LockLostException;
import io.github.picketlock.LockOptions;
import io.github.picketlock.Picket;
import io.github.picketlock.PicketBuilder;
import io.github.picketlock.PicketDeniedException;
import io.github.picketlock.PicketException;
import io.github.picketlock.PicketSemaphore;
import io.github.picketlock.PicketUnavailableException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Drives the client's public API for the suite in test/conformance, whose README has the protocol. A request with an
 * owner runs on that owner's thread and is cancelled by an interrupt. The others use the asynchronous methods.
 */
public final class Driver {
    private static final Map<Class<?>, String> ERRORS = Map.of(
            LockBusyException.class, "busy",
            DeadlockException.class, "deadlock",
            LockLostException.class, "lost",
            PicketDeniedException.class, "denied",
            PicketUnavailableException.class, "unavailable",
            IllegalArgumentException.class, "invalid",
            IllegalStateException.class, "closed",
            InterruptedException.class, "cancelled",
            CancellationException.class, "cancelled");

    private final ExecutorService anyThread = Executors.newCachedThreadPool();
    private final Map<String, ExecutorService> owners = new HashMap<>();
    private final Map<String, Picket> clients = new ConcurrentHashMap<>();
    private final Map<String, Handle> handles = new ConcurrentHashMap<>();

    private static final class Handle {
        final CompletableFuture<Void> cancelled = new CompletableFuture<>();
        final ExecutorService thread;
        volatile Hold hold;

        Handle(ExecutorService thread) {
            this.thread = thread;
        }
    }

    private Driver() {}

    public static void main(String[] arguments) throws IOException {
        var driver = new Driver();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            driver.dispatch(Message.parse(line));
        }
        driver.anyThread.shutdown();
        driver.owners.values().forEach(ExecutorService::shutdown);
    }

    private void dispatch(Message request) {
        String op = request.text("op");
        ExecutorService thread = anyThread;
        if (op.equals("lock") || op.equals("campaign")) {
            thread = request.optional("owner")
                    .map(owner -> owners.computeIfAbsent(
                            request.text("client") + owner, key -> Executors.newSingleThreadExecutor()))
                    .orElse(anyThread);
            handles.put(request.text("handle"), new Handle(thread));
        } else if (op.equals("unlock")) {
            thread = handles.get(request.text("handle")).thread;
        }
        thread.execute(() -> reply(request, () -> run(request)));
    }

    private static void reply(Message request, Callable<Map<String, Object>> work) {
        var reply = new HashMap<String, Object>(Map.of("n", request.number("n").orElseThrow()));
        try {
            reply.putAll(work.call());
        } catch (Exception thrown) {
            Throwable error = thrown instanceof ExecutionException ? thrown.getCause() : thrown;
            String code = error instanceof PicketException failure ? failure.code() : "";
            reply.put("error", ERRORS.getOrDefault(error.getClass(), code.equals("invalid") ? code : "other"));
            reply.put("outcome_unknown", code.equals("outcome_unknown"));
            reply.put("message", describe(error));
        }
        Message.write(reply);
    }

    private static String describe(Throwable error) {
        return Stream.iterate(error, cause -> cause != null, Throwable::getCause)
                .map(Throwable::toString)
                .collect(Collectors.joining("; caused by "));
    }

    private Map<String, Object> run(Message request) throws InterruptedException, ExecutionException {
        Picket picket = clients.get(request.text("client"));
        String name = request.text("handle");
        Handle handle = handles.get(name);
        switch (request.text("op")) {
            case "connect" -> clients.put(request.text("client"), connect(request));
            case "lock", "campaign" -> {
                handle.hold = acquire(picket, request, handle).onLost(lost -> {
                    if (!lost.reason().equals("closed")) {
                        Message.write(Map.of("event", "lost", "handle", name, "message", describe(lost)));
                    }
                });
                return Map.of("token", handle.hold.token());
            }
            case "held" -> {
                return Map.of("held", handle.hold.isHeld());
            }
            case "cancel" -> handle.cancelled.complete(null);
            case "unlock" -> handle.hold.close();
            case "extend" -> handle.hold.extend(request.millis("ttl_ms").orElseThrow());
            case "set_value" -> handle.hold.publish(request.text("value"));
            case "observe" ->
                picket.election(request.text("locks"))
                        .observe(leader -> Message.write(Map.of(
                                "event",
                                "leader",
                                "handle",
                                name,
                                "token",
                                leader.map(Holder::token).orElse(0L),
                                "value",
                                leader.map(Holder::value).orElse(""))));
            case "close" -> picket.close();
            default -> throw new UnsupportedOperationException(request.text("op"));
        }
        return Map.of();
    }

    private static Picket connect(Message request) {
        PicketBuilder builder = Picket.builder().endpoints(request.list("endpoints"));
        request.millis("ttl_ms").ifPresent(builder::sessionTtl);
        request.millis("timeout_ms").ifPresent(builder::timeout);
        request.optional("cluster").ifPresent(builder::cluster);
        request.optional("key").ifPresent(builder::apiKey);
        request.optional("key_file").map(Path::of).ifPresent(builder::apiKeyFile);
        request.optional("ca_file").map(Path::of).ifPresent(builder::caFile);
        return builder.connect();
    }

    private static Hold acquire(Picket picket, Message request, Handle handle)
            throws InterruptedException, ExecutionException {
        List<String> names = request.list("locks");
        LockOptions options = options(request);
        Duration wait = request.millis("wait_ms").orElse(ChronoUnit.FOREVER.getDuration());
        Future<Hold> pending;
        if (request.text("op").equals("campaign")) {
            pending = picket.election(names.get(0)).campaignAsync(request.text("value"));
        } else if (request.number("limit").isPresent()) {
            PicketSemaphore semaphore =
                    picket.semaphore(names.get(0), request.number("limit").orElseThrow(), options);
            pending = semaphore.acquireAsync(request.number("permits").orElse(1), wait);
        } else {
            FencedLock lock = request.text("shared").equals("true")
                    ? picket.readWriteLock(names.get(0), options).readLock()
                    : picket.multiLock(names, options);
            if (request.optional("owner").isPresent()) {
                return acquireOnThisThread(lock, wait, handle);
            }
            pending = lock.acquireAsync(wait);
        }
        handle.cancelled.thenRun(() -> pending.cancel(false));
        return pending.get();
    }

    private static Hold acquireOnThisThread(FencedLock lock, Duration wait, Handle handle) throws InterruptedException {
        CompletableFuture<Void> interrupt = handle.cancelled.thenRun(Thread.currentThread()::interrupt);
        try {
            return lock.acquire(wait);
        } finally {
            interrupt.cancel(false);
        }
    }

    private static LockOptions options(Message request) {
        LockOptions options = LockOptions.defaults();
        options = request.number("priority").map(options::withPriority).orElse(options);
        options = request.millis("ttl_ms").map(options::withTtl).orElse(options);
        options = request.millis("min_hold_ms").map(options::withMinHold).orElse(options);
        options = request.millis("max_hold_ms").map(options::withMaxHold).orElse(options);
        options = request.optional("label").map(options::withLabel).orElse(options);
        return request.optional("value").map(options::withValue).orElse(options);
    }
}
