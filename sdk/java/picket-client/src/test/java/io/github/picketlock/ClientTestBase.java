package io.github.picketlock;

import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.TcpProxy;
import io.github.picketlock.testing.TestCluster;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;

/** Gives each test a lock's name of its own on the shared node, a client, and a rival client. */
abstract class ClientTestBase {
    /** Outlasts every test, so that only a release can free a lock. */
    static final Duration LONG = Duration.ofMinutes(10);
    /** For tests that wait out a lease. It still leaves a busy machine a second or two for each renewal. */
    static final Duration SHORT = Duration.ofSeconds(3);

    static final LockOptions DEFAULTS = LockOptions.defaults();

    private final List<AutoCloseable> resources = new ArrayList<>();

    final TestCluster node = TestCluster.shared();
    final String name = "test/" + Ids.next();
    final Picket picket = connect(builder(node.endpoints()));
    final Picket rival = connect(builder(node.endpoints()).label("the rival"));

    /** Returns a builder that ignores the environment. */
    static PicketBuilder builder(String endpoints) {
        return new PicketBuilder(Map.of()).endpoints(endpoints).sessionTtl(LONG);
    }

    final Picket connect(PicketBuilder builder) {
        return closeLater(builder.connect());
    }

    final TcpProxy proxy() throws IOException {
        return closeLater(new TcpProxy(node.endpoints()));
    }

    final <T extends AutoCloseable> T closeLater(T resource) {
        resources.add(0, resource);
        return resource;
    }

    @AfterEach
    final void closeResources() throws Exception {
        for (AutoCloseable resource : resources) {
            resource.close();
        }
    }

    /** Takes a lock as the rival, waiting if need be. */
    final Hold rivalTakes(String lock) {
        return rival.lock(lock).acquireAsync().join();
    }

    /** Waits until the cluster shows that many holders and waiters. */
    final void awaitClaims(String lock, int holders, int waiters) {
        Await.until(lock + " has " + holders + " holders and " + waiters + " waiters", () -> {
            byte[] body = node.get("/v1/lock?name=" + lock);
            Json view = Json.parseAll(body, body.length).get(0);
            return view.number("holder_count", -1) == holders && view.number("waiter_count", -1) == waiters;
        });
    }

    /** Waits until the cluster's clock has moved on by the given time. */
    final void passTime(Duration time) {
        String timer = Ids.next();
        rival.lock(timer, DEFAULTS.withMinHold(time)).acquireAsync().join().close();
        rivalTakes(timer).close();
    }
}
