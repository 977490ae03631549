package service

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft"
)

const (
	self    = "n1"
	claimID = "0123456789abcdef"
)

// rig is a service whose node and forwarder do what a test's functions say.
type rig struct {
	*Service
	t      *testing.T
	caller *Caller

	submit  func(*raft.Request)
	forward func(ctx context.Context, to Leader, calls []api.Call, answers Sink) error
	// members stands for both a local change and a forwarded task.
	members func(to string, task MemberTask) (*api.Cluster, error)

	log *fakeRedis

	stateMu   sync.RWMutex // held while log changes state
	nextEvent chan struct{}

	mu        sync.Mutex
	state     *fsm.State
	leader    Leader
	endTerm   context.CancelFunc
	abandoned []*raft.Request
}

// simulate runs a test in simulated time, with the named leader or none.
func simulate(t *testing.T, leader string, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, state: fsm.New(), caller: &Caller{Address: "192.0.2.1:5000", key: anonymousAdmin}, endTerm: func() {}}
		r.log, r.nextEvent = &fakeRedis{rig: r}, make(chan struct{})
		r.Service = New(Config{Node: fakeNode{r}, Forwarder: fakeForwarder{r}, MaxWaits: 2, Metrics: prometheus.NewRegistry()})
		r.elect(leader)
		test(t, r)
	})
}

func (r *rig) elect(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endTerm()
	r.leader = Leader{Peer: raft.Peer{Name: name}, Local: name == self}
	r.leader.Current, r.endTerm = context.WithCancel(context.Background())
}

func (r *rig) electAfter(d time.Duration, name string) { time.AfterFunc(d, func() { r.elect(name) }) }

func (r *rig) call(c api.Call) *api.Answer { return r.ExecuteOne(r.t.Context(), r.caller, c) }

func acquire(waitMs int64) api.Call {
	return api.Call{Acquire: &api.AcquireRequest{Lock: "a", WaitMs: waitMs}}
}

func release() api.Call { return api.Call{Release: &api.IDRequest{ID: claimID}} }

func succeed(req *raft.Request) {
	req.Result, req.Lease = fsm.Result{Token: 7}, 10*time.Second
	req.Done <- req
}

func failWith(err error) func(*raft.Request) {
	return func(req *raft.Request) {
		req.Err = err
		req.Done <- req
	}
}

func wantCode(t *testing.T, err *api.Error, code api.Code) {
	t.Helper()
	if err == nil && code != "" || err != nil && err.Code != code {
		t.Fatalf("got %v, want %q", err, code)
	}
}

// answers is a Sink that keeps what it was given, and when it was flushed.
type answers struct {
	added   []*api.Answer
	flushed map[int]time.Time // by index
}

func (s *answers) Add(a *api.Answer) { s.added = append(s.added, a) }
func (s *answers) Acknowledge()      { s.Flush() }

func (s *answers) Flush() {
	if s.flushed == nil {
		s.flushed = map[int]time.Time{}
	}
	for _, a := range s.added[len(s.flushed):] {
		s.flushed[a.Index] = time.Now()
	}
}

type fakeNode struct{ *rig }

func (fakeNode) Name() string                                       { return self }
func (n fakeNode) Ready() bool                                      { return n.Leader().Name != "" && !n.log.catchingUp }
func (fakeNode) Watch(*raft.Request, string, uint64, time.Duration) {}
func (n fakeNode) Abandon(req *raft.Request)                        { n.abandoned = append(n.abandoned, req) }
func (n fakeNode) Health() (*api.Cluster, error)                    { return n.members(self, MemberTask{}) }

func (n fakeNode) Leader() Leader {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leader
}

func (n fakeNode) Submit(requests []*raft.Request) {
	for _, req := range requests {
		n.submit(req)
	}
}

func (n fakeNode) Read(view func(*fsm.State)) <-chan struct{} {
	n.stateMu.RLock()
	defer n.stateMu.RUnlock()
	view(n.state)
	return n.nextEvent
}

func (n fakeNode) change(op MemberOp, name string) error {
	_, err := n.members(self, MemberTask{op, api.MemberRequest{Name: name}})
	return err
}

func (n fakeNode) AddMember(_ context.Context, p raft.Peer) error { return n.change(AddMember, p.Name) }
func (n fakeNode) RemoveMember(_ context.Context, name string) error {
	return n.change(RemoveMember, name)
}

func (n fakeNode) MoveLeader(_ context.Context, name string) error {
	return n.change(TransferLeadership, name)
}

type fakeForwarder struct{ *rig }

func (f fakeForwarder) Calls(ctx context.Context, to Leader, _ *Caller, calls []api.Call, answers Sink) error {
	return f.forward(ctx, to, calls, answers)
}

func (f fakeForwarder) Members(_ context.Context, to Leader, _ *Caller, task MemberTask) (*api.Cluster, error) {
	return f.members(to.Name, task)
}
