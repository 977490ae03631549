package raft

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

const (
	// viewInterval bounds the delay after a notice that Raft dropped or sent early.
	viewInterval = 25 * time.Millisecond
	// restartPause is the time between one proposer's failure and the next's start.
	restartPause = 5 * time.Millisecond
)

// View is who leads, as far as this node knows.
type View struct {
	// Leader is zero if no node is known to lead.
	Leader Peer
	// Current ends when the view is replaced.
	Current context.Context

	leaderID hraft.ServerID
	term     uint64
	proposer *proposer.Proposer // nil unless this node leads
	cancel   context.CancelFunc // ends Current
}

// Local reports whether this node leads.
func (v *View) Local() bool { return v.proposer != nil }

// leadsOpenTerm reports whether this node leads, and has committed an entry in its term.
func (v *View) leadsOpenTerm() bool { return v.Local() && v.proposer.IsOpen() }

// leaderTracker publishes the View, and runs a proposer whenever this node leads.
type leaderTracker struct {
	raft        *consensus
	storage     *storage
	newProposer func(term uint64) *proposer.Proposer
	changes     prometheus.Counter
	log         *slog.Logger

	latest atomic.Pointer[View]
	// recheck wakes the joiner. It receives a value after each new view.
	recheck chan struct{}
	// proposerDone closes when the running proposer ends, and is nil without one.
	// Only trackLeader's goroutine uses it.
	proposerDone chan struct{}
}

func newLeaderTracker(raft *consensus, storage *storage, newProposer func(uint64) *proposer.Proposer, changes prometheus.Counter, log *slog.Logger) *leaderTracker {
	t := &leaderTracker{raft: raft, storage: storage, newProposer: newProposer, changes: changes, log: log, recheck: make(chan struct{}, 1)}
	t.publish(&View{})
	return t
}

func (t *leaderTracker) view() *View { return t.latest.Load() }

// trackLeader keeps the view current until ctx ends. Raft can drop its notices,
// so each is only a reason to read Raft's state again.
func (t *leaderTracker) trackLeader(ctx context.Context) {
	notices := make(chan hraft.Observation, 1)
	t.raft.RegisterObserver(hraft.NewObserver(notices, false, nil))
	defer t.replace(&View{})
	ticker := time.NewTicker(viewInterval)
	defer ticker.Stop()
	var lastLeader hraft.ServerID
	for {
		if old, v := t.view(), t.readView(); v.leaderID != old.leaderID || v.term != old.term {
			t.replace(v)
			if v.leaderID != "" && v.leaderID != lastLeader {
				lastLeader = v.leaderID
				t.changes.Inc()
				t.log.Info("new leader", "leader", v.Leader.Name, "term", v.term)
			}
		}
		select {
		case <-notices:
		case <-ticker.C:
		case <-t.proposerDone:
			t.replace(&View{})
			clock.Sleep(ctx, restartPause)
		case <-ctx.Done():
			return
		}
	}
}

// readView reads the leader from Raft. A view with no leader has no term either.
func (t *leaderTracker) readView() *View {
	address, id := t.raft.LeaderWithID()
	cannotLead := id == t.raft.id && (t.raft.State() != hraft.Leader || t.storage.stalled())
	if id == "" || t.storage.identity().Cluster == "" || cannotLead {
		return &View{}
	}
	return &View{Leader: Peer(peernet.PeerAt(address)), leaderID: id, term: t.raft.CurrentTerm()}
}

// replace publishes v, with a new proposer if v names this node.
//
// Invariant: at most one proposer runs at a time, so at most one entry is in
// flight and one cluster clock runs. The old one ends before the new one starts.
func (t *leaderTracker) replace(v *View) {
	t.publish(&View{})
	if t.proposerDone != nil {
		<-t.proposerDone
		t.proposerDone = nil
	}
	if v.leaderID != t.raft.id {
		t.publish(v)
		return
	}
	done := make(chan struct{})
	v.proposer, t.proposerDone = t.newProposer(v.term), done
	t.publish(v)
	go func() {
		defer close(done)
		v.proposer.Run(v.Current)
	}()
}

func (t *leaderTracker) publish(v *View) {
	v.Current, v.cancel = context.WithCancel(context.Background())
	if old := t.latest.Swap(v); old != nil {
		old.cancel()
	}
	t.wakeJoiner()
}

func (t *leaderTracker) wakeJoiner() { notify(t.recheck) }

// notify wakes the reader of a channel that has room for one value.
func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
