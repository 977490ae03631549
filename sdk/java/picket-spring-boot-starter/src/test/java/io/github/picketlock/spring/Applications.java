package io.github.picketlock.spring;

import io.github.picketlock.testing.TestCluster;
import java.util.List;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.util.ReflectionUtils;

/** Starts Spring Boot applications on the shared node. These tests run on Boot 3.5, and again on Boot 4. */
final class Applications {
    private Applications() {}

    /** The starter alone, which starts much faster than all of Boot's auto-configuration. */
    @ImportAutoConfiguration(PicketAutoConfiguration.class)
    static class Bare {}

    static ConfigurableApplicationContext start(List<Class<?>> sources, String... properties) {
        return new SpringApplicationBuilder(sources.toArray(Class<?>[]::new))
                .bannerMode(Banner.Mode.OFF)
                .properties("logging.level.root=error", "logging.level.org.springframework.boot.SpringApplication=off")
                .properties("picket.endpoints=" + TestCluster.shared().endpoints())
                .properties(properties)
                .run();
    }

    /** Returns a getter's result by reflection, since the health types are in other packages in Boot 4. */
    static Object call(Object target, String method) {
        var found = ReflectionUtils.findMethod(target.getClass(), method);
        ReflectionUtils.makeAccessible(found);
        return ReflectionUtils.invokeMethod(found, target);
    }
}
