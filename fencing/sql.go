package fencing

import (
	"context"
	"database/sql"
	"fmt"
)

// A Dialect fences data in one kind of SQL database, through any driver. The
// fences are rows of the table picket_fences, beside the data.
//
// Call Read or Write first in the transaction. The fence's row then stays
// locked until the transaction ends, which makes the check and the work one
// step. So that this holds:
//
//   - Commit a fenced read too, before using what it read. A rollback undoes
//     the raise.
//   - In MySQL and MariaDB, read the data FOR UPDATE. A plain SELECT may show
//     a snapshot from before the last holder's write.
//   - Run the transaction again after a deadlock or a serialization failure.
//   - Give the database a timeout for idle transactions, or a holder that
//     pauses inside one blocks its successor.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql" // and MariaDB
	SQLite     Dialect = "sqlite"
)

// Names must compare byte for byte. Under MySQL's usual collations, "a" and "A"
// would share a fence.
const (
	postgresSchema = `CREATE TABLE IF NOT EXISTS picket_fences (
  name TEXT COLLATE "C" PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL)`
	mysqlSchema = `CREATE TABLE IF NOT EXISTS picket_fences (
  name VARBINARY(512) PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL) ENGINE=InnoDB`
	sqliteSchema = `CREATE TABLE IF NOT EXISTS picket_fences (
  name TEXT NOT NULL PRIMARY KEY, seen INTEGER NOT NULL, written INTEGER NOT NULL)`
)

// One upsert creates the row, locks it and raises the fence, so two first uses
// of a name cannot race. A reader binds 0 for written, which is below every
// seen. A stale token changes neither number.
const (
	postgresRaise = `INSERT INTO picket_fences AS f (name, seen, written) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
  seen = GREATEST(f.seen, excluded.seen)
RETURNING seen, written`
	sqliteRaise = `INSERT INTO picket_fences (name, seen, written) VALUES (?, ?, ?)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= seen THEN excluded.written ELSE written END,
  seen = max(seen, excluded.seen)
RETURNING seen, written`
	mysqlRaise = `INSERT INTO picket_fences (name, seen, written) VALUES (?, ?, ?)
ON DUPLICATE KEY UPDATE
  written = IF(VALUES(written) >= seen, VALUES(written), written),
  seen = GREATEST(seen, VALUES(seen))`
	// Without FOR UPDATE, an upsert that changed nothing leaves the
	// transaction's old snapshot in view, and a stale token passes.
	mysqlSelect = `SELECT seen, written FROM picket_fences WHERE name = ? FOR UPDATE`
)

// Schema returns the statement that makes the table picket_fences if it is
// absent. Run it once, with the program's other migrations. It returns "" for
// an unknown Dialect.
func (d Dialect) Schema() string {
	switch d {
	case PostgreSQL:
		return postgresSchema
	case MySQL:
		return mysqlSchema
	case SQLite:
		return sqliteSchema
	}
	return ""
}

// Read lets tx read what lock guards, unless a token above this one has written
// it: then it returns [ErrStale]. Once tx commits, no lower token can write.
// On any error it rolls tx back.
func (d Dialect) Read(ctx context.Context, tx *sql.Tx, lock string, token uint64) error {
	return d.check(ctx, tx, access{lock: lock, token: token})
}

// Write lets tx read and write what lock guards, unless a token above this one
// has read or written it: then it returns [ErrStale]. On any error it rolls tx
// back, so that nothing unfenced can be committed by mistake.
func (d Dialect) Write(ctx context.Context, tx *sql.Tx, lock string, token uint64) error {
	return d.check(ctx, tx, access{lock: lock, token: token, write: true})
}

func (d Dialect) check(ctx context.Context, tx *sql.Tx, a access) (err error) {
	defer func() {
		if err != nil {
			_ = tx.Rollback() // tx is finished whatever this returns
		}
	}()
	if err := a.validate(); err != nil {
		return err
	}
	f, err := d.raise(ctx, tx, a)
	if err != nil {
		return fmt.Errorf("raise the fence of %q in picket_fences: %w", a.lock, err)
	}
	// f is the fence after the upsert. A stale token leaves the fence unchanged,
	// so checking against f gives the same result as checking before the upsert.
	_, err = f.advance(a)
	return err
}

func (d Dialect) raise(ctx context.Context, tx *sql.Tx, a access) (f fence, err error) {
	seen, written := int64(a.token), int64(0)
	if a.write {
		written = seen
	}
	var row *sql.Row
	switch d {
	case PostgreSQL:
		row = tx.QueryRowContext(ctx, postgresRaise, a.lock, seen, written)
	case SQLite:
		row = tx.QueryRowContext(ctx, sqliteRaise, a.lock, seen, written)
	case MySQL:
		if _, err := tx.ExecContext(ctx, mysqlRaise, a.lock, seen, written); err != nil {
			return f, err
		}
		row = tx.QueryRowContext(ctx, mysqlSelect, a.lock)
	default:
		return f, fmt.Errorf("unknown dialect %q: use fencing.PostgreSQL, MySQL or SQLite", string(d))
	}
	err = row.Scan(&f.seen, &f.written)
	return f, err
}
