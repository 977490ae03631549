package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
)

// The tests in this file hold both logs to what hashicorp/raft expects.

type opener func(t *testing.T, fault func() error) testStore

func eachFormat(t *testing.T, test func(*testing.T, opener)) {
	t.Run("bolt", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T, fault func() error) testStore { return newTestStore(t, fault) })
	})
	t.Run("segments", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T, fault func() error) testStore {
			s := newTestStore(t, nil)
			s.migrate(t)
			s.config.Fault = fault
			return s
		})
	})
}

func wantLog(t *testing.T, log hraft.LogStore, want []*hraft.Log) {
	t.Helper()
	var first, last uint64
	if len(want) > 0 {
		first, last = want[0].Index, want[len(want)-1].Index
	}
	if gotFirst, gotLast := must.Get(log.FirstIndex()), must.Get(log.LastIndex()); gotFirst != first || gotLast != last {
		t.Fatalf("the log runs from %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	got := hraft.Log{Data: []byte("left over")}
	for _, w := range want {
		must.Do(t, log.GetLog(w.Index, &got))
		if got.Index != w.Index || got.Term != w.Term || got.Type != w.Type || !bytes.Equal(got.Data, w.Data) || got.Extensions != nil {
			t.Fatalf("entry %d is not as it was stored", w.Index)
		}
	}
	for _, index := range []uint64{0, first - 1, last + 1} {
		if err := log.GetLog(index, &got); err != hraft.ErrLogNotFound { //nolint:errorlint // Raft compares with ==
			t.Fatalf("entry %d, outside the log, gave %v", index, err)
		}
	}
}

func TestLogMatchesAModel(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		random, s := rand.New(rand.NewPCG(1, 2)), open(t, nil)
		var model []*hraft.Log
		var snapshot uint64
		next := uint64(1)
		for step := range uint64(150) {
			s.config.SnapshotIndex = func() uint64 { return snapshot }
			log := must.Get(NewRaftLog(s.Store))
			switch choice := random.IntN(12); {
			case choice == 0:
				s = s.reopen(t)
				continue
			case choice == 1 && len(model) > 0: // a conflict with the leader
				model, next = truncate(t, log, model, random.IntN(len(model)))
			case choice == 2 && len(model) > 0: // compaction
				count := 1 + random.IntN(len(model))
				snapshot = model[count-1].Index
				must.Do(t, log.DeleteRange(0, snapshot))
				model = model[count:]
			default:
				if choice == 3 { // a snapshot from the leader
					model, next, snapshot = nil, next+1000, next+999
				}
				batch := randomEntries(random, next, step)
				must.Do(t, log.StoreLogs(batch))
				model, next = append(model, batch...), next+uint64(len(batch))
			}
			wantLog(t, s, model)
			wantLog(t, log, model)
		}
	})
}

func truncate(t *testing.T, log hraft.LogStore, model []*hraft.Log, keep int) ([]*hraft.Log, uint64) {
	must.Do(t, log.DeleteRange(model[keep].Index, model[len(model)-1].Index))
	return model[:keep], model[keep].Index
}

// randomEntries have sizes around a sector's and above a segment's. Half are all zeros.
func randomEntries(random *rand.Rand, from, term uint64) (entries []*hraft.Log) {
	for i := range 1 + random.Uint64N(4) {
		size := []int{0, 1, 450 + random.IntN(70), random.IntN(3000), random.IntN(3000), random.IntN(20) / 19 * 100_000}[random.IntN(6)]
		data := bytes.Repeat([]byte{byte(random.IntN(2) * random.IntN(256))}, size)
		entries = append(entries, &hraft.Log{Index: from + i, Term: term, Type: hraft.LogType(random.IntN(6)), Data: data})
	}
	return entries
}

func TestEntriesBeforeAGapAreDropped(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		s := open(t, nil)
		s.config.SnapshotIndex = func() uint64 { return 9 }
		var log hraft.LogStore = must.Get(NewRaftLog(s.Store))
		for _, c := range []struct{ index, first uint64 }{{1, 1}, {2, 1}, {10, 10}, {11, 10}} {
			must.Do(t, log.StoreLog(&hraft.Log{Index: c.index, Term: 1}))
			if first, err := log.FirstIndex(); err != nil || first != c.first {
				t.Fatalf("after entry %d the log begins at %d (error %v)", c.index, first, err)
			}
		}
		if err := log.GetLog(2, new(hraft.Log)); !errors.Is(err, hraft.ErrLogNotFound) {
			t.Fatalf("entry 2 can still be sent (error %v)", err)
		}
		if _, ok := log.(hraft.MonotonicLogStore); ok {
			t.Error("Raft would delete the whole log on a late snapshot")
		}
	})
}

