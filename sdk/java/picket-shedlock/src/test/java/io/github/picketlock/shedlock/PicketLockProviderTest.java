package io.github.picketlock.shedlock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.picketlock.Picket;
import io.github.picketlock.PicketUnavailableException;
import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TestCluster;
import java.time.Duration;
import java.time.Instant;
import java.util.Optional;
import java.util.UUID;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.LockException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class PicketLockProviderTest {
    private static final Duration LONG = Duration.ofMinutes(10);
    private static final Duration SHORT = Duration.ofSeconds(2);

    private final String name = UUID.randomUUID().toString();
    private final Picket picket = Picket.connect(TestCluster.shared().endpoints());
    private final LockProvider provider = new PicketLockProvider(picket);

    @AfterEach
    void close() {
        picket.close();
    }

    private Optional<SimpleLock> lock(Duration atMost, Duration atLeast) {
        return provider.lock(new LockConfiguration(Instant.now(), name, atMost, atLeast));
    }

    private boolean isFree() {
        return lock(LONG, Duration.ZERO).isPresent();
    }

    @Test
    void aHeldLockIsSkippedEvenByItsThreadAndAnyThreadUnlocks() {
        SimpleLock held = lock(LONG, Duration.ZERO).orElseThrow();
        assertThat(isFree()).isFalse();
        assertThat(picket.holders("shedlock/" + name)).hasSize(1);
        Await.inThread(() -> {
                    held.unlock();
                    return null;
                })
                .join();
        assertThat(isFree()).isTrue();
    }

    @Test
    void lockAtLeastForOutlastsTheUnlockAndTheClient() {
        try (Picket other = Picket.connect(TestCluster.shared().endpoints())) {
            var configuration = new LockConfiguration(Instant.now(), name, LONG, LONG);
            new PicketLockProvider(other).lock(configuration).orElseThrow().unlock();
        }
        assertThat(isFree()).isFalse();
    }

    @Test
    void lockAtMostForEndsALockWhoseLateUnlockSparesTheNextHolder() {
        SimpleLock overdue = lock(SHORT, Duration.ZERO).orElseThrow();
        Await.until("the lock is free", this::isFree);
        overdue.unlock();
        assertThat(isFree()).isFalse();
    }

    @Test
    void anExtendedLockOutlivesOneThatIsNot() {
        SimpleLock extended = lock(SHORT, Duration.ZERO)
                .orElseThrow()
                .extend(LONG, Duration.ZERO)
                .orElseThrow();
        var later = new LockConfiguration(Instant.now(), name + "/later", SHORT, Duration.ZERO);
        SimpleLock expiring = provider.lock(later).orElseThrow();
        Await.until("the later lock is free", () -> provider.lock(later).isPresent());
        assertThat(expiring.extend(LONG, Duration.ZERO)).isEmpty();
        assertThat(isFree()).isFalse();
        extended.unlock();
        assertThat(isFree()).isTrue();
    }

    @Test
    void anExtensionCanKeepTheLockAfterTheUnlock() {
        SimpleLock held = lock(LONG, Duration.ZERO).orElseThrow();
        long began = System.nanoTime();
        held.extend(LONG, SHORT).orElseThrow().unlock();
        Await.until("the lock is free", this::isFree);
        assertThat(Duration.ofNanos(System.nanoTime() - began)).isGreaterThanOrEqualTo(SHORT);
    }

    @Test
    void anOutageIsAnErrorAndNotASkippedRun() {
        try (Picket cutOff = Picket.builder()
                .endpoints("127.0.0.1:" + Programs.freePort())
                .timeout(Duration.ofMillis(100))
                .connect()) {
            var configuration = new LockConfiguration(Instant.now(), name, LONG, Duration.ZERO);
            assertThatExceptionOfType(LockException.class)
                    .isThrownBy(() -> new PicketLockProvider(cutOff).lock(configuration))
                    .withCauseInstanceOf(PicketUnavailableException.class);
        }
    }
}
