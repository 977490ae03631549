package io.github.picketlock.spring;

import io.github.picketlock.ClusterStatus;
import io.github.picketlock.Picket;
import io.github.picketlock.PicketException;
import java.util.Map;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Condition;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotatedTypeMetadata;

/** The health indicator, once for each package in which Spring Boot has kept the interface. */
final class HealthConfigurations {
    private static final String BEAN = "picketHealthIndicator";

    private HealthConfigurations() {}

    private record Report(String status, Map<String, Object> details) {
        static Report of(Picket picket, PicketProperties properties) {
            try {
                ClusterStatus cluster = picket.ping(properties.healthTimeout());
                return new Report(
                        "UP",
                        Map.of(
                                "cluster",
                                cluster.cluster(),
                                "leader",
                                cluster.leader(),
                                "endpoint",
                                cluster.endpoint()));
            } catch (PicketException e) {
                return new Report("DOWN", Map.of("code", e.code(), "error", e.getMessage()));
            }
        }
    }

    /** Does what ConditionalOnEnabledHealthIndicator does, which moved too. */
    static final class Enabled implements Condition {
        @Override
        public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
            Environment environment = context.getEnvironment();
            boolean byDefault = environment.getProperty("management.health.defaults.enabled", Boolean.class, true);
            return environment.getProperty("management.health.picket.enabled", Boolean.class, byDefault);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "org.springframework.boot.actuate.health.HealthIndicator")
    @Conditional(Enabled.class)
    static final class Boot3 {
        @Bean(BEAN)
        @ConditionalOnMissingBean(name = BEAN)
        org.springframework.boot.actuate.health.HealthIndicator indicator(Picket picket, PicketProperties properties) {
            return () -> {
                Report report = Report.of(picket, properties);
                return org.springframework.boot.actuate.health.Health.status(report.status())
                        .withDetails(report.details())
                        .build();
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
    @Conditional(Enabled.class)
    static final class Boot4 {
        @Bean(BEAN)
        @ConditionalOnMissingBean(name = BEAN)
        org.springframework.boot.health.contributor.HealthIndicator indicator(
                Picket picket, PicketProperties properties) {
            return () -> {
                Report report = Report.of(picket, properties);
                return org.springframework.boot.health.contributor.Health.status(report.status())
                        .withDetails(report.details())
                        .build();
            };
        }
    }
}
