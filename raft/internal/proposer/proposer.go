package proposer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/share"
	"github.com/picketlock/picket/raft/internal/outcome"
)

const (
	// entryBudget keeps one Apply to some tens of milliseconds.
	entryBudget = 10_000
	// CommitTimeout is how long the leader waits for an entry to commit or fail.
	CommitTimeout = 5 * time.Second
	// transferPause is the time between tries during a leadership transfer.
	transferPause = 5 * time.Millisecond
)

// Log is the replicated log. A future's response is an fsm.Output.
type Log interface {
	Apply(entry []byte, timeout time.Duration) hraft.ApplyFuture
}

// State is the state machine that the Log drives.
type State interface {
	// Read calls read while no entry applies.
	Read(read func(*fsm.State))
}

// Observer is told what a Proposer commits, for the metrics.
type Observer interface {
	Committed(took time.Duration, out *fsm.Output)
	Event(*api.Event)
}

// Config is what every Proposer of one node shares.
type Config struct {
	Log      Log
	State    State
	Observer Observer
	// Alive ends when the node has failed or closed.
	Alive context.Context
	// Wall is the clock that people are shown.
	Wall func() time.Time
	// MaxClaims and MaxStateBytes go in every entry.
	MaxClaims, MaxStateBytes int
	// Format, TokenFloor and HoldOff go in the entry that opens the term. Format
	// must not be above the cluster's, or that entry would switch the cluster.
	Format     int
	TokenFloor uint64
	HoldOff    time.Duration
}

// Proposer commits requests for one spell of leadership, on one cluster clock.
type Proposer struct {
	config Config
	term   uint64
	wake   chan struct{}
	// These bound the Redis jobs that have no outcome yet.
	redisJobs, redisBytes *share.Pool
	open                  atomic.Bool // the term's first entry has applied

	// Only Run writes these, and it writes began only before open is set.
	clock    clusterClock
	began    time.Time
	format   int    // the state's, and so that of each entry
	revision uint64 // of the last event published
	redis    redisQueue

	mu      sync.Mutex
	ended   bool
	queue   queue
	arrived []*redislog.Job       // not yet in redis
	parked  map[string][]*Request // by the id of a queued claim
	left    []string              // ids of claims that have lost a parked request
	watches map[string]map[*Request]struct{}
}

// New returns a Proposer for a Raft term. It queues requests until Run starts.
func New(config Config, term uint64) *Proposer {
	return &Proposer{
		config: config, term: term, format: max(config.Format, 1), wake: make(chan struct{}, 1),
		queue: newQueue(config.MaxStateBytes), parked: map[string][]*Request{}, watches: map[string]map[*Request]struct{}{},
		redisJobs: share.NewPool(maxRedisJobs), redisBytes: share.NewPool(maxRedisBytes),
	}
}

// IsOpen reports whether the term's first entry has applied. From then on, this
// node's state includes every entry that earlier leaders committed.
func (p *Proposer) IsOpen() bool { return p.open.Load() }

// Age returns the time since the term opened. Call it only if IsOpen.
func (p *Proposer) Age() time.Duration { return time.Since(p.began) }

// Run commits entries until ctx ends or an entry fails. It then fails every
// request that it holds, and all later ones.
func (p *Proposer) Run(ctx context.Context) {
	if err := p.openTerm(); err != nil {
		p.end(nil)
		return
	}
	for p.awaitWork(ctx) {
		var digest uint64
		p.config.State.Read(func(s *fsm.State) { p.format, digest = s.Format(), s.Digest() })
		next := p.take()
		// No other entry is in flight, so every node has this digest just before it
		// applies this entry.
		next.entry.Digest = digest
		// Invariant: the clock is read after the last command was taken, so a
		// lease never starts before its caller sent the request.
		if !next.entry.Open {
			next.entry.Time = p.clock.now()
			p.draftRedis(next)
		}
		out, err := p.commit(&next.entry)
		switch {
		case err == nil:
			p.deliver(next, &out)
			p.deliverRedis(next, &out)
			p.publishEvents()
		case errors.Is(err, errTransferring):
			p.putBack(next)
			clock.Sleep(ctx, transferPause)
		case errors.Is(err, outcome.ErrNotApplied):
			p.putBack(next)
			p.end(nil)
			return
		default:
			p.end(next)
			return
		}
	}
	p.end(nil)
}

// openTerm commits the term's first entry, and starts the clock.
//
// Invariant: the clock starts at the last entry's time, and only after the
// opening entry has applied. Cluster time therefore stands still between
// leaders, never runs ahead of real time, and expires no lease early.
func (p *Proposer) openTerm() error {
	if _, err := p.commit(new(p.openingEntry(p.format))); err != nil {
		return err
	}
	p.config.State.Read(func(s *fsm.State) { p.clock, p.revision = startClock(s.Now()), s.Revision() })
	p.began = time.Now()
	p.open.Store(true)
	return nil
}

func (p *Proposer) openingEntry(format int) fsm.Entry {
	return fsm.Entry{Open: true, Format: format, TokenFloor: p.config.TokenFloor, HoldOff: p.config.HoldOff}
}

// stamp gives an entry its term, its wall time and the leader's limits.
func (p *Proposer) stamp(entry *fsm.Entry) {
	entry.Term, entry.Wall = p.term, p.config.Wall().UnixMicro()
	entry.Budget, entry.MaxClaims = entryBudget, p.config.MaxClaims
	entry.MaxBytes, entry.KeyShare = p.config.MaxStateBytes, share.Ratio
}

// errTransferring says that an entry was not applied, and that this node may
// still lead once a leadership transfer has failed.
var errTransferring = errors.New("a leadership transfer is in progress")

// commit returns an entry's output once it has applied on this node. Its errors
// are errTransferring, outcome.ErrNotApplied and outcome.ErrUnknown.
func (p *Proposer) commit(entry *fsm.Entry) (fsm.Output, error) {
	p.stamp(entry)

	// Only a failed node gives up on an entry early. A closing node waits, since
	// hashicorp/raft never resolves the futures that it holds when it shuts down.
	ctx, cancel := context.WithTimeout(p.config.Alive, CommitTimeout)
	defer cancel()
	start := time.Now()
	future := p.config.Log.Apply(entry.Encode(), CommitTimeout)
	err := outcome.Await(ctx, future)
	if errors.Is(err, hraft.ErrLeadershipTransferInProgress) {
		return fsm.Output{}, errTransferring
	}
	if err != nil {
		return fsm.Output{}, outcome.Of(err)
	}
	out, ok := future.Response().(fsm.Output)
	switch {
	case !ok: // the state machine has stopped
		return out, outcome.ErrUnknown
	case out.Ignored:
		return out, outcome.ErrNotApplied
	}
	p.config.Observer.Committed(time.Since(start), &out)
	return out, nil
}
