package redislibs;

import java.io.IOException;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;

/** Runs the programs' workers. */
final class Threads {
    /** How long a worker waits for a lock. A message that is published while a client reconnects is lost. */
    static final long WAIT_SECONDS = 3;

    interface Work {
        void run() throws Exception;
    }

    private Threads() {}

    /** Waits for a byte of input, so that no worker takes CPU from a JVM that is still starting. */
    static void awaitStart() throws IOException {
        System.out.println("connected");
        System.in.read();
    }

    /** Repeats a turn on a new thread, with a rest after each, until the process is killed. */
    static void repeat(String name, Work turn) {
        start(name, () -> {
            while (true) {
                retry(turn);
                rest();
            }
        });
    }

    /** Runs work until it ends without an error. */
    static void retry(Work work) throws InterruptedException {
        while (true) {
            try {
                work.run();
                return;
            } catch (Exception e) {
                System.out.printf("%s: %.400s%n", Thread.currentThread().getName(), e);
                rest();
            }
        }
    }

    /** Runs work once on a new thread. An error ends the process. */
    static Thread start(String name, Work work) {
        Runnable orExit = () -> {
            try {
                work.run();
            } catch (Exception | LinkageError e) {
                e.printStackTrace();
                System.exit(1);
            }
        };
        Thread thread = new Thread(orExit, name);
        thread.start();
        return thread;
    }

    /**
     * Returns once a thread sleeps until a message comes: it is parked, and a method of the library itself, not of the
     * connection below it, has called the JDK.
     */
    static void awaitAsleep(Thread thread, String methodPattern) throws InterruptedException {
        while (true) {
            StackTraceElement[] stack = thread.getStackTrace();
            boolean inMethod = Arrays.stream(stack)
                    .filter(frame -> frame.getModuleName() == null)
                    .limit(1)
                    .anyMatch(frame -> (frame.getClassName() + "." + frame.getMethodName()).matches(methodPattern));
            if (inMethod && stack[0].getMethodName().equals("park")) {
                return;
            }
            Thread.sleep(50);
        }
    }

    private static void rest() throws InterruptedException {
        Thread.sleep(ThreadLocalRandom.current().nextLong(50, 350));
    }
}
