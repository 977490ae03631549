// Package redisdiff sends the same commands and scripts to a Picket node and to
// redis-server, and compares their replies. For a longer run, or another one:
//
//	go test ./test/redisdiff -commands 100000 -seed 7
package redisdiff

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the random commands")
	count = flag.Int("commands", 4000, "how many random commands to send in each version of the protocol")
)

// servers has the addresses of Redis and of Picket.
type servers [2]string

// pair has a connection to each.
type pair [2]*redistest.Client

func (s servers) dial(t *testing.T, version string) (clients pair) {
	for i, address := range s {
		clients[i] = redistest.Dial(t, address, nil)
		if reply := clients[i].Must("HELLO", version); reply.Kind == resp.KindError {
			t.Fatal(reply.Text)
		}
	}
	return clients
}

func TestRepliesMatchRedis(t *testing.T) {
	s := servers{testdb.Redis(t).DSN, testcluster.Start(t, testcluster.Config{Nodes: 1, Redis: true}).RedisAddresses()[0]}
	for _, version := range []string{"2", "3"} {
		t.Run("RESP"+version, func(t *testing.T) {
			clients := s.dial(t, version)
			for _, mismatch := range clients.compare(t, edgeCases(), unchanged) {
				t.Error(mismatch)
			}
			if mismatches := clients.compare(t, random(t.Name(), *count), unchanged); len(mismatches) > 0 {
				t.Errorf("with -seed %d:\n%s", *seed, strings.Join(mismatches, "\n"))
			}
		})
	}
	t.Run("intended differences", func(t *testing.T) { testDifferences(t, s) })
	t.Run("planted faults", func(t *testing.T) { testPlantedFaults(t, s) })
}

// testPlantedFaults shows that the comparison can fail, by changing what Picket is sent.
func testPlantedFaults(t *testing.T, s servers) {
	for fault, swap := range map[string][2]string{
		"NX overwrites":               {"NX", "XX"},
		"an expiry is 1% too long":    {"1000000000", "1010000000"},
		"LPUSH appends":               {"LPUSH", "RPUSH"},
		"an open bound is closed":     {"(1", "1"},
		"read-only scripts can write": {"EVAL_RO", "EVAL"},
	} {
		plant := func(command []string) []string {
			if i := slices.Index(command, swap[0]); i >= 0 {
				return slices.Concat(command[:i], swap[1:], command[i+1:])
			}
			return command
		}
		if len(s.dial(t, "2").compare(t, random(fault, 10_000), plant)) == 0 {
			t.Errorf("the comparison missed that %s", fault)
		}
	}
}

func unchanged(command []string) []string { return command }

func random(prefix string, n int) (commands [][]string) {
	g := generator{Rand: rand.New(rand.NewPCG(*seed, uint64(prefix[len(prefix)-1]))), prefix: prefix + "/"}
	for range n {
		commands = append(commands, g.next())
	}
	return commands
}

// compare sends the commands in pipelines, and returns the mismatches of the first pipeline that has any.
func (p pair) compare(t *testing.T, commands [][]string, forPicket func([]string) []string) (mismatches []string) {
	start := time.Now()
	for pipeline := range slices.Chunk(commands, 100) {
		var changed [][]string
		for _, command := range pipeline {
			changed = append(changed, forPicket(command))
		}
		redis, picket := exchange(t, p[0], pipeline), exchange(t, p[1], changed)
		for i, command := range pipeline {
			if !reflect.DeepEqual(redis[i], picket[i]) && !tolerated(command, redis[i], picket[i], time.Since(start)) {
				mismatches = append(mismatches, fmt.Sprintf("%q\n\tRedis:  %q\n\tPicket: %q", command, redistest.Format(redis[i]), redistest.Format(picket[i])))
			}
		}
		if len(mismatches) > 0 {
			break
		}
	}
	return mismatches
}

func exchange(t *testing.T, c *redistest.Client, commands [][]string) (replies []resp.Value) {
	if err := c.Send(commands...); err != nil {
		t.Fatal(err)
	}
	for _, command := range commands {
		reply, err := c.Receive()
		if err != nil {
			t.Fatalf("%q: %v", command, err)
		}
		replies = append(replies, reply)
	}
	return replies
}

// edgeCases are those that the generator does not make.
func edgeCases() (commands [][]string) {
	for _, line := range []string{
		"EVAL return x", "EVAL return -1", "EVAL return 2 k", "EVALSHA short 0", "SCRIPT LOAD return", "SCRIPT LOAD", "SCRIPT EXISTS", "SCRIPT",
		"MSET a 1 b", "MSETNX a 1 b", "HSET a f 1 g", "ZADD a 1 m 2", "ZADD a 1e999 m", "EXPIRE a -9223372036854775808",
		"ZADD zero -0 m", "ZSCORE zero m",
	} {
		commands = append(commands, words(line))
	}
	for _, source := range []string{
		"", "return {1, 'a', {2.9, -2.9, {}}, true, false, nil, 3}", "return 1, 2", "return 2^63", "return type", "return ...",
		"return {ok = 'fine'}", "return {err = 'BAD news'}", "return {1, {err = 'BAD news'}, {ok = 'two\\r\\nlines'}}", "return {ok = 1, 2}",
		"return redis.error_reply('word')", "return redis.error_reply('-BAD news')", "return redis.error_reply(1)", "return redis.status_reply()",
		"error('text')", "error('text', 0)", "error({err = 'BAD news'})", "error(redis.error_reply('BAD news'))", "\n\nreturn missing", "global = 1", "redis.call = 1",
		"return redis.call()", "return redis.pcall('get', {})", "return redis.pcall('get')", "return redis.pcall('eval', 'return 1', 0)",
		"return {pcall(redis.call, 'get')}", "return {pcall(error, 'text')}", "return {pcall(function() error('text') end)}", "return {pcall(select, 2, 'a', 'b')}",
		"return redis.call('set', 'edge', 2^53 - 1).ok .. redis.call('get', 'edge')", "return {tonumber(' 1 '), tonumber('1 1') or 0, tonumber('') or 0, tonumber('z', 36)}",
		"local t = {} for i = 1, 3 do t[i] = function() return i end end return {t[1](), t[3]()}",
		"local t, i = {}, 1 i, t[i] = 2, 3 return {i, t[1]}", "local n = 0 repeat local m = n n = n + 1 until m == 2 return n",
		"local t = {} for i = 1, 3 do local j = i t[i] = function() return j end if i == 2 then break end end local k = 9 return {t[1](), t[2]()}",
		"return {'a' < 'b', 'a' < 'B', '10' < '9', 'a' <= 'a'}", "return [[a\nb]] .. '\\65\\n' --[[ comment ]]",
	} {
		commands = append(commands, script(source))
	}
	return commands
}
