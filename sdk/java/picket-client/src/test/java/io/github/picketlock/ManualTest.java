package io.github.picketlock;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.picketlock.testing.Programs;
import io.github.picketlock.testing.TestCluster;
import io.github.picketlock.testing.TestDatabase;
import java.io.ByteArrayOutputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.Statement;
import java.util.List;
import java.util.regex.Pattern;
import javax.sql.DataSource;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.postgresql.ds.PGSimpleDataSource;

/** Compiles and runs the Java examples of README.md and docs/java.md. */
class ManualTest {
    /** What the examples take for granted. */
    private static final String FRAME = """
            import io.github.picketlock.*;
            import java.nio.file.Path;
            import java.sql.*;
            import java.time.Duration;
            import java.util.*;
            import java.util.concurrent.*;

            public class Example {
                static final List<Object> used = new CopyOnWriteArrayList<>();

                static void sell(long token) { used.add(token); }
                static void report(Object what) { used.add(what); }

                public static List<Object> run(Picket shared, javax.sql.DataSource dataSource) throws Exception {
                    %s
                    %s
                    return used;
                }
            }
            """;

    @Test
    void everyExampleRuns(@TempDir Path folder) throws Exception {
        String readme = Files.readString(Programs.repository().resolve("README.md"));
        assertThat(readme).contains("```java\n");
        String page = readme + Files.readString(Programs.repository().resolve("docs/java.md"));
        List<String> examples = Pattern.compile("```java\n(.*?)```", Pattern.DOTALL)
                .matcher(page)
                .results()
                .map(match -> match.group(1))
                .toList();
        assertThat(examples).hasSizeGreaterThan(5);
        String endpoints = TestCluster.shared().endpoints();
        try (TestDatabase database = TestDatabase.postgresql();
                Connection connection = database.connect();
                Statement setup = connection.createStatement()) {
            setup.execute(JdbcFence.POSTGRESQL.schema());
            setup.execute("CREATE TABLE stock AS SELECT 42 AS id, 100 AS units");
            var dataSource = new PGSimpleDataSource();
            dataSource.setUrl(database.url());
            for (String example : examples) {
                String source = FRAME.formatted(
                        example.contains("Picket picket") ? "" : "Picket picket = shared;",
                        example.replaceAll("127\\.0\\.0\\.1:740\\d", endpoints));
                try (Picket picket = ClientTestBase.builder(endpoints).connect();
                        URLClassLoader loader = compile(source, Files.createTempDirectory(folder, "example"))) {
                    Object used = loader.loadClass("Example")
                            .getMethod("run", Picket.class, DataSource.class)
                            .invoke(null, picket, dataSource);
                    assertThat((List<?>) used)
                            .as("the work done by%n%s", example)
                            .isNotEmpty();
                    assertThat(picket.stats().held())
                            .as("locks left by%n%s", example)
                            .isZero();
                }
            }
        }
    }

    private static URLClassLoader compile(String source, Path folder) throws Exception {
        Path file = Files.writeString(folder.resolve("Example.java"), source);
        Path client = Path.of(
                Picket.class.getProtectionDomain().getCodeSource().getLocation().toURI());
        var errors = new ByteArrayOutputStream();
        int status =
                ToolProvider.getSystemJavaCompiler().run(null, null, errors, "-cp", client.toString(), file.toString());
        assertThat(status).as("%s%n%s", errors, source).isZero();
        return new URLClassLoader(new URL[] {folder.toUri().toURL()}, ManualTest.class.getClassLoader());
    }
}
