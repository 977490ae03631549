package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/share"
	"github.com/picketlock/picket/raft"
)

// follower is a Client whose every connection to the leader is a pipe to serve.
type follower struct {
	Identity
	redislog.Node
	serve  func(net.Conn) // nil if the leader cannot be reached
	client *Client
	leader service.Leader
}

func newFollower(term context.Context, serve func(net.Conn)) *follower {
	f := &follower{serve: serve, leader: service.Leader{Current: term}}
	f.client = New(f, nil, false)
	return f
}

func (f *follower) Redis() redislog.Node { return f }

func (f *follower) Dial(context.Context, redislog.Member) (net.Conn, error) {
	if f.serve == nil {
		return nil, net.ErrClosed
	}
	ours, theirs := net.Pipe()
	go f.serve(theirs)
	return ours, nil
}

func (f *follower) echo(ctx context.Context, text string) ([]string, error) {
	return f.client.Redis(ctx, f.leader, &service.Caller{Secret: "secret"}, &keyspace.Batch{Commands: [][]string{{"ECHO", text}}})
}

// leader answers each request with its secret and its argument, after a delay.
func leader(delay func() time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		s := newStream[redisReply, redisRequest]()
		s.run(context.Background(), conn, func(req *redisRequest) {
			if req.ID != 0 {
				time.AfterFunc(delay(), func() { s.send(redisReply{ID: req.ID, Replies: []string{req.Secret, req.Batch.Commands[0][1]}}) })
			}
		})
	}
}

func TestAForwardedReplyReachesOnlyItsOwnCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Replies overtake each other, callers give up, and connections break.
		f := newFollower(t.Context(), func(conn net.Conn) {
			random := rand.New(rand.NewPCG(1, 2))
			time.AfterFunc(70*time.Millisecond, func() { conn.Close() })
			leader(func() time.Duration { return time.Duration(random.IntN(20)) * time.Millisecond })(conn)
		})
		var callers sync.WaitGroup
		for caller := range 50 {
			callers.Go(func() {
				answered := 0
				for i := range 40 {
					ctx, cancel := context.WithTimeout(t.Context(), 15*time.Millisecond)
					text := fmt.Sprintf("\xff\x00\r\n%d/%d", caller, i)
					replies, err := f.echo(ctx, text)
					if cancel(); err != nil {
						continue
					}
					if answered++; len(replies) != 2 || replies[0] != "secret" || replies[1] != text {
						t.Errorf("%q got %q", text, replies)
					}
				}
				if answered == 0 || answered == 40 {
					t.Errorf("%d of 40 calls were answered", answered)
				}
			})
		}
		callers.Wait()
	})
}

func TestAForwardedBatchIsNotAppliedOnlyIfItWasNeverSent(t *testing.T) {
	never := func() time.Duration { return time.Hour }
	for _, c := range []struct {
		name  string
		serve func(net.Conn)
		text  string
		want  error
		after time.Duration
	}{
		{"no connection", nil, "", raft.ErrNotApplied, 0},
		{"the leader reads and hangs up", func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, streamBuffer))
			conn.Close()
		}, "", raft.ErrUnknown, 0},
		{"the leader is silent", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, "", raft.ErrUnknown, silenceTimeout},
		{"the leader sends heartbeats until its term ends", leader(never), "", raft.ErrUnknown, 10 * time.Second},
		{"the message is too long", leader(never), strings.Repeat("x", maxMessage+2*streamBuffer), raft.ErrUnknown, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				term, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				began := time.Now()
				if _, err := newFollower(term, c.serve).echo(t.Context(), c.text); !errors.Is(err, c.want) || time.Since(began) != c.after {
					t.Fatalf("got %v after %v, want %v after %v", err, time.Since(began), c.want, c.after)
				}
			})
		})
	}
}

func TestTheLeadersRefusalOfABatchArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFollower(t.Context(), func(conn net.Conn) {
			s := newStream[redisReply, redisRequest]()
			s.run(t.Context(), conn, func(req *redisRequest) {
				s.send(redisReply{ID: req.ID, Error: &api.Error{Code: api.CodeOutcomeUnknown, ID: "conn"}})
			})
		})
		_, err := f.echo(t.Context(), "")
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Code != api.CodeOutcomeUnknown || refusal.ID != "conn" {
			t.Fatalf("got %v", err)
		}
	})
}

func TestUnsentRepliesAreSharedAmongKeys(t *testing.T) {
	unsent, large := share.NewPool(maxUnsentReplies), []string{strings.Repeat("x", 256<<10)}
	var last redisReply
	for range maxUnsentReplies / len(large[0]) {
		last = chargeReply(unsent, redisReply{Replies: large, secret: "flood"})
	}
	if last.Replies != nil || last.Error.Code != api.CodeOutcomeUnknown {
		t.Fatalf("the flood's last reply has the error %v", last.Error)
	}
	for _, reply := range []redisReply{{Replies: large, secret: "shop"}, {Replies: []string{":1"}, secret: "flood"}} {
		if err := chargeReply(unsent, reply).Error; err != nil {
			t.Fatalf("%s got %v", reply.secret, err)
		}
	}
}
