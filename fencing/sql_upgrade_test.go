package fencing_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
)

// releasedRaise has the statements of the first release, which users have copied
// into programs in other languages. The last of each returns the fence.
var releasedRaise = map[fencing.Dialect][]string{
	fencing.PostgreSQL: {`INSERT INTO picket_fences AS f (name, seen, written) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
  seen = GREATEST(f.seen, excluded.seen)
RETURNING seen, written`},
	fencing.SQLite: {`INSERT INTO picket_fences (name, seen, written) VALUES (?, ?, ?)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= seen THEN excluded.written ELSE written END,
  seen = max(seen, excluded.seen)
RETURNING seen, written`},
	fencing.MySQL: {`INSERT INTO picket_fences (name, seen, written) VALUES (?, ?, ?)
ON DUPLICATE KEY UPDATE
  written = IF(VALUES(written) >= seen, VALUES(written), written),
  seen = GREATEST(seen, VALUES(seen))`,
		`SELECT seen, written FROM picket_fences WHERE name = ? FOR UPDATE`},
}

// A writer reports whether a write with the token passes the fence.
type writer func(token uint64) bool

// releasedWriter binds name as it is given: a string's bytes reach the server
// unconverted, as from a driver that has already encoded them.
func (s sqlStore) releasedWriter(t *testing.T, name any) writer {
	return func(token uint64) bool {
		t.Helper()
		tx, statements, args := s.begin(t), releasedRaise[s.dialect], []any{name, int64(token), int64(token)}
		if len(statements) > 1 {
			_, err := tx.Exec(statements[0], args...)
			must.Do(t, err)
			args = args[:1]
		}
		var seen, written uint64
		must.Do(t, tx.QueryRow(statements[len(statements)-1], args...).Scan(&seen, &written))
		must.Do(t, tx.Commit())
		return token >= seen
	}
}

func (s sqlStore) writer(t *testing.T, lock string) writer {
	return func(token uint64) bool {
		t.Helper()
		err := s.put(t.Context(), holder{lock: lock, token: token}, 0)
		if !errors.Is(err, fencing.ErrStale) {
			must.Do(t, err)
		}
		return err == nil
	}
}

// wantOneFence checks, on an unused name, that each writer stops the other's
// stale token.
func wantOneFence(t *testing.T, first, second writer) {
	t.Helper()
	for i, step := range []struct {
		write writer
		token uint64
		want  bool
	}{{first, 20, true}, {second, 19, false}, {second, 30, true}, {first, 29, false}, {first, 40, true}, {second, 39, false}} {
		if got := step.write(step.token); got != step.want {
			t.Errorf("step %d: token %d passed: %t", i, step.token, got)
		}
	}
}

func testMySQLSpellings(t *testing.T, dsn string) {
	open := func(options string) sqlStore { return openSQL(t, "mysql", dsn+"?"+options, fencing.MySQL) }
	utf8, latin1 := open("charset=utf8mb4"), open("charset=latin1")
	garbling := open("character_set_client=latin1&character_set_connection=utf8mb4")
	current := map[string]sqlStore{"utf8mb4": utf8, "latin1": latin1, "garbling": garbling, "interpolated": open("interpolateParams=true")}
	for name, s := range current {
		t.Run(name, func(t *testing.T) {
			wantOneFence(t, s.writer(t, name+"/café"), utf8.writer(t, name+"/café"))
			wantOneFence(t, s.writer(t, name+"/订单🔒"), utf8.writer(t, name+"/订单🔒"))
			wantOneFence(t, latin1.releasedWriter(t, name+"/1/caf\xe9\x80"), s.writer(t, name+"/1/café€"))
			wantOneFence(t, s.writer(t, name+"/2/café€"), latin1.releasedWriter(t, name+"/2/caf\xe9\x80"))
			wantOneFence(t, utf8.releasedWriter(t, name+"/3/café"), s.writer(t, name+"/3/café"))
			wantOneFence(t, s.writer(t, name+"/4/café"), utf8.releasedWriter(t, name+"/4/café"))
			wantOneFence(t, s.releasedWriter(t, name+"/5/café"), s.writer(t, name+"/5/café"))
		})
	}
	t.Run("BothStored", func(t *testing.T) {
		testHigherSpellingWins(t, utf8, func(name string) (any, any) { return name + "é", name + "\xe9" }, latin1)
	})
	t.Run("OtherNamesStayApart", func(t *testing.T) {
		for i, name := range []string{"é", "Ã©", "É", "e", "?", "订", "单"} {
			if !latin1.writer(t, name)(uint64(100 - i)) {
				t.Errorf("%q shares an earlier name's fence", name)
			}
		}
	})
}

