package raft

import (
	"context"
	"log/slog"
	"slices"

	hraft "github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// A cluster moves to a new format in four steps:
//
//  1. Each node reports the highest format that it reads, in every handshake.
//  2. When all members read the new one, the leader logs an entry in it: the switch.
//  3. Each node's state machine takes up the new rules at that entry.
//  4. Each node then migrates its data folder.
//
// Before step 2 nothing is stored in the new format, so any node can go back to
// the older release. After it, peernet refuses that release with the reason.

// clusterFormat returns the cluster's format, as far as this node knows. After a
// restart the folder knows it before the state does. A cluster that was
// bootstrapped in a format has it before its first entry.
func clusterFormat(m *machine, s *storage) int {
	return max(m.format(), s.format(), s.identity().StartFormat)
}

// migrateFolder brings the data folder to the state's format, until ctx ends.
func migrateFolder(ctx context.Context, m *machine, s *storage, log *slog.Logger, done func()) {
	for {
		select {
		case <-m.formatRaised:
		case <-ctx.Done():
			return
		}
		if s.format() >= m.format() {
			continue
		}
		if err := s.upgrade(ctx); err != nil {
			return // the node has failed, or is closing
		}
		log.Info("the data folder has a new format", "format", s.format())
		done()
	}
}

// upgradeFormat logs the switch whenever this node leads and every member is
// ready for it, until ctx ends.
func (mm *memberManager) upgradeFormat(ctx context.Context) {
	for mm.format() < fsm.MaxFormat && clock.Sleep(ctx, monitorInterval) {
		if view := mm.leader.view(); view.leadsOpenTerm() && mm.allSeemUpgraded() {
			// After an error, this node or the next leader tries again.
			_ = mm.change(ctx, mm.switchFormat)
		}
	}
}

// allSeemUpgraded goes by earlier handshakes, and so costs nothing.
func (mm *memberManager) allSeemUpgraded() bool {
	return !slices.ContainsFunc(mm.raft.members(), func(m hraft.Server) bool {
		c := mm.contact(m.ID)
		return m.ID != mm.raft.id && (c.MaxFormat < fsm.MaxFormat || !mm.reachable(c))
	})
}

// switchFormat runs as a change, so no member is added between its check and its entry.
//
// Invariant: the switch is proposed only just after every member, voter or not,
// has said in a new handshake that it reads the format and is ready. What a
// member said earlier does not count: one that is down, or shutting down, may be
// on its way back to the older release.
func (mm *memberManager) switchFormat(ctx context.Context) error {
	view := mm.leader.view()
	if !view.leadsOpenTerm() {
		return ErrNotApplied
	}
	var asking errgroup.Group
	for _, m := range mm.raft.members() {
		if m.ID != mm.raft.id {
			asking.Go(func() error { return mm.confirmUpgraded(ctx, m) })
		}
	}
	if err := asking.Wait(); err != nil {
		return err
	}
	if !mm.ready() || mm.format() >= fsm.MaxFormat {
		return ErrNotApplied
	}
	if err := view.proposer.SwitchFormat(fsm.MaxFormat); err != nil {
		return err
	}
	mm.config.Log.Info("the cluster has switched to a new format, and no node can go back to an older release", "format", fsm.MaxFormat)
	return nil
}

func (mm *memberManager) confirmUpgraded(ctx context.Context, m hraft.Server) error {
	r, err := mm.peers.Call(ctx, peernet.PeerAt(m.Address), peernet.PurposeHello)
	if err == nil && (r.ID != m.ID || r.MaxFormat < fsm.MaxFormat || !r.Ready) {
		return ErrNotApplied
	}
	return err
}
