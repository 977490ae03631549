package raft

import (
	"github.com/picketlock/picket/raft/internal/outcome"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

// These names are defined in this package's internal parts. They stay exported
// here, as the same values, for the server and for
// programs written against an earlier release.

// The ways in which a Request can fail to have a Result.
var (
	// ErrNotApplied says that this node does not lead, and nothing happened.
	ErrNotApplied = outcome.ErrNotApplied
	// ErrUnknown says that the command may have taken effect, or may yet.
	ErrUnknown = outcome.ErrUnknown
	// ErrOverloaded says that the leader's queue is full, and nothing happened.
	ErrOverloaded = proposer.ErrOverloaded
)

// ErrNotPeer refuses a caller of the Raft endpoint.
var ErrNotPeer = peernet.ErrNotPeer

const (
	// StreamPath is where ServePeer must be reachable.
	StreamPath = peernet.StreamPath
	// FromHeader names the node that sent a request.
	FromHeader = peernet.FromHeader
)
