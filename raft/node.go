package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/datadir"
)

const (
	entriesPerRPC   = 16
	maxTrailingLogs = 1024
)

var errClosed = errors.New("the node is closed")

// Node is one member of a cluster, or one on its way to being that.
type Node struct {
	config    Config
	log       *slog.Logger
	id        hraft.ServerID
	storage   *storage
	machine   *machine
	streams   *streams
	transport *transport
	raft      *hraft.Raft
	metrics   *metrics

	view     atomic.Pointer[View]
	caughtUp atomic.Pointer[View] // the latest view under which this node caught up
	removed  atomic.Bool          // the leader says that it is no member
	leaving  atomic.Bool
	recheck  chan struct{} // wakes belong
	changing sync.Mutex    // held for a change of members or leader

	// alive ends, with the cause, when the node fails or has closed.
	alive   context.Context
	die     context.CancelCauseFunc
	stop    context.CancelFunc // ends workers
	workers sync.WaitGroup
}

// Open starts a node on its data folder. It goes on to find or form its
// cluster in the background, once ServePeer can be reached.
func Open(config Config) (*Node, error) {
	n := &Node{config: config, log: config.Log, recheck: make(chan struct{}, 1), metrics: newMetrics(config.Metrics)}
	n.alive, n.die = context.WithCancelCause(context.Background())
	n.machine = &machine{fail: n.failFolder, state: fsm.New(), newEvent: make(chan struct{})}
	n.streams = newStreams(n)
	n.publish(&View{})
	if err := n.startRaft(); err != nil {
		// Raft hides why a snapshot could not be read.
		err = cmp.Or(n.Err(), n.folderError(err))
		if n.transport != nil {
			n.transport.Close()
		}
		if n.storage != nil {
			n.storage.close()
		}
		return nil, err
	}
	config.Metrics.MustRegister(stateCollector{n})

	var ctx context.Context
	ctx, n.stop = context.WithCancel(n.alive)
	for _, work := range []func(context.Context){n.trackLeader, n.detectLeaderTimeout, n.maintainMembership, n.monitorMembers, n.takeSnapshots, n.storage.watch} {
		n.workers.Go(func() { work(ctx) })
	}
	return n, nil
}

func (n *Node) startRaft() error {
	logger := newLogBridge(n.log)
	var err error
	if n.storage, err = openStorage(&n.config, n.metrics.diskWrite, n.failFolder, n.mayOverlap, logger); err != nil {
		return err
	}
	n.id, n.transport = n.storage.identity().ID, newTransport(n, logger)
	if n.raft, err = hraft.NewRaft(n.raftConfig(logger), n.machine, heartbeatingLogStore{n.storage.log, n}, n.storage.stable, n.storage.snapshots, n.transport); err != nil {
		return datadir.Damaged(err)
	}
	close(n.transport.started)
	return nil
}

func (n *Node) raftConfig(logger hclog.Logger) *hraft.Config {
	c := hraft.DefaultConfig()
	c.LocalID, c.Logger, c.NoLegacyTelemetry = n.id, logger, true
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = n.config.ElectionTimeout, n.config.ElectionTimeout, n.config.ElectionTimeout
	c.MaxAppendEntries = entriesPerRPC
	c.SnapshotThreshold = math.MaxUint64 // see takeSnapshots
	c.TrailingLogs = min(maxTrailingLogs, n.config.SnapshotEntries/4+1)
	c.ShutdownOnRemove = false
	return c
}

// fail stops the node from taking any further part. It is cut off before this
// returns, so it acknowledges nothing that it could not store.
func (n *Node) fail(err error) {
	n.die(err)
	n.streams.Close()
}

func (n *Node) failFolder(err error) { n.fail(n.folderError(err)) }

// folderError names the flag that leads to a fault in the data folder.
func (n *Node) folderError(err error) error {
	return fmt.Errorf("--data-dir %s: %w", n.config.DataDir, err)
}

// mayOverlap reports whether entries cannot commit without a follower's answer.
// Only Raft's main loop calls it, so the role and the members hold still.
func (n *Node) mayOverlap(entries []*hraft.Log) bool {
	<-n.transport.started
	return n.raft.State() == hraft.Leader &&
		!slices.ContainsFunc(entries, func(entry *hraft.Log) bool { return entry.Type != hraft.LogCommand }) &&
		slices.ContainsFunc(n.members(), func(m hraft.Server) bool { return m.Suffrage == hraft.Voter && m.ID != n.id })
}

// Done closes when the node has failed, or was closed.
func (n *Node) Done() <-chan struct{} { return n.alive.Done() }

// Err says why the node failed, or is nil.
func (n *Node) Err() error {
	if err := context.Cause(n.alive); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// Cluster returns the cluster's id, or "" before the node has one.
func (n *Node) Cluster() string { return n.storage.identity().Cluster }

// Leave readies the node to stop: it reports itself not ready and, if it
// leads, hands the lead to a live voter.
func (n *Node) Leave(ctx context.Context) {
	n.leaving.Store(true)
	if n.View().Local() && len(n.members()) > 1 {
		if err := n.MoveLeader(ctx, ""); err != nil {
			n.log.Warn("stopping without a hand-over", "error", err)
		}
	}
}

// Close stops the node, and frees its data folder.
func (n *Node) Close() error {
	n.stop()
	n.workers.Wait()
	n.fail(errClosed)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if n.storage.stalled() {
		cancel()
	}
	closed := make(chan error, 1)
	go func() { closed <- errors.Join(n.raft.Shutdown().Error(), n.storage.close()) }()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		return n.folderError(fmt.Errorf("cannot close it while a write hangs: %w", ctx.Err()))
	}
}

// closeTimeout leaves time for a large snapshot to be finished.
const closeTimeout = 30 * time.Second
