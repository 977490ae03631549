package redislibs;

import java.io.IOException;
import java.net.Proxy;
import java.net.URI;
import java.util.Arrays;
import java.util.List;

/** A counter that the test keeps, and the lock that protects it. The lock's name is LIBRARY/ROUTE/KIND. */
record Counter(String lock, String url) {
    /** Reads arguments of the form LOCK=URL. */
    static List<Counter> parse(String[] arguments) {
        return Arrays.stream(arguments)
                .map(argument -> argument.split("=", 2))
                .map(pair -> new Counter(pair[0], pair[1]))
                .toList();
    }

    boolean bySentinel() {
        return lock.split("/")[1].equals("sentinel");
    }

    String kind() {
        return lock.split("/")[2];
    }

    void increment() throws IOException {
        call("");
    }

    /** Also has the test validate the holder's token. */
    void increment(long token) throws IOException {
        call("?token=" + token);
    }

    /** Has the test check that the counter stays the same for a while. */
    void read() throws IOException {
        call("?shared=true");
    }

    private void call(String query) throws IOException {
        URI.create(url + query)
                .toURL()
                .openConnection(Proxy.NO_PROXY)
                .getInputStream()
                .close();
    }
}
