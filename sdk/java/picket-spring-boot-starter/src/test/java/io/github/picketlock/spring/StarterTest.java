package io.github.picketlock.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.picketlock.Hold;
import io.github.picketlock.Holder;
import io.github.picketlock.Picket;
import io.github.picketlock.shedlock.PicketLockProvider;
import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TestCluster;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import net.javacrumbs.shedlock.core.LockExtender;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.integration.support.leader.LockRegistryLeaderInitiator;

class StarterTest {
    static class PrivateMethod {
        @Locked("a")
        private void run() {}
    }

    static class FinalMethod {
        @Locked("a")
        public final void run() {}
    }

    static class ReturnsEarly {
        @Locked("a")
        public CompletableFuture<Void> run() {
            return new CompletableFuture<>();
        }
    }

    static class BadExpression {
        @Locked("a/#{#id")
        public void run(long id) {}
    }

    static class NoUnit {
        @Locked(value = "a", maxHold = "30")
        public void run() {}
    }

    @ParameterizedTest
    @ValueSource(
            classes = {PrivateMethod.class, FinalMethod.class, ReturnsEarly.class, BadExpression.class, NoUnit.class})
    void anAnnotationThatCannotWorkStopsTheStart(Class<?> bean) {
        assertThatThrownBy(() -> Applications.start(List.of(Applications.Bare.class, bean)))
                .hasStackTraceContaining("@Locked cannot be used on")
                .hasStackTraceContaining(bean.getSimpleName() + ".run");
    }

    interface Job {
        @Locked("job/#{#p0}")
        List<String> run(int number);
    }

    static class OwnClient implements Job {
        @Bean
        static Picket ownClient() {
            return Picket.connect(TestCluster.shared().endpoints());
        }

        @Override
        public List<String> run(int number) {
            return CurrentLock.hold().names();
        }
    }

    @Test
    void anInterfaceIsLockedThroughTheApplicationsOwnClientWithNoOtherAop() {
        try (var context =
                Applications.start(List.of(OwnClient.class, Applications.Bare.class), "picket.endpoints=unused:1")) {
            assertThat(context.getBeanNamesForType(Picket.class)).containsExactly("ownClient");
            assertThat(context.getBean(Job.class).run(7)).containsExactly("job/7");
        }
    }

    @Test
    void propertiesReachTheClientAndClosingTheContextReleases(@TempDir Path folder) throws IOException {
        String keys = folder.resolve("keys.json").toString();
        String output =
                Programs.run(List.of(Programs.picket(), "keys", "add", "shop", "--role", "lock", "--keys-file", keys));
        String key = output.lines()
                .filter(line -> line.matches("\\S{20,}"))
                .findFirst()
                .orElseThrow();
        Path keyFile = Files.writeString(folder.resolve("key"), key + "\n");
        try (TestCluster node = TestCluster.start(1, "--keys-file", keys);
                Picket outside =
                        Picket.builder().endpoints(node.endpoints()).apiKey(key).connect()) {
            try (var context = Applications.start(
                    List.of(Applications.Bare.class),
                    "picket.endpoints=" + node.endpoints(),
                    "picket.api-key-file=" + keyFile,
                    "picket.cluster=",
                    "picket.label=checkout",
                    "picket.session-ttl=10m")) {
                Hold hold =
                        context.getBean(Picket.class).lock("a").acquireAsync().join();
                assertThat(hold.remaining()).isGreaterThan(Duration.ofMinutes(5));
                assertThat(outside.holders("a")).extracting(Holder::label).containsExactly("checkout");
            }
            assertThat(outside.holders("a")).isEmpty();
        }
    }

    @Test
    void anSslBundleTurnsOnTls(@TempDir Path folder) {
        Programs.selfSign(folder, "IP:127.0.0.1");
        try (TestCluster node =
                        TestCluster.launch(1, "--tls-cert", folder + "/cert.pem", "--tls-key", folder + "/key.pem");
                var context = Applications.start(
                        List.of(Applications.Bare.class, SslAutoConfiguration.class),
                        "picket.endpoints=" + node.endpoints(),
                        "picket.ssl-bundle=locks",
                        "spring.ssl.bundle.pem.locks.truststore.certificate=file:" + folder + "/cert.pem")) {
            assertThat(context.getBean(Picket.class).ping(Duration.ofMinutes(1)).endpoint())
                    .startsWith("https://");
        }
    }

