package io.github.picketlock.spring;

import io.github.picketlock.FencedLock;
import io.github.picketlock.Hold;
import io.github.picketlock.Picket;
import io.github.picketlock.PicketDeniedException;
import io.github.picketlock.PicketUnavailableException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.Pointcut;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.support.AopUtils;
import org.springframework.aop.support.StaticMethodMatcherPointcut;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodClassKey;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.function.SingletonSupplier;

/** Finds the {@link Locked} methods of beans, and runs each call of one under its lock. */
final class LockedAdvisor extends StaticMethodMatcherPointcut implements PointcutAdvisor, Ordered {
    /** Inside Spring Security's checks, which come at 100 to 600, and outside transactions, which come last. */
    private static final int ORDER = 1000;

    private static final Logger LOGGER = LoggerFactory.getLogger(Locked.class);
    private static final boolean TRANSACTIONS_PRESENT = ClassUtils.isPresent(
            "org.springframework.transaction.support.TransactionSynchronizationManager",
            LockedAdvisor.class.getClassLoader());

    private final ConfigurableListableBeanFactory beans;
    /** An advisor is made before the other beans, so the client is looked up at the first call. */
    private final Supplier<Picket> picket;

    private final Map<MethodClassKey, LockedMethod> methods = new ConcurrentHashMap<>();

    LockedAdvisor(ConfigurableListableBeanFactory beans) {
        this.beans = beans;
        picket = SingletonSupplier.of(() -> beans.getBean(Picket.class));
        setClassFilter(this::checkClass);
    }

    @Override
    public Pointcut getPointcut() {
        return this;
    }

    @Override
    public Advice getAdvice() {
        return (MethodInterceptor) this::invoke;
    }

    @Override
    public int getOrder() {
        return ORDER;
    }

    @Override
    public boolean matches(Method method, Class<?> beanClass) {
        return find(method, beanClass) != null;
    }

    /** Parses all of a class's annotations as its bean is made, so that a bad one stops the application's start. */
    private boolean checkClass(Class<?> beanClass) {
        if (!AnnotationUtils.isCandidateClass(beanClass, Locked.class)) {
            return false;
        }
        for (Method method : ReflectionUtils.getUniqueDeclaredMethods(
                ClassUtils.getUserClass(beanClass), ReflectionUtils.USER_DECLARED_METHODS)) {
            find(method, beanClass);
        }
        return true;
    }

    /** Returns null for a method that is not locked. */
    private LockedMethod find(Method called, Class<?> beanClass) {
        return methods.computeIfAbsent(new MethodClassKey(called, beanClass), key -> {
            Method method = AopUtils.getMostSpecificMethod(called, beanClass);
            Locked locked = AnnotatedElementUtils.findMergedAnnotation(method, Locked.class);
            try {
                // A JDK proxy's own methods are final, and have no parameter names.
                Method declared = Proxy.isProxyClass(method.getDeclaringClass()) ? declaration(method) : method;
                return locked == null ? null : new LockedMethod(declared, beanClass, locked, beans);
            } catch (RuntimeException e) {
                throw new IllegalStateException("@Locked cannot be used on " + method + ": " + e.getMessage(), e);
            }
        });
    }

    private static Method declaration(Method proxied) {
        return ClassUtils.getInterfaceMethodIfPossible(proxied, proxied.getDeclaringClass());
    }

    private Object invoke(MethodInvocation call) throws Throwable {
        Object bean = call.getThis();
        LockedMethod method =
                find(call.getMethod(), bean == null ? call.getMethod().getDeclaringClass() : bean.getClass());
        Hold hold = acquire(method.lockFor(picket.get(), bean, call.getArguments()), method, call.getMethod());
        CurrentLock.push(hold);
        Release release = () -> release(hold);
        try (release) {
            return call.proceed();
        } finally {
            CurrentLock.pop();
        }
    }

    private interface Release extends AutoCloseable {
        @Override
        void close();
    }

    private static Hold acquire(FencedLock lock, LockedMethod method, Method called) throws InterruptedException {
        try {
            return lock.acquire(method.maxWait);
        } catch (InterruptedException e) {
            if (ReflectionUtils.declaresException(called, InterruptedException.class)) {
                throw e;
            }
            Thread.currentThread().interrupt();
            throw new CancellationException("the wait for " + lock + " was interrupted");
        }
    }

    private static void release(Hold hold) {
        if (TRANSACTIONS_PRESENT && ReleaseAfterTransaction.register(hold)) {
            hold.ensureHeld();
        } else {
            releaseNow(hold);
        }
    }

    /**
     * Throws only for a lost lock. After any other failure the work was protected, and its caller must not repeat it.
     */
    static void releaseNow(Hold hold) {
        try {
            hold.close();
        } catch (PicketUnavailableException | PicketDeniedException e) {
            LOGGER.warn("The release of {} goes on in the background: {}", hold, e.getMessage());
        }
    }
}
