package io.github.picketlock;

import static io.github.picketlock.testing.Await.inThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.picketlock.testing.Await;
import java.time.Duration;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.Test;

class AsyncTest extends ClientTestBase {
    @Test
    void anAsynchronousHoldBelongsToNoThread() {
        FencedLock lock = picket.lock(name);
        Hold hold = lock.acquireAsync().join();
        assertThat(lock.isHeldByCurrentThread()).isFalse();
        assertThatThrownBy(lock.acquireAsync(Duration.ZERO)::join).hasCauseInstanceOf(LockBusyException.class);
        inThread(hold::releaseAsync).join().join();
        assertThat(picket.holders(name)).isEmpty();
    }

    @Test
    void aFutureThatIsCancelledOrTimesOutLeavesTheQueue() {
        Hold held = rivalTakes(name);
        var cancelled = picket.lock(name).acquireAsync();
        var timedOut = picket.lock(name, DEFAULTS.withTtl(LONG)).acquireAsync();
        awaitClaims(name, 1, 2);
        cancelled.cancel(false);
        assertThatThrownBy(timedOut.orTimeout(1, TimeUnit.MILLISECONDS)::join)
                .hasCauseInstanceOf(TimeoutException.class);
        awaitClaims(name, 1, 0);
        held.close();
        assertThat(picket.holders(name)).isEmpty();
    }

    @Test
    void cancellingAtAnyMomentLeavesNothingHeld() {
        for (int i = 0; i < 100; i++) {
            var pending = picket.lock(name, i % 2 == 0 ? DEFAULTS : DEFAULTS.withTtl(LONG))
                    .acquireAsync();
            if (i % 4 < 2) {
                picket.holders(name); // about as long as the grant takes
            }
            if (!pending.cancel(false)) {
                pending.join().close();
            }
        }
        awaitClaims(name, 0, 0);
        Await.until(
                "the client counts nothing",
                () -> picket.stats().held() + picket.stats().waiting() == 0);
    }

    @Test
    void aDependentStageMayUseTheClient() {
        Hold held = rivalTakes(name);
        var nested = picket.lock(name).acquireAsync().thenApply(outer -> {
            try (outer) {
                return picket.lock(name + "/inner").tryLock();
            }
        });
        held.close();
        assertThat(nested.join()).isTrue();
    }

    @Test
    void aHigherPriorityIsServedFirst() {
        Hold held = rivalTakes(name);
        var low = picket.lock(name).acquireAsync();
        awaitClaims(name, 1, 1);
        var high = picket.lock(name, DEFAULTS.withPriority(1)).acquireAsync();
        awaitClaims(name, 1, 2);
        held.close();
        high.join().close();
        assertThat(low.join().token()).isGreaterThan(high.join().token());
    }

    @Test
    void anObserverSeesEachLeaderAndValueEvenIfItThrows() throws Exception {
        BlockingQueue<String> seen = new LinkedBlockingQueue<>();
        Election.Observation observation = rival.election(name).observe(leader -> {
            seen.add(leader.map(Holder::value).orElse("nobody"));
            if (leader.isEmpty()) {
                throw new IllegalStateException("this test's listener fails on purpose");
            }
        });
        assertThat(seen.take()).isEqualTo("nobody");
        Election election = picket.election(name);
        Hold first = election.campaign("a:1");
        assertThat(seen.take()).isEqualTo("a:1");
        var second = election.campaignAsync("b:1");
        awaitClaims(name, 1, 1);
        first.publish("a:2");
        assertThat(seen.take()).isEqualTo("a:2");
        first.close();
        assertThat(seen.take()).isEqualTo("b:1");
        assertThat(election.leader().map(Holder::token)).contains(second.join().token());
        observation.close();
        observation.whenEnded().join();
    }

    @Test
    void closeEndsWaitsHoldsAndObservations() {
        rivalTakes(name + "/busy");
        var waiter = inThread(picket.lock(name + "/busy")::acquire);
        var observation = picket.election(name).observe(leader -> {});
        FencedLock lock = picket.lock(name);
        lock.lock();
        awaitClaims(name + "/busy", 1, 1);
        picket.close();

        assertThat(rival.holders(name)).isEmpty();
        observation.whenEnded().join();
        assertThatThrownBy(waiter::join).hasCauseInstanceOf(IllegalStateException.class);
        assertThatExceptionOfType(LockLostException.class)
                .isThrownBy(lock::unlock)
                .satisfies(lost -> assertThat(lost.reason()).isEqualTo("closed"));
        assertThatIllegalStateException().isThrownBy(lock::lock);
        assertThatIllegalStateException().isThrownBy(() -> picket.holders(name));
        assertThatThrownBy(lock.acquireAsync()::join).hasCauseInstanceOf(IllegalStateException.class);
    }
}
