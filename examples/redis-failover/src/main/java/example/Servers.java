package example;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/** Server processes on loopback, each known by its port, with their files in one temporary folder. */
final class Servers implements AutoCloseable {
    private final Path folder = Files.createTempDirectory("redis-failover");
    private final Map<Integer, Process> processes = new ConcurrentHashMap<>();

    Servers() throws IOException {
        Runtime.getRuntime().addShutdownHook(new Thread(this::killAll));
    }

    static List<Integer> freePorts(int count) throws IOException {
        List<ServerSocket> sockets = new ArrayList<>();
        while (sockets.size() < count) {
            sockets.add(new ServerSocket(0, 1, InetAddress.getLoopbackAddress()));
        }
        for (ServerSocket socket : sockets) {
            socket.close();
        }
        return sockets.stream().map(ServerSocket::getLocalPort).toList();
    }

    /** Polls for up to a minute. An error counts as false. */
    static void await(String what, Callable<Boolean> condition) throws InterruptedException {
        Exception last = null;
        for (Instant end = Instant.now().plusSeconds(60); Instant.now().isBefore(end); Thread.sleep(100)) {
            try {
                if (condition.call()) {
                    return;
                }
            } catch (Exception e) {
                last = e;
            }
        }
        throw new IllegalStateException("waited a minute for " + what, last);
    }

    /** Sends a command with redis-cli, and returns what it prints. */
    static String call(int port, String command) throws IOException {
        Process cli = new ProcessBuilder(("redis-cli -p " + port + " " + command).split(" "))
                .redirectErrorStream(true)
                .start();
        return new String(cli.getInputStream().readAllBytes()).strip();
    }

    /** Returns the primary's port, as a Sentinel gives it. */
    static int primary(int sentinel) throws IOException {
        return Integer.parseInt(call(sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME " + Store.MASTER)
                .split("\n")[1]);
    }

    void write(String file, String text) throws IOException {
        Files.writeString(folder.resolve(file), text);
    }

    void start(int port, String command) throws IOException {
        ProcessBuilder server = new ProcessBuilder(command.split(" "))
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(folder.resolve(port + ".log").toFile());
        server.environment().keySet().removeIf(name -> name.startsWith("PICKET_"));
        processes.put(port, server.start());
    }

    void signal(int port, String signal) throws IOException, InterruptedException {
        String command = "kill -" + signal + " " + processes.get(port).pid();
        if (new ProcessBuilder("sh", "-c", command).inheritIO().start().waitFor() != 0) {
            throw new IOException(command + " failed");
        }
    }

    private void killAll() {
        processes.values().forEach(process -> process.destroyForcibly().onExit().join());
    }

    @Override
    public void close() throws IOException {
        killAll();
        try (Stream<Path> files = Files.walk(folder)) {
            for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(file);
            }
        }
    }
}
