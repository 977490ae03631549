import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;

/**
 * Holds a lock until a line, or the end, of standard input. It reads PICKET_ENDPOINTS, PICKET_CLUSTER,
 * PICKET_API_KEY and PICKET_CA_FILE, and exits as {@code picket run} does.
 */
public final class Hold {
    public static void main(String[] args) throws Exception {
        if (args.length < 1 || args.length > 3) {
            System.err.println("usage: java Hold NAME [TTL_SECONDS [WAIT_SECONDS]]");
            System.exit(64);
        }
        var ttl = Duration.ofSeconds(args.length > 1 ? Long.parseLong(args[1]) : 10);
        var wait = Duration.ofSeconds(args.length > 2 ? Long.parseLong(args[2]) : 0);
        var env = System.getenv();
        var caFile = env.getOrDefault("PICKET_CA_FILE", "");
        var picket = new Picket(
            List.of(env.getOrDefault("PICKET_ENDPOINTS", "127.0.0.1:7400").split(",")),
            env.get("PICKET_API_KEY"),
            caFile.isEmpty() ? null : Picket.trust(Path.of(caFile)),
            env.get("PICKET_CLUSTER"));

        try (var lock = picket.lock(args[0], ttl, wait, "Hold.java")) {
            System.out.println("holding with token " + lock.token());
            var work = CompletableFuture.runAsync(() -> new Scanner(System.in).hasNextLine());
            CompletableFuture.anyOf(work, lock.lost().toCompletableFuture()).join();
        } catch (Picket.Failure e) {
            System.err.println(e.getMessage());
            System.exit(switch (e.code) {
                case "unavailable" -> 69;
                case "busy" -> 75;
                case "ended" -> 76;
                case "unauthenticated", "forbidden" -> 77;
                default -> 64;
            });
        }
        System.exit(0);
    }
}
