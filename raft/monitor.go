package raft

import (
	"context"
	"log/slog"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

// stuckAfter is how long a member may respond and take no entry before that is
// logged. It leaves time to send a large snapshot.
const stuckAfter = 30 * time.Second

// monitorMembers runs on the leader. It promotes a non-voter that has every entry
// that was committed at the previous check, and logs changes in members' health.
func (mm *memberManager) monitorMembers(ctx context.Context) {
	var committed uint64
	var led *View
	var since time.Time
	health := map[hraft.ServerID]*memberHealth{}
	for ; clock.Sleep(ctx, monitorInterval); committed = mm.raft.CommitIndex() {
		view := mm.leader.view()
		if !view.Local() || view != led {
			led, since = view, time.Now()
			continue
		}
		for _, m := range mm.raft.members() {
			if m.ID == mm.raft.id {
				continue
			}
			c := mm.contact(m.ID)
			reachable, caughtUp := mm.reachable(c), c.Term == view.term && c.Match >= committed
			if m.Suffrage != hraft.Voter && reachable && caughtUp {
				mm.promote(ctx, m)
			}
			if health[m.ID] == nil {
				health[m.ID] = &memberHealth{log: mm.config.Log.With("member", nodeid.Name(m.ID))}
			}
			health[m.ID].noteContact(c, reachable, since)
			health[m.ID].noteProgress(c.Match, reachable && !caughtUp, since)
		}
	}
}

func (mm *memberManager) promote(ctx context.Context, m hraft.Server) {
	err := mm.change(ctx, func(ctx context.Context) error {
		if !slices.Contains(mm.raft.members(), m) {
			return ErrNotApplied // it was removed meanwhile
		}
		return awaitChange(ctx, mm.raft.AddVoter(m.ID, m.Address, 0, proposer.CommitTimeout))
	})
	if err == nil {
		mm.config.Log.Info("a member has caught up, and votes", "member", nodeid.Name(m.ID))
	}
}

// memberHealth logs what goes wrong with one member, once for each occurrence.
type memberHealth struct {
	log    *slog.Logger
	absent bool

	match    uint64
	advanced time.Time // when match last changed, or had no need to
	stuck    bool
}

// noteContact logs a member that stops or starts answering.
func (h *memberHealth) noteContact(c peernet.Contact, reachable bool, leadingSince time.Time) {
	gone := c.Failure != nil && time.Since(c.Answered) > warnAfter && time.Since(leadingSince) > warnAfter
	switch {
	case gone && !h.absent:
		h.absent = true
		h.log.Warn("a member does not answer", "error", c.Failure)
	case h.absent && reachable:
		h.absent = false
		h.log.Info("a member answers again")
	}
}

// noteProgress logs a member that answers heartbeats but takes no entries, as
// behind a link that drops large packets. Both nodes would otherwise look healthy.
func (h *memberHealth) noteProgress(match uint64, behind bool, leadingSince time.Time) {
	switch {
	case !behind || match != h.match || h.advanced.Before(leadingSince):
		h.match, h.advanced, h.stuck = match, time.Now(), false
	case !h.stuck && time.Since(h.advanced) > stuckAfter:
		h.stuck = true
		h.log.Warn("a member answers but does not catch up: check its log, its disk and the network to it, or try picket member lead")
	}
}
