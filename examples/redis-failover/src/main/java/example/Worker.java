package example;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** One instance of an application. It has Redisson's default settings, and cannot tell Redis from Picket. */
final class Worker implements AutoCloseable {
    private final RedissonClient redisson;

    Worker(List<Integer> sentinelPorts) {
        Config config = new Config();
        for (int port : sentinelPorts) {
            config.useSentinelServers().setMasterName(Store.MASTER).addSentinelAddress("redis://127.0.0.1:" + port);
        }
        redisson = Redisson.create(config);
    }

    /** Redisson's watchdog renews the lock until it is released. */
    boolean tryLock(String name) {
        return redisson.getLock(name).tryLock();
    }

    void unlock(String name) {
        redisson.getLock(name).unlock();
    }

    @Override
    public void close() {
        redisson.shutdown(0, 1, TimeUnit.SECONDS);
    }
}
