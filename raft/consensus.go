package raft

import (
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

const (
	entriesPerRPC   = 16
	maxTrailingLogs = 1024
)

// consensus is hashicorp/raft, with the questions that Picket asks of it.
type consensus struct {
	*hraft.Raft
	id hraft.ServerID
	// started closes once Raft is set. hraft.NewRaft starts goroutines that call
	// back into this package before it returns.
	started chan struct{}
}

func raftConfig(config *Config, id hraft.ServerID, logger hclog.Logger) *hraft.Config {
	c := hraft.DefaultConfig()
	c.LocalID, c.Logger, c.NoLegacyTelemetry = id, logger, true
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = config.ElectionTimeout, config.ElectionTimeout, config.ElectionTimeout
	c.MaxAppendEntries = entriesPerRPC
	c.SnapshotThreshold = math.MaxUint64 // see machine.takeSnapshots
	c.TrailingLogs = min(maxTrailingLogs, config.SnapshotEntries/4+1)
	c.ShutdownOnRemove = false
	return c
}

// empty reports whether the node has neither voted nor stored an entry.
func (c *consensus) empty() bool { return c.CurrentTerm() == 0 && c.LastIndex() == 0 }

// members returns the latest list, committed or not. It must not be changed.
func (c *consensus) members() []hraft.Server { return c.GetConfiguration().Configuration().Servers }

func (c *consensus) sortedMembers() []hraft.Server {
	return slices.SortedFunc(slices.Values(c.members()), func(a, b hraft.Server) int {
		return strings.Compare(nodeid.Name(a.ID), nodeid.Name(b.ID))
	})
}

func (c *consensus) member(name string) (hraft.Server, bool) {
	for _, m := range c.members() {
		if nodeid.Name(m.ID) == name {
			return m, true
		}
	}
	return hraft.Server{}, false
}

// self returns this node's entry among the members. A member with this node's
// name and another id is not this node.
func (c *consensus) self() (hraft.Server, bool) {
	m, ok := c.member(nodeid.Name(c.id))
	return m, ok && m.ID == c.id
}

func (c *consensus) isVoter() bool {
	self, ok := c.self()
	return ok && self.Suffrage == hraft.Voter
}

func (c *consensus) voters() []hraft.Server {
	return slices.DeleteFunc(slices.Clone(c.members()), func(m hraft.Server) bool { return m.Suffrage != hraft.Voter })
}

// Replicates reports whether this node leads in a term, with a member at an address.
func (c *consensus) Replicates(term uint64, to hraft.ServerAddress) bool {
	<-c.started
	return c.State() == hraft.Leader && c.CurrentTerm() == term &&
		slices.ContainsFunc(c.members(), func(m hraft.Server) bool { return m.Address == to })
}

// mayOverlap reports whether the log store may return before it has synced entries.
//
// Invariant: such entries cannot commit without a follower's answer, which the
// transport holds back until the sync. So there must be another voter, and no
// entry may change the voters. Only Raft's main loop calls this, so neither the
// role nor the members change meanwhile.
func (c *consensus) mayOverlap(entries []*hraft.Log) bool {
	<-c.started
	return c.State() == hraft.Leader &&
		!slices.ContainsFunc(entries, func(entry *hraft.Log) bool { return entry.Type != hraft.LogCommand }) &&
		slices.ContainsFunc(c.members(), func(m hraft.Server) bool { return m.Suffrage == hraft.Voter && m.ID != c.id })
}
