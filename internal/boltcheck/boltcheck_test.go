package boltcheck

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/picketlock/picket/internal/testing/must"
)

// churn makes random transactions, with inline buckets, branches and overflow
// pages, and calls after following each.
func churn(t *testing.T, db *bbolt.DB, transactions int, after func()) {
	random := rand.New(rand.NewPCG(1, 2))
	for range transactions {
		must.Do(t, db.Update(func(tx *bbolt.Tx) error {
			which := random.IntN(3)
			bucket, err := tx.CreateBucketIfNotExists(fmt.Append(nil, "bucket", which))
			start, remove := random.IntN(1+which*200), random.IntN(3) == 0
			for i := range 1 + random.IntN(1+which*40) {
				must.Do(t, err)
				if key := fmt.Appendf(nil, "key%04d", start+i); remove {
					err = bucket.Delete(key)
				} else {
					err = bucket.Put(key, make([]byte, random.IntN(60)+random.IntN(50)/49*9000))
				}
			}
			return err
		}))
		after()
	}
}

func open(t *testing.T, path string, noFreelist bool) *bbolt.DB {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: noFreelist})
	must.Do(t, err)
	return db
}

func TestSoundFilesPass(t *testing.T) {
	for _, noFreelist := range []bool{false, true} {
		db := open(t, filepath.Join(t.TempDir(), "db"), noFreelist)
		must.Do(t, File(db.Path()))
		churn(t, db, 300, func() { must.Do(t, File(db.Path())) })
		must.Do(t, db.Close())
	}
}

func countKeys(t *testing.T, path string) (keys int) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	must.Do(t, err)
	defer db.Close()
	must.Do(t, db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { keys++; return nil })
		})
	}))
	return keys
}

func TestFlippedHeaderBitIsFoundOrHarmless(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path, true)
	churn(t, db, 12, func() {})
	must.Do(t, db.Close())
	want := countKeys(t, path)
	sound, err := os.ReadFile(path)
	must.Do(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must.Do(t, err)
	defer file.Close()
	for start := 0; start < len(sound); start += os.Getpagesize() {
		for at := start; at < start+pageHeader+2*elementSize; at++ {
			_, err := file.WriteAt([]byte{sound[at] ^ 1<<(at%3)}, int64(at))
			must.Do(t, err)
			err = File(path)
			inMeta := start < 2*os.Getpagesize() && at >= start+pageHeader
			if !errors.Is(err, ErrDamaged) && (err != nil || inMeta || countKeys(t, path) != want) {
				t.Fatalf("a flipped bit in byte %d gave %v", at, err)
			}
			_, err = file.WriteAt(sound[at:at+1], int64(at))
			must.Do(t, err)
		}
	}
	for _, size := range []int{len(sound) / 2, 2 * os.Getpagesize(), 100, 0} {
		must.Do(t, file.Truncate(int64(size)))
		if err := File(path); !errors.Is(err, ErrDamaged) {
			t.Errorf("a file cut to %d bytes gave %v", size, err)
		}
	}
}

func TestBucketThatPointsToOneOfItsOwnLeavesIsFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path, false)
	churn(t, db, 12, func() {})
	tx := must.Get(db.Begin(false))
	root := uint64(tx.Bucket([]byte("bucket2")).Root())
	must.Do(t, errors.Join(tx.Rollback(), db.Close()))
	content := must.Get(os.ReadFile(path))
	elements, _ := page(content[int(root)*os.Getpagesize():][:os.Getpagesize()]).elements()
	pointer := func(id uint64) []byte { return order.AppendUint64([]byte("bucket2"), id) }
	must.Do(t, os.WriteFile(path, bytes.ReplaceAll(content, pointer(root), pointer(elements[0].child)), 0o600))
	if err := File(path); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "neither in use nor free") {
		t.Fatalf("got %v", err)
	}
}

func TestGuardReportsAFileCutWhileMapped(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"), true)
	must.Do(t, os.Truncate(db.Path(), 0))
	if err := Guard(func() error { return db.View(func(*bbolt.Tx) error { return nil }) }); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}
