package io.github.picketlock.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;

/** Compares a module's public API with each release's list in test/compat. -Drecord=RELEASE writes a new list. */
public final class ReleasedApi {
    private static final Pattern TYPE = Pattern.compile("public .*?(class|interface) (\\S+)(.*) \\{");
    private static final Pattern SUPERTYPE = Pattern.compile("(?:extends |implements |, ?)([\\w.$]+(?:<.*?>)?)");
    private static final Pattern SPRING_PROPERTY = Pattern.compile("\"name\": \"(picket\\.[^\"]+)\"");

    private ReleasedApi() {}

    public static void assertNothingIsGone(String module) throws IOException {
        Set<String> today = list(Programs.repository().resolve("sdk/java/" + module + "/target/classes"));
        Path folder = Programs.repository().resolve("test/compat/testdata/released/" + module);
        String release = System.getProperty("record");
        if (release != null) {
            Files.write(
                    Files.createDirectories(folder).resolve(release + ".txt"), today, StandardOpenOption.CREATE_NEW);
        }
        List<Path> lists = files(folder, ".txt");
        assertThat(lists).isNotEmpty();
        for (Path list : lists) {
            assertThat(Files.readAllLines(list))
                    .filteredOn(fact -> !today.contains(fact))
                    .as("what %s has, and today's module does not", list)
                    .isEmpty();
        }
    }

    private static Set<String> list(Path classes) throws IOException {
        Set<String> facts = new TreeSet<>();
        String type = null; // null inside a type that is not public
        for (String line : javap(classes).lines().toList()) {
            Matcher header = TYPE.matcher(line);
            if (header.matches()) {
                type = header.group(2);
                facts.add(type + " is a public " + header.group(1));
                if (!line.contains(" final ")) {
                    facts.add(type + " is not final");
                }
                for (Matcher parent = SUPERTYPE.matcher(header.group(3)); parent.find(); ) {
                    facts.add(type + " is a " + parent.group(1));
                }
            } else if (line.equals("}")) {
                type = null;
            } else if (type != null) {
                facts.add(type + " has " + line.strip());
            }
        }
        for (Path metadata : files(classes, "spring-configuration-metadata.json")) {
            SPRING_PROPERTY
                    .matcher(Files.readString(metadata))
                    .results()
                    .forEach(property -> facts.add("property " + property.group(1)));
        }
        return facts;
    }

    private static String javap(Path classes) throws IOException {
        String[] arguments = Stream.concat(
                        Stream.of("-protected"),
                        files(classes, ".class").stream().map(Path::toString))
                .toArray(String[]::new);
        var text = new StringWriter();
        var out = new PrintWriter(text);
        int status = ToolProvider.findFirst("javap").orElseThrow().run(out, out, arguments);
        assertThat(status).as("%s", text).isZero();
        return text.toString();
    }

    private static List<Path> files(Path folder, String suffix) throws IOException {
        try (Stream<Path> all = Files.walk(folder)) {
            return all.filter(file -> file.toString().endsWith(suffix)).toList();
        }
    }
}
