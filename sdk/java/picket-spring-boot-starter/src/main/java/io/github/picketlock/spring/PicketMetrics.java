package io.github.picketlock.spring;

import io.github.picketlock.PicketStats;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Publishes a client's counts. No meter is tagged with a lock's name, since names are unbounded. */
final class PicketMetrics implements MeterBinder {
    /** Micrometer refers to this only weakly, so the bean keeps it. */
    private final PicketStats stats;

    PicketMetrics(PicketStats stats) {
        this.stats = stats;
    }

    @Override
    public void bindTo(MeterRegistry registry) {
        Gauge.builder("picket.client.held", stats, PicketStats::held)
                .description("Locks that are held now")
                .register(registry);
        Gauge.builder("picket.client.waiting", stats, PicketStats::waiting)
                .description("Acquisitions that are under way now")
                .register(registry);
        FunctionTimer.builder(
                        "picket.client.wait", stats, PicketStats::grants, s -> seconds(s.waitTime()), TimeUnit.SECONDS)
                .description("Time from asking for a lock to its grant")
                .register(registry);
        FunctionTimer.builder(
                        "picket.client.hold",
                        stats,
                        PicketStats::endedHolds,
                        s -> seconds(s.holdTime()),
                        TimeUnit.SECONDS)
                .description("Time from a lock's grant to its release or loss")
                .register(registry);
        FunctionCounter.builder("picket.client.busy", stats, PicketStats::busy)
                .description("Acquisitions that found the lock busy")
                .register(registry);
        FunctionCounter.builder("picket.client.failures", stats, PicketStats::failures)
                .description("Acquisitions that failed for an outage, a denial or a deadlock")
                .register(registry);
        FunctionCounter.builder("picket.client.losses", stats, PicketStats::losses)
                .description("Locks that were lost before their release")
                .register(registry);
    }

    private static double seconds(Duration time) {
        return time.getSeconds() + time.getNano() / 1e9;
    }
}