func TestVoteTermIsNotStoredBeforeItsCandidate(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		s := open(t, nil)
		must.Do(t, s.SetUint64([]byte(keyVoteTerm), 7))
		s = s.reopen(t)
		if term, err := s.GetUint64([]byte(keyVoteTerm)); err == nil || err.Error() != "not found" {
			t.Fatalf("a crash leaves a vote in term %d for the old candidate (error %v)", term, err)
		}
		s.castVote(t, 7, "n2")
		s = s.reopen(t)
		if term, voted := s.Terms(); term != 7 || voted != 7 || string(must.Get(s.Get([]byte(keyVoteCandidate)))) != "n2" {
			t.Fatalf("the stored vote is %+v", s.vote.Load())
		}
	})
}

// Raft reads from a goroutine for each follower, and compacts from another.
func TestReadsAppendsCompactionAndMigrationRunTogether(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		s := open(t, nil)
		var snapshot atomic.Uint64
		var done atomic.Bool
		s.config.SnapshotIndex, s.MayOverlap = snapshot.Load, func([]*hraft.Log) bool { return true }
		s.fill(t, 1, 10)
		var others sync.WaitGroup
		defer others.Wait()
		defer done.Store(true)
		others.Go(func() {
			for !done.Load() {
				last := must.Get(s.LastIndex())
				if err := s.GetLog(last, new(hraft.Log)); err != nil && last > snapshot.Load() {
					t.Errorf("entry %d: %v", last, err)
				}
			}
		})
		for round := range uint64(60) {
			last := 10 + round*100
			switch {
			case round == 25 && s.segments == nil:
				others.Go(func() { s.migrate(t) })
			case round%10 == 9:
				snapshot.Store(last - 5)
				others.Go(func() { must.Do(t, s.DeleteRange(0, last-5)) })
			}
			s.fill(t, last+1, last+100)
		}
		done.Store(true)
		others.Wait()
		s = s.reopen(t)
		if first, last := must.Get(s.FirstIndex()), must.Get(s.LastIndex()); first != snapshot.Load()+1 || last != 6010 {
			t.Errorf("the log runs from %d to %d", first, last)
		}
	})
}

func TestDamageWhileRunningStopsTheNodeAndItsReader(t *testing.T) {
	for name, damage := range map[string]func(content []byte) []byte{
		"changed": func(content []byte) []byte { return bytes.ReplaceAll(content, []byte("data"), []byte("dada")) },
		"cut":     func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, open opener) {
				s := open(t, nil)
				s.fill(t, 1, 3)
				path := s.LogPath()
				if s.segments != nil {
					path = slices.Min(must.Get(filepath.Glob(filepath.Join(path, "*.seg"))))
				}
				must.Do(t, os.WriteFile(path, damage(must.Get(os.ReadFile(path))), 0o600))
				var reader sync.WaitGroup
				reader.Go(func() {
					t.Errorf("GetLog returned %v, at which Raft may panic", must.Get(NewRaftLog(s.Store)).GetLog(2, new(hraft.Log)))
				})
				reader.Wait()
				if err := <-s.failures; !errors.Is(err, disk.ErrDamaged) || !strings.Contains(err.Error(), path) {
					t.Errorf("the failure is %q", err)
				}
			})
		})
	}
}

// BenchmarkCommit compares the two logs on the disk of the temporary folder.
func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{200, 20_000} {
		for _, log := range []string{"bolt", "segments"} {
			b.Run(fmt.Sprintf("%s/%dB", log, size), func(b *testing.B) {
				s := newTestStore(b, nil)
				if s.config.SegmentSize = 0; log == "segments" {
					s.migrate(b)
				}
				entry := hraft.Log{Term: 1, Data: make([]byte, size)}
				for b.Loop() {
					entry.Index++
					must.Do(b, s.StoreLog(&entry))
				}
			})
		}
	}
}
