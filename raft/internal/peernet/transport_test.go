package peernet

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

type soundDisk struct{}

func (soundDisk) Stalled() bool         { return false }
func (soundDisk) SyncedTo(uint64) error { return nil }

// retries is a leader that wants a failed call retried so many times.
type retries struct{ left int }

func (r *retries) Replicates(uint64, hraft.ServerAddress) bool {
	r.left--
	return r.left >= 0
}

func newTransport(t *testing.T, host testHost, role Role) *Transport {
	transport := NewTransport(newNetwork(t, host, "s"), soundDisk{}, role, hclog.NewNullLogger())
	t.Cleanup(func() { transport.Close() })
	return transport
}

// follower answers calls, and keeps what it was sent.
type follower struct {
	*Transport
	formats   chan int // of the entries
	snapshots atomic.Int32
}

// startFollower starts a follower whose log is empty until it gets a snapshot.
func startFollower(t *testing.T, maxFormat int) *follower {
	f := &follower{Transport: newTransport(t, testHost{"f/id", 1, maxFormat}, nil), formats: make(chan int, 100)}
	go func() {
		for {
			select {
			case <-t.Context().Done():
				return
			case rpc := <-f.Consumer():
				f.answer(rpc)
			}
		}
	}()
	return f
}

func (f *follower) answer(rpc hraft.RPC) {
	switch req := rpc.Command.(type) {
	case *hraft.AppendEntriesRequest:
		if len(req.Entries) > 0 {
			f.formats <- highestFormat(req.Entries)
		}
		rpc.Respond(&hraft.AppendEntriesResponse{Term: req.Term, Success: req.PrevLogEntry == 0 || f.snapshots.Load() > 0}, nil)
	case *hraft.InstallSnapshotRequest:
		_, _ = io.Copy(io.Discard, rpc.Reader)
		f.snapshots.Add(1)
		rpc.Respond(new(hraft.InstallSnapshotResponse), errors.New("the answer is lost"))
	}
}

func TestNodeThatGoesBackIsNotSentTheSwitch(t *testing.T) {
	var running atomic.Pointer[follower]
	address := nodeid.Address("f/id", serve(t, func() *Network { return running.Load().network }))
	role := new(retries)
	leader := newTransport(t, testHost{"leader/id", 1, 2}, role)
	send := func(format byte) error {
		role.left = 2
		req := &hraft.AppendEntriesRequest{Term: 1, Entries: []*hraft.Log{{Index: 1, Type: hraft.LogCommand, Data: []byte{format}}}}
		return leader.AppendEntries("f/id", address, req, new(hraft.AppendEntriesResponse))
	}
	restart := func(maxFormat int) *follower {
		f := startFollower(t, maxFormat)
		if old := running.Swap(f); old != nil {
			old.Close()
		}
		return f
	}

	restart(2)
	must.Do(t, send(1))
	older := restart(0) // the leader has not heard of this when it sends the switch
	for _, via := range []string{"a new connection", "a pooled connection"} {
		if err := send(2); err == nil || !strings.Contains(err.Error(), "reads only format 1") {
			t.Fatalf("on %s, the switch gave %v", via, err)
		}
		must.Do(t, send(1)) // as if the switch had been overwritten
		if format := <-older.formats; format != 1 {
			t.Fatalf("on %s, the older release was sent format %d", via, format)
		}
	}
	newer := restart(2)
	must.Do(t, send(2))
	if format := <-newer.formats; format != 2 {
		t.Fatalf("the newer release was sent format %d", format)
	}
}

func TestSnapshotThatArrivedIsNotSentAgain(t *testing.T) {
	f := startFollower(t, 1)
	address := nodeid.Address("f/id", serve(t, func() *Network { return f.network }))
	leader := newTransport(t, testHost{"leader/id", 1, 1}, new(retries))
	var resp hraft.InstallSnapshotResponse
	install := func() error {
		req := &hraft.InstallSnapshotRequest{Term: 1, LastLogIndex: 50, LastLogTerm: 1, Size: 5}
		return leader.InstallSnapshot("f/id", address, req, &resp, strings.NewReader("state"))
	}
	if err := install(); err == nil {
		t.Fatal("the first answer was not lost")
	}
	if err := install(); err != nil || !resp.Success || f.snapshots.Load() != 1 {
		t.Fatalf("after %d snapshots, success is %t (error %v)", f.snapshots.Load(), resp.Success, err)
	}
}

func TestPipelineIsRefused(t *testing.T) {
	f := startFollower(t, 1)
	address := nodeid.Address("f/id", serve(t, func() *Network { return f.network }))
	var leader hraft.Transport = newTransport(t, testHost{"leader/id", 1, 1}, nil)
	if _, err := leader.AppendEntriesPipeline("f/id", address); !errors.Is(err, hraft.ErrPipelineReplicationNotSupported) {
		t.Fatalf("got %v", err)
	}
}
