package example;

import static example.Servers.await;
import static example.Servers.call;

import java.util.List;

/** A Redis primary, its replica and three Sentinels. The only settings that are changed shorten waits. */
final class RedisStore implements Store {
    private final Servers servers;
    private final int primary;
    private final int replica;
    private final List<Integer> sentinels;

    RedisStore(Servers servers) throws Exception {
        this.servers = servers;
        List<Integer> ports = Servers.freePorts(5);
        primary = ports.get(0);
        replica = ports.get(1);
        sentinels = ports.subList(2, 5);

        start(primary, "repl-diskless-sync-delay 0", "");
        await("the primary", () -> call(primary, "PING").equals("PONG"));
        start(replica, "replicaof 127.0.0.1 " + primary, "");
        await("the replica", () -> call(primary, "INFO replication").contains("state=online"));
        for (int sentinel : sentinels) {
            String settings = """
                    sentinel monitor %1$s 127.0.0.1 %2$d 2
                    sentinel down-after-milliseconds %1$s 3000
                    sentinel failover-timeout %1$s 5000
                    """;
            start(sentinel, settings.formatted(MASTER, primary), " --sentinel");
        }
        for (int sentinel : sentinels) {
            await("the Sentinels to meet", () -> call(sentinel, "INFO sentinel").contains("slaves=1,sentinels=3"));
        }
    }

    private void start(int port, String settings, String flags) throws Exception {
        servers.write(port + ".conf", "bind 127.0.0.1\nport %d\ndbfilename %1$d.rdb\n%s\n".formatted(port, settings));
        servers.start(port, "redis-server " + port + ".conf" + flags);
    }

    @Override
    public List<Integer> sentinelPorts() {
        return sentinels;
    }

    @Override
    public void pauseReplica() throws Exception {
        servers.signal(replica, "STOP");
    }

    /** A primary drops a replica that has been silent for repl-timeout, which is 60 s by default. */
    @Override
    public void skipAMinute() throws Exception {
        call(primary, "CONFIG SET repl-timeout 1");
        await(
                "the replica to be dropped",
                () -> call(primary, "INFO replication").contains("connected_slaves:0"));
    }

    @Override
    public void failOver() throws Exception {
        servers.signal(primary, "KILL");
        servers.signal(replica, "CONT");
        for (int sentinel : sentinels) {
            await("a new primary", () -> Servers.primary(sentinel) == replica);
        }
    }
}
