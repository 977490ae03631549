// Package testdb starts real PostgreSQL, MariaDB and Redis servers for a test,
// on loopback and in a temporary folder. If the program is missing, the test
// skips and says what to install; in CI it fails.
package testdb

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Server is a database server that ends with its test.
type Server struct {
	// DSN is what the server's Go driver takes: a URL for PostgreSQL, a data
	// source name for MariaDB, and HOST:PORT for Redis.
	DSN string

	t       testing.TB
	name    string
	command []string
	ready   string    // what the server logs once it takes calls
	crash   os.Signal // ends it without a chance to save anything
	process *testcluster.Process
}

// Crash ends the server abruptly, and starts it again on the same data and port.
func (s *Server) Crash() {
	s.t.Helper()
	s.stop()
	s.start()
}

func (s *Server) start() *Server {
	s.t.Helper()
	s.process = testcluster.Spawn(s.t, s.name, exec.Command(s.command[0], s.command[1:]...))
	s.t.Cleanup(s.stop)
	s.process.WaitLog(s.ready)
	return s
}

func (s *Server) stop() {
	s.process.Signal(s.crash)
	s.process.Wait()
}

// Redis starts a server that syncs each write.
func Redis(t testing.TB) *Server {
	t.Helper()
	program := testcluster.Require(t, "redis-server", "apt-get install redis-server")
	port := freePort(t)
	return (&Server{
		DSN: "127.0.0.1:" + port, t: t, name: "redis", ready: "Ready to accept connections", crash: syscall.SIGKILL,
		command: []string{program, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(),
			"--save", "", "--appendonly", "yes", "--appendfsync", "always"},
	}).start()
}

// MariaDB starts a server with one empty database and no accounts.
func MariaDB(t testing.TB) *Server {
	t.Helper()
	program := filepath.Join(programDir(t, "mariadbd", "/usr/sbin", "apt-get install mariadb-server"), "mariadbd")
	dir, runAs := dataDir(t)
	// A folder is a database. With no accounts to check, the server needs none
	// of the system tables that take seconds to install.
	run(t, slices.Concat(runAs, []string{"mkdir", filepath.Join(dir, "shop")}))
	port := freePort(t)
	return (&Server{
		DSN: "root@tcp(127.0.0.1:" + port + ")/shop", t: t, name: "mariadb", ready: "ready for connections", crash: syscall.SIGKILL,
		command: slices.Concat(runAs, []string{program, "--no-defaults", "--datadir=" + dir, "--tmpdir=" + dir,
			"--bind-address=127.0.0.1", "--port=" + port, "--socket=" + filepath.Join(dir, "socket"),
			"--skip-grant-tables", "--skip-name-resolve", "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"}),
	}).start()
}

// PostgreSQL starts a server with one empty database and no password.
func PostgreSQL(t testing.TB) *Server {
	t.Helper()
	bin := programDir(t, "initdb", "/usr/lib/postgresql/*/bin", "apt-get install postgresql")
	dir, runAs := dataDir(t)
	run(t, slices.Concat(runAs, []string{filepath.Join(bin, "initdb"), "--pgdata", dir,
		"--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync"}))
	port := freePort(t)
	return (&Server{
		DSN: "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable", t: t, name: "postgres",
		// SIGQUIT saves nothing either, but takes the child processes along.
		ready: "ready to accept connections", crash: syscall.SIGQUIT,
		// Only the process crashes, so its writes need not reach the disk.
		command: slices.Concat(runAs, []string{filepath.Join(bin, "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", port,
			"-c", "unix_socket_directories=", "-c", "shared_buffers=16MB", "-c", "fsync=off",
			// A crash then loses the commits that did not wait for their WAL.
			"-c", "wal_writer_delay=10s"}),
	}).start()
}

func freePort(t testing.TB) string { return strconv.Itoa(testcluster.Ports(t, 1)) }

// programDir finds a program where Debian puts it, which is off the PATH, or
// else on the PATH.
func programDir(t testing.TB, program, debianDirs, install string) string {
	t.Helper()
	if found, _ := filepath.Glob(filepath.Join(debianDirs, program)); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(testcluster.Require(t, program, install))
}

// dataDir returns a folder for a server, and what to put before its commands.
// The SQL servers refuse to run as root, so under root they run as nobody.
func dataDir(t testing.TB) (dir string, runAs []string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "picket-db") // t.TempDir's parent is closed to other users
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	if os.Geteuid() != 0 {
		return dir, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Fatal(err)
	}
	run(t, []string{"chown", nobody.Uid, dir})
	setpriv := testcluster.Require(t, "setpriv", "apt-get install util-linux")
	return dir, []string{setpriv, "--reuid", nobody.Uid, "--regid", nobody.Gid, "--clear-groups", "--pdeathsig", "keep"}
}

func run(t testing.TB, command []string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = os.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
}
