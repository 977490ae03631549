package raft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// openCluster returns ready nodes, named n1, n2 and so on. each may change a
// node's Config before it starts.
func openCluster(t *testing.T, count int, each func(i int, config *Config)) []*Node {
	t.Helper()
	var servers []*httptest.Server
	var peers []Peer
	for i := range count {
		server := httptest.NewUnstartedServer(nil)
		t.Cleanup(server.Close)
		servers, peers = append(servers, server), append(peers, Peer{Name: fmt.Sprint("n", i+1), Address: server.Listener.Addr().String()})
	}
	var nodes []*Node
	for i, server := range servers {
		config := testConfig(t.TempDir())
		config.Name, config.Peers, config.ElectionTimeout = peers[i].Name, peers, 10*config.ElectionTimeout
		each(i, &config)
		n := open(t, config)
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = n.ServePeer(w, r) })
		server.Start()
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		awaitReady(t, n)
	}
	return nodes
}

// hangingDisk holds up one node's writes until it is mended.
type hangingDisk struct {
	of      atomic.Value  // the node's name
	hanging chan struct{} // closes at the first such write
	since   atomic.Pointer[time.Time]
	mend    func()
}

func openClusterWithHangingDisk(t *testing.T, count int) ([]*Node, *hangingDisk) {
	t.Helper()
	mended, mend := context.WithCancel(t.Context()) // ends before the nodes are closed
	disk := &hangingDisk{hanging: make(chan struct{}), mend: mend}
	return openCluster(t, count, func(_ int, config *Config) {
		name := config.Name
		config.ElectionTimeout = time.Second // the lead must not move
		config.DiskFault = func() error {
			if disk.of.Load() == name {
				if disk.since.CompareAndSwap(nil, new(time.Now())) {
					close(disk.hanging)
				}
				<-mended.Done()
			}
			return nil
		}
	}), disk
}

// commitOne returns the leader, once it has committed one more entry.
func commitOne(t *testing.T, nodes ...*Node) (leader *Node) {
	t.Helper()
	testcluster.Eventually(t, "a commit", func(ctx context.Context) error {
		for _, leader = range nodes {
			done := make(chan *Request, 1)
			leader.Submit([]*Request{{Done: done}})
			select {
			case req := <-done:
				if req.Err == nil {
					return nil
				}
			case <-ctx.Done():
			}
		}
		return errors.New("no node commits")
	})
	return leader
}

// submit returns a command's request once it is done.
func submit(n *Node, cmd fsm.Command) *Request {
	done := make(chan *Request, 1)
	n.Submit([]*Request{{Command: cmd, Done: done}})
	return <-done
}

func acquire(id, lock string) fsm.Command {
	return fsm.Command{Op: fsm.OpAcquire, ID: id, Locks: []string{lock}, TTL: time.Minute, Wait: time.Hour}
}

// logLines passes on the lines of a log, as far as there is room.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestLoneNodeThatGainsMembersWarnsOfItsPeers(t *testing.T) {
	t.Parallel()
	lines := make(logLines, 100)
	openCluster(t, 2, func(i int, config *Config) {
		if i == 0 {
			config.Peers, config.Log = config.Peers[:1], slog.New(slog.NewTextHandler(lines, nil))
		}
	})
	for patience := time.After(testcluster.Patience); ; {
		select {
		case line := <-lines:
			if strings.Contains(line, "WARN") && strings.Contains(line, "second cluster") {
				return
			}
		case <-patience:
			t.Fatal("there was no warning")
		}
	}
}
