package io.github.picketlock.testing;

import static org.junit.jupiter.api.Assertions.fail;
import static org.junit.jupiter.api.Assumptions.abort;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/** Finds, builds and runs the programs that the tests need. */
public final class Programs {
    private static String picket = System.getenv("PICKET_TEST_BINARY");

    static {
        Runtime.getRuntime()
                .addShutdownHook(new Thread(
                        () -> ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly)));
    }

    private Programs() {}

    /** Returns the root of the repository. */
    public static Path repository() {
        Path folder = Path.of("").toAbsolutePath();
        while (!Files.exists(folder.resolve("cmd/picket"))) {
            folder = folder.getParent();
        }
        return folder;
    }

    /** Returns the picket program: the one that PICKET_TEST_BINARY names, or else one built from this repository. */
    public static String picket() {
        if (picket == null) {
            String built = repository().resolve("sdk/java/target/picket").toString();
            run(List.of(find("go"), "-C", repository().toString(), "build", "-o", built, "./cmd/picket"));
            picket = built;
        }
        return picket;
    }

    /** Finds a program in the given folders or on the PATH. If it is missing, the test is skipped, or fails in CI. */
    public static String find(String program, String... folders) {
        return Stream.concat(Stream.of(folders), Stream.of(System.getenv("PATH").split(File.pathSeparator)))
                .map(folder -> Path.of(folder, program))
                .filter(Files::isExecutable)
                .map(Path::toString)
                .findFirst()
                .orElseGet(() -> missing(program));
    }

    public static <T> T missing(String what) {
        String message = "this test needs " + what;
        return System.getenv("CI") != null ? fail(message) : abort(message);
    }

    /** Runs a command to its end, and returns its standard output and error. */
    public static String run(List<String> command) {
        try {
            Process process = builder(command).start();
            String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
            if (process.onExit().join().exitValue() != 0) {
                fail(command + " failed:\n" + output);
            }
            return output;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Starts a server, with its output appended to a file. */
    public static Process start(List<String> command, Path log) {
        try {
            return builder(command)
                    .redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile()))
                    .start();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static ProcessBuilder builder(List<String> command) {
        var builder = new ProcessBuilder(command).redirectErrorStream(true);
        builder.directory(new File(System.getProperty("java.io.tmpdir")));
        builder.environment().keySet().removeIf(name -> name.startsWith("PICKET_"));
        return builder;
    }

    /** Writes key.pem and cert.pem, for a name such as DNS:localhost or IP:127.0.0.1. */
    public static void selfSign(Path folder, String name) {
        var request = new ArrayList<>(List.of(find("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test"));
        request.addAll(List.of("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", folder + "/key.pem"));
        request.addAll(List.of("-out", folder + "/cert.pem", "-addext", "subjectAltName=" + name));
        run(request);
    }

    public static void signal(Process process, String signal) {
        run(List.of("sh", "-c", "kill -" + signal + " " + process.pid()));
    }

    public static int freePort() {
        try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static Path temporaryFolder() {
        try {
            return Files.createTempDirectory("picket-java");
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void delete(Path folder) {
        try (Stream<Path> files = Files.walk(folder)) {
            files.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
