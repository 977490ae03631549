package service

import (
	"context"
	"crypto/rand"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft"
)

// fakeRedis commits each job at once, to the rig's real state.
type fakeRedis struct {
	rig   *rig
	front redislog.Front
	// submit and forward replace a commit on this node and on another.
	submit  func(*redislog.Job)
	forward func(*keyspace.Batch) ([]string, error)
	// lag is how far behind the state this node claims to be.
	lag        time.Duration
	catchingUp bool

	mu        sync.Mutex
	addresses map[string]string // of the members that answer
}

// simulateRedis is simulate for a cluster in format 2, on a node with a Redis front.
func simulateRedis(t *testing.T, leader string, test func(*testing.T, *rig)) {
	t.Helper()
	simulate(t, leader, func(t *testing.T, r *rig) {
		r.state.Apply(1, &fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1})
		r.redis.address = "n1:6379"
		test(t, r)
	})
}

func (n fakeNode) Redis() redislog.Node { return n.log }

func (f *fakeRedis) Attach(front redislog.Front) { f.front = front }
func (f *fakeRedis) Format() int                 { return f.rig.state.Format() }
func (f *fakeRedis) Now() time.Duration          { return f.rig.state.Now() - f.lag }

func (*fakeRedis) Members() []redislog.Member {
	return []redislog.Member{{Name: self}, {Name: "n2"}, {Name: "n3"}}
}

func (*fakeRedis) Dial(context.Context, redislog.Member) (net.Conn, error) { return nil, net.ErrClosed }

func (f *fakeRedis) Ask(_ context.Context, m redislog.Member) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if address, ok := f.addresses[m.Name]; ok {
		return address, nil
	}
	return "", net.ErrClosed
}

func (f *fakeRedis) answer(addresses map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addresses = addresses
}

func (f *fakeRedis) Submit(job *redislog.Job) {
	if f.submit != nil {
		f.submit(job)
		return
	}
	f.commit(job, 0)
	job.Work.Done(nil)
}

// commit applies an entry after some cluster time, with the job's effects if there is one.
func (f *fakeRedis) commit(job *redislog.Job, after time.Duration) {
	f.rig.stateMu.Lock()
	defer f.rig.stateMu.Unlock()
	state := f.rig.state
	entry := &fsm.Entry{Term: 1, Format: state.Format(), Time: state.Now() + after, Wall: time.Now().UnixMicro(), Budget: 1000, MaxClaims: 1000}
	if job != nil {
		job.Work.Draft(state.Draft(entry), 1)
	}
	logged, err := fsm.DecodeEntry(entry.Encode())
	if err != nil {
		f.rig.t.Fatal(err)
	}
	state.SkipWakeUps(!f.front.HasSubscribers())
	if out := state.Apply(1, logged); len(out.Published) > 0 {
		f.front.Published(out.Published)
	}
	close(f.rig.nextEvent)
	f.rig.nextEvent = make(chan struct{})
}

// onLeader runs a forwarded batch as the leader would.
func (r *rig) onLeader(batch *keyspace.Batch) (replies []string, err error) {
	r.RedisFromPeer("n1", r.caller.Secret, batch, func(got []string, refusal *api.Error) {
		if replies = got; refusal != nil {
			err = refusal
		}
	})
	return replies, err
}

func (f fakeForwarder) Redis(_ context.Context, _ Leader, _ *Caller, batch *keyspace.Batch) ([]string, error) {
	if f.log.forward == nil {
		return nil, raft.ErrNotApplied
	}
	return f.log.forward(batch)
}

func (fakeForwarder) ServeRedis(conn net.Conn, _ *Service) { conn.Close() }

// send runs commands on a new connection, and returns their replies in one line.
func (r *rig) send(commands ...[]string) (string, *api.Error) {
	replies, err := r.Redis(r.t.Context(), r.caller, &keyspace.Batch{Conn: rand.Text(), Seq: 1, Commands: commands})
	return strings.Join(strings.Fields(strings.Join(replies, "")), " "), err
}

// want fails unless the command's reply begins with a prefix.
func (r *rig) want(prefix string, command ...string) {
	r.t.Helper()
	if got, err := r.send(command); err != nil || !strings.HasPrefix(got, prefix) {
		r.t.Fatalf("%q got %q and %v, want %q", command, got, err, prefix)
	}
}

// published returns a message for each channel, whose text is the channel's name.
func published(channels ...string) (messages []keyspace.Message) {
	for _, channel := range channels {
		messages = append(messages, keyspace.Message{Channel: channel, Text: channel})
	}
	return messages
}
