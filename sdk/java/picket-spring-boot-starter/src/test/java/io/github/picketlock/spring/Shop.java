package io.github.picketlock.spring;

import io.github.picketlock.JdbcFence;
import java.sql.Connection;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Shop {
    private final JdbcTemplate jdbc;

    Shop(JdbcTemplate jdbc) {
        this.jdbc = jdbc;
    }

    @Locked("stock/#{#id}")
    @Transactional
    public void sell(long id) {
        jdbc.execute((Connection connection) -> {
            JdbcFence.POSTGRESQL.write(
                    connection, "stock/" + id, CurrentLock.hold().token());
            return null;
        });
        jdbc.update("UPDATE stock SET units = units - 1 WHERE id = ?", id);
    }
}
