package io.github.picketlock;

import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/**
 * Makes a SQL database refuse a holder that has lost its lock. The fences are rows of the table {@code picket_fences},
 * beside the data, and programs in other languages share them.
 *
 * <pre>{@code
 * connection.setAutoCommit(false);
 * JdbcFence.POSTGRESQL.write(connection, "stock/42", hold.token());
 * // read and update the stock
 * connection.commit();
 * }</pre>
 *
 * <p>Call {@link #read} or {@link #write} first in the transaction. The fence's row then stays locked until the
 * transaction ends, which makes the check and the work one step. So that this holds:
 *
 * <ul>
 *   <li>Commit a fenced read too, before using what it read. A rollback undoes the raise of the fence.
 *   <li>In MySQL and MariaDB, read the data {@code FOR UPDATE}. A plain SELECT may show a snapshot from before the last
 *       holder's write. Keep {@code innodb_flush_log_at_trx_commit=1}.
 *   <li>Run the transaction again after a deadlock or a serialization failure.
 *   <li>Give the database a timeout for idle transactions, or a holder that pauses inside one blocks its successor.
 * </ul>
 */
public enum JdbcFence {
    /** PostgreSQL. The fence turns {@code synchronous_commit} on for its transaction, if it is off. */
    POSTGRESQL("""
            CREATE TABLE IF NOT EXISTS picket_fences (
              name TEXT COLLATE "C" PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL)"""),

    /** MySQL and MariaDB. */
    MYSQL("""
            CREATE TABLE IF NOT EXISTS picket_fences (
              name VARBINARY(512) PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL) ENGINE=InnoDB""");

    // One upsert makes the row, locks it and raises it, so first uses cannot race. A reader offers 0 for written.
    // A stale token changes neither number, so the row after the upsert shows whether the token passes.
    private static final String POSTGRESQL_RAISE = """
            INSERT INTO picket_fences AS f (name, seen, written) SELECT ?, ?, ?
            FROM set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)
            ON CONFLICT (name) DO UPDATE SET
              written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
              seen = GREATEST(f.seen, excluded.seen)
            RETURNING seen, written""";

    // The name goes as hex, so that the connection's character set cannot change it.
    private static final String MYSQL_RAISE = """
            INSERT INTO picket_fences (name, seen, written) VALUES (UNHEX(?), ?, ?)
            ON DUPLICATE KEY UPDATE
              written = IF(? >= seen, ?, written),
              seen = GREATEST(seen, CAST(? AS SIGNED))""";

    // Without FOR UPDATE, an upsert that changed nothing leaves the transaction's old snapshot in view.
    private static final String MYSQL_SELECT =
            "SELECT seen, written FROM picket_fences WHERE name = UNHEX(?) FOR UPDATE";
    private static final String MYSQL_SPELLING = "SELECT HEX(name) FROM picket_fences WHERE name = ?";

    private static final Charset MYSQL_LATIN1 = Charset.forName("windows-1252");
    private static final HexFormat HEX = HexFormat.of().withUpperCase();

    private final String schema;

    JdbcFence(String schema) {
        this.schema = schema;
    }

    /** Returns the statement that creates the table if it is absent. Run it once, with the other migrations. */
    public String schema() {
        return schema;
    }

    /**
     * Lets the transaction read what the lock guards. Once it commits, no lower token can write. Any failure rolls the
     * transaction back.
     *
     * @throws StaleTokenException if a higher token has written
     * @throws IllegalStateException if the connection is in auto-commit mode, where a fence would guard nothing
     */
    public void read(Connection connection, String lock, long token) throws SQLException {
        check(connection, lock, token, false);
    }

    /**
     * Lets the transaction read and write what the lock guards. Any failure rolls the transaction back, so that nothing
     * unfenced can be committed by mistake.
     *
     * @throws StaleTokenException if a higher token has read or written
     * @throws IllegalStateException if the connection is in auto-commit mode, where a fence would guard nothing
     */
    public void write(Connection connection, String lock, long token) throws SQLException {
        check(connection, lock, token, true);
    }

    private void check(Connection connection, String lock, long token, boolean write) throws SQLException {
        if (connection.getAutoCommit()) {
            throw new IllegalStateException("a fence needs a transaction: call setAutoCommit(false) first");
        }
        try {
            // Without these checks, one huge token would shut out every real holder for ever.
            var access = new Access(Arguments.name(lock), Arguments.token(token), write);
            if (this == POSTGRESQL) {
                access.verify(connection, POSTGRESQL_RAISE, lock, token, access.written());
            } else {
                raiseInMysql(connection, access);
            }
        } catch (SQLException | RuntimeException e) {
            try {
                connection.rollback();
            } catch (SQLException rollbackFailure) {
                e.addSuppressed(rollbackFailure);
            }
            throw e;
        }
    }

    private static void raiseInMysql(Connection connection, Access access) throws SQLException {
        List<String> spellings = fixedSpellings(access.lock);
        for (String hex : spellings) {
            raiseMysqlRow(connection, access, hex);
        }
        if (access.lock.chars().allMatch(c -> c < 0x80)) {
            return;
        }
        // An earlier program may have stored the name in this connection's character set.
        try (PreparedStatement select = prepare(connection, MYSQL_SPELLING, access.lock);
                ResultSet row = select.executeQuery()) {
            if (row.next() && !spellings.contains(row.getString(1))) {
                raiseMysqlRow(connection, access, row.getString(1));
            }
        }
    }

    private static void raiseMysqlRow(Connection connection, Access access, String hex) throws SQLException {
        long seen = access.token;
        long written = access.written();
        try (PreparedStatement upsert = prepare(connection, MYSQL_RAISE, hex, seen, written, written, written, seen)) {
            upsert.executeUpdate();
        }
        access.verify(connection, MYSQL_SELECT, hex);
    }

    /**
     * Returns the name in UTF-8 and, where a program on a latin1 connection would store other bytes, in latin1. Bytes
     * that are valid UTF-8 are another lock's name.
     */
    private static List<String> fixedSpellings(String lock) {
        var spellings = new ArrayList<>(List.of(HEX.formatHex(lock.getBytes(StandardCharsets.UTF_8))));
        if (MYSQL_LATIN1.newEncoder().canEncode(lock)) {
            byte[] latin1 = lock.getBytes(MYSQL_LATIN1);
            String asUtf8 = new String(latin1, StandardCharsets.UTF_8);
            if (!StandardCharsets.UTF_8.encode(asUtf8).equals(ByteBuffer.wrap(latin1))) {
                spellings.add(HEX.formatHex(latin1));
            }
        }
        return spellings;
    }

    private static PreparedStatement prepare(Connection connection, String sql, Object... values) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        try {
            for (int i = 0; i < values.length; i++) {
                statement.setObject(i + 1, values[i]);
            }
            return statement;
        } catch (SQLException e) {
            statement.close();
            throw e;
        }
    }

    private record Access(String lock, long token, boolean write) {
        long written() {
            return write ? token : 0;
        }

        /** Runs a query that returns the fence's row, and throws unless the token passes it. */
        void verify(Connection connection, String sql, Object... values) throws SQLException {
            try (PreparedStatement query = prepare(connection, sql, values);
                    ResultSet row = query.executeQuery()) {
                if (!row.next()) {
                    throw new SQLException("picket_fences returned no row for " + lock);
                }
                long barrier = row.getLong(write ? "seen" : "written");
                if (token < barrier) {
                    throw new StaleTokenException("token " + token + " may not " + (write ? "write" : "read")
                            + " under " + lock + ", which token " + barrier + " has used; take the lock again");
                }
            }
        }
    }
}
