package redislibs;

import static java.util.concurrent.TimeUnit.SECONDS;
import static redislibs.Threads.WAIT_SECONDS;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.locks.Lock;
import java.util.stream.Collectors;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.redis.spring.RedisLockProvider;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.integration.redis.util.RedisLockRegistry;
import org.springframework.integration.redis.util.RedisLockRegistry.RedisLockType;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.commands.ProtocolCommand;
import redis.clients.jedis.params.SetParams;

/** Uses Spring Integration's RedisLockRegistry and ShedLock, both on Lettuce, and a lock made with Jedis. */
final class OtherLocks {
    private static final ProtocolCommand PICKET_TOKEN = () -> "PICKET.TOKEN".getBytes(StandardCharsets.US_ASCII);
    private static final String RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";

    private OtherLocks() {}

    public static void main(String[] arguments) throws Exception {
        awaitWakeUp();
        Threads.awaitStart();
        for (Counter counter : Counter.parse(arguments)) {
            // Each worker has a client of its own: within one, Spring's threads queue for a local lock.
            Threads.repeat(counter.lock(), newWorker(counter));
            Threads.repeat(counter.lock(), newWorker(counter));
        }
    }

    private static Threads.Work newWorker(Counter counter) {
        return switch (counter.kind().split(":")[0]) {
            case "polling" -> spring(counter, RedisLockType.SPIN_LOCK);
            case "subscribing" -> spring(counter, RedisLockType.PUB_SUB_LOCK);
            case "shedlock" -> shedLock(counter);
            case "set" -> jedis(counter);
            default -> throw new IllegalArgumentException("no kind of lock is called " + counter.kind());
        };
    }

    private static LettuceConnectionFactory lettuce() {
        HostAndPort address = HostAndPort.from(Settings.ADDRESS);
        RedisStandaloneConfiguration server = new RedisStandaloneConfiguration(address.getHost(), address.getPort());
        server.setPassword(Settings.PASSWORD);
        LettuceConnectionFactory connections = new LettuceConnectionFactory(server);
        connections.start();
        return connections;
    }

    private static RedisLockRegistry registry(String key, RedisLockType type) {
        RedisLockRegistry registry = new RedisLockRegistry(lettuce(), key, Duration.ofHours(1));
        registry.setRedisLockType(type);
        return registry;
    }

    /** Returns only if a subscribing lock hears of a release, since its waiter would otherwise sleep for an hour. */
    private static void awaitWakeUp() throws InterruptedException {
        Lock held = registry("spring/wake", RedisLockType.PUB_SUB_LOCK).obtain("up");
        held.lock();
        Thread waiter = Threads.start(
                "waiter", registry("spring/wake", RedisLockType.PUB_SUB_LOCK).obtain("up")::lock);
        Threads.awaitAsleep(waiter, ".*RedisPubSubLock.subscribeLock");
        held.unlock();
        waiter.join();
    }

    /** The counter's lock is REGISTRY:NAME. */
    private static Threads.Work spring(Counter counter, RedisLockType type) {
        String[] key = counter.lock().split(":");
        RedisLockRegistry registry = registry(key[0], type);
        Lock lock = registry.obtain(key[1]);
        return () -> {
            if (lock.tryLock(WAIT_SECONDS, SECONDS)) {
                try {
                    registry.renewLock(key[1]);
                    counter.increment();
                } finally {
                    lock.unlock();
                }
            }
        };
    }

    /** The counter's lock is PREFIX:ENVIRONMENT:NAME. */
    private static Threads.Work shedLock(Counter counter) {
        String[] key = counter.lock().split(":");
        LockProvider provider = new RedisLockProvider.Builder(lettuce())
                .keyPrefix(key[0])
                .environment(key[1])
                .safeUpdate(true)
                .build();
        return () -> {
            Optional<SimpleLock> lock =
                    provider.lock(new LockConfiguration(Instant.now(), key[2], Settings.LEASE, Duration.ZERO));
            if (lock.isPresent()) {
                counter.increment();
                lock.get().unlock();
            }
        };
    }

    private static Threads.Work jedis(Counter counter) {
        JedisClientConfig login =
                DefaultJedisClientConfig.builder().password(Settings.PASSWORD).build();
        UnifiedJedis jedis = counter.bySentinel()
                ? RedisSentinelClient.builder()
                        .masterName(Settings.MASTER)
                        .clientConfig(login)
                        .sentinelClientConfig(login)
                        .sentinels(Settings.SENTINELS.stream()
                                .map(HostAndPort::from)
                                .collect(Collectors.toSet()))
                        .build()
                : RedisClient.create("redis://:" + Settings.PASSWORD + "@" + Settings.ADDRESS);
        String key = counter.lock();
        return () -> {
            String owner = UUID.randomUUID().toString();
            if (jedis.set(key, owner, SetParams.setParams().nx().px(Settings.LEASE.toMillis())) != null) {
                try {
                    counter.increment((Long) jedis.executeCommand(
                            new CommandArguments(PICKET_TOKEN).key(key).add(owner)));
                } finally {
                    jedis.eval(RELEASE, List.of(key), List.of(owner));
                }
            }
        };
    }
}
