package rediscmd

import (
	"crypto/sha1"
	"fmt"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/keyspace"
)

const unlockScript = `local holder = redis.call('GET', KEYS[1])
if holder ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])`

func shaOf(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

// earlierWrites changes, creates and deletes a key, and publishes.
const earlierWrites = `redis.call('hset', 'edited', 'f', 'new') redis.call('set', 'created', 1)
redis.call('del', 'deleted') redis.call('publish', 'channel', 'text') `

func TestAScriptPastALimitLeavesNoWrite(t *testing.T) {
	s := newStore(t)
	s.do("HSET", "edited", "f", "old")
	s.do("SET", "deleted", "1")
	const large = "local s = 'x' for i = 1, 17 do s = s..s end "
	for ending, limit := range map[string]string{
		"while true do end":                                        "steps of work",
		"while true do redis.pcall('get', 'k') end":                "steps of work",
		"pcall(function() while true do end end)":                  "steps of work",
		"local function f() f() end f()":                           "nested calls",
		"local s = 'x' while true do s = s..s end":                 "bytes in a string",
		"local t = {} t[1] = t return t":                           "nested tables",
		large + "return {s, s, s}":                                 "the reply would pass",
		large + "redis.pcall('hset', 'edited', 'a', s, 'b', s)":    "bytes",
		large + "redis.pcall('publish', 'channel', s)":             "bytes",
		"redis.pcall('set', '', 1)":                                "is not allowed",
		"redis.pcall('pexpire', 'created', '9223372036854775807')": "the limit is",
	} {
		if got := s.do("EVAL", earlierWrites+ending, "0"); !strings.HasPrefix(got, "-ERR ") || !strings.Contains(got, limit) {
			t.Errorf("%s: got %.200s, want an error with %q", ending, got, limit)
		}
		if len(s.output.Published) > 0 {
			t.Errorf("%s published %v", ending, s.output.Published)
		}
		s.transcript(`
			HGET edited f => $old
			MGET created deleted => [nil $1]`)
	}
	s.want("-ERR the script has 65537 bytes...", "EVAL", strings.Repeat(" ", keyspace.MaxScriptBytes+1), "0")
}

func TestAnOrdinaryErrorKeepsEarlierWrites(t *testing.T) {
	for _, ending := range []string{"error('no')", "return nil + 1", "redis.call('get', 'edited')", "redis.call('sadd', 'k', 1)"} {
		s := newStore(t)
		s.do("HSET", "edited", "f", "old")
		s.do("SET", "deleted", "1")
		s.want("-...", "EVAL", earlierWrites+ending, "0")
		s.transcript(`
			HGET edited f => $new
			MGET created deleted => [$1 nil]`)
	}
}

func TestEvalLoadsItsScriptUntilTheTableIsFull(t *testing.T) {
	s := newStore(t)
	const read = "return redis.call('exists', 'k')"
	s.want("-NOSCRIPT...", "EVALSHA", shaOf(read), "0")
	s.want(":0", "EVAL", read, "0")
	s.runner = NewRunner() // as on the next leader
	s.want(":0", "EVALSHA_RO", strings.ToUpper(shaOf(read)), "0")

	loaded := 0
	for _, size := range []int{keyspace.MaxScriptBytes - 100, 0} {
		for strings.HasPrefix(s.do("SCRIPT", "LOAD", fmt.Sprint("--", loaded, strings.Repeat(" ", size))), "$") {
			loaded++
		}
	}
	cached := 0
	for source := range s.runner.scripts.bySource {
		cached += len(source)
	}
	if loaded < 250 || cached > maxCachedCompileSteps {
		t.Errorf("loaded %d scripts, and cached %d bytes", loaded, cached)
	}
	s.want("-OOM no room for another script...", "SCRIPT", "LOAD", unlockScript)
	s.want("$"+shaOf(read), "SCRIPT", "LOAD", read)
	s.want("+OK", "SET", "k", "me")
	s.want("-ERR Write commands are not allowed...", "EVAL_RO", unlockScript, "1", "k", "me")
	s.want(":1", "EVAL", unlockScript, "1", "k", "me")

	s.want("+OK", "SCRIPT", "FLUSH")
	s.want("-NOSCRIPT...", "EVALSHA", shaOf(read), "0")
	s.want("$"+shaOf(unlockScript), "SCRIPT", "LOAD", unlockScript)
}

// fairLock does the work of Redisson's fair lock. It drops the waiters whose time is
// over, and grants the lock, which moves every other waiter's time.
const fairLock = `
repeat
	local head = redis.call('lindex', KEYS[2], 0)
	local limit = head ~= false and redis.call('zscore', KEYS[3], head)
	local over = limit ~= false and tonumber(limit) <= tonumber(ARGV[1])
	if over then
		redis.call('zrem', KEYS[3], head)
		redis.call('lpop', KEYS[2])
	end
until not over
local waiters = redis.call('zrange', KEYS[3], 0, -1)
for n = 1, #waiters do
	redis.call('zincrby', KEYS[3], -tonumber(ARGV[2]), waiters[n])
end
redis.call('hset', KEYS[1], 'me', 1)
return #waiters`

func TestAFairLockWithAFullQueueFits(t *testing.T) {
	s := newStore(t)
	name := strings.Repeat("n", 500)
	queue, limits := "redisson_lock_queue:{"+name+"}", "redisson_lock_timeout:{"+name+"}"
	push, add := []string{"RPUSH", queue}, []string{"ZADD", limits}
	for i := range maxListLength {
		waiter := fmt.Sprintf("%036d:%d", 0, 1000+i)
		push, add = append(push, waiter), append(add, fmt.Sprint(1_800_000_000_000+300_000*i), waiter)
	}
	all := fmt.Sprint(":", maxListLength)
	s.want(all, push...)
	s.want(all, add...)
	s.want(all, "EVAL", fairLock, "3", name, queue, limits, "0", "300000")
	t.Logf("a grant took %d steps", s.spent)
	s.want("$1799999700000", "ZSCORE", limits, push[2])
	s.want(":0", "EVAL", fairLock, "3", name, queue, limits, "1900000000000", "300000")
	t.Logf("dropping every waiter took %d steps", s.spent)
	s.want(":0", "EXISTS", queue, limits)
}

// FuzzCommands runs lines of words, directly and through a script.
func FuzzCommands(f *testing.F) {
	f.Add("zadd z 1 a 2 b\nzincrby z 5 a\nzrangebyscore z (1 +inf limit 0 1 withscores\nzrem z a\nzrange z 0 -1")
	f.Add("rpush l a b a\nlrem l -1 a\nlpop l\nlindex l -1\nlrange l -5 5\nset l v\ngetrange l 0 -1")
	f.Add("hset h a 1\nhincrby h a 2\nexpire h 5\nhdel h a\nincr h\neval return(1) 0\nset native v")
	f.Fuzz(func(t *testing.T, lines string) {
		s := newStore(t)
		s.acquireNatively("native")
		for line := range strings.Lines(lines) {
			s.do(strings.Fields(line)...)
		}
		const each = "local from = 1 for i = 1, #ARGV do if ARGV[i] == ';' then redis.pcall(unpack(ARGV, from, i - 1)) from = i + 1 end end"
		s.do(append([]string{"EVAL", each, "0"}, strings.Fields(strings.ReplaceAll(lines, "\n", " ; "))...)...)
		if err := s.state.Check(); err != nil || s.output.DraftRefused {
			t.Fatal(err, s.output.DraftRefused)
		}
	})
}
