package io.github.picketlock.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import io.github.picketlock.Hold;
import io.github.picketlock.Holder;
import io.github.picketlock.JdbcFence;
import io.github.picketlock.LockBusyException;
import io.github.picketlock.LockLostException;
import io.github.picketlock.Picket;
import io.github.picketlock.testing.Await;
import io.github.picketlock.testing.TestDatabase;
import io.micrometer.core.instrument.MeterRegistry;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Import;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

class LockedTest {
    private static TestDatabase database;
    private static ConfigurableApplicationContext context;

    private final Picket picket = context.getBean(Picket.class);
    private final Work work = context.getBean(Work.class);
    private final JdbcTemplate jdbc = context.getBean(JdbcTemplate.class);

    @EnableAutoConfiguration
    @EnableAsync
    @Import({Work.class, Shop.class})
    static class Application {}

    static class Work {
        @Locked("work/#{#key}")
        public <T> T locked(Object key, Supplier<T> task) {
            return task.get();
        }

        @Locked("work/#{#p0}")
        @Transactional
        public void inTransaction(String key, Runnable task) {
            task.run();
        }

        @Locked(value = "${names.catalog}", shared = true, maxWait = "${waits.catalog:0}")
        public long read() {
            return CurrentLock.hold().token();
        }

        @Locked(value = "work/nightly", minHold = "10m", maxWait = "10ms")
        public void nightly() {}

        @Async
        @Locked("work/async")
        public CompletableFuture<Boolean> async() {
            return CompletableFuture.completedFuture(CurrentLock.hold().isHeld());
        }
    }

    @BeforeAll
    static void start() {
        database = TestDatabase.postgresql();
        context = Applications.start(
                List.of(Application.class), "spring.datasource.url=" + database.url(), "names.catalog=work/catalog");
        context.getBean(JdbcTemplate.class).execute(JdbcFence.POSTGRESQL.schema());
        context.getBean(JdbcTemplate.class).execute("CREATE TABLE stock (id BIGINT, units INT)");
    }

    @AfterAll
    static void stop() {
        if (context != null) {
            context.close();
        }
        if (database != null) {
            database.close();
        }
    }

    private int units(long id) {
        return jdbc.queryForObject("SELECT units FROM stock WHERE id = ?", Integer.class, id);
    }

    @Test
    void aReadAndAWriteInATransactionLoseNoUpdate() {
        jdbc.update("INSERT INTO stock VALUES (1, 40)");
        Callable<Object> buyer = () -> {
            for (int i = 0; i < 10; i++) {
                work.inTransaction("1", () -> jdbc.update("UPDATE stock SET units = ? WHERE id = 1", units(1) - 1));
            }
            return null;
        };
        Stream.generate(() -> Await.inThread(buyer)).limit(4).toList().forEach(CompletableFuture::join);
        assertThat(units(1)).isZero();
    }

