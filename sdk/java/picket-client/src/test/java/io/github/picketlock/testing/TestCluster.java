package io.github.picketlock.testing;

import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Real picket processes on loopback. */
public final class TestCluster implements AutoCloseable {
    private static TestCluster shared;

    private final Path folder = Programs.temporaryFolder();
    private final List<String> addresses = new ArrayList<>();
    private final List<String> flags;
    private final Process[] nodes;

    private TestCluster(int size, List<String> flags) {
        this.flags = flags;
        nodes = new Process[size];
        while (addresses.size() < size) {
            String address = "127.0.0.1:" + Programs.freePort();
            if (!addresses.contains(address)) {
                addresses.add(address);
            }
        }
        IntStream.range(0, size).forEach(this::restart);
    }

    /** Starts a cluster, and waits until every node is ready. */
    public static TestCluster start(int size, String... flags) {
        TestCluster cluster = launch(size, flags);
        cluster.addresses.forEach(address -> Await.until(address + " is ready", () -> leaderSeenBy(address) != null));
        return cluster;
    }

    /** Starts a cluster, and does not wait for it. */
    public static TestCluster launch(int size, String... flags) {
        return new TestCluster(size, List.of(flags));
    }

    /** Returns one node for all the tests that inject no fault into it. It stops with the JVM. */
    public static TestCluster shared() {
        if (shared == null) {
            shared = start(1);
            Runtime.getRuntime().addShutdownHook(new Thread(shared::close));
        }
        return shared;
    }

    public String endpoints() {
        return String.join(",", addresses);
    }

    public String address(int node) {
        return addresses.get(node);
    }

    /** Returns the index of the leader. Every node must be running. */
    public int leader() {
        String[] name = {null};
        Await.until("there is a leader", () -> (name[0] = leaderSeenBy(addresses.get(0))) != null);
        return Integer.parseInt(name[0].substring(1));
    }

    public void kill(int node) {
        nodes[node].destroyForcibly().onExit().join();
    }

    public void freeze(int node) {
        Programs.signal(nodes[node], "STOP");
    }

    public void thaw(int node) {
        Programs.signal(nodes[node], "CONT");
    }

    public void restart(int node) {
        String peers = IntStream.range(0, nodes.length)
                .mapToObj(i -> "n" + i + "=" + addresses.get(i))
                .collect(Collectors.joining(","));
        var command = new ArrayList<>(List.of(Programs.picket(), "serve", "--name", "n" + node, "--peers", peers));
        command.addAll(List.of("--data-dir", folder.resolve("n" + node).toString()));
        command.addAll(flags);
        nodes[node] = Programs.start(command, folder.resolve("n" + node + ".log"));
    }

    /** Returns the body of a GET from the first node. */
    public byte[] get(String path) throws IOException {
        var url = URI.create("http://" + addresses.get(0) + path).toURL();
        try (var body = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
            return body.readAllBytes();
        }
    }

    private static String leaderSeenBy(String address) throws IOException {
        var request = (HttpURLConnection)
                URI.create("http://" + address + "/readyz").toURL().openConnection(Proxy.NO_PROXY);
        request.setReadTimeout(2000);
        try {
            return request.getResponseCode() == 200 ? request.getHeaderField("Picket-Leader") : null;
        } finally {
            request.disconnect();
        }
    }

    @Override
    public void close() {
        IntStream.range(0, nodes.length).forEach(this::kill);
        Programs.delete(folder);
    }
}