// testHigherSpellingWins stores a name in two spellings, the second through
// other, and checks that the higher fence holds, whichever that is.
func testHigherSpellingWins(t *testing.T, s sqlStore, spell func(prefix string) (any, any), other sqlStore) {
	for prefix, tokens := range map[string][2]uint64{"first/": {50, 10}, "second/": {10, 50}} {
		first, second := spell(prefix)
		s.releasedWriter(t, first)(tokens[0])
		other.releasedWriter(t, second)(tokens[1])
		r := resource{t, s, prefix + "é"}
		r.cannotRead(49, fencing.ErrStale)
		r.cannotWrite(49, fencing.ErrStale)
		r.writes(50, 1)
	}
}

func TestSQLiteTextAndBytesShareAFence(t *testing.T) {
	for _, encoding := range []string{"UTF8", "UTF16"} {
		t.Run(encoding, func(t *testing.T) {
			dsn := filepath.Join(t.TempDir(), "shop.db") + "?_pragma=synchronous(off)&_pragma=encoding(" + encoding + ")"
			s := openSQL(t, "sqlite", dsn, fencing.SQLite)
			for _, name := range []string{"plain", "café", "42"} {
				wantOneFence(t, s.releasedWriter(t, []byte(name+"1")), s.writer(t, name+"1"))
				wantOneFence(t, s.writer(t, name+"2"), s.releasedWriter(t, []byte(name+"2")))
				wantOneFence(t, s.releasedWriter(t, name+"3"), s.writer(t, name+"3"))
				wantOneFence(t, s.writer(t, name+"4"), s.releasedWriter(t, name+"4"))
			}
			testHigherSpellingWins(t, s, func(name string) (any, any) { return name + "é", []byte(name + "é") }, s)
		})
	}
}

func testPostgreSQLSpellings(t *testing.T, dsn string) {
	utf8 := openSQL(t, "pgx", dsn, fencing.PostgreSQL)
	latin1 := openSQL(t, "pgx", dsn+"&client_encoding=LATIN1", fencing.PostgreSQL)
	wantOneFence(t, latin1.writer(t, "1/café"), utf8.writer(t, "1/café"))
	wantOneFence(t, utf8.releasedWriter(t, "2/café"), latin1.writer(t, "2/café"))
	wantOneFence(t, latin1.releasedWriter(t, "3/café"), latin1.writer(t, "3/café"))
	wantOneFence(t, latin1.releasedWriter(t, "4/caf\xe9"), utf8.writer(t, "4/café"))
}

// testAsynchronousCommit needs a server whose WAL writer is slow, so that a crash
// loses every commit that did not wait for the disk.
func testAsynchronousCommit(t *testing.T, dsn string, crash func()) {
	for level, want := range map[string]string{"off": "on", "false": "on", "local": "local", "remote_apply": "remote_apply"} {
		s := openSQL(t, "pgx", dsn+"&synchronous_commit="+level, fencing.PostgreSQL)
		s.db.SetMaxOpenConns(1)
		var before, during, after string
		must.Do(t, s.db.QueryRow(`SHOW synchronous_commit`).Scan(&before))
		must.Do(t, s.transact(t.Context(), holder{lock: "level", token: 1}, s.dialect.Write, func(tx *sql.Tx) error {
			return tx.QueryRow(`SHOW synchronous_commit`).Scan(&during)
		}))
		must.Do(t, s.db.QueryRow(`SHOW synchronous_commit`).Scan(&after))
		if during != want || after != before {
			t.Errorf("synchronous_commit=%s was %s in the transaction and %s after it", level, during, after)
		}
	}
	dsn += "&synchronous_commit=off"
	s := openSQL(t, "pgx", dsn, fencing.PostgreSQL)
	_, err := s.get(t.Context(), holder{lock: "async", token: 34})
	must.Do(t, err)
	crash()
	resource{t, openSQL(t, "pgx", dsn, fencing.PostgreSQL), "async"}.cannotWrite(33, fencing.ErrStale)
}
