package io.github.picketlock.testing;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;

/** A TCP proxy on loopback that records requests, and can hold back or break what passes through it. */
public final class TcpProxy implements AutoCloseable {
    private final ServerSocket listener = new ServerSocket(0, 500, InetAddress.getLoopbackAddress());
    private final Queue<Socket> sockets = new ConcurrentLinkedQueue<>();
    private final StringBuffer requests = new StringBuffer();
    private final StringBuffer replies = new StringBuffer();
    private volatile String target;
    private volatile CompletableFuture<Void> requestGate = CompletableFuture.completedFuture(null);
    private volatile CompletableFuture<Void> replyGate = CompletableFuture.completedFuture(null);

    public TcpProxy(String target) throws IOException {
        this.target = target;
        Await.inThread(this::accept);
    }

    public String address() {
        return "127.0.0.1:" + listener.getLocalPort();
    }

    /** Counts the occurrences of some text in all that clients have sent. */
    public int countSent(String text) {
        return count(requests, text);
    }

    /** Counts the occurrences of some text in all that the target has sent, whether or not it was passed on. */
    public int countReplied(String text) {
        return count(replies, text);
    }

    /** Passes nothing in either direction, and closes nothing, until {@link #resume}. */
    public void cutOff() {
        requestGate = new CompletableFuture<>();
        holdReplies();
    }

    public void holdReplies() {
        replyGate = new CompletableFuture<>();
    }

    public void resume() {
        requestGate.complete(null);
        replyGate.complete(null);
    }

    /** Closes the open connections, and sends new ones to another address. */
    public void retarget(String address) throws IOException {
        target = address;
        breakConnections();
    }

    public void breakConnections() throws IOException {
        for (Socket socket; (socket = sockets.poll()) != null; ) {
            socket.close();
        }
    }

    private static int count(StringBuffer traffic, String text) {
        String all = traffic.toString();
        return (all.length() - all.replace(text, "").length()) / text.length();
    }

    private Void accept() throws IOException {
        while (true) {
            Socket client = listener.accept();
            sockets.add(client);
            Await.inThread(() -> {
                String[] address = target.split(":");
                try (client;
                        var server = new Socket(address[0], Integer.parseInt(address[1]))) {
                    Await.inThread(() -> copy(server, client, true));
                    return copy(client, server, false);
                }
            });
        }
    }

    private Void copy(Socket from, Socket to, boolean reply) throws IOException {
        try (to) {
            to.setTcpNoDelay(true);
            InputStream in = from.getInputStream();
            byte[] buffer = new byte[1 << 16];
            for (int n; (n = in.read(buffer)) > 0; ) {
                (reply ? replies : requests).append(new String(buffer, 0, n, StandardCharsets.ISO_8859_1));
                (reply ? replyGate : requestGate).join();
                to.getOutputStream().write(buffer, 0, n);
            }
            return null;
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        breakConnections();
        resume();
    }
}
