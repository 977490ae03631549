package fencing_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/fencing/redisfence"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

// holder is who calls a store. An unfenced one goes straight to the data.
type holder struct {
	lock     string
	token    uint64
	unfenced bool
}

// store is one number, the stock, behind one kind of fence.
type store interface {
	get(ctx context.Context, h holder) (int, error)
	put(ctx context.Context, h holder, stock int) error
}

// TestStores holds every kind of fence to the same rules.
func TestStores(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"memory":     func(t *testing.T) { testRules(t, &guardStore{guard: fencing.New()}) },
		"file":       testFile,
		"proxy":      testProxy,
		"sqlite":     testSQLite,
		"postgresql": testPostgreSQL,
		"mariadb":    testMariaDB,
		"redis":      testRedis,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

type guardStore struct {
	guard *fencing.Guard
	stock int
	mu    sync.Mutex // for unfenced callers only, so that the race detector checks the guard
}

func (s *guardStore) do(ctx context.Context, h holder, fenced func(context.Context, string, uint64, func() error) error, work func()) error {
	if !h.unfenced {
		return fenced(ctx, h.lock, h.token, func() error { work(); return nil })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
	return nil
}

func (s *guardStore) get(ctx context.Context, h holder) (stock int, err error) {
	err = s.do(ctx, h, s.guard.Read, func() { stock = s.stock })
	return stock, err
}

func (s *guardStore) put(ctx context.Context, h holder, stock int) error {
	return s.do(ctx, h, s.guard.Write, func() { s.stock = stock })
}

func testFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fences.db")
	s := &guardStore{guard: open(t, path)}
	testRules(t, s)
	testRestart(t, s, func() {
		must.Do(t, s.guard.Close())
		s.guard = open(t, path)
	})
}

type sqlStore struct {
	db        *sql.DB
	dialect   fencing.Dialect
	isolation sql.IsolationLevel
}

func openSQL(t *testing.T, driver, dsn string, dialect fencing.Dialect) sqlStore {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	must.Do(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(racers)
	for _, statement := range []string{
		dialect.Schema(),
		`CREATE TABLE IF NOT EXISTS stock (id INTEGER PRIMARY KEY, n INTEGER)`,
		`INSERT INTO stock SELECT 1, 0 WHERE NOT EXISTS (SELECT 1 FROM stock)`,
	} {
		_, err := db.ExecContext(t.Context(), statement)
		must.Do(t, err)
	}
	return sqlStore{db: db, dialect: dialect}
}

type sqlCheck func(context.Context, *sql.Tx, string, uint64) error

func (s sqlStore) transact(ctx context.Context, h holder, check sqlCheck, work func(*sql.Tx) error) error {
	once := func() error {
		tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: s.isolation})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if !h.unfenced {
			if err := check(ctx, tx, h.lock, h.token); err != nil {
				return err
			}
		}
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	}
	// Only PostgreSQL's stricter levels may ask for another try. Anywhere else,
	// a deadlock on the fence is a fault.
	for {
		if err := once(); s.isolation < sql.LevelRepeatableRead || !isSerializationFailure(err) {
			return err
		}
	}
}

func isSerializationFailure(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == "40001"
}

func (s sqlStore) get(ctx context.Context, h holder) (stock int, err error) {
	query := `SELECT n FROM stock WHERE id = 1`
	if s.dialect == fencing.MySQL {
		query += ` FOR UPDATE`
	}
	err = s.transact(ctx, h, s.dialect.Read, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, query).Scan(&stock) })
	return stock, err
}

func (s sqlStore) put(ctx context.Context, h holder, stock int) error {
	statement := `UPDATE stock SET n = ? WHERE id = 1`
	if s.dialect == fencing.PostgreSQL {
		statement = `UPDATE stock SET n = $1 WHERE id = 1`
	}
	return s.transact(ctx, h, s.dialect.Write, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, stock)
		return err
	})
}

func testSQLite(t *testing.T) {
	dsn := filepath.Join(t.TempDir(), "shop.db") + "?_pragma=busy_timeout(60000)&_pragma=synchronous(off)"
	s := openSQL(t, "sqlite", dsn, fencing.SQLite)
	testRules(t, s)
	testTransactions(t, s)
	testRestart(t, &s, func() {
		must.Do(t, s.db.Close())
		s = openSQL(t, "sqlite", dsn, fencing.SQLite)
	})
}

func testPostgreSQL(t *testing.T) {
	server := testdb.PostgreSQL(t)
	testSQLServer(t, server, "pgx", server.DSN, fencing.PostgreSQL)
	t.Run("Spellings", func(t *testing.T) { testPostgreSQLSpellings(t, server.DSN) })
	testAsynchronousCommit(t, server.DSN, server.Crash)
}

func testMariaDB(t *testing.T) {
	server := testdb.MariaDB(t)
	config, err := mysql.ParseDSN(server.DSN)
	must.Do(t, err)
	config.ClientFoundRows = true // which misleads a check that counts rows
	testSQLServer(t, server, "mysql", config.FormatDSN(), fencing.MySQL)
	t.Run("Spellings", func(t *testing.T) { testMySQLSpellings(t, server.DSN) })
}

func testSQLServer(t *testing.T, server *testdb.Server, driver, dsn string, dialect fencing.Dialect) {
	s := openSQL(t, driver, dsn, dialect)
	for _, s.isolation = range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
		t.Run(s.isolation.String(), func(t *testing.T) {
			testRules(t, s)
			testTransactions(t, s)
			testOverlappingTransactions(t, s)
		})
	}
	testRestart(t, &s, func() {
		must.Do(t, s.db.Close())
		server.Crash()
		s = openSQL(t, driver, dsn, dialect)
	})
}

type redisStore struct{ rdb *redis.Client }

var (
	getStock = redisfence.NewScript(`return redis.call('GET', KEYS[1])`)
	putStock = redisfence.NewScript(`return redis.call('SET', KEYS[1], ARGV[1])`)
)

func (s redisStore) get(ctx context.Context, h holder) (int, error) {
	if h.unfenced {
		return s.rdb.Get(ctx, "stock").Int()
	}
	return getStock.Read(ctx, s.rdb, h.lock, h.token, []string{"stock"}).Int()
}

func (s redisStore) put(ctx context.Context, h holder, stock int) error {
	if h.unfenced {
		return s.rdb.Set(ctx, "stock", stock, 0).Err()
	}
	return putStock.Write(ctx, s.rdb, h.lock, h.token, []string{"stock"}, stock).Err()
}

func testRedis(t *testing.T) {
	server := testdb.Redis(t)
	s := redisStore{redis.NewClient(&redis.Options{Addr: server.DSN, ReadTimeout: testcluster.Patience})}
	defer s.rdb.Close()
	testRules(t, s)
	testRestart(t, s, server.Crash)
}
