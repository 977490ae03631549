package proposer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft/internal/outcome"
)

const commitTime = time.Millisecond

// leader is a running Proposer on a log whose entries each take commitTime.
type leader struct {
	*Proposer
	t *testing.T

	mu       sync.Mutex
	state    *fsm.State
	failures []error // for the coming entries
}

func lead(t *testing.T, test func(*testing.T, *leader)) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{t: t, state: fsm.New()}
		l.Proposer = New(Config{Log: l, State: l, Observer: l, Alive: context.Background(), Wall: time.Now, MaxClaims: 10_000, Format: 2}, 1)
		ended := make(chan struct{})
		t.Cleanup(func() { <-ended })
		go func() {
			defer close(ended)
			l.Run(t.Context())
		}()
		time.Sleep(2 * commitTime)
		test(t, l)
	})
}

func (*leader) Committed(time.Duration, *fsm.Output) {}
func (*leader) Event(*api.Event)                     {}

func (l *leader) Read(read func(*fsm.State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	read(l.state)
}

type future struct {
	hraft.ApplyFuture
	out fsm.Output
	err error
}

func (f future) Error() error  { return f.err }
func (f future) Response() any { return f.out }

func (l *leader) Apply(data []byte, _ time.Duration) hraft.ApplyFuture {
	time.Sleep(commitTime)
	l.mu.Lock()
	defer l.mu.Unlock()
	entry, err := fsm.DecodeEntry(data)
	if err != nil {
		l.t.Errorf("the log got an entry that would stop every node: %v", err)
	} else if len(l.failures) > 0 {
		err, l.failures = l.failures[0], l.failures[1:]
	}
	if err != nil {
		return future{err: err}
	}
	return future{out: l.state.Apply(1, entry)}
}

func (l *leader) failNext(err error) {
	l.Read(func(*fsm.State) { l.failures = append(l.failures, err) })
}

func (l *leader) holds(name string) (held bool) {
	l.Read(func(s *fsm.State) { held = len(s.Lock(name).Holders) > 0 })
	return held
}

// put is a job that creates a key, which is named after its connection.
type put struct {
	redislog.Job
	cost   float64
	during func() // is called within the command
	drafts int
	doneAt time.Time
	done   chan error
}

func (l *leader) put(w *put) *put {
	w.Work, w.done = w, make(chan error, 1)
	l.SubmitRedis(&w.Job)
	return w
}

func job(key, conn, script string) redislog.Job {
	return redislog.Job{Key: key, Conn: conn, Script: script}
}

func (w *put) Draft(d keyspace.EntryDraft, _ float64) float64 {
	w.drafts++
	_, _ = d.Once(keyspace.Caller{Key: w.Key}, &keyspace.Batch{Conn: w.Conn, Seq: 1}, func() []string {
		return []string{fmt.Sprint(d.Atomically(func() error {
			err := d.Put(keyspace.Key{Name: w.Conn}, keyspace.Value{Kind: keyspace.String, Items: []string{"v"}}, time.Second)
			if w.during != nil {
				w.during()
			}
			return err
		}))}
	})
	return w.cost
}

func (w *put) Done(err error) {
	w.doneAt = time.Now()
	w.done <- err
}

func TestARedisJobEndsWithItsEntry(t *testing.T) {
	for _, c := range []struct {
		name          string
		failure, want error
		drafts        int
	}{
		{"it commits", nil, nil, 1},
		{"a transfer fails", hraft.ErrLeadershipTransferInProgress, nil, 2},
		{"the node was deposed", hraft.ErrNotLeader, outcome.ErrNotApplied, 1},
		{"the lead is lost on the way", hraft.ErrLeadershipLost, outcome.ErrUnknown, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			lead(t, func(t *testing.T, l *leader) {
				l.failNext(c.failure)
				first := l.put(&put{Job: job("", "first", "")})
				if synctest.Wait(); len(first.done) > 0 {
					t.Fatal("the job ended before its entry")
				}
				queued := l.put(&put{Job: job("", "queued", "")})
				if err := <-first.done; !errors.Is(err, c.want) || first.drafts != c.drafts || l.holds("first") != (err == nil) {
					t.Fatalf("got %v after %d drafts", err, first.drafts)
				}
				if err := <-queued.done; (c.want == nil) != (err == nil) || errors.Is(err, outcome.ErrUnknown) {
					t.Fatalf("the job that was only queued got %v", err)
				}
			})
		})
	}
}

