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
//
// A fence is as durable as the transaction. In PostgreSQL, Read and Write turn
// synchronous_commit on for that transaction if it is off. The other databases
// have no such setting for one transaction: MySQL and MariaDB need
// innodb_flush_log_at_trx_commit=1, and SQLite needs synchronous=EXTRA, or FULL
// in WAL mode.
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
	rows, err := d.raise(ctx, tx, a)
	if err == nil && len(rows) == 0 {
		err = sql.ErrNoRows
	}
	if err != nil {
		return fmt.Errorf("raise the fence of %q in picket_fences: %w", a.lock, err)
	}
	// These are the rows after the upsert. A stale token leaves a row unchanged,
	// so checking now gives the same result as checking before the upsert. If one
	// row refuses, the rollback undoes the raise of the others.
	for _, f := range rows {
		if _, err := f.advance(a); err != nil {
			return err
		}
	}
	return nil
}

// raise locks and raises every row that holds the lock's fence, and returns them.
func (d Dialect) raise(ctx context.Context, tx *sql.Tx, a access) ([]fence, error) {
	seen, written := int64(a.token), int64(0)
	if a.write {
		written = seen
	}
	switch d {
	case PostgreSQL:
		return raisePostgres(ctx, tx, a.lock, seen, written)
	case MySQL:
		return raiseMySQL(ctx, tx, a.lock, seen, written)
	case SQLite:
		return queryFences(ctx, tx, sqliteRaise, a.lock, seen, written, []byte(a.lock), seen, written)
	}
	return nil, fmt.Errorf("unknown dialect %q: use fencing.PostgreSQL, MySQL or SQLite", string(d))
}
