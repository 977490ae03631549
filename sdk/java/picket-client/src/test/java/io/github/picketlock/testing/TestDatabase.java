package io.github.picketlock.testing;

import java.io.File;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** A real PostgreSQL or MariaDB server on loopback, with one empty database and no password. */
public final class TestDatabase implements AutoCloseable {
    private final Path folder = Programs.temporaryFolder();
    private final int port = Programs.freePort();
    private final List<String> runAs = new ArrayList<>();
    private String url;
    private String stopSignal;
    private Process server;

    private TestDatabase() {
        if (System.getProperty("user.name").equals("root")) { // the servers refuse to run as root
            Programs.run(List.of("chown", "65534", folder.toString()));
            runAs.addAll(List.of(Programs.find("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"));
        }
    }

    public static TestDatabase postgresql() {
        File[] versions = new File("/usr/lib/postgresql").listFiles();
        String[] debian = Stream.of(versions == null ? new File[0] : versions)
                .map(version -> version + "/bin")
                .toArray(String[]::new);
        String initdb = Programs.find("initdb", debian);
        var db = new TestDatabase();
        String data = db.folder.resolve("data").toString();
        Programs.run(db.command(initdb, "-D", data, "-Upostgres", "-Atrust", "-EUTF8", "--no-locale", "--no-sync"));
        db.url = "jdbc:postgresql://127.0.0.1:" + db.port + "/postgres?user=postgres";
        db.stopSignal = "QUIT"; // takes the child processes along
        String postgres = Path.of(initdb).resolveSibling("postgres").toString();
        return db.start(postgres, "-D", data, "-h127.0.0.1", "-p" + db.port, "--unix_socket_directories=", "-F");
    }

    public static TestDatabase mariadb() {
        String mariadbd = Programs.find("mariadbd", "/usr/sbin");
        var db = new TestDatabase();
        Programs.run(db.command("mkdir", db.folder.resolve("shop").toString())); // a folder is a database
        db.url = "jdbc:mariadb://127.0.0.1:" + db.port + "/shop?user=root";
        db.stopSignal = "KILL";
        return db.start(
                mariadbd,
                "--no-defaults",
                "--datadir=" + db.folder,
                "--tmpdir=" + db.folder,
                "--socket=" + db.folder.resolve("socket"),
                "--bind-address=127.0.0.1",
                "--port=" + db.port,
                "--skip-grant-tables",
                "--skip-name-resolve",
                "--innodb-log-file-size=4M",
                "--innodb-buffer-pool-size=16M");
    }

    public String url() {
        return url;
    }

    public Connection connect() throws SQLException {
        return DriverManager.getConnection(url);
    }

    private List<String> command(String... words) {
        return Stream.concat(runAs.stream(), Stream.of(words)).toList();
    }

    private TestDatabase start(String... words) {
        server = Programs.start(command(words), folder.resolve("server.log"));
        Await.until(url + " accepts connections", () -> {
            connect().close();
            return true;
        });
        return this;
    }

    @Override
    public void close() {
        Programs.signal(server, stopSignal);
        server.onExit().join();
        Programs.delete(folder);
    }
}