func TestARedisJobNeverRunsAtATimeBeforeItArrived(t *testing.T) {
	lead(t, func(t *testing.T, l *leader) {
		var late *put
		early := l.put(&put{Job: job("", "early", ""), during: func() { late = l.put(&put{Job: job("", "late", "")}) }})
		time.Sleep(3 * commitTime)
		synctest.Wait()
		if err := errors.Join(<-early.done, <-late.done); err != nil || late.doneAt.Sub(early.doneAt) != commitTime {
			t.Fatal("a job joined an entry whose time had been read")
		}
	})
}

func TestAPanicFailsOnlyItsOwnRedisJob(t *testing.T) {
	lead(t, func(t *testing.T, l *leader) {
		l.put(&put{Job: job("", "in flight", "")})
		synctest.Wait()
		before := l.put(&put{Job: job("", "before", "")})
		faulty := l.put(&put{Job: job("", "faulty", ""), during: func() { panic("planted") }})
		after := l.put(&put{Job: job("", "after", "")})
		if err := <-faulty.done; !errors.Is(err, redislog.ErrPanicked) {
			t.Fatalf("got %v", err)
		}
		if err := errors.Join(<-before.done, <-after.done); err != nil || !l.holds("before") || !l.holds("after") || l.holds("faulty") {
			t.Fatalf("the others got %v, or the state is wrong", err)
		}
	})
}

func TestAFloodOfHeavyScriptsDelaysNoRenewal(t *testing.T) {
	for _, c := range []struct {
		name   string
		flood  func(i int) redislog.Job
		victim string
	}{
		{"of another key", func(i int) redislog.Job { return job("flood", fmt.Sprint("f", i), fmt.Sprint(i)) }, "shop"},
		{"of one script, with keys off", func(i int) redislog.Job { return job("", fmt.Sprint("f", i), "loop") }, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			lead(t, func(t *testing.T, l *leader) {
				var last *put
				for i := range 100 {
					last = l.put(&put{Job: c.flood(i), cost: 1})
				}
				time.Sleep(10*commitTime + commitTime/2)
				began, renewals := time.Now(), []*put{}
				for i := range 500 {
					renewals = append(renewals, l.put(&put{Job: job(c.victim, fmt.Sprint("r", i), "renew"), cost: 0.001}))
				}
				native := &call{done: make(chan *call, 1)}
				native.Command, native.Receiver = &fsm.Command{Op: fsm.OpRenew, ID: "0123456789abcdef"}, native
				l.Submit(slices.Values([]*Request{&native.Request}))
				if <-native.done; time.Since(began) > 2*commitTime {
					t.Errorf("a native renewal took %v", time.Since(began))
				}
				for _, w := range renewals {
					if err := <-w.done; err != nil || time.Since(began) > 4*commitTime {
						t.Fatalf("a renewal got %v after %v", err, time.Since(began))
					}
				}
				if err := <-last.done; err != nil || time.Since(began) < 85*commitTime {
					t.Fatalf("the flood ended with %v after %v: each of its scripts needs an entry", err, time.Since(began))
				}
			})
		})
	}
}

func TestQueuedRedisBytesAreSharedAmongKeys(t *testing.T) {
	lead(t, func(t *testing.T, l *leader) {
		large := func(key, conn string) *put {
			return l.put(&put{Job: redislog.Job{Key: key, Conn: conn, Bytes: maxRedisBytes / 16}})
		}
		var last *put
		for i := range 15 {
			last = large("flood", fmt.Sprint(i))
		}
		other := large("shop", "other")
		if refused, err := <-last.done, <-other.done; !errors.Is(refused, ErrOverloaded) || err != nil {
			t.Fatalf("the flood got %v, and the other key %v", refused, err)
		}
		if time.Sleep(2 * commitTime); l.redisBytes.Used()+l.QueueLength() != 0 {
			t.Fatal("finished jobs still count")
		}
	})
}
