package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// countUp increments a key of its own until ctx ends. A reply shows a command that ran
// twice, was lost, ran although it was refused, or belongs to another connection.
func countUp(ctx context.Context, address, key string, progress *atomic.Int64) error {
	var client *redistest.Client
	for count, unknown := int64(0), int64(0); ctx.Err() == nil; {
		if client == nil {
			var err error
			if client, err = redistest.Connect(context.WithoutCancel(ctx), address, nil); err != nil {
				return err
			}
			defer client.Close()
		}
		switch reply, err := client.Do("EVAL", "return {KEYS[1], redis.call('incr', KEYS[1])}", "1", key); {
		case err != nil: // an election took so long that the node closed its connections
			client, unknown = nil, unknown+1
		case strings.HasPrefix(reply.Text, "LOADING"):
		case strings.HasPrefix(reply.Text, "ERR outcome unknown"):
			unknown++
		case reply.Kind != resp.KindArray || reply.Items[0].Text != key || reply.Items[1].Int <= count || reply.Items[1].Int > count+unknown+1:
			return fmt.Errorf("%s was %d, with %d unknown outcomes since, and then gave %s", key, count, unknown, redistest.Format(reply))
		default:
			count, unknown = reply.Items[1].Int, 0
			progress.Add(1)
		}
	}
	return nil
}

func TestRedisCommandsRunOnceThroughFailover(t *testing.T) {
	t.Parallel()
	c := start(t, testcluster.Config{})
	for _, fault := range []string{"kill", "pause"} {
		leader := c.Leader()
		ctx, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		var progress atomic.Int64
		for i, n := range append(c.Others(leader), c.Others(leader)...) {
			callers.Go(func() {
				if err := countUp(ctx, n.RedisAddress, fmt.Sprint(fault, i), &progress); err != nil {
					t.Error(err)
				}
			})
		}
		t.Cleanup(callers.Wait)
		awaitProgress := func() {
			goal := progress.Load() + 100
			testcluster.Eventually(t, "100 more commands", func(context.Context) error {
				if progress.Load() < goal && !t.Failed() {
					return errors.New("too few")
				}
				return nil
			})
		}
		awaitProgress()
		if fault == "kill" {
			leader.Kill()
			awaitProgress()
			leader.Start()
		} else {
			leader.Pause()
			awaitProgress()
			leader.Resume()
		}
		c.WaitReady()
		stop()
		callers.Wait()
	}
}

func TestRedisSentinelFollowsTheLeader(t *testing.T) {
	t.Parallel()
	c := start(t, testcluster.Config{Flags: []string{"--election-timeout", "500ms"}})
	old := c.Leader()
	for _, n := range c.Nodes {
		client := c.dial(t, n)
		until(t, client, "[$"+strings.Replace(old.RedisAddress, ":", " $", 1)+"]", "SENTINEL", "get-master-addr-by-name", "locks")
		until(t, client, "$num-other-sentinels $2", "SENTINEL", "MASTERS")
		script(t, client, "SENTINEL SLAVES locks => []\nSENTINEL SENTINELS locks => [[$name $"+c.Others(n)[0].Name+" $ip $127.0.0.1 ...")
	}
	survivor := c.Others(old)[0]
	listener, holder := c.dial(t, survivor), c.dial(t, survivor)
	listener.Want("[$subscribe $+switch-master :1]", "SUBSCRIBE", "+switch-master")

	const ttl = 1500 * time.Millisecond
	sent := time.Now()
	holder.Want("+OK", "SET", "lease", "first", "PX", fmt.Sprint(ttl.Milliseconds()))
	old.Kill()
	listener.Next("[$message $+switch-master $locks " + hostAndPort(old) + " 127.0.0.1 ...")
	until(t, holder, "+OK", "SET", "lease", "second", "NX")
	if held := time.Since(sent); held < ttl {
		t.Errorf("a key with a TTL of %v was gone after %v", ttl, held)
	}

	c.Others(survivor)[0].Kill() // no quorum is left
	if reply := holder.Must("DEL", "lease").Text; !strings.HasPrefix(reply, "LOADING") && !strings.HasPrefix(reply, "ERR outcome unknown") {
		t.Errorf("with no quorum, DEL gave %q", reply)
	}
	holder.WantClosed()
	redistest.Dial(t, survivor.RedisAddress, nil).Want("-LOADING...", "PING")
}

func TestRedisPausedNodeRunsNoOldCommand(t *testing.T) {
	t.Parallel()
	c := start(t, testcluster.Config{})
	node := c.Follower()
	stale := c.dial(t, node)
	node.Pause()
	must.Do(t, stale.Send([]string{"DEL", "lock"}))
	other := c.dial(t, c.Leader())
	other.Want("+OK", "SET", "timeout", "of the client", "PX", "2100")
	until(t, other, "nil", "GET", "timeout")
	other.Want("+OK", "SET", "lock", "taken again")
	node.Resume()
	stale.Next("-LOADING this node was paused...")
	stale.WantClosed()
	c.dial(t, node).Want("$taken again", "GET", "lock")
}

func TestRedisKeysSurviveSnapshotAndRestart(t *testing.T) {
	t.Parallel()
	c := start(t, testcluster.Config{Flags: []string{"--snapshot-entries", "20"}})
	client := c.dial(t, c.Leader())
	script(t, client, "SET a me PX 600000 => +OK\nHSET b me 1 => :1\nRPUSH c x y => :2\nZADD d 1 x => :1")
	held, sha := token(t, client, "a", "me"), client.Must("SCRIPT", "LOAD", "return 7").Text
	for _, n := range c.Nodes {
		testcluster.Eventually(t, "a snapshot on "+n.Name, func(ctx context.Context) error {
			client.Must("INCR", "filler")
			if _, text, _ := n.Raw(ctx, "GET", "/metrics", nil); !strings.Contains(string(text), "\npicket_snapshots_total ") || strings.Contains(string(text), "\npicket_snapshots_total 0") {
				return errors.New("there is none")
			}
			return nil
		})
	}
	idle := c.dial(t, c.Nodes[0])
	if code := c.Nodes[0].Terminate(); code != 0 {
		t.Errorf("with a connection open, SIGTERM gave the exit code %d", code)
	}
	idle.WantClosed()
	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	script(t, c.dial(t, c.Nodes[0]), fmt.Sprintf("PICKET.TOKEN a me => :%d\nHGET b me => $1\nLRANGE c 0 -1 => [$x $y]\nZSCORE d x => $1\nEVALSHA %s 0 => :7", held, sha))
}
