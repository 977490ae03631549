package raft

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/outcome"
)

const (
	snapshotInterval = 500 * time.Millisecond
	// A snapshot is due once the log has grown by this much, and by as much as
	// the last snapshot: writing them then costs no more than the log did.
	snapshotBytes = 32 << 20
)

// machine lets Raft drive the state, and others read it.
type machine struct {
	fail     func(error)
	mismatch func(index uint64) // the state differed from the leader's before that entry
	front    atomic.Pointer[redislog.Front]
	now      atomic.Int64 // the state's cluster time

	stateFormat  atomic.Int64
	formatRaised chan struct{} // receives a value when stateFormat has risen

	mu        sync.RWMutex
	state     *fsm.State
	applied   uint64        // the index of the last entry
	nextEvent chan struct{} // closed and replaced when the history grows
	broken    bool          // an entry could not be read, so no later one may apply

	entriesSince, bytesSince atomic.Uint64 // since the last snapshot
	snapshotSize             atomic.Uint64
}

var _ hraft.ConfigurationStore = (*machine)(nil)

var errBroken = errors.New("the state machine has stopped")

func newMachine(fail func(error), mismatch func(index uint64)) *machine {
	m := &machine{fail: fail, mismatch: mismatch, state: fsm.New(), nextEvent: make(chan struct{}), formatRaised: make(chan struct{}, 1)}
	m.stateFormat.Store(int64(m.state.Format()))
	return m
}

// mismatchReporter counts, and logs now and then, that a node's state differs
// from its leader's. The node goes on: a digest does not say which one is wrong.
func mismatchReporter(log *slog.Logger, count prometheus.Counter) func(index uint64) {
	const message = "this node's state differs from the leader's, so a lock could be granted twice: see \"When states differ\" in docs/operations.md"
	var throttle logThrottle
	return func(index uint64) {
		count.Inc()
		if throttle.allow(message) {
			log.Error(message, "entry", index)
		}
	}
}

// Apply returns an fsm.Output, or nil once the machine is broken.
func (m *machine) Apply(log *hraft.Log) any {
	entry, err := fsm.DecodeEntry(log.Data)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.broken = true
		m.fail(datadir.Damaged(fmt.Errorf("log entry %d: %w", log.Index, err)))
	}
	// Invariant: no entry is skipped. A node that went on would grant what the others refuse.
	if m.broken {
		return nil
	}
	front := m.redisFront()
	m.state.SkipWakeUps(front == nil || !front.HasSubscribers())
	revision, digest := m.state.Revision(), m.state.Digest()
	out := m.state.Apply(log.Term, entry)
	// An ignored entry was made in an earlier term, for another place in the log.
	if entry.Digest != 0 && entry.Digest != digest && !out.Ignored {
		m.mismatch(log.Index)
	}
	m.applied = log.Index
	m.entriesSince.Add(1)
	m.bytesSince.Add(uint64(len(log.Data)))
	m.publishFormat()
	m.now.Store(int64(m.state.Now()))
	if front != nil && len(out.Published) > 0 {
		front.Published(out.Published)
	}
	if m.state.Revision() != revision {
		m.announce()
	}
	return out
}

// format returns the state's format. It takes no lock.
func (m *machine) format() int { return int(m.stateFormat.Load()) }

func (m *machine) publishFormat() {
	if format := m.state.Format(); format > m.format() {
		m.stateFormat.Store(int64(format))
		notify(m.formatRaised)
	}
}

// announce wakes those who wait for the next event.
func (m *machine) announce() {
	close(m.nextEvent)
	m.nextEvent = make(chan struct{})
}

// StoreConfiguration must exist, or Raft takes no snapshot after a change of
// members until another entry follows.
func (m *machine) StoreConfiguration(index uint64, _ hraft.Configuration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied = index
}

// Snapshot copies almost nothing. Persist copies the state in slices, taking mu
// for each, while entries go on applying.
func (m *machine) Snapshot() (hraft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken {
		return nil, errBroken
	}
	m.entriesSince.Store(0)
	m.bytesSince.Store(0)
	return &snapshot{m, m.applied, m.state.BeginSnapshot(&m.mu)}, nil
}

// snapshot is stored as the applied index, in 8 bytes, and then the state.
type snapshot struct {
	of      *machine
	applied uint64
	state   *fsm.Snapshot
}

func (s *snapshot) Persist(sink hraft.SnapshotSink) error {
	if err := binary.Write(sink, binary.LittleEndian, s.applied); err != nil {
		return err
	}
	size, err := s.state.WriteTo(sink)
	s.of.snapshotSize.Store(uint64(size))
	return err
}

func (s *snapshot) Release() { s.state.Close() }

func (m *machine) Restore(r io.ReadCloser) error {
	var applied uint64
	var state *fsm.State
	err := binary.Read(r, binary.LittleEndian, &applied)
	if err == nil {
		state, err = fsm.Restore(r)
	}
	if err != nil {
		m.fail(datadir.Damaged(fmt.Errorf("snapshot: %w", err)))
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state, m.applied = state, applied
	m.entriesSince.Store(0)
	m.bytesSince.Store(0)
	m.publishFormat()
	m.now.Store(int64(state.Now()))
	m.announce()
	if front := m.redisFront(); front != nil {
		front.Restored()
	}
	return nil
}

func (m *machine) appliedIndex() uint64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.applied
}

// Read calls read while no entry applies.
func (m *machine) Read(read func(*fsm.State)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	read(m.state)
}

// takeSnapshots takes a snapshot whenever the log has grown by maxEntries, or by
// enough bytes. Raft's own rule counts only entries.
func (m *machine) takeSnapshots(ctx context.Context, raft *hraft.Raft, maxEntries uint64, taken prometheus.Counter) {
	for clock.Sleep(ctx, snapshotInterval) {
		if m.entriesSince.Load() < maxEntries && m.bytesSince.Load() < max(snapshotBytes, m.snapshotSize.Load()) {
			continue
		}
		// Raft logs a failure, and the next one due tries again.
		if outcome.Await(ctx, raft.Snapshot()) == nil {
			taken.Inc()
		}
	}
}
