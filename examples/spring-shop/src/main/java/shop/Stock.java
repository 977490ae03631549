package shop;

import io.github.picketlock.Hold;
import io.github.picketlock.JdbcFence;
import io.github.picketlock.spring.CurrentLock;
import java.sql.Connection;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;

/** The tables. Each transaction passes the fence first, so the database refuses a JVM whose lock has moved on. */
@Component
public class Stock {
    public record View(int units, boolean alreadyBought) {}

    private final JdbcTemplate jdbc;

    Stock(JdbcTemplate jdbc) {
        this.jdbc = jdbc;
    }

    /** The fenced read stops every earlier holder from writing, so the count stays true for this one. */
    @Transactional
    public View read(long item, String buyer) {
        Hold hold = CurrentLock.hold();
        jdbc.execute((Connection connection) -> {
            JdbcFence.POSTGRESQL.read(connection, hold.names().get(0), hold.token());
            return null;
        });
        return jdbc.queryForObject(
                """
                SELECT coalesce((SELECT units FROM stock WHERE item = ?), 0),
                       EXISTS (SELECT FROM sales WHERE item = ? AND buyer = ?)""",
                (row, number) -> new View(row.getInt(1), row.getBoolean(2)),
                item,
                item,
                buyer);
    }

    @Transactional
    public void recordSale(long item, String buyer, int unitsLeft) {
        Hold hold = CurrentLock.hold();
        jdbc.execute((Connection connection) -> {
            JdbcFence.POSTGRESQL.write(connection, hold.names().get(0), hold.token());
            return null;
        });
        jdbc.update("UPDATE stock SET units = ? WHERE item = ?", unitsLeft, item);
        jdbc.update("INSERT INTO sales VALUES (?, ?)", item, buyer);
    }
}
