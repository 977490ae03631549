package io.github.picketlock.bench;

import io.github.picketlock.Hold;
import io.github.picketlock.Picket;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Compares the client with Curator and Redisson. bench/internal/clients runs it, and describes its input. */
public final class Bench {
    private final Picket picket = Picket.connect(System.getenv("BENCH_PICKET"));
    private final CuratorFramework curator =
            CuratorFrameworkFactory.newClient(System.getenv("BENCH_ZOOKEEPER"), new RetryForever(100));
    private final RedissonClient redisson;
    private final ExecutorService threads = Executors.newCachedThreadPool();

    /** One acquire and one release. */
    private interface Cycle {
        void run() throws Exception;
    }

    private Bench() {
        Config config = new Config();
        config.useSingleServer().setAddress("redis://" + System.getenv("BENCH_REDIS"));
        redisson = Redisson.create(config);
        curator.start();
    }

    /** Answers each line of standard input with one number. */
    public static void main(String[] args) {
        try (Scanner in = new Scanner(System.in, StandardCharsets.UTF_8)) {
            Bench bench = new Bench();
            while (in.hasNext()) {
                System.out.println(
                        in.next().equals("threads")
                                ? threadsToHold(in.nextInt())
                                : bench.cycles(in.next(), in.nextInt(), in.nextInt(), in.nextLong()));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    /** Returns the most threads that a new client had while it took the locks, and held them past a renewal. */
    private static int threadsToHold(int locks) throws Exception {
        ThreadMXBean jvm = ManagementFactory.getThreadMXBean();
        int before = jvm.getThreadCount();
        jvm.resetPeakThreadCount();
        try (Picket client = Picket.connect(System.getenv("BENCH_PICKET"))) {
            List<Future<Hold>> pending = new ArrayList<>();
            for (int i = 0; i < locks; i++) {
                pending.add(client.lock("held/" + i).acquireAsync());
            }
            List<Hold> holds = new ArrayList<>();
            for (Future<Hold> hold : pending) {
                holds.add(hold.get());
            }
            TimeUnit.SECONDS.sleep(11); // longer than the default TTL
            holds.forEach(Hold::ensureHeld);
            return jvm.getPeakThreadCount() - before;
        }
    }

    private double cycles(String library, int callers, int locks, long millis) throws Exception {
        String prefix = "/bench/" + UUID.randomUUID() + "-";
        prepare(library, prefix, locks);
        long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        List<Callable<Integer>> loops = new ArrayList<>();
        for (int caller = 0; caller < callers; caller++) {
            Cycle cycle = cycle(library, prefix + caller % locks);
            loops.add(() -> {
                int finished = 0;
                for (cycle.run(); System.nanoTime() < end; cycle.run()) {
                    finished++;
                }
                return finished;
            });
        }
        long total = 0;
        for (Future<Integer> finished : threads.invokeAll(loops)) {
            total += finished.get();
        }
        return total * 1000.0 / millis;
    }

    /** Takes each lock once, since Curator's first acquire also creates the lock's parent node. */
    private void prepare(String library, String prefix, int locks) throws Exception {
        List<Callable<Void>> firstCycles = new ArrayList<>();
        for (int lock = 0; lock < locks; lock++) {
            Cycle cycle = cycle(library, prefix + lock);
            firstCycles.add(() -> {
                cycle.run();
                return null;
            });
        }
        for (Future<Void> finished : threads.invokeAll(firstCycles)) {
            finished.get();
        }
    }

    private Cycle cycle(String library, String name) {
        if (library.equals("Curator")) {
            InterProcessMutex mutex = new InterProcessMutex(curator, name);
            return () -> {
                mutex.acquire();
                mutex.release();
            };
        }
        Lock lock = library.equals("Picket") ? picket.lock(name) : redisson.getLock(name);
        return () -> {
            lock.lock();
            lock.unlock();
        };
    }
}
