package example;

import java.util.concurrent.atomic.AtomicBoolean;
import org.redisson.client.RedisException;

/** Runs the same two workers through the same faults, first on Redis and then on Picket. */
public final class Failover {
    private Failover() {}

    /** Needs redis-server and picket on the PATH. */
    public static void main(String[] arguments) throws Exception {
        try (Servers servers = new Servers()) {
            System.out.println("Redis: a primary, a replica and three Sentinels");
            System.out.println("Holders on Redis: " + countHolders(new RedisStore(servers)));
        }
        System.out.println();
        try (Servers servers = new Servers()) {
            System.out.println("Picket: three nodes");
            System.out.println("Holders on Picket: " + countHolders(new PicketStore(servers)));
        }
    }

    private static int countHolders(Store store) throws Exception {
        try (Worker a = new Worker(store.sentinelPorts());
                Worker b = new Worker(store.sentinelPorts())) {
            say("The replica stalls.");
            store.pauseReplica();
            try {
                say("A asks for \"report\": " + (a.tryLock("report") ? "granted" : "busy"));
            } catch (RedisException e) {
                Throwable cause = e.getCause() == null ? e : e.getCause();
                say("A asks for \"report\": refused with " + cause.getClass().getSimpleName());
            }

            say("A minute passes.");
            store.skipAMinute();
            boolean aHolds = ask("A", a);
            ask("B", b);

            say("The primary is killed, the replica resumes, and a new primary is chosen.");
            store.failOver();
            boolean bHolds = ask("B", b);
            if (aHolds && !bHolds) {
                Servers.await("A to unlock", () -> {
                    a.unlock("payroll");
                    return true;
                });
                say("A unlocks.");
                ask("B", b);
            }
            return (aHolds ? 1 : 0) + (bHolds ? 1 : 0);
        }
    }

    /** Asks again after an error, since Redisson takes a moment to find a new primary. */
    private static boolean ask(String name, Worker worker) throws InterruptedException {
        AtomicBoolean granted = new AtomicBoolean();
        Servers.await("an answer for " + name, () -> {
            granted.set(worker.tryLock("payroll"));
            return true;
        });
        say(name + " asks for \"payroll\": " + (granted.get() ? "granted" : "busy"));
        return granted.get();
    }

    private static void say(String line) {
        System.out.println("  " + line);
    }
}
