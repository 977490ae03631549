package raft

import (
	"context"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
)

// viewInterval bounds the delay after a wake-up that Raft dropped or sent early.
const viewInterval = 25 * time.Millisecond

// View is who leads, as far as this node knows.
type View struct {
	// Leader is zero if no node is known to lead.
	Leader Peer
	// Current ends when the view is replaced.
	Current context.Context

	leaderID   hraft.ServerID
	term       uint64
	leaderTerm *leaderTerm
	cancel     context.CancelFunc
}

// Local reports whether this node leads.
func (v *View) Local() bool { return v.leaderTerm != nil }

// View returns the latest view.
func (n *Node) View() *View { return n.view.Load() }

func (n *Node) publish(v *View) {
	v.Current, v.cancel = context.WithCancel(context.Background())
	if old := n.view.Swap(v); old != nil {
		old.cancel()
	}
	notify(n.recheck)
}

// trackLeader keeps the view current, and runs a reign whenever this node leads.
// Raft's notices can be dropped, so each is only a cue to look again.
func (n *Node) trackLeader(ctx context.Context) {
	notices := make(chan hraft.Observation, 1)
	n.raft.RegisterObserver(hraft.NewObserver(notices, false, nil))
	var termDone chan struct{} // closes when the reign ends; nil without one
	var lastLeader hraft.ServerID
	replace := func(v *View) {
		n.publish(&View{})
		if termDone != nil {
			<-termDone
		}
		if termDone = nil; v.leaderTerm != nil {
			termDone = make(chan struct{})
		}
		if n.publish(v); v.leaderTerm != nil {
			go func(done chan<- struct{}) {
				defer close(done)
				v.leaderTerm.run(v.Current)
			}(termDone)
		}
	}
	defer replace(&View{})

	ticker := time.NewTicker(viewInterval)
	defer ticker.Stop()
	for {
		if old, v := n.View(), n.readView(); v.leaderID != old.leaderID || v.term != old.term {
			if v.leaderID == n.id {
				v.leaderTerm = newLeaderTerm(n, v.term)
			}
			replace(v)
			if v.leaderID != "" && v.leaderID != lastLeader {
				lastLeader = v.leaderID
				n.metrics.leaderChanges.Inc()
				n.log.Info("new leader", "leader", v.Leader.Name, "term", v.term)
			}
		}
		select {
		case <-notices:
		case <-ticker.C:
		case <-termDone:
			replace(&View{})
			clock.Sleep(ctx, transferPause)
		case <-ctx.Done():
			return
		}
	}
}

// readView reads the leader from Raft. A view with no leader has no term either.
func (n *Node) readView() *View {
	address, id := n.raft.LeaderWithID()
	if id == "" || n.Cluster() == "" || id == n.id && (n.raft.State() != hraft.Leader || n.storage.stalled()) {
		return &View{}
	}
	_, leader := splitAddress(address)
	return &View{Leader: leader, leaderID: id, term: n.raft.CurrentTerm()}
}
