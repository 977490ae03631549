package raft

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// openOwnPeer returns a node, and the address at which its own transport
// reaches it as it would a peer.
func openOwnPeer(t *testing.T, config Config) (*Node, hraft.ServerAddress) {
	n := awaitReady(t, open(t, config))
	return n, nodeid.Address(n.raft.id, listen(t, n).Address)
}

func TestVotesReachAPeerThatRestarted(t *testing.T) {
	config, dialed := testConfig(t.TempDir()), make(chan net.Conn, 100)
	dial := config.Dial
	config.Dial = func(ctx context.Context, to Peer) (net.Conn, error) {
		conn, err := dial(ctx, to)
		if err == nil {
			dialed <- conn
		}
		return conn, err
	}
	n, at := openOwnPeer(t, config)
	header := hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax}
	for name, call := range map[string]func() error{
		"pre-vote": func() error {
			return n.transport.RequestPreVote(n.raft.id, at, &hraft.RequestPreVoteRequest{RPCHeader: header}, new(hraft.RequestPreVoteResponse))
		},
		"vote": func() error {
			return n.transport.RequestVote(n.raft.id, at, &hraft.RequestVoteRequest{RPCHeader: header}, new(hraft.RequestVoteResponse))
		},
	} {
		if err := call(); err != nil {
			t.Fatal(err)
		}
		for len(dialed) > 0 {
			(<-dialed).Close() // the pool does not hear of it
		}
		if err := call(); err != nil {
			t.Errorf("the %s was lost on a dead connection: %v", name, err)
		}
	}
}

func TestFirstEntriesAfterASnapshotCanBeSentAgain(t *testing.T) {
	n, at := openOwnPeer(t, testConfig(t.TempDir()))
	const term, index = 100, 50
	header := hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax}
	data := bytes.NewBuffer(binary.LittleEndian.AppendUint64(nil, index))
	_, err := fsm.New().Snapshot().WriteTo(data)
	if err == nil {
		err = n.transport.InstallSnapshot(n.raft.id, at, &hraft.InstallSnapshotRequest{
			RPCHeader: header, SnapshotVersion: hraft.SnapshotVersionMax, Term: term, LastLogIndex: index, LastLogTerm: term,
			Size: int64(data.Len()), Configuration: hraft.EncodeConfiguration(hraft.Configuration{}),
		}, new(hraft.InstallSnapshotResponse), data)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name          string
		entries, term uint64
		taken         bool
	}{
		{"the first call", 2, term, true},
		{"the same again", 2, term, true},
		{"the same and more", 3, term, true},
		{"other entries", 4, term + 1, false},
	} {
		req := &hraft.AppendEntriesRequest{RPCHeader: header, Term: c.term, PrevLogEntry: index, PrevLogTerm: term}
		for i := range c.entries {
			req.Entries = append(req.Entries, &hraft.Log{Index: index + 1 + i, Term: c.term, Type: hraft.LogNoop})
		}
		var resp hraft.AppendEntriesResponse
		if err := n.transport.AppendEntries(n.raft.id, at, req, &resp); err != nil || resp.Success != c.taken {
			t.Fatalf("%s: taken is %t (error %v)", c.name, resp.Success, err)
		}
	}
	if last := n.raft.LastIndex(); last != index+3 {
		t.Fatalf("the log ends at %d", last)
	}
}

func TestNodeOutlivesALeaderThatStopsInMidSnapshot(t *testing.T) {
	t.Parallel()
	n, at := openOwnPeer(t, testConfig(t.TempDir()))
	stall, silent := io.Pipe()
	defer silent.Close()
	req := &hraft.InstallSnapshotRequest{
		RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax}, SnapshotVersion: hraft.SnapshotVersionMax,
		Term: 100, Size: 1 << 30, Configuration: hraft.EncodeConfiguration(hraft.Configuration{}),
	}
	go func() {
		data := io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), stall)
		_ = n.transport.InstallSnapshot(n.raft.id, at, req, new(hraft.InstallSnapshotResponse), data)
	}()
	testcluster.Eventually(t, "an election after the snapshot's term", func(context.Context) error {
		if term := n.raft.CurrentTerm(); term <= req.Term {
			return fmt.Errorf("the term is %d", term)
		}
		return nil
	})
}

// narrowPath passes heartbeats but no entry that holds marker, as a link with
// too small an MTU would.
type narrowPath struct {
	net.Conn
	marker []byte
}

func (p narrowPath) Write(data []byte) (int, error) {
	if bytes.Contains(data, p.marker) {
		return 0, errors.New("too large for the path")
	}
	return p.Conn.Write(data)
}

func TestHandOverToANodeThatTakesNoEntriesStopsNothing(t *testing.T) {
	t.Parallel()
	const marker = "a-lock-that-never-reaches-n3"
	nodes := openCluster(t, 3, func(i int, config *Config) {
		if i == 2 {
			config.ElectionTimeout = time.Hour // so it never leads
		}
		dial := config.Dial
		config.Dial = func(ctx context.Context, to Peer) (net.Conn, error) {
			conn, err := dial(ctx, to)
			if err != nil || to.Name != "n3" {
				return conn, err
			}
			return narrowPath{conn, []byte(marker)}, nil
		}
	})
	testcluster.Eventually(t, "the hand-over to be refused", func(ctx context.Context) error {
		leader, done := commitOne(t, nodes...), make(chan *Request, 1)
		leader.Submit([]*Request{{Command: acquire("claim", marker), Done: done}})
		if req := <-done; req.Err != nil {
			return req.Err
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if got := fmt.Sprint(leader.MoveLeader(ctx, "n3")); !strings.Contains(got, "take the lead") {
			return errors.New(got)
		}
		return nil
	})
	commitOne(t, nodes[:2]...)
}

// Dial stands for DNS: the name in Peers stays, and leads to another socket.
func TestPeerIsFoundAfterItsNameResolvesElsewhere(t *testing.T) {
	t.Parallel()
	var records sync.Map // by node name
	var configs []Config
	nodes := openCluster(t, 3, func(_ int, config *Config) {
		dial := config.Dial
		config.Dial = func(ctx context.Context, to Peer) (net.Conn, error) {
			if address, ok := records.Load(to.Name); ok {
				to.Address = address.(string)
			}
			return dial(ctx, to)
		}
		configs = append(configs, *config)
	})
	must.Do(t, nodes[2].Close())
	configs[2].Metrics = prometheus.NewRegistry()
	moved := open(t, configs[2])
	records.Store(moved.Name(), listen(t, moved).Address)
	awaitReady(t, moved)
}
