package io.github.picketlock.spring;

import io.github.picketlock.LockOptions;
import io.github.picketlock.Picket;
import io.github.picketlock.PicketBuilder;
import io.micrometer.core.instrument.binder.MeterBinder;
import org.springframework.aop.config.AopConfigUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.context.annotation.Role;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.integration.support.locks.LockRegistry;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;

/**
 * Makes a {@link Picket} bean from the {@code picket.*} properties, and turns on {@link Locked}. It adds a
 * LockRegistry, a health indicator and metrics if their libraries are present. An application's own bean replaces each
 * of these.
 */
@AutoConfiguration
@EnableConfigurationProperties(PicketProperties.class)
@Import({
    PicketAutoConfiguration.ProxyRegistrar.class,
    HealthConfigurations.Boot3.class,
    HealthConfigurations.Boot4.class
})
public final class PicketAutoConfiguration {
    PicketAutoConfiguration() {}

    @Bean
    @ConditionalOnMissingBean
    Picket picket(PicketProperties properties, ObjectProvider<SslBundles> bundles) {
        PicketBuilder builder = Picket.builder();
        properties.applyTo(builder);
        PicketProperties.given(properties.sslBundle())
                .ifPresent(name ->
                        builder.sslContext(bundles.getObject().getBundle(name).createSslContext()));
        return builder.connect();
    }

    @Bean
    @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
    static LockedAdvisor picketLockedAdvisor(ConfigurableListableBeanFactory beans) {
        return new LockedAdvisor(beans);
    }

    /** Makes {@link Locked} work even with spring.aop.auto=false, where it would otherwise lock nothing. */
    static final class ProxyRegistrar implements ImportBeanDefinitionRegistrar {
        @Override
        public void registerBeanDefinitions(AnnotationMetadata metadata, BeanDefinitionRegistry registry) {
            AopConfigUtils.registerAutoProxyCreatorIfNecessary(registry);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(TransactionExecutionListener.class)
    static final class Transactions {
        /** Boot gives this to the transaction managers that it makes. A commit under a lost lock then rolls back. */
        @Bean
        TransactionExecutionListener picketCommitGuard() {
            return new TransactionExecutionListener() {
                @Override
                public void beforeCommit(TransactionExecution transaction) {
                    CurrentLock.ensureAllHeld();
                }
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(LockRegistry.class)
    static final class Integration {
        @Bean
        @ConditionalOnMissingBean(LockRegistry.class)
        PicketLockRegistry picketLockRegistry(Picket picket, PicketProperties properties) {
            PicketProperties.Registry settings = properties.lockRegistry();
            LockOptions options = LockOptions.defaults();
            return new PicketLockRegistry(
                    picket, settings.prefix(), settings.ttl() == null ? options : options.withTtl(settings.ttl()));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(MeterBinder.class)
    static final class Metrics {
        @Bean
        @ConditionalOnMissingBean(name = "picketMetrics")
        PicketMetrics picketMetrics(Picket picket) {
            return new PicketMetrics(picket.stats());
        }
    }
}
