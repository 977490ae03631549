package fencing

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// One upsert creates a row, locks it and raises it, so two first uses of a name
// cannot race. A reader binds 0 for written, which is below every seen. A stale
// token changes neither number.
//
// A database can store one name in several spellings, depending on how a program
// binds it. Programs that use the first release's statements check only the row
// in their own spelling, and may still be running. So rows are never merged or
// deleted.
//
// Invariant: an access raises the row of each spelling, and must pass them all.
// Every access takes the rows in the same order, so they cannot deadlock.
const (
	// With synchronous_commit off, a crash could undo a raise whose read has been
	// used. set_config's last argument limits the change to this transaction.
	// Every other level already waits for the local disk, and is kept.
	postgresRaise = `INSERT INTO picket_fences AS f (name, seen, written) SELECT $1, $2, $3
FROM set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)
` + postgresOnConflict
	// Go's drivers send UTF-8 whatever client_encoding says, so on any other
	// connection postgresRaise has stored a garbled name. This adds the true one.
	postgresRaiseUTF8 = `INSERT INTO picket_fences AS f (name, seen, written)
SELECT convert_from(decode($1, 'hex'), 'UTF8'), $2, $3
WHERE current_setting('client_encoding') <> 'UTF8' AND current_setting('server_encoding') = 'UTF8'
` + postgresOnConflict
	postgresOnConflict = `ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
  seen = GREATEST(f.seen, excluded.seen)
RETURNING seen, written`

	// To SQLite, text and a blob with the same bytes are different keys.
	sqliteRaise = `INSERT INTO picket_fences (name, seen, written) VALUES (CAST(? AS TEXT), ?, ?), (CAST(? AS BLOB), ?, ?)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= seen THEN excluded.written ELSE written END,
  seen = max(seen, excluded.seen)
RETURNING seen, written`

	// The name is sent in hex, which no connection's character set changes. The
	// numbers are bound twice, because MySQL 8 deprecates the VALUES() function
	// and MariaDB lacks the row alias that replaces it.
	mysqlRaise = `INSERT INTO picket_fences (name, seen, written) VALUES (UNHEX(?), ?, ?)
ON DUPLICATE KEY UPDATE
  written = IF(? >= seen, ?, written),
  seen = GREATEST(seen, CAST(? AS SIGNED))`
	// Without FOR UPDATE, an upsert that changed nothing leaves the
	// transaction's old snapshot in view, and a stale token passes.
	mysqlSelect = `SELECT seen, written FROM picket_fences WHERE name = UNHEX(?) FOR UPDATE`
	// This finds the row that the first release's statements use on this
	// connection. It takes no lock: locking an absent row locks a gap in the index,
	// which can deadlock with the first use of another name.
	mysqlFindSpelling = `SELECT HEX(name) FROM picket_fences WHERE name = ?`
)

func raisePostgres(ctx context.Context, tx *sql.Tx, lock string, seen, written int64) ([]fence, error) {
	rows, err := queryFences(ctx, tx, postgresRaise, lock, seen, written)
	if err != nil || isASCII(lock) {
		return rows, err
	}
	more, err := queryFences(ctx, tx, postgresRaiseUTF8, toHex(lock), seen, written)
	return append(rows, more...), err
}

func raiseMySQL(ctx context.Context, tx *sql.Tx, lock string, seen, written int64) (rows []fence, err error) {
	raise := func(spelling string) error {
		if _, err := tx.ExecContext(ctx, mysqlRaise, spelling, seen, written, written, written, seen); err != nil {
			return err
		}
		var f fence
		err := tx.QueryRowContext(ctx, mysqlSelect, spelling).Scan(&f.seen, &f.written)
		rows = append(rows, f)
		return err
	}
	spellings := mysqlSpellings(lock)
	for _, spelling := range spellings {
		if err := raise(spelling); err != nil {
			return nil, err
		}
	}
	if isASCII(lock) {
		return rows, nil
	}
	var own string
	switch err = tx.QueryRowContext(ctx, mysqlFindSpelling, lock).Scan(&own); {
	case errors.Is(err, sql.ErrNoRows):
		return rows, nil
	case err == nil && !slices.Contains(spellings, own):
		err = raise(own)
	}
	return rows, err
}

// mysqlSpellings returns the name in UTF-8 and, if it has one, in latin1, which
// in MySQL means Windows-1252. Both are in hex. latin1 bytes that are also valid
// UTF-8 are left out: they are the row of the name that they spell in UTF-8.
func mysqlSpellings(lock string) []string {
	latin1, err := charmap.Windows1252.NewEncoder().String(lock)
	if err != nil || utf8.ValidString(latin1) {
		return []string{toHex(lock)}
	}
	return []string{toHex(lock), toHex(latin1)}
}

func queryFences(ctx context.Context, tx *sql.Tx, query string, args ...any) ([]fence, error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var fences []fence
	for rows.Next() {
		var f fence
		if err := rows.Scan(&f.seen, &f.written); err != nil {
			return nil, err
		}
		fences = append(fences, f)
	}
	return fences, rows.Err()
}

// toHex uses upper case, as SQL's HEX does.
func toHex(s string) string { return strings.ToUpper(hex.EncodeToString([]byte(s))) }

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) }
