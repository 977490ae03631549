package redislibs;

import java.time.Duration;
import java.util.List;

/** What the test puts in the environment. */
final class Settings {
    static final String ADDRESS = System.getenv("REDIS_ADDRESS");
    static final List<String> SENTINELS =
            List.of(System.getenv("REDIS_SENTINELS").split(","));
    static final String MASTER = System.getenv("REDIS_MASTER");
    static final String PASSWORD = System.getenv("REDIS_PASSWORD");
    static final Duration LEASE = Duration.ofMillis(Long.parseLong(System.getenv("LEASE_MS")));

    private Settings() {}
}
