package system

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/load"
)

const (
	mariaDBProgram     = "/usr/sbin/mariadbd"
	mariaDBConnections = 64

	errDuplicateKey = 1062
	errDeadlock     = 1213
)

const mariaDBSetup = `CREATE DATABASE bench;
CREATE TABLE bench.locks (name VARBINARY(255) PRIMARY KEY, holder BINARY(26) NOT NULL, expires DATETIME(3) NOT NULL);
CREATE USER bench@'127.0.0.1' IDENTIFIED BY '%s';
GRANT ALL ON bench.* TO bench@'127.0.0.1';
`

type mariaDB struct {
	servers           proc.Group
	password, version string
}

// startMariaDB starts one server with its built-in settings, under which
// InnoDB syncs every commit.
func startMariaDB(ctx context.Context, lab *Lab) (System, error) {
	if err := need(mariaDBProgram, "mariadb-server"); err != nil {
		return nil, err
	}
	account, err := user.Current()
	if err != nil {
		return nil, err
	}
	servers, err := lab.newGroup("mariadb", 1)
	if err != nil {
		return nil, err
	}
	m, s := &mariaDB{servers: servers, password: rand.Text()}, servers[0]
	common := []string{"--no-defaults", "--user=" + account.Username, "--datadir=" + filepath.Join(s.Dir, "data"), "--tmpdir=" + s.Dir}
	install := exec.CommandContext(ctx, "mariadb-install-db", append(common, "--skip-test-db")...)
	if out, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mariadb-install-db: %w\n%s", err, out)
	}
	setup := filepath.Join(s.Dir, "setup.sql")
	if err := os.WriteFile(setup, fmt.Appendf(nil, mariaDBSetup, m.password), 0o600); err != nil {
		return nil, err
	}
	host, port := splitAddr(s.Addr)
	s.Args = append(append([]string{mariaDBProgram}, common...),
		"--bind-address="+host, "--port="+port, "--socket=socket", "--skip-name-resolve", "--init-file="+setup)
	return m, servers.Start()
}

func (m *mariaDB) Traits() Traits {
	return Traits{Name: NameMariaDB, Version: m.version, Recipe: "`INSERT` and `DELETE` of a unique row", Servers: 1, Syncs: true}
}

func (m *mariaDB) Servers() proc.Group { return m.servers }

func (m *mariaDB) dial() (*sql.DB, error) {
	// Without interpolateParams, each statement would take two round trips.
	return sql.Open("mysql", fmt.Sprintf("bench:%s@tcp(%s)/bench?interpolateParams=true", m.password, m.servers[0].Addr))
}

func (m *mariaDB) Leader(ctx context.Context) (proc.Group, error) {
	db, err := m.dial()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = m.servers.Await(ctx, func(ctx context.Context) error {
		return db.QueryRowContext(ctx, "SELECT VERSION()").Scan(&m.version)
	})
	m.version, _, _ = strings.Cut(m.version, "-")
	return m.servers, err
}

func (m *mariaDB) Connect(context.Context, proc.Group) (Client, error) {
	db, err := m.dial()
	if err != nil {
		return Client{}, err
	}
	db.SetMaxOpenConns(mariaDBConnections)
	db.SetMaxIdleConns(mariaDBConnections)
	open := func(_ context.Context, name string) (load.Mutex, error) { return rowMutex{db, name, rand.Text()}, nil }
	return Client{open, func() { db.Close() }}, nil
}

type rowMutex struct {
	db           *sql.DB
	name, holder string
}

// Lock polls a taken lock as redsync does, every 50 to 250 ms.
func (m rowMutex) Lock(ctx context.Context) (uint64, error) {
	for {
		_, err := m.exec(ctx, "INSERT INTO locks VALUES (?, ?, NOW(3) + INTERVAL ? SECOND)", m.name, m.holder, leaseTTL.Seconds())
		if !errors.Is(err, &mysql.MySQLError{Number: errDuplicateKey}) {
			return 0, err
		}
		if _, err := m.exec(ctx, "DELETE FROM locks WHERE name = ? AND expires < NOW(3)", m.name); err != nil {
			return 0, err
		}
		clock.Sleep(ctx, 50*time.Millisecond+mathrand.N(200*time.Millisecond))
	}
}

func (m rowMutex) Unlock(ctx context.Context) error {
	deleted, err := m.exec(ctx, "DELETE FROM locks WHERE name = ? AND holder = ?", m.name, m.holder)
	if err == nil && deleted == 0 {
		return errors.New("the lock's row was gone")
	}
	return err
}

// exec repeats a statement that InnoDB rolled back to break a deadlock.
func (m rowMutex) exec(ctx context.Context, statement string, args ...any) (rows int64, err error) {
	for {
		result, err := m.db.ExecContext(ctx, statement, args...)
		if err == nil {
			return result.RowsAffected()
		}
		if !errors.Is(err, &mysql.MySQLError{Number: errDeadlock}) {
			return 0, err
		}
	}
}