    @Test
    void theApplicationStartsInAnOutageAndIsDown() {
        String nowhere = "127.0.0.1:" + Programs.freePort();
        try (var context = Applications.start(
                List.of(Applications.Bare.class), "picket.endpoints=" + nowhere, "picket.health-timeout=100ms")) {
            Object health = Applications.call(context.getBean("picketHealthIndicator"), "health");
            assertThat(Applications.call(health, "getStatus")).hasToString("DOWN");
        }
        try (var context =
                Applications.start(List.of(Applications.Bare.class), "management.health.picket.enabled=false")) {
            assertThat(context.containsBean("picketHealthIndicator")).isFalse();
        }
    }

    @Test
    void theRegistryLocksAndRenews() throws InterruptedException {
        try (var context = Applications.start(
                List.of(Applications.Bare.class),
                "picket.lock-registry.prefix=registry/",
                "picket.lock-registry.ttl=1m")) {
            Picket picket = context.getBean(Picket.class);
            PicketLockRegistry registry = context.getBean(PicketLockRegistry.class);
            registry.obtain(42).lock();
            assertThat(picket.holders("registry/42")).hasSize(1);
            registry.renewLock(42);
            registry.renewLock(42, Duration.ofHours(1));
            assertThat(registry.obtain("42").currentHold().remaining()).isGreaterThan(Duration.ofMinutes(30));
            registry.obtain(42).unlock();
            assertThatExceptionOfType(IllegalMonitorStateException.class).isThrownBy(() -> registry.renewLock(42));
        }
    }

    @Test
    void springIntegrationElectsALeaderThroughTheRegistry() {
        try (var context = Applications.start(List.of(Applications.Bare.class))) {
            var first = new LockRegistryLeaderInitiator(context.getBean(PicketLockRegistry.class));
            var second = new LockRegistryLeaderInitiator(context.getBean(PicketLockRegistry.class));
            first.start();
            Await.until("the first leads", first.getContext()::isLeader);
            second.start();
            Await.until(
                    "the second waits",
                    () -> context.getBean(Picket.class).stats().waiting() > 0);
            assertThat(second.getContext().isLeader()).isFalse();
            first.stop();
            Await.until("the second leads", second.getContext()::isLeader);
            second.stop();
        }
    }

    @EnableSchedulerLock(defaultLockAtMostFor = "10m")
    static class Scheduling {
        @Bean
        LockProvider lockProvider(Picket picket) {
            return new PicketLockProvider(picket);
        }
    }

    static class Report {
        @SchedulerLock(name = "report", lockAtLeastFor = "5m")
        public void run(AtomicInteger runs) {
            LockExtender.extendActiveLock(Duration.ofMinutes(20), Duration.ZERO);
            runs.incrementAndGet();
        }
    }

    @Test
    void schedulerLockWorksByOneBean() {
        var runs = new AtomicInteger();
        for (int host = 0; host < 2; host++) {
            try (var context = Applications.start(List.of(Applications.Bare.class, Scheduling.class, Report.class))) {
                context.getBean(Report.class).run(runs);
            }
        }
        assertThat(runs).hasValue(1);
    }

    /** The manual's examples are parts of these tests' sources, so they are compiled and run. */
    @Test
    void theManualShowsTestedCode() throws IOException {
        Path tests = Programs.repository()
                .resolve("sdk/java/picket-spring-boot-starter/src/test/java/io/github/picketlock/spring");
        String sources =
                Files.readString(tests.resolve("Shop.java")) + Files.readString(tests.resolve("StarterTest.java"));
        String page = Files.readString(Programs.repository().resolve("docs/spring.md"));
        assertThat(Pattern.compile("```java\n(.*?)```", Pattern.DOTALL)
                        .matcher(page)
                        .results())
                .isNotEmpty()
                .allSatisfy(example -> assertThat(sources).containsIgnoringWhitespaces(example.group(1)));
    }
}
