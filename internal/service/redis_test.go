package service

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft"
)

// An attempt is what becomes of one forwarded copy of a batch.
type attempt func(*rig, *keyspace.Batch) ([]string, error)

func failsWith(err error) attempt {
	return func(*rig, *keyspace.Batch) ([]string, error) { return nil, err }
}

func appliesThenFails(err error) attempt {
	return func(r *rig, batch *keyspace.Batch) ([]string, error) {
		_, _ = r.onLeader(batch)
		return nil, err
	}
}

// forgetConnections lets so much cluster time pass that every record is dropped.
func (r *rig) forgetConnections() {
	for range 3 {
		r.log.commit(nil, time.Hour)
	}
}

func TestARedisBatchAppliesOnceAndItsOutcomeIsTrue(t *testing.T) {
	var (
		answered, lost = attempt((*rig).onLeader), appliesThenFails(raft.ErrUnknown)
		notSent        = failsWith(raft.ErrNotApplied)
		deposed        = failsWith(unavailable())
		unknownKey     = failsWith(notAuthenticated())
		overloaded     = failsWith(Overloaded("full"))
	)
	muchLater := func(r *rig, batch *keyspace.Batch) ([]string, error) {
		r.forgetConnections()
		return r.onLeader(batch)
	}
	for _, c := range []struct {
		name     string
		attempts []attempt // the last one repeats
		code     api.Code
		applied  bool
	}{
		{"after a refused connection", []attempt{notSent, deposed, answered}, "", true},
		{"after lost replies", []attempt{lost, lost, answered}, "", true},
		{"after a lost request", []attempt{failsWith(raft.ErrUnknown), answered}, "", true},
		{"after the leader lost the lead", []attempt{appliesThenFails(&api.Error{Code: api.CodeOutcomeUnknown}), answered}, "", true},
		{"after a lost reply and a full queue", []attempt{lost, overloaded, answered}, "", true},
		{"dated by a node that lagged", []attempt{muchLater, answered}, "", true},
		{"never sent", []attempt{notSent}, api.CodeUnavailable, false},
		{"refused", []attempt{deposed, overloaded}, api.CodeOverloaded, false},
		{"applied, then no leader", []attempt{lost, notSent}, api.CodeOutcomeUnknown, true},
		{"applied, then a deposed leader", []attempt{lost, deposed}, api.CodeOutcomeUnknown, true},
		{"applied, then an unknown key", []attempt{lost, unknownKey}, api.CodeOutcomeUnknown, true},
		{"applied, then a full queue", []attempt{lost, overloaded}, api.CodeOutcomeUnknown, true},
		{"applied, then forgotten", []attempt{lost, muchLater, answered}, api.CodeOutcomeUnknown, true},
		{"applied, with an empty reply", []attempt{appliesThenFails(nil), notSent}, api.CodeOutcomeUnknown, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulateRedis(t, "n2", func(t *testing.T, r *rig) {
				r.log.forward = func(batch *keyspace.Batch) ([]string, error) {
					next := c.attempts[0]
					c.attempts = c.attempts[min(1, len(c.attempts)-1):]
					return next(r, batch)
				}
				got, err := r.send([]string{"INCR", "n"})
				if wantCode(t, err, c.code); err == nil && got != ":1" {
					t.Fatalf("the reply is %q", got)
				}
				r.elect(self)
				r.want(map[bool]string{true: "$1 1", false: "$-1"}[c.applied], "GET", "n")
			})
		})
	}
}

func TestARedisBatchFollowsTheLeadFromThisNode(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		r.log.submit = func(job *redislog.Job) {
			r.log.submit = nil
			r.log.commit(job, 0)
			r.elect("")
			r.electAfter(time.Second, "n2")
			job.Work.Done(raft.ErrUnknown)
		}
		r.log.forward = r.onLeader
		r.want(":1", "INCR", "n")
		r.want(":2", "INCR", "n")
	})
}

func TestAnOldRedisBatchIsNeverSent(t *testing.T) {
	for failure, code := range map[error]api.Code{raft.ErrNotApplied: api.CodeUnavailable, raft.ErrUnknown: api.CodeOutcomeUnknown} {
		simulateRedis(t, "n2", func(t *testing.T, r *rig) {
			r.log.forward = func(*keyspace.Batch) ([]string, error) {
				r.log.forward = r.onLeader
				time.Sleep(noLeaderTimeout - time.Millisecond) // the pause before the retry passes the deadline
				return nil, failure
			}
			_, err := r.send([]string{"INCR", "n"})
			wantCode(t, err, code)
			r.want("$-1", "GET", "n")
		})
	}
}

func TestALateCopyNeverFollowsALaterRedisBatch(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		var late *redislog.Job
		r.log.submit = func(job *redislog.Job) { late, r.log.submit = job, nil }
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.Redis(ctx, r.caller, &keyspace.Batch{Conn: "c", Seq: 1, Commands: [][]string{{"SET", "a", "1"}}})
		wantCode(t, err, api.CodeOutcomeUnknown)
		_, err = r.Redis(t.Context(), r.caller, &keyspace.Batch{Conn: "c", Seq: 2, Commands: [][]string{{"GET", "a"}}})
		wantCode(t, err, "")
		r.log.Submit(late)
		r.want("$-1", "GET", "a")
	})
}