    @Test
    void theLockIsTakenBeforeTheTransactionAndHeldThroughItsCommit() {
        var holdersAfterCommit = new ArrayList<Holder>();
        Runnable watchCommit =
                () -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                    @Override
                    public void afterCommit() {
                        holdersAfterCommit.addAll(picket.holders("work/commit"));
                    }
                });
        Hold rival = picket.lock("work/commit").acquireAsync().join();
        var call = CompletableFuture.runAsync(() -> work.inTransaction("commit", watchCommit));
        Await.until("the call waits", () -> picket.stats().waiting() == 1);
        assertThat(context.getBean(HikariDataSource.class).getHikariPoolMXBean().getActiveConnections())
                .isZero();
        rival.close();
        call.join();
        assertThat(holdersAfterCommit).hasSize(1);
        assertThat(picket.holders("work/commit")).isEmpty();
    }

    @Test
    void insideTheCallersTransactionTheLockIsKeptUntilThatEnds() {
        jdbc.update("INSERT INTO stock VALUES (2, 5)");
        context.getBean(TransactionTemplate.class).executeWithoutResult(status -> {
            context.getBean(Shop.class).sell(2);
            context.getBean(Shop.class).sell(2);
            assertThat(picket.holders("stock/2")).hasSize(1);
        });
        assertThat(picket.holders("stock/2")).isEmpty();
        assertThat(units(2)).isEqualTo(3);
    }

    @Test
    void aLockThatIsLostBeforeTheCallersCommitRollsItBack() {
        jdbc.update("INSERT INTO stock VALUES (3, 5)");
        assertThatExceptionOfType(LockLostException.class)
                .isThrownBy(() -> context.getBean(TransactionTemplate.class).executeWithoutResult(status -> {
                    context.getBean(Shop.class).sell(3);
                    picket.revoke("stock/3", picket.lock("stock/3").token(), "test");
                    assertThatThrownBy(
                            () -> picket.lock("stock/3").currentHold().publish("finds the loss"));
                }));
        assertThat(units(3)).isEqualTo(5);
        assertThat(picket.lock("stock/3").getHoldCount()).isZero();
    }

    @Test
    void aLockThatIsLostBeforeTheMethodsOwnCommitRollsItBack() {
        jdbc.update("INSERT INTO stock VALUES (4, 5)");
        assertThatExceptionOfType(LockLostException.class)
                .isThrownBy(() -> work.inTransaction("4", () -> {
                    jdbc.update("UPDATE stock SET units = 4 WHERE id = 4");
                    picket.revoke("work/4", CurrentLock.hold().token(), "test");
                    assertThatThrownBy(() -> CurrentLock.hold().publish("finds the loss"));
                }));
        assertThat(units(4)).isEqualTo(5);
    }

    @Test
    void aLossIsReportedAndDoesNotHideTheMethodsOwnException() {
        Supplier<Boolean> revoke =
                () -> picket.revoke("work/lost", CurrentLock.hold().token(), "test");
        assertThatExceptionOfType(LockLostException.class).isThrownBy(() -> work.locked("lost", revoke));
        assertThatExceptionOfType(ArithmeticException.class)
                .isThrownBy(() -> work.locked("lost", () -> {
                    revoke.get();
                    throw new ArithmeticException();
                }))
                .satisfies(thrown -> assertThat(thrown.getSuppressed())
                        .hasOnlyElementsOfType(LockLostException.class)
                        .hasSize(1));
    }

    @Test
    void nestedCallsReenterAndRestoreTheCurrentLock() {
        work.locked("outer", () -> {
            long token = CurrentLock.hold().token();
            assertThat(work.locked("outer", CurrentLock::hold).token()).isEqualTo(token);
            assertThat(work.locked("inner", CurrentLock::hold).token()).isGreaterThan(token);
            return assertThat(CurrentLock.hold().token()).isEqualTo(token);
        });
        assertThatIllegalStateException().isThrownBy(CurrentLock::hold);
    }

    @Test
    void anArgumentIsTextAndOneThatNamesNoLockIsRefused() {
        String text = "#{1+1} ${names.catalog}";
        assertThat(work.locked(text, CurrentLock::hold).names()).containsExactly("work/" + text);
        assertThatIllegalArgumentException()
                .isThrownBy(() -> work.locked(null, () -> 1))
                .withMessageContaining("#key");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> work.locked(new Object(), () -> 1))
                .withMessageContaining("toString");
    }

    @Test
    void attributesChooseTheKindAndTheWait() {
        try (Hold reader =
                picket.readWriteLock("work/catalog").readLock().acquireAsync().join()) {
            assertThat(work.read()).isGreaterThan(reader.token());
        }
        Hold writer = picket.lock("work/catalog").acquireAsync().join();
        assertThatExceptionOfType(LockBusyException.class).isThrownBy(work::read);
        writer.close();
        work.nightly();
        assertThatExceptionOfType(LockBusyException.class).isThrownBy(work::nightly);
    }

    @Test
    void anAsyncMethodIsLockedOnItsOwnThread() {
        assertThat(work.async().join()).isTrue();
    }

    @Test
    void anInterruptEndsTheWaitAndStaysSet() {
        Thread.currentThread().interrupt();
        assertThatExceptionOfType(CancellationException.class).isThrownBy(() -> work.locked("interrupted", () -> 1));
        assertThat(Thread.interrupted()).isTrue();
    }

    @Test
    void actuatorShowsHealthAndMetrics() {
        Object health = Applications.call(context.getBean("healthEndpoint"), "health");
        Object component = ((Map<?, ?>) Applications.call(health, "getComponents")).get("picket");
        assertThat(Applications.call(component, "getStatus")).hasToString("UP");

        MeterRegistry meters = context.getBean(MeterRegistry.class);
        double grants = meters.get("picket.client.wait").functionTimer().count();
        assertThat(work.locked("metrics", meters.get("picket.client.held").gauge()::value))
                .isOne();
        assertThat(meters.get("picket.client.wait").functionTimer().count()).isEqualTo(grants + 1);
    }
}
