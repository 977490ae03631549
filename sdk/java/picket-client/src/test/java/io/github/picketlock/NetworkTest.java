package io.github.picketlock;

import static io.github.picketlock.testing.Await.inThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TcpProxy;
import io.github.picketlock.testing.TestCluster;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What the conformance suite in test/conformance cannot reach: the default time limits, and names in DNS. */
class NetworkTest extends ClientTestBase {
    @Test
    void byDefaultATimedWaitEndsInAnOutageAndAnEndlessOneOutlastsIt() throws Exception {
        TcpProxy proxy = closeLater(new TcpProxy("127.0.0.1:" + Programs.freePort()));
        Picket client = connect(builder(proxy.address()));
        var endless = inThread(client.lock(name)::acquire);
        assertThatExceptionOfType(PicketUnavailableException.class)
                .isThrownBy(() -> client.lock(name).tryLock(1, TimeUnit.MILLISECONDS))
                .withMessageContaining(proxy.address())
                .satisfies(outage -> assertThat(outage.code()).isEqualTo("unavailable"));
        assertThatExceptionOfType(PicketUnavailableException.class)
                .isThrownBy(() -> client.ping(Duration.ofMillis(50)));
        proxy.retarget(node.endpoints());
        assertThat(endless.join().isHeld()).isTrue();
        assertThat(client.ping(LONG).cluster()).isEqualTo(rival.ping(LONG).cluster());
    }

    @Test
    void aNamesOtherAddressIsUsedAndMustHaveTheNamesCertificate(@TempDir Path folder) throws Exception {
        // The JVM resolves localhost to 127.0.0.1, where nothing listens on the nodes' ports.
        Config.Resolver twoAddresses =
                host -> new InetAddress[] {InetAddress.getByName("127.0.0.1"), InetAddress.getByName("127.0.0.2")};
        Picket byName = connect(tlsNode(folder, "DNS:localhost").resolver(twoAddresses));
        assertThat(byName.lock(name).acquire().isHeld()).isTrue();

        Picket byAddress = connect(tlsNode(folder, "IP:127.0.0.2").resolver(twoAddresses));
        assertThatExceptionOfType(PicketUnavailableException.class)
                .isThrownBy(byAddress.lock(name)::lock)
                .withMessageContaining("certificate");
    }

    /** Starts a node on 127.0.0.2, and returns a builder that trusts its certificate and knows it as localhost. */
    private PicketBuilder tlsNode(Path folder, String certifiedName) throws IOException {
        Path home = Files.createTempDirectory(folder, "node");
        Programs.selfSign(home, certifiedName);
        int port = Programs.freePort();
        var serve = new ArrayList<>(List.of(Programs.picket(), "serve", "--listen", "127.0.0.2:" + port));
        serve.addAll(List.of(
                "--data-dir", home + "/data", "--tls-cert", home + "/cert.pem", "--tls-key", home + "/key.pem"));
        Process server = Programs.start(serve, home.resolve("log"));
        closeLater(() -> server.destroyForcibly().waitFor());
        return builder("localhost:" + port).caFile(home.resolve("cert.pem"));
    }

    @Test
    void contendingThreadsGoOnThroughKilledLeaders() {
        TestCluster cluster = closeLater(TestCluster.start(3));
        Picket client = connect(builder(cluster.endpoints()));
        Hold kept = client.lock(name + "/kept").acquireAsync().join();
        var stop = new AtomicBoolean();
        var lastToken = new AtomicLong();
        var workers = Stream.generate(() -> inThread(() -> {
                    while (!stop.get()) {
                        try (Hold hold = client.lock(name).acquire()) {
                            assertThat(lastToken.getAndSet(hold.token())).isLessThan(hold.token());
                        }
                    }
                    return null;
                }))
                .limit(4)
                .toList();
        for (int round = 0; round < 2; round++) {
            int leader = cluster.leader();
            cluster.kill(leader);
            long grants = client.stats().grants();
            Await.until("grants go on", () -> client.stats().grants() > grants + 10);
            cluster.restart(leader);
        }
        stop.set(true);
        workers.forEach(CompletableFuture::join);
        assertThat(client.validate(name + "/kept", kept.token())).isTrue();
        assertThat(client.holders(name)).isEmpty();
    }
}
