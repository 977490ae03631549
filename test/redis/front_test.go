package redis

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestRedisFront(t *testing.T) {
	t.Parallel()
	c := start(t, testcluster.Config{Flags: []string{"--election-timeout", "1s"}})
	t.Run("connection commands", c.testConnection)
	t.Run("every node takes every command", c.testEveryNode)
	t.Run("messages cross nodes", c.testPubSub)
	t.Run("two protocols exclude each other", c.testExclusion)
	t.Run("a key is a lock", c.testKeyIsALock)
	t.Run("HTTP runs no command", c.testHTTP)
	t.Run("runaway scripts", c.testRunawayScripts)
}

func (c cluster) testConnection(t *testing.T) {
	script(t, c.dial(t, c.Nodes[0]), `
		HELLO 4 => -NOPROTO...
		HELLO => [$server $redis $version $7.2.0 $proto :2 $id ...
		INFO replication => $# Replication...
		HELLO 3 AUTH default any SETNAME shop => {$server $redis $version $7.2.0 $proto :3 $id ...
		client getname => $shop
		CLIENT SETINFO LIB-NAME test => +OK
		CLIENT ID => :...
		CLIENT KILL a => -ERR unknown subcommand 'KILL'...
		INFO => =# Server...
		ROLE => [$master :0 []]
		WAIT 1 0 => :0
		ECHO a => $a
		SELECT 16 => -ERR DB index is out of range
		SELECT 3 => +OK
		SET selected 3 => +OK
		SELECT 0 => +OK
		GET selected => nil
		FLUSHALL => -ERR unknown command 'FLUSHALL'...
		QUIT => +OK`)
}

func (c cluster) testEveryNode(t *testing.T) {
	for i, n := range c.Nodes {
		client, pipeline := c.dial(t, n), slices.Repeat([][]string{{"INCR", "count"}}, 700)
		must.Do(t, client.Send(pipeline...))
		for j := range pipeline {
			client.Next(fmt.Sprint(":", i*len(pipeline)+j+1))
		}
		sha := client.Must("SCRIPT", "LOAD", "return '"+n.Name+"'").Text
		c.dial(t, c.Others(n)[0]).Want("$"+n.Name, "EVALSHA", sha, "0")
	}
}

func (c cluster) testPubSub(t *testing.T) {
	two, three, publisher := c.dial(t, c.Nodes[0]), c.dial(t, c.Nodes[1]), c.dial(t, c.Nodes[2])
	two.Want("[$subscribe $news :1]", "SUBSCRIBE", "news", "+switch-master")
	two.Next("[$subscribe $+switch-master :2]")
	script(t, two, "PING => [$pong $]\nGET a => -ERR Can't execute 'get'...")
	script(t, three, "HELLO 3 => {...\nPSUBSCRIBE ne* => >[$psubscribe $ne* :1]\nGET a => nil")
	publisher.Want(":...", "PUBLISH", "+switch-master", "picket 127.0.0.1 1 127.0.0.1 2") // reaches nobody
	publisher.Want(":...", "EVAL", "return redis.call('publish', 'news', 'a')", "0")
	two.Next("[$message $news $a]")
	three.Next(">[$pmessage $ne* $news $a]")
	two.Want("[$unsubscribe $news :1]", "UNSUBSCRIBE")
	two.Next("[$unsubscribe $+switch-master :0]")
	script(t, two, "PUBLISH news b => :...\nPING => +PONG\nPUNSUBSCRIBE => [$punsubscribe nil :0]")
	three.Next(">[$pmessage $ne* $news $b]")
}

