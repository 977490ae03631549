package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/outcome"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

// closeTimeout leaves time for a large snapshot to be finished.
const closeTimeout = 30 * time.Second

var errClosed = errors.New("the node is closed")

// Node is one member of a cluster, or one on its way to being that.
type Node struct {
	config    Config
	metrics   *metrics
	storage   *storage
	machine   *machine
	network   *peernet.Network
	transport *peernet.Transport
	raft      *consensus
	leader    *leaderTracker
	members   *memberManager
	joiner    *joiner

	// alive ends, with the cause, when the node fails or has closed.
	alive   context.Context
	die     context.CancelCauseFunc
	stop    context.CancelFunc // ends workers
	workers sync.WaitGroup
}

// Open starts a node on its data folder. It goes on to find or form its
// cluster in the background, once ServePeer can be reached.
func Open(config Config) (*Node, error) {
	n := &Node{config: config, metrics: newMetrics(config.Metrics), raft: &consensus{started: make(chan struct{})}}
	n.alive, n.die = context.WithCancelCause(context.Background())
	logger := newLogBridge(config.Log)
	var err error
	if n.storage, err = openStorage(&n.config, n.metrics.diskWrite, n.failFolder, n.raft.mayOverlap, logger); err != nil {
		return nil, cmp.Or(n.Err(), n.folderError(err))
	}
	n.raft.id = n.storage.identity().ID
	n.wire(logger)

	heartbeats := heartbeatResponder{n.transport, n.raft, n.storage}
	log, stable := heartbeatingLogStore{n.storage.log, heartbeats}, heartbeatingStableStore{n.storage.stable, heartbeats}
	err = n.storage.startRaft(func() (err error) {
		n.raft.Raft, err = hraft.NewRaft(raftConfig(&config, n.raft.id, logger), n.machine, log, stable, n.storage.snapshots, n.transport)
		return err
	})
	if err != nil {
		// Raft hides why a snapshot could not be read, but the machine has reported it.
		err = cmp.Or(n.Err(), n.folderError(datadir.Damaged(err)))
		n.transport.Close()
		_ = n.storage.close() // err is the cause
		return nil, err
	}
	close(n.raft.started)
	config.Metrics.MustRegister(stateCollector{n})
	n.startWorkers()
	return n, nil
}

// wire connects the node's parts. None of them runs yet.
func (n *Node) wire(logger hclog.Logger) {
	c := &n.config
	n.machine = newMachine(n.failFolder, mismatchReporter(c.Log, n.metrics.mismatches))
	n.leader = newLeaderTracker(n.raft, n.storage, n.newProposer, n.metrics.leaderChanges, c.Log)
	n.joiner = &joiner{config: c, raft: n.raft, storage: n.storage, machine: n.machine, leader: n.leader, fail: n.fail, failFolder: n.failFolder}
	n.network = peernet.New(n.alive, n.raft.id, peernet.Config{Peers: c.peers(), Dial: c.dial, Secrets: c.secrets, MaxFormat: fsm.MaxFormat, Host: n.joiner})
	n.transport = peernet.NewTransport(n.network, transportDisk{n.storage}, n.raft, logger)
	n.members = &memberManager{
		config: c, raft: n.raft, storage: n.storage, leader: n.leader, peers: n.network,
		contact: n.transport.Contact, format: n.joiner.Format, ready: n.joiner.ready,
	}
	n.joiner.peers, n.joiner.members = n.network, n.members
}

func (n *Node) startWorkers() {
	var ctx context.Context
	ctx, n.stop = context.WithCancel(n.alive)
	n.workers.Go(func() { n.leader.trackLeader(ctx) })
	n.workers.Go(func() { runElectionTimer(ctx, n.raft.Raft, n.config.ElectionTimeout) })
	n.workers.Go(func() { n.joiner.maintainMembership(ctx) })
	n.workers.Go(func() { n.members.monitorMembers(ctx) })
	n.workers.Go(func() { n.machine.takeSnapshots(ctx, n.raft.Raft, n.config.SnapshotEntries, n.metrics.snapshots) })
	n.workers.Go(func() { n.members.upgradeFormat(ctx) })
	n.workers.Go(func() { migrateFolder(ctx, n.machine, n.storage, n.config.Log, n.leader.wakeJoiner) })
	n.workers.Go(func() { n.storage.watch(ctx) })
	n.workers.Go(func() { n.storage.repairSnapshots(ctx, func() error { return outcome.Await(ctx, n.raft.Snapshot()) }) })
}

func (n *Node) newProposer(term uint64) *proposer.Proposer {
	id := n.storage.identity()
	return proposer.New(proposer.Config{
		Log: n.raft, State: n.machine, Observer: n.metrics, Alive: n.alive, Wall: n.config.Wall,
		MaxClaims: n.config.MaxClaims, MaxStateBytes: n.config.MaxStateBytes,
		Format: n.Format(), TokenFloor: max(id.TokenFloor, n.config.TokenFloor), HoldOff: id.HoldOff,
	}, term)
}

// transportDisk is storage as a peernet.Disk.
type transportDisk struct{ storage *storage }

func (d transportDisk) Stalled() bool               { return d.storage.stalled() }
func (d transportDisk) SyncedTo(index uint64) error { return d.storage.syncedTo(index) }

// fail stops the node from taking any further part.
//
// Invariant: the node is cut off from its peers before this returns, so it
// acknowledges nothing that it could not store.
func (n *Node) fail(err error) {
	n.die(err)
	if n.network != nil { // nil while the folder is being opened
		n.network.Close()
	}
}

func (n *Node) failFolder(err error) { n.fail(n.folderError(err)) }

// folderError names the flag that leads to a fault in the data folder.
func (n *Node) folderError(err error) error {
	if errors.Is(err, disk.ErrDamaged) && len(n.config.Peers) == 1 {
		err = fmt.Errorf("%w. But --peers lists no other node, so this one would start a new cluster, and grant locks that are still held: "+
			"see \"After losing a majority\" in docs/operations.md", err)
	}
	return fmt.Errorf("--data-dir %s: %w", n.config.DataDir, err)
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

// Leave readies the node to stop: it reports itself not ready and, if it
// leads, transfers leadership to a voter that responds.
func (n *Node) Leave(ctx context.Context) {
	n.joiner.leaving.Store(true)
	if n.View().Local() && len(n.raft.members()) > 1 {
		if err := n.MoveLeader(ctx, ""); err != nil {
			n.config.Log.Warn("stopping without a leadership transfer", "error", err)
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
