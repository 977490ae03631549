package raft

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/logstore"
)

func TestHalfAFolderIsRefused(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"no log":    func(dir string) error { return os.Remove(filepath.Join(dir, logstore.File)) },
		"empty log": func(dir string) error { return os.Truncate(filepath.Join(dir, logstore.File), 0) },
		"garbled log": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, logstore.File), make([]byte, 1<<16), 0o600)
		},
		"no identity": func(dir string) error { return os.Remove(filepath.Join(dir, "node.json")) },
		"cut short":   func(dir string) error { return os.Truncate(filepath.Join(dir, "node.json"), 20) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := errors.Join(awaitReady(t, open(t, testConfig(dir))).Close(), damage(dir)); err != nil {
				t.Fatal(err)
			}
			for range 2 { // the first try must not make the folder look sound
				if n, err := Open(testConfig(dir)); err == nil {
					n.Close()
					t.Fatal("the node started")
				} else if !strings.Contains(err.Error(), "--data-dir") || !strings.Contains(err.Error(), "damaged") {
					t.Fatalf("the error is %q", err)
				}
			}
		})
	}
}

func TestUnfinishedSnapshotIsRemoved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data [1]")
	snapshots, err := hraft.NewFileSnapshotStore(dir, 1, io.Discard)
	if err == nil {
		_, err = snapshots.Create(hraft.SnapshotVersionMax, 5, 1, hraft.Configuration{}, 1, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	open(t, testConfig(dir))
	if left, err := os.ReadDir(filepath.Join(dir, "snapshots")); err != nil || len(left) > 0 {
		t.Fatalf("snapshots/ holds %v (error %v)", left, err)
	}
}

func TestDamagedSnapshotThatCannotBeReplacedStopsTheNode(t *testing.T) {
	for _, diskFull := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			failures := make(chan error, 2)
			config := testConfig(t.TempDir())
			s := must.Get(openStorage(&config, prometheus.ObserverFunc(func(float64) {}), func(err error) { failures <- err }, nil, hclog.NewNullLogger()))
			defer s.close()
			takeAndLose := func() error {
				sink := must.Get(s.snapshots.Create(hraft.SnapshotVersionMax, 5, 1, hraft.Configuration{}, 1, nil))
				return errors.Join(binary.Write(sink, binary.LittleEndian, uint64(5)), sink.Close(),
					os.Remove(filepath.Join(config.DataDir, "snapshots", sink.ID(), "state.bin")))
			}
			must.Do(t, takeAndLose())
			go s.repairSnapshots(t.Context(), func() error {
				if diskFull {
					return errors.New("the disk is full")
				}
				return takeAndLose()
			})
			for range 2 { // as Raft does for a follower
				if _, _, err := s.snapshots.Open(s.dir.Snapshots.Latest().ID); err == nil {
					t.Fatal("the snapshot opened")
				}
				synctest.Wait()
			}
			if message := (<-failures).Error(); !strings.Contains(message, "state.bin is missing") || strings.Contains(message, "full") != diskFull {
				t.Errorf("the failure is %q", message)
			}
		})
	}
}
