package io.github.picketlock.spring;

import io.github.picketlock.FencedLock;
import io.github.picketlock.LockOptions;
import io.github.picketlock.Picket;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.expression.Expression;
import org.springframework.expression.ParserContext;
import org.springframework.expression.common.CompositeStringExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.Assert;

/** One method's {@link Locked}, checked and parsed. */
final class LockedMethod {
    private static final SpelExpressionParser PARSER = new SpelExpressionParser();
    private static final ParameterNameDiscoverer PARAMETER_NAMES = new DefaultParameterNameDiscoverer();

    final Duration maxWait;

    private final Method method;
    private final ConfigurableBeanFactory beans;
    private final List<Expression> nameParts;
    private final boolean shared;
    private final LockOptions options;

    LockedMethod(Method method, Class<?> beanClass, Locked locked, ConfigurableBeanFactory beans) {
        this.method = method;
        this.beans = beans;
        Assert.isTrue(
                (method.getModifiers() & (Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL)) == 0,
                "a proxy cannot lock a method that is private, static or final");
        Assert.isTrue(
                !returnsEarly(method)
                        || AnnotatedElementUtils.hasAnnotation(method, Async.class)
                        || AnnotatedElementUtils.hasAnnotation(beanClass, Async.class),
                "its work would go on after the lock's release; use FencedLock.acquireAsync");
        // Only the annotation's own text is parsed. What an expression gives is never evaluated again.
        Expression name = PARSER.parseExpression(
                resolve(locked.value()).orElseThrow(() -> new IllegalArgumentException("the lock's name is empty")),
                ParserContext.TEMPLATE_EXPRESSION);
        nameParts = name instanceof CompositeStringExpression parts ? List.of(parts.getExpressions()) : List.of(name);
        maxWait = duration(locked.maxWait()).orElse(ChronoUnit.FOREVER.getDuration());
        shared = locked.shared();
        LockOptions chosen = LockOptions.defaults().withInterruptOnLoss(locked.interruptOnLoss());
        chosen = duration(locked.ttl()).map(chosen::withTtl).orElse(chosen);
        chosen = duration(locked.minHold()).map(chosen::withMinHold).orElse(chosen);
        options = duration(locked.maxHold()).map(chosen::withMaxHold).orElse(chosen);
        Assert.isTrue(!shared || resolve(locked.minHold()).isEmpty(), "a minimum hold is only for exclusive locks");
    }

    FencedLock lockFor(Picket picket, Object bean, Object[] arguments) {
        var context = new MethodBasedEvaluationContext(bean, method, arguments, PARAMETER_NAMES);
        context.setBeanResolver(new BeanFactoryResolver(beans));
        var name = new StringBuilder();
        for (Expression part : nameParts) {
            Object value = part.getValue(context);
            // SpEL would leave a null out, and a misspelled parameter is null too.
            String hint =
                    value == null ? " (an unknown name, or a class compiled without -parameters, gives null too)" : "";
            name.append(
                    LockNames.textOf(value, part.getExpressionString() + " in @Locked on " + method.getName() + hint));
        }
        return shared
                ? picket.readWriteLock(name.toString(), options).readLock()
                : picket.lock(name.toString(), options);
    }

    private static boolean returnsEarly(Method method) {
        Class<?> type = method.getReturnType();
        return Future.class.isAssignableFrom(type)
                || CompletionStage.class.isAssignableFrom(type)
                || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null
                || KotlinDetector.isSuspendingFunction(method);
    }

    private Optional<String> resolve(String attribute) {
        return PicketProperties.given(beans.resolveEmbeddedValue(attribute));
    }

    private Optional<Duration> duration(String attribute) {
        return resolve(attribute).map(text -> {
            Assert.isTrue(!text.matches("[1-9]\\d*"), "the duration " + text + " needs a unit, such as s or ms");
            return DurationStyle.detectAndParse(text);
        });
    }
}
