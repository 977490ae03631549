package io.github.picketlock;

import static io.github.picketlock.testing.Await.inThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.picketlock.testing.TcpProxy;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FencedLockTest extends ClientTestBase {
    @Test
    void threadsOfTwoClientsExcludeEachOtherWithRisingTokens() {
        var inside = new AtomicInteger();
        var lastToken = new AtomicLong();
        List<CompletableFuture<Object>> threads = IntStream.range(0, 8)
                .mapToObj(i -> (i % 2 == 0 ? picket : rival).lock(name))
                .map(lock -> inThread(() -> {
                    for (int round = 0; round < 10; round++) {
                        lock.lock();
                        assertThat(inside.incrementAndGet()).isOne();
                        assertThat(lastToken.getAndSet(lock.token())).isLessThan(lock.token());
                        picket.validate(name, lock.token()); // a round trip, in which another could enter
                        inside.decrementAndGet();
                        lock.unlock();
                    }
                    return null;
                }))
                .toList();
        threads.forEach(CompletableFuture::join);
        assertThat(picket.holders(name)).isEmpty();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void reentryWorksThroughAnotherObjectAndCostsNoRequest(boolean ownLease) throws Exception {
        TcpProxy proxy = proxy();
        Picket client = connect(builder(proxy.address()));
        FencedLock outer = client.lock(name, ownLease ? DEFAULTS.withTtl(LONG) : DEFAULTS);
        outer.lock();
        proxy.cutOff();
        try (Hold inner = client.lock(name).acquire()) {
            assertThat(inner.token()).isEqualTo(outer.token());
            assertThat(outer.getHoldCount()).isEqualTo(2);
        }
        proxy.resume();
        assertThat(outer.isHeldByCurrentThread()).isTrue();
        assertThat(rival.lock(name).tryLock()).isFalse();
        outer.unlock();
        assertThat(outer.getHoldCount()).isZero();
        assertThat(rival.lock(name).tryLock()).isTrue();
    }

    @Test
    void onlyTheHoldingThreadMayUnlock() throws Exception {
        FencedLock lock = picket.lock(name);
        assertThatExceptionOfType(IllegalMonitorStateException.class).isThrownBy(lock::unlock);
        Hold hold = lock.acquire();
        inThread(() -> {
                    assertThat(lock.tryLock()).isFalse();
                    assertThatExceptionOfType(IllegalMonitorStateException.class)
                            .isThrownBy(lock::unlock);
                    assertThatExceptionOfType(IllegalMonitorStateException.class)
                            .isThrownBy(lock::token);
                    return assertThatExceptionOfType(IllegalMonitorStateException.class)
                            .isThrownBy(hold::close);
                })
                .join();
        assertThat(picket.validate(name, hold.token())).isTrue();
    }

    @Test
    void closingAHoldTwiceUndoesOneEntry() throws Exception {
        FencedLock lock = picket.lock(name);
        Hold outer = lock.acquire();
        Hold inner = lock.acquire();
        inner.close();
        inner.close();
        assertThat(inner.isHeld()).isFalse();
        assertThat(outer.isHeld()).isTrue();
        assertThatIllegalStateException().isThrownBy(inner::ensureHeld);
        assertThat(picket.validate(name, outer.token())).isTrue();
    }

    @Test
    void aTimedWaitEndsAsBusyAndNamesTheHolder() throws Exception {
        Hold held = rivalTakes(name);
        assertThat(picket.lock(name).tryLock(50, TimeUnit.MILLISECONDS)).isFalse();
        assertThat(picket.lock(name).tryLock(-1, TimeUnit.DAYS)).isFalse();
        assertThatExceptionOfType(LockBusyException.class)
                .isThrownBy(() -> picket.lock(name).acquire(Duration.ofNanos(1)))
                .satisfies(busy ->
                        assertThat(busy.holders()).extracting(Holder::label).containsExactly("the rival"))
                .withStackTraceContaining("aTimedWaitEndsAsBusy");
        awaitClaims(name, 1, 0);

        var longest = inThread(() -> picket.lock(name).tryLock(Long.MAX_VALUE, TimeUnit.DAYS));
        awaitClaims(name, 1, 1);
        held.close();
        assertThat(longest.join()).isTrue();
    }

    @Test
    void anInterruptLeavesTheQueueAndTheThreadCanLockAgain() {
        Hold held = rivalTakes(name);
        var thread = new CompletableFuture<Thread>();
        var waiter = inThread(() -> {
            thread.complete(Thread.currentThread());
            assertThatExceptionOfType(InterruptedException.class).isThrownBy(picket.lock(name)::lockInterruptibly);
            assertThat(Thread.interrupted()).isFalse();
            return picket.lock(name + "/other").tryLock(1, TimeUnit.MINUTES);
        });
        awaitClaims(name, 1, 1);
        thread.join().interrupt();
        assertThat(waiter.join()).isTrue();
        held.close();
        awaitClaims(name, 0, 0);
    }

    @Test
    void lockAndUnlockIgnoreAnInterruptAndKeepIt() {
        FencedLock lock = picket.lock(name);
        Thread.currentThread().interrupt();
        lock.lock();
        lock.unlock();
        assertThatExceptionOfType(InterruptedException.class).isThrownBy(lock::lockInterruptibly);
        assertThat(picket.holders(name)).isEmpty();
    }

    @Test
    void anInterruptThatCrossesTheGrantLeavesNoOrphan() throws Exception {
        TcpProxy proxy = proxy();
        Picket client = connect(builder(proxy.address()));
        client.lock(name + "/opens the session").lock();
        proxy.holdReplies();
        var thread = new CompletableFuture<Thread>();
        var waiter = inThread(() -> {
            thread.complete(Thread.currentThread());
            return client.lock(name).acquire();
        });
        awaitClaims(name, 1, 0);
        thread.join().interrupt();
        assertThatThrownBy(waiter::join).hasCauseInstanceOf(InterruptedException.class);
        proxy.resume();
        awaitClaims(name, 0, 0);
    }

    @Test
    void aDeadlockBetweenClientsIsRefusedAndTheOtherThreadGoesOn() {
        String other = name + "/other";
        picket.lock(name).lock();
        var blocked = inThread(() -> {
            rival.lock(other).lock();
            return rival.lock(name).acquire();
        });
        awaitClaims(name, 1, 1);
        assertThatExceptionOfType(DeadlockException.class)
                .isThrownBy(picket.lock(other)::lock)
                .withMessageContaining(other);
        picket.lock(name).unlock();
        assertThat(blocked.join().isHeld()).isTrue();
    }

    @Test
    void severalLocksAreTakenTogetherInAnyOrder() throws Exception {
        String other = name + "/other";
        Hold held = rivalTakes(other);
        FencedLock both = picket.multiLock(List.of(other, name, other), DEFAULTS.withTtl(LONG));
        assertThat(both.tryLock()).isFalse();
        assertThat(picket.holders(name)).isEmpty();
        held.close();
        try (Hold hold = both.acquire();
                Hold again = picket.multiLock(List.of(name, other)).acquire()) {
            assertThat(picket.validate(name, hold.token()) && picket.validate(other, again.token()))
                    .isTrue();
            // The lock has no owner in the cluster, so only the client can see that the thread would wait for itself.
            assertThatExceptionOfType(DeadlockException.class).isThrownBy(picket.lock(name)::lock);
            assertThat(picket.lock(name).tryLock()).isFalse();
        }
        assertThat(picket.holders(other)).isEmpty();
    }

    @Test
    void aWriterCanDowngradeButAReaderCannotUpgrade() {
        FencedReadWriteLock lock = picket.readWriteLock(name);
        FencedReadWriteLock rivals = rival.readWriteLock(name);
        lock.writeLock().lock();
        lock.readLock().lock();
        assertThat(rivals.readLock().tryLock()).isFalse();
        lock.writeLock().unlock();
        assertThat(rivals.readLock().tryLock()).isTrue();
        rivals.readLock().unlock();
        assertThat(rivals.writeLock().tryLock()).isFalse();

        assertThat(lock.writeLock().tryLock()).isFalse();
        assertThatExceptionOfType(DeadlockException.class).isThrownBy(lock.writeLock()::lock);
        lock.readLock().unlock();
        assertThat(rivals.writeLock().tryLock()).isTrue();
    }

    @Test
    void aDowngradeWithItsOwnLeaseStaysExclusiveUntilBothAreReleased() {
        FencedReadWriteLock lock = picket.readWriteLock(name, DEFAULTS.withTtl(LONG));
        lock.writeLock().lock();
        lock.readLock().lock();
        lock.writeLock().unlock();
        assertThat(lock.readLock().isHeldByCurrentThread()).isTrue();
        assertThat(rival.lock(name).tryLock()).isFalse();
        lock.readLock().unlock();
        assertThat(rival.lock(name).tryLock()).isTrue();
    }

    @Test
    void aSemaphoresPermitsBelongToTheirHold() throws Exception {
        PicketSemaphore semaphore = picket.semaphore(name, 5);
        Hold three = semaphore.acquire(3);
        semaphore.acquire();
        assertThat(picket.holders(name)).extracting(Holder::permits).containsExactly(3, 1);
        assertThat(semaphore.tryAcquire(2)).isEmpty();
        assertThatExceptionOfType(LockBusyException.class)
                .isThrownBy(() -> semaphore.acquire(2, Duration.ofMillis(20)));
        inThread(three::releaseAsync).join().join();
        three.close();
        assertThat(semaphore.tryAcquire(4)).isPresent();
        assertThat(semaphore.tryAcquire(1)).isEmpty();
    }

    @Test
    void aBadArgumentIsRefusedInTheCallersThread() {
        for (String bad : List.of("", " a", "a\n", "\uFEFFa", "a\u00A0", "a\uD800", "é".repeat(257))) {
            assertThatIllegalArgumentException().as(bad).isThrownBy(() -> picket.lock(bad));
        }
        assertThatIllegalArgumentException().isThrownBy(() -> picket.multiLock(List.of()));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> picket.semaphore(name, 2).acquire(3));
        assertThatIllegalArgumentException().isThrownBy(() -> picket.readWriteLock(name, DEFAULTS.withMinHold(LONG)));
        assertThatIllegalArgumentException().isThrownBy(() -> DEFAULTS.withTtl(Duration.ofMillis(499)));
        assertThatIllegalArgumentException().isThrownBy(() -> DEFAULTS.withValue("x".repeat(4097)));
    }

    @Test
    void textArrivesAsItWasGiven() {
        String text = "\"é\\ \uD83D\uDD12 \u2028<&>";
        var hold = inThread(() -> {
            Thread.currentThread().setName("\uD800" + "名".repeat(300));
            return picket.lock(name + text, DEFAULTS.withLabel(text).withValue(text + "\n"))
                    .acquire();
        });
        long token = hold.join().token();
        Holder holder = rival.holders(name + text).get(0);
        assertThat(List.of(holder.token(), holder.label(), holder.value())).containsExactly(token, text, text + "\n");
    }

    @Test
    void statsCountGrantsRefusalsAndLosses() {
        Hold lost = picket.lock(name).acquireAsync().join();
        assertThat(picket.lock(name).tryLock()).isFalse();
        PicketStats stats = picket.stats();
        assertThat(List.of(stats.held(), stats.grants(), stats.busy(), stats.waiting()))
                .containsExactly(1L, 1L, 1L, 0L);
        rival.revoke(name, lost.token(), "test");
        assertThatExceptionOfType(LockLostException.class).isThrownBy(lost::close);
        assertThat(List.of(stats.held(), stats.endedHolds(), stats.losses())).containsExactly(0L, 1L, 1L);
        assertThat(stats.holdTime()).isPositive();
        assertThat(stats.waitTime()).isPositive();
    }
}
