package fencing_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func (s sqlStore) begin(t *testing.T) *sql.Tx {
	t.Helper()
	tx, err := s.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: s.isolation})
	must.Do(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func testTransactions(t *testing.T, s sqlStore) {
	t.Run("RefusalRollsBack", func(t *testing.T) {
		r := newResource(t, s, 0)
		r.writes(34, 1)
		tx := s.begin(t)
		_, err := tx.Exec(`UPDATE stock SET n = 99`)
		must.Do(t, err)
		if err := s.dialect.Write(t.Context(), tx, r.lock, 33); !errors.Is(err, fencing.ErrStale) {
			t.Fatalf("got %v, want ErrStale", err)
		}
		if err := tx.Commit(); !errors.Is(err, sql.ErrTxDone) {
			t.Fatalf("commit after a refusal: %v", err)
		}
		r.reads(34, 1)
	})
	t.Run("RollbackUndoesTheRaise", func(t *testing.T) {
		r := newResource(t, s, 0)
		tx := s.begin(t)
		must.Do(t, s.dialect.Write(t.Context(), tx, r.lock, 34))
		must.Do(t, tx.Rollback())
		r.writes(33, 1)
	})
	t.Run("UnknownDialect", func(t *testing.T) {
		if err := fencing.Dialect("oracle").Write(t.Context(), s.begin(t), "a", 1); err == nil {
			t.Fatal("an unknown dialect let a write pass")
		}
	})
}

// testOverlappingTransactions is for the databases that run writers side by side.
func testOverlappingTransactions(t *testing.T, s sqlStore) {
	t.Run("OldSnapshot", func(t *testing.T) {
		r := newResource(t, s, 0)
		r.writes(33, 1)
		paused := s.begin(t)
		var fences int
		must.Do(t, paused.QueryRow(`SELECT count(*) FROM picket_fences`).Scan(&fences))
		r.writes(34, 2)
		if err := s.dialect.Write(t.Context(), paused, r.lock, 33); !errors.Is(err, fencing.ErrStale) && !isSerializationFailure(err) {
			t.Fatalf("a write from an old snapshot: got %v, want a refusal", err)
		}
	})
	t.Run("SuccessorWaitsForTheCommit", func(t *testing.T) {
		r, other := newResource(t, s, 0), newResource(t, s, 0)
		r.writes(33, 2)
		admitted := s.begin(t)
		must.Do(t, s.dialect.Write(t.Context(), admitted, r.lock, 33)) // which changes neither number
		other.reads(1, 2)

		read := make(chan error, 1)
		go func() {
			stock, err := s.get(t.Context(), holder{lock: r.lock, token: 34})
			if err == nil && stock != 1 {
				err = fmt.Errorf("the successor read %d, from before the admitted write", stock)
			}
			read <- err
		}()
		s.awaitBlocked(t)
		_, err := admitted.Exec(`UPDATE stock SET n = 1`)
		must.Do(t, err)
		must.Do(t, admitted.Commit())
		must.Do(t, <-read)
	})
}

// awaitBlocked returns once some transaction waits for another's row.
func (s sqlStore) awaitBlocked(t *testing.T) {
	query := `SELECT count(*) FROM pg_locks WHERE NOT granted`
	if s.dialect == fencing.MySQL {
		query = `SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'INNODB_ROW_LOCK_CURRENT_WAITS'`
	}
	testcluster.Eventually(t, "the successor to wait for the fence's row", func(ctx context.Context) error {
		var waiting int
		if err := s.db.QueryRowContext(ctx, query).Scan(&waiting); err != nil || waiting > 0 {
			return err
		}
		return errors.New("nobody waits")
	})
}
