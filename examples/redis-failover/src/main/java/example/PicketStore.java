package example;

import static example.Servers.await;

import java.util.List;

/** Three Picket nodes. The leader is the primary, a follower is the replica, and each node answers as a Sentinel. */
final class PicketStore implements Store {
    private final Servers servers;
    private final List<Integer> nodes;
    private int follower;

    PicketStore(Servers servers) throws Exception {
        this.servers = servers;
        List<Integer> ports = Servers.freePorts(6);
        nodes = ports.subList(3, 6);
        String peers = "n0=127.0.0.1:%d,n1=127.0.0.1:%d,n2=127.0.0.1:%d".formatted(ports.toArray());
        String serve =
                "picket serve --name n%d --data-dir n%1$d --listen 127.0.0.1:%d --peers %s --redis-listen 127.0.0.1:%d";
        for (int i = 0; i < 3; i++) {
            servers.start(nodes.get(i), serve.formatted(i, ports.get(i), peers, nodes.get(i)));
        }
        for (int node : nodes) {
            await(
                    "Picket to be ready",
                    () -> Servers.call(node, "EXISTS payroll").equals("0"));
        }
    }

    @Override
    public List<Integer> sentinelPorts() {
        return nodes;
    }

    @Override
    public void pauseReplica() throws Exception {
        follower = after(Servers.primary(nodes.get(0)));
        servers.signal(follower, "STOP");
    }

    /** However long a follower is silent, the leader needs a majority for each write. */
    @Override
    public void skipAMinute() {}

    @Override
    public void failOver() throws Exception {
        int leader = Servers.primary(after(follower));
        servers.signal(leader, "KILL");
        servers.signal(follower, "CONT");
        await("a new leader", () -> Servers.primary(follower) != leader);
    }

    private int after(int node) {
        return nodes.get((nodes.indexOf(node) + 1) % nodes.size());
    }
}
