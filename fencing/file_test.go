package fencing_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
)

func open(t *testing.T, path string) *fencing.Guard {
	t.Helper()
	guard, err := fencing.Open(path)
	must.Do(t, err)
	t.Cleanup(func() { guard.Close() })
	return guard
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must.Do(t, err)
	return data
}

func copyFile(t *testing.T, from string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "fences.db")
	must.Do(t, os.WriteFile(to, readFile(t, from), 0o600))
	return to
}

// editBolt changes a file and leaves it with no free list, which bbolt writes
// as soon as anybody opens it for writing.
func editBolt(t *testing.T, path string, edit func(*bolt.Tx) error) {
	t.Helper()
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
	must.Do(t, err)
	must.Do(t, errors.Join(db.Update(edit), db.Close()))
}

// formatOne was written by the first release, and must never be made again. In
// it, 1798215600000033 wrote and …34 read "stock/42", and the highest token
// wrote "订单:42".
const formatOne = "testdata/format-1.db"

// formatTwo has the same fences, and must never be made again either.
const formatTwo = "testdata/format-2.db"

func TestOpensFormatOne(t *testing.T) { wantReleasedFences(t, formatOne) }
func TestOpensFormatTwo(t *testing.T) { wantReleasedFences(t, formatTwo) }

func wantReleasedFences(t *testing.T, fixture string) {
	s := &guardStore{guard: open(t, copyFile(t, fixture))}
	stock, order := resource{t, s, "stock/42"}, resource{t, s, "订单:42"}
	stock.cannotRead(1798215600000032, fencing.ErrStale)
	stock.reads(1798215600000033, 0)
	stock.cannotWrite(1798215600000033, fencing.ErrStale)
	stock.writes(1798215600000034, 1)
	order.cannotRead(api.MaxToken-1, fencing.ErrStale)
	order.writes(api.MaxToken, 2)
}

func TestRefusesAFileUntouched(t *testing.T) {
	setFormat := func(format string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			editBolt(t, path, func(tx *bolt.Tx) error {
				return tx.Bucket([]byte("picket-fencing")).Put([]byte("format"), []byte(format))
			})
		}
	}
	drop := func(bucket string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			editBolt(t, path, func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte(bucket)) })
		}
	}
	for _, test := range []struct {
		name, want string
		spoil      func(t *testing.T, path string)
	}{
		{"newer format", "format 2, and this version reads only format 1", setFormat("2")},
		{"unreadable format", "damaged", setFormat("one")},
		{"no fences", "damaged", drop("fences")},
		{"another program's", "other program", drop("picket-fencing")},
		{"cut short", "cut short", func(t *testing.T, path string) { must.Do(t, os.Truncate(path, 3*4096)) }},
		{"text", "invalid database", func(t *testing.T, path string) { must.Do(t, os.WriteFile(path, []byte("notes\n"), 0o600)) }},
		{"in use", "in use", func(t *testing.T, path string) { open(t, path) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := copyFile(t, formatOne)
			test.spoil(t, path)
			before := readFile(t, path)
			if _, err := fencing.Open(path); err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want the path and %q", err, test.want)
			}
			if !bytes.Equal(before, readFile(t, path)) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestDamagedFenceAdmitsNobody(t *testing.T) {
	path := copyFile(t, formatOne)
	editBolt(t, path, func(tx *bolt.Tx) error {
		fences := tx.Bucket([]byte("fences"))
		record := bytes.Clone(fences.Get([]byte("stock/42")))
		record[1] = 0 // which lowers the highest seen
		return fences.Put([]byte("stock/42"), record)
	})
	if _, err := fencing.Open(path); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("got %v, want word of the damage", err)
	}
}

func TestFenceIsInTheFileBeforeTheWork(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fences.db")
	var atCrash string
	must.Do(t, open(t, path).Read(t.Context(), "a", 34, func() error {
		atCrash = copyFile(t, path)
		return nil
	}))
	resource{t, &guardStore{guard: open(t, atCrash)}, "a"}.cannotWrite(33, fencing.ErrStale)
}