func (c cluster) testExclusion(t *testing.T) {
	client, native := c.dial(t, c.Nodes[0]), c.Nodes[1]
	request := api.AcquireRequest{Lock: "both", TTLMs: new(int64(600_000))}
	grant := must.Get(native.Acquire(t.Context(), request))
	script(t, client, "SET both me NX => nil\nEXISTS both => :1")
	must.Do(t, native.Release(t.Context(), grant.ID))
	client.Want("+OK", "SET", "both", "me", "NX")
	if _, err := native.Acquire(t.Context(), request); testcluster.Code(err) != api.CodeBusy {
		t.Fatalf("a native try for a key's name gave %v", err)
	}
	keyToken := token(t, client, "both", "me")
	client.Want(":1", "DEL", "both")
	if next := must.Get(native.Acquire(t.Context(), request)); keyToken <= grant.Token || next.Token <= keyToken {
		t.Errorf("the tokens were %d, %d and %d", grant.Token, keyToken, next.Token)
	}
}

func (c cluster) testKeyIsALock(t *testing.T) {
	client, native, ctx := c.dial(t, c.Nodes[0]), c.Nodes[1], t.Context()
	script(t, client, "SET seen/a me PX 600000 => +OK\nPICKET.TOKEN seen/a other => nil")
	held := token(t, client, "seen/a", "me")
	if locks := must.Get(native.Locks(ctx, "seen/")).Locks; len(locks) != 1 || locks[0].Holders[0].Token != held || !must.Get(native.Validate(ctx, "seen/a", held)).Valid {
		t.Fatalf("the token %d is not valid, or the list is %+v", held, locks)
	}
	must.Do(t, native.Revoke(ctx, api.RevokeRequest{Lock: "seen/a", Token: held}))
	client.Want("nil", "GET", "seen/a")
	_, stale := native.Validate(ctx, "seen/a", held)
	events := must.Get(native.Events(ctx, "seen/", 0)).Events
	if len(events) != 2 || events[0].Type != api.EventGranted || events[1].Type != api.EventEnded || testcluster.Code(stale) != api.CodeStaleToken {
		t.Errorf("the revoked token gave %v, and the events are %+v", stale, events)
	}
}

func (c cluster) testHTTP(t *testing.T) {
	n := c.Nodes[0]
	for _, method := range []string{http.MethodPost, "SET"} {
		client := c.dial(t, n)
		must.Do(t, must.Get(http.NewRequest(method, "http://"+n.RedisAddress+"/web", strings.NewReader("\r\nSET /web 1\r\n"))).Write(client))
		client.Next("-ERR Protocol error: this port serves the Redis protocol, not HTTP")
		if _, err := client.Receive(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the connection stayed open: %v", err)
		}
	}
	c.dial(t, n).Want(":0", "EXISTS", "/web")
	if _, text, _ := n.Raw(t.Context(), http.MethodGet, "/metrics", nil); !strings.Contains(string(text), `picket_redis_disconnects_total{reason="protocol"} 2`) {
		t.Error("the metrics do not count the two refusals")
	}
}

func (c cluster) testRunawayScripts(t *testing.T) {
	leader := c.Leader()
	term := must.Get(leader.Status(t.Context())).Term
	lease := must.Get(leader.Acquire(t.Context(), api.AcquireRequest{Lock: "bystander", TTLMs: new(int64(10_000))}))
	sources := []string{
		"while true do pcall(function() while true do end end) end",
		"local function f() return 1 + f() end return f()",
		"local s = 'x' while true do s = s .. s end",
		"local t = {} t[1] = t return t",
	}
	var clients []*redistest.Client
	for _, n := range c.Nodes {
		clients = append(clients, c.dial(t, n))
	}
	for _, source := range sources {
		for _, client := range clients {
			must.Do(t, client.Send([]string{"EVAL", "redis.call('set', 'runaway', 1) " + source, "0"}))
		}
		must.Get(leader.Renew(t.Context(), lease.ID))
		for _, client := range clients {
			client.Next("-ERR...")
		}
	}
	clients[0].Want("nil", "GET", "runaway")
	if now := must.Get(leader.Status(t.Context())).Term; now != term {
		t.Errorf("the term went from %d to %d", term, now)
	}
}
