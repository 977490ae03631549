package io.github.picketlock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TestDatabase;
import java.io.IOException;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

class JdbcFenceTest {
    @TestInstance(TestInstance.Lifecycle.PER_CLASS)
    abstract static class Rules {
        final JdbcFence fence;
        TestDatabase database;

        Rules(JdbcFence fence) {
            this.fence = fence;
        }

        String url() {
            return database.url();
        }

        @BeforeAll
        void createTables() throws SQLException {
            database = fence == JdbcFence.POSTGRESQL ? TestDatabase.postgresql() : TestDatabase.mariadb();
            try (Connection connection = database.connect()) {
                execute(connection, fence.schema());
                execute(connection, fence.schema());
                execute(connection, "CREATE TABLE sales (token BIGINT)");
            }
        }

        @AfterAll
        void stopDatabase() {
            if (database != null) {
                database.close();
            }
        }

        Connection begin() throws SQLException {
            Connection connection = DriverManager.getConnection(url());
            connection.setAutoCommit(false);
            return connection;
        }

        boolean passes(boolean write, String lock, long token) throws SQLException {
            try (Connection connection = begin()) {
                if (write) {
                    fence.write(connection, lock, token);
                } else {
                    fence.read(connection, lock, token);
                }
                connection.commit();
                return true;
            } catch (StaleTokenException stale) {
                return false;
            }
        }

        @Test
        void aWriteStopsOlderReadsAndWritesAndAReadStopsOlderWrites() throws SQLException {
            assertThat(passes(true, "rules", 10)).isTrue();
            assertThat(passes(true, "rules", 10)).isTrue();
            assertThat(passes(true, "rules", 9)).isFalse();
            assertThat(passes(false, "rules", 9)).isFalse();
            assertThat(passes(false, "rules", 12)).isTrue();
            assertThat(passes(false, "rules", 11)).isTrue();
            assertThat(passes(true, "rules", 11)).isFalse();
            assertThat(passes(true, "rules", (1L << 53) - 1)).isTrue();
        }

        @Test
        void namesCompareByteForByte() throws SQLException {
            long token = 100;
            for (String lock : List.of("cafe", "Cafe", "café", "cafÃ©", "\uD83D\uDD12", "'; --")) {
                assertThat(passes(true, lock, token--)).as(lock).isTrue();
                assertThat(passes(true, lock, token)).as(lock).isFalse();
            }
        }

        @Test
        void aRefusalRollsTheTransactionBack() throws SQLException {
            passes(true, "rollback", 2);
            try (Connection connection = begin()) {
                execute(connection, "INSERT INTO sales VALUES (1)");
                assertThatExceptionOfType(StaleTokenException.class)
                        .isThrownBy(() -> fence.write(connection, "rollback", 1));
                execute(connection, "INSERT INTO sales VALUES (1)");
                assertThatIllegalArgumentException().isThrownBy(() -> fence.write(connection, "rollback", 1L << 53));
                assertThat(query(connection, "SELECT count(*) FROM sales")).isEqualTo("0");
            }
        }

        @Test
        void anOldSnapshotDoesNotHideTheNewerToken() throws SQLException {
            passes(true, "snapshot", 1);
            try (Connection paused = begin()) {
                query(paused, "SELECT count(*) FROM picket_fences");
                passes(true, "snapshot", 2);
                assertThatExceptionOfType(StaleTokenException.class)
                        .isThrownBy(() -> fence.write(paused, "snapshot", 1));
            }
        }

        @Test
        void autoCommitIsRefused() throws SQLException {
            try (Connection connection = DriverManager.getConnection(url())) {
                assertThatIllegalStateException().isThrownBy(() -> fence.write(connection, "auto", 1));
            }
        }

        @Test
        void theTableIsThatOfTheGoPackage() throws IOException {
            assertThat(Files.readString(Programs.repository().resolve("fencing/sql.go")))
                    .contains("`" + fence.schema() + "`");
        }
    }

    @Nested
    class PostgreSql extends Rules {
        PostgreSql() {
            super(JdbcFence.POSTGRESQL);
        }

        @Test
        void theFenceMakesItsTransactionDurable() throws SQLException {
            try (Connection connection = begin()) {
                execute(connection, "SET synchronous_commit = off");
                fence.read(connection, "durable", 1);
                assertThat(query(connection, "SHOW synchronous_commit")).isEqualTo("on");
            }
        }
    }

    @Nested
    class MariaDb extends Rules {
        MariaDb() {
            super(JdbcFence.MYSQL);
        }

        @Test
        void aFenceStoredOverLatin1StillCounts() throws SQLException {
            try (Connection connection = database.connect()) {
                execute(connection, "INSERT INTO picket_fences VALUES (UNHEX('7468E9'), 200, 200)");
                assertThat(passes(true, "thé", 150)).isFalse();
                assertThat(passes(true, "thé", 250)).isTrue();
                assertThat(query(connection, "SELECT count(*) FROM picket_fences WHERE written = 250"))
                        .isEqualTo("2");
            }
        }
    }

    @Nested
    class MysqlDriver extends Rules {
        MysqlDriver() {
            super(JdbcFence.MYSQL);
        }

        @Override
        String url() {
            return database.url().replace("jdbc:mariadb:", "jdbc:mysql:");
        }
    }

    private static void execute(Connection connection, String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute(sql);
        }
    }

    private static String query(Connection connection, String sql) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet row = statement.executeQuery(sql)) {
            row.next();
            return row.getString(1);
        }
    }
}
