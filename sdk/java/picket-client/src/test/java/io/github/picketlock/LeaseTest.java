package io.github.picketlock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TcpProxy;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class LeaseTest extends ClientTestBase {
    @Test
    void aCutOffHolderIsToldInEveryWayBeforeTheNextGrant() throws Exception {
        TcpProxy proxy = proxy();
        var told = new CompletableFuture<LockLostException>();
        FencedLock lock = connect(builder(proxy.address()).sessionTtl(SHORT))
                .lock(name, DEFAULTS.withInterruptOnLoss(true).withLossListener(told::complete));
        lock.lock();
        Hold inner = lock.acquire();
        var heldAtNextGrant = rival.lock(name).acquireAsync().thenApply(next -> inner.isHeld());
        proxy.cutOff();

        assertThatExceptionOfType(InterruptedException.class).isThrownBy(new CountDownLatch(1)::await);
        assertThat(told.join().reason()).isEqualTo("expired");
        assertThat(told.join()).hasMessageContaining(name).hasMessageContaining("does not answer");
        assertThat(heldAtNextGrant.join()).isFalse();
        proxy.resume();

        assertThat(inner.remaining()).isZero();
        assertThatExceptionOfType(LockLostException.class).isThrownBy(inner::ensureHeld);
        assertThatExceptionOfType(LockLostException.class).isThrownBy(lock::lock);
        assertThatExceptionOfType(LockLostException.class).isThrownBy(lock::unlock);
        assertThatExceptionOfType(LockLostException.class).isThrownBy(lock::unlock);
        assertThat(lock.getHoldCount()).isZero();
    }

    @Test
    void blockedListenersAndStagesDelayNeitherRenewalsNorOtherLosses() throws Exception {
        Picket client = connect(builder(node.endpoints()).sessionTtl(SHORT));
        Hold bystander = client.lock(name).acquire();
        var release = new CompletableFuture<Void>();
        var allTold = new CountDownLatch(20);
        try {
            for (int i = 0; i < 20; i++) {
                Hold hold = client.lock(name + i).acquireAsync().join().onLost(lost -> {
                    allTold.countDown();
                    release.join();
                });
                rival.revoke(name + i, hold.token(), "test");
            }
            Hold gate = rivalTakes(name + "/stage");
            client.lock(name + "/stage").acquireAsync().thenRun(release::join);
            gate.close();
            allTold.await();
            passTime(SHORT);
            assertThat(bystander.isHeld()).isTrue();
            assertThat(rival.validate(name, bystander.token())).isTrue();
        } finally {
            release.complete(null);
        }
    }

    @Test
    void aListenerHearsOfAnEarlierLossButNotOfALaterOne() throws Exception {
        FencedLock lock = picket.lock(name, DEFAULTS.withTtl(LONG));
        Hold outer = lock.acquire();
        var innerTold = new AtomicBoolean();
        lock.acquire().onLost(lost -> innerTold.set(true)).close();
        rival.revoke(name, outer.token(), "test");
        assertThatExceptionOfType(LockLostException.class).isThrownBy(() -> outer.extend(LONG));

        var told = new CompletableFuture<LockLostException>();
        outer.onLost(told::complete);
        assertThat(told.join().reason()).isEqualTo("revoked");
        assertThat(innerTold).isFalse();
    }

    @Test
    void aLossInsideTryWithResourcesIsReportedOnce() {
        assertThatExceptionOfType(LockLostException.class).isThrownBy(() -> {
            try (Hold hold = picket.lock(name).acquire()) {
                rival.revoke(name, hold.token(), "test");
                hold.publish("finds the loss");
            }
        });
        assertThat(picket.lock(name).tryLock()).isTrue();
    }

    @Test
    void withoutRenewalALockEndsAtItsTtlUnlessItIsExtended() throws Exception {
        LockOptions fixed = DEFAULTS.withTtl(SHORT).withAutoRenew(false);
        Hold extended = picket.lock(name + "/extended", fixed).acquire();
        extended.extend(LONG);
        Hold expiring = picket.lock(name, fixed).acquire();
        assertThat(expiring.remaining()).isLessThan(SHORT);
        rivalTakes(name);
        assertThatExceptionOfType(LockLostException.class)
                .isThrownBy(expiring::close)
                .withMessageContaining("TTL");
        assertThat(extended.remaining()).isBetween(LONG.dividedBy(2), LONG);
        assertThat(rival.validate(name + "/extended", extended.token())).isTrue();
    }

    @Test
    void aLockOnTheSessionCannotBeExtended() throws Exception {
        Hold hold = picket.lock(name).acquire();
        assertThatIllegalStateException().isThrownBy(() -> hold.extend(LONG)).withMessageContaining("withTtl");
    }

    @Test
    void aMaximumHoldEndsALockThatIsRenewed() throws Exception {
        Hold hold = picket.lock(name, DEFAULTS.withTtl(SHORT).withMaxHold(SHORT.plusSeconds(1)))
                .acquire();
        rivalTakes(name);
        assertThatExceptionOfType(LockLostException.class)
                .isThrownBy(hold::ensureHeld)
                .satisfies(lost -> assertThat(lost.reason()).isEqualTo("max_hold"));
    }

    @Test
    void anUnconfirmedReleaseGoesOnInTheBackground() throws Exception {
        TcpProxy proxy = proxy();
        Picket client = connect(builder(proxy.address()).timeout(SHORT));
        Hold hold = client.lock(name).acquire();
        proxy.retarget("127.0.0.1:" + Programs.freePort());
        assertThatExceptionOfType(PicketUnavailableException.class).isThrownBy(hold::close);
        assertThat(rival.validate(name, hold.token())).isTrue();
        proxy.retarget(node.endpoints());
        awaitClaims(name, 0, 0);
    }

    @Test
    void theClockCountsASuspendButNotASetWallClock() {
        var monotonic = new AtomicLong(-5 * Clock.SECOND);
        var wallMillis = new AtomicLong(1_800_000_000_000L);
        var uptime = new AtomicLong(100 * Clock.SECOND);
        var clock = new Clock(monotonic::get, wallMillis::get, uptime::get);
        assertThat(clock.read()).isZero();
        wallMillis.addAndGet(3_600_000);
        assertThat(clock.read()).isZero();
        wallMillis.addAndGet(60_000);
        uptime.addAndGet(60 * Clock.SECOND);
        assertThat(clock.read()).isEqualTo(60 * Clock.SECOND);
        wallMillis.addAndGet(-7_200_000);
        assertThat(clock.read()).isEqualTo(60 * Clock.SECOND);
    }
}
