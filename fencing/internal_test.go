package fencing

import (
	"errors"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/picketlock/picket/api"
)

// fullDisk has room for 256 bytes.
type fullDisk struct{ diskFile }

func (d fullDisk) WriteAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) > 256 {
		return 0, syscall.ENOSPC
	}
	return d.diskFile.WriteAt(p, offset)
}

func TestFullDiskStopsAllWork(t *testing.T) {
	guard, err := Open(filepath.Join(t.TempDir(), "fences.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer guard.Close()
	store := guard.store.(*fileStore)
	store.file = fullDisk{store.file}
	var admitted, ran int
	work := func() error { ran++; return nil }
	for ; admitted < 10_000; admitted++ {
		if err = guard.Write(t.Context(), strconv.Itoa(admitted), 1, work); err != nil {
			break
		}
	}
	again := guard.Write(t.Context(), "0", 1, work)
	if !errors.Is(err, syscall.ENOSPC) || !errors.Is(again, syscall.ENOSPC) || ran != admitted {
		t.Errorf("got %v, then %v; %d were admitted and %d ran", err, again, admitted, ran)
	}
	if len(guard.mutexes) > 0 {
		t.Errorf("%d mutexes outlived their callers", len(guard.mutexes))
	}
}

func TestGrantCacheIsBounded(t *testing.T) {
	var cache grantCache
	busy := grant{"busy", 1}
	for token := range uint64(3 * generationSize) {
		if token%1000 == 0 {
			cache.put(busy, api.Exclusive)
		}
		cache.put(grant{"a", token}, api.Exclusive)
		if _, known := cache.get(busy); !known {
			t.Fatalf("a token in use was forgotten after %d others", token)
		}
	}
	if kept := len(cache.recent) + len(cache.older); kept > 2*generationSize {
		t.Errorf("%d tokens are kept", kept)
	}
}
