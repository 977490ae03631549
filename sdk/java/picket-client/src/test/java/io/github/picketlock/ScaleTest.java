package io.github.picketlock;

import static io.github.picketlock.testing.Await.inThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.TcpProxy;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ScaleTest extends ClientTestBase {
    @Test
    void moreLocksThanOneSessionHoldsNeedFewThreads() throws Exception {
        Set<Thread> before = Set.copyOf(Thread.getAllStackTraces().keySet());
        Picket client = connect(builder(node.endpoints()));
        List<CompletableFuture<Hold>> holds = IntStream.range(0, 10_100)
                .mapToObj(i -> client.lock(name + i).acquireAsync(Duration.ZERO))
                .toList();
        assertThat(holds).allMatch(hold -> hold.join().isHeld());
        assertThat(startedSince(before)).hasSizeLessThan(20);

        client.close();
        assertThat(rival.holders(name + 0)).isEmpty();
        assertThat(rival.holders(name + 10_099)).isEmpty();
        rival.close();
        Await.until(
                "the client's threads have ended", () -> startedSince(before).isEmpty());
    }

    private static List<String> startedSince(Set<Thread> before) {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> !before.contains(thread))
                .map(Thread::getName)
                .filter(threadName -> threadName.startsWith("picket") || threadName.startsWith("HttpClient"))
                .toList();
    }

    @Test
    void threadsShareRequests() throws Exception {
        TcpProxy proxy = proxy();
        Picket client = connect(builder(proxy.address()));
        int rounds = 20;
        List<CompletableFuture<Object>> threads = IntStream.range(0, 100)
                .mapToObj(i -> inThread(() -> {
                    for (int round = 0; round < rounds; round++) {
                        client.lock(name + i).acquire(Duration.ZERO).close();
                    }
                    return null;
                }))
                .toList();
        threads.forEach(CompletableFuture::join);
        assertThat(proxy.countSent("POST ")).isLessThan(threads.size() * rounds); // half of the calls
    }

    @Test
    void waitsShareRequestsOnceTheEndpointIsSeenToStream() throws Exception {
        TcpProxy proxy = proxy();
        Picket client = connect(builder(proxy.address()));
        client.ping(LONG);
        // On a busy machine the first check of the endpoint can be too slow to prove anything.
        Await.until("waits share requests", () -> {
            int before = proxy.countSent("POST ");
            Stream.generate(() -> client.lock(Ids.next()).acquireAsync())
                    .limit(100)
                    .toList()
                    .forEach(CompletableFuture::join);
            return proxy.countSent("POST ") - before < 50;
        });
    }

    @Test
    void virtualThreadsAreOwnersAndAreNeverPinned(@TempDir Path folder) throws Exception {
        assumeTrue(Runtime.version().feature() >= 21, "virtual threads need Java 21");
        var virtual = (ExecutorService)
                Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        var counter = new int[10];
        List<Callable<Object>> tasks = IntStream.range(0, 1000)
                .mapToObj(i -> (Callable<Object>) () -> {
                    FencedLock lock = picket.lock(name + i % counter.length);
                    lock.lock();
                    int seen = counter[i % counter.length];
                    lock.acquire().close();
                    Thread.yield();
                    counter[i % counter.length] = seen + 1;
                    lock.unlock();
                    return null;
                })
                .toList();
        virtual.submit(tasks.get(0)).get(); // initializing a class pins a thread
        try (var recording = new Recording()) {
            recording.enable("jdk.VirtualThreadPinned").withoutThreshold();
            recording.start();
            for (Future<Object> task : virtual.invokeAll(tasks.subList(1, tasks.size()))) {
                task.get();
            }
            recording.dump(folder.resolve("pins.jfr"));
        } finally {
            virtual.shutdown();
        }
        assertThat(counter).containsOnly(100);
        assertThat(RecordingFile.readAllEvents(folder.resolve("pins.jfr"))).isEmpty();
    }
}