func TestRedisIsRefusedBeforeFormat2(t *testing.T) {
	for _, leader := range []string{self, "n2"} {
		simulate(t, leader, func(t *testing.T, r *rig) {
			if _, err := r.send([]string{"GET", "a"}); err == nil || !strings.Contains(err.Message, "needs format 2") {
				t.Errorf("with %s as leader, got %v", leader, err)
			}
		})
	}
}

// A node with a new disk has a format-1 state until the leader's snapshot arrives.
func TestNodeThatIsCatchingUpDoesNotBlameTheFormat(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		r.log.catchingUp = true
		_, err := r.send([]string{"GET", "a"})
		wantCode(t, err, api.CodeUnavailable)
	})
}

// useKey turns keys on, and authenticates the rig's caller with this one. It returns the keys file.
func (r *rig) useKey(key keys.Key) (path string) {
	r.t.Helper()
	path = filepath.Join(r.t.TempDir(), "keys.json")
	_, err := keys.Add(path, keys.Key{Name: "admin", Role: keys.Admin})
	if err == nil {
		r.caller.Secret, err = keys.Add(path, key)
	}
	if err == nil {
		r.keys, err = keys.Open(path, slog.New(slog.DiscardHandler))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	wantCode(r.t, r.Authenticate(r.caller), "")
	return path
}

func (r *rig) removeKey(path, name string) {
	r.t.Helper()
	if err := keys.Remove(path, name); err != nil {
		r.t.Fatal(err)
	}
	r.keys.Reload()
}

func TestEachRedisBatchHasTheRightsOfItsKeyNow(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		batch := &keyspace.Batch{Conn: "c", Seq: 1, Commands: [][]string{{"SET", "shop/a", "1"}}}
		_, err := r.Redis(t.Context(), new(Caller), batch)
		wantCode(t, err, api.CodeUnauthenticated)

		path := r.useKey(keys.Key{Name: "shop", Role: keys.Read, Prefixes: []string{"shop/"}})
		r.want("$-1", "GET", "shop/a")
		r.want("-NOPERM", "GET", "bank/a")
		r.want("-NOPERM", "SET", "shop/a", "1")
		if replies, _ := r.onLeader(batch); len(replies) != 1 || !strings.HasPrefix(replies[0], "-NOPERM") {
			t.Fatalf("a forwarded write got %q", replies)
		}

		r.removeKey(path, "shop")
		_, err = r.send([]string{"GET", "shop/a"})
		wantCode(t, err, api.CodeUnauthenticated)
		if replies, err := r.onLeader(batch); err == nil {
			t.Fatalf("a forwarded batch got %q", replies)
		}
	})
}

func TestTheRateQuotaJudgesRedisCommandsByTheirEffects(t *testing.T) {
	script := func(source string) []string { return []string{"EVAL", source, "0"} }
	const passes, refused = "", "-OOM the key shop is past its quota"
	for _, c := range []struct {
		want    string
		command []string
	}{
		{passes, []string{"PEXPIRE", "held", "9000"}},
		{passes, []string{"SET", "held", "me", "XX", "PX", "9000"}},
		{passes, []string{"DEL", "held"}},
		{passes, []string{"HDEL", "readers", "a"}},
		{passes, script(`if redis.call('get', 'held') == 'me' then return redis.call('del', 'held') end`)},
		{passes, script(`redis.call('del', 'held') redis.call('publish', 'c', 0) return redis.call('set', 'redisson_unlock_latch:{held}:1', 1, 'px', 9000)`)},
		{passes, script(`return redis.call('publish', 'c', redis.call('incr', 'permits'))`)},
		{passes, []string{"SCRIPT", "LOAD", "return 1"}},
		{"-NOSCRIPT", []string{"EVALSHA", strings.Repeat("0", 40), "0"}},
		{refused, []string{"GET", "held"}},
		{refused, []string{"SET", "held", "you", "NX"}},
		{refused, []string{"SET", "held", "you", "PX", "9000"}},
		{refused, []string{"SET", "new", "me"}},
		{refused, []string{"DEL", "new"}},
		{refused, []string{"PUBLISH", "c", "0"}},
		{refused, script(`redis.call('pexpire', 'held', 9000) redis.call('set', 'new', 1)`)},
		{refused, script(`redis.call('hset', 'new', 'me', 1) redis.call('pexpire', 'new', 9000)`)},
	} {
		simulateRedis(t, self, func(t *testing.T, r *rig) {
			r.useKey(keys.Key{Name: "shop", Role: keys.Lock, Quotas: keys.Quotas{Rate: 3}})
			r.want("+OK", "SET", "held", "me", "PX", "5000")
			r.want(":2", "HSET", "readers", "a", "1", "b", "1")
			r.want("+OK", "SET", "permits", "0")
			got, err := r.send(c.command)
			if err != nil || !strings.HasPrefix(got, c.want) || c.want == passes && got[0] == '-' {
				t.Errorf("%q got %q and %v, want %q", c.command, got, err, c.want)
			}
			time.Sleep(time.Second)
			r.want(":0", "EXISTS", "new")
		})
	}
}

func TestTopCountsRedisCommandsThatFindALockBusy(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		take := []string{"SET", "a", "me", "NX"}
		if got, err := r.send(take, take, []string{"GET", "a"}, take); got != "+OK $-1 $2 me $-1" {
			t.Fatalf("got %q and %v", got, err)
		}
		top := r.activity.Top(anonymousAdmin, new(api.TopRequest))
		if len(top.Locks) != 1 || top.Locks[0].Name != "a" || top.Locks[0].Refusals != 2 {
			t.Fatalf("top has %+v", top.Locks)
		}
	})
}
