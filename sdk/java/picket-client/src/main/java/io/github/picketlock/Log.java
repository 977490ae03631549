package io.github.picketlock;

import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Logs on a thread of its own, so that a blocked appender cannot stall the event loop. Past a backlog it drops lines.
 */
final class Log {
    private static final Logger LOGGER = LoggerFactory.getLogger(Picket.class);
    private static final int BACKLOG = 1000;

    private final ThreadPoolExecutor writer = new ThreadPoolExecutor(
            0,
            1,
            5,
            TimeUnit.SECONDS,
            new ArrayBlockingQueue<>(BACKLOG),
            Threads.named("picket-log"),
            new ThreadPoolExecutor.DiscardPolicy());

    void debug(String message) {
        if (LOGGER.isDebugEnabled()) {
            writer.execute(() -> LOGGER.debug(message));
        }
    }

    void warn(String message) {
        writer.execute(() -> LOGGER.warn(message));
    }

    void error(String message, Throwable cause) {
        writer.execute(() -> LOGGER.error(message, cause));
    }

    void close() {
        writer.shutdown();
    }
}
