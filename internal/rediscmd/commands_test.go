package rediscmd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
)

// test/redisdiff compares far more replies with Redis's own.
func TestEachTypeOfKey(t *testing.T) {
	newStore(t).transcript(`
		set s me nx px 5000 => +OK
		SET s you NX => nil
		SET none you XX => nil
		GETSET s you => $me
		PTTL s => :-1
		GETRANGE s 1 -1 => $ou
		MSETNX n 1 s 2 => :0
		MSET n 1 m 2 => +OK
		MGET n none m => [$1 nil $2]
		DECRBY n 5 => :-4
		INCR s => -ERR value is not an integer or out of range
		HINCRBY h me 2 => :2
		HSET h you 1 me 3 => :1
		HKEYS h => [$me $you]
		GET h => -WRONGTYPE...
		HDEL h me you them => :2
		TYPE h => +none
		RPUSH l a b a => :3
		LPUSH l c d => :5
		LREM l -1 a => :1
		LPOP l => $d
		LRANGE l 0 -1 => [$c $a $b]
		ZADD z 2 b 1 a 2 aa => :3
		ZINCRBY z 1.5 a => $2.5
		ZRANGE z 0 -1 WITHSCORES => [$aa $2 $b $2 $a $2.5]
		ZRANGEBYSCORE z -inf (2.5 LIMIT 1 5 => [$b]
		ZREMRANGEBYSCORE z 2 2 => :2
		DEL s l z none => :3`)
}

func TestWhatIsNotServedIsRefusedByName(t *testing.T) {
	newStore(t).transcript(`
		SADD s a => -ERR unknown command 'SADD'...
		GET => -ERR wrong number of arguments for 'get' command
		SET k v IFEQ v => -ERR syntax error: Picket does not support 'IFEQ' in SET
		PEXPIRE k 1 GT => -ERR syntax error: Picket does not support 'GT' in PEXPIRE
		ZADD z NX 1 a => -ERR syntax error: Picket does not support 'NX' in ZADD
		ZRANGE z 0 1 REV => -ERR syntax error: Picket does not support 'REV' in ZRANGE
		LPOP l 2 => -ERR syntax error: Picket does not support a count in LPOP
		SCRIPT KILL => -ERR unknown subcommand 'KILL'...
		SET db3:k v => -ERR the key "db3:k" is not allowed...
		SET k v EX 9999999999 => -ERR invalid expire time in 'set' command: the limit is 36500 days
		EXISTS k z => :0`)
	for command, served := range map[string]bool{"pexpire k 1": true, "PICKET.token k o": true, "get": false, "keys *": false, "": false} {
		if _, ok := Check(strings.Fields(command)); ok != served {
			t.Errorf("Check(%q) = %t", command, ok)
		}
	}
}

func TestExpiriesAreStretchedAndScaledBack(t *testing.T) {
	s := newStore(t)
	s.transcript(`
		SET set v PX 100000 => +OK
		HSET expire f v => :1
		EXPIRE expire 100 => :1
		HSET expire g v => :1
		PTTL set => :100000
		TTL expire => :100`)
	s.now = 50500 * time.Millisecond
	s.want(":50000", "PTTL", "expire")
	s.now = 101*time.Second - time.Microsecond
	s.transcript(`
		EXISTS set expire => :2
		PTTL set => :1`)
	s.now = 101*time.Second + time.Millisecond
	s.want(":0", "EXISTS", "set", "expire")
}

func TestRolesAndPrefixesBindCommandsAndScripts(t *testing.T) {
	s := newStore(t)
	s.want("+OK", "MSET", "jobs/held", "1", "other", "1")
	both := func(want, command string) {
		t.Helper()
		words := strings.Fields(command)
		s.want(want, words...)
		s.want(want, append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, words...)...)
	}

	s.access.Key = &keys.Key{Name: "jobs", Role: keys.Lock, Prefixes: []string{"jobs/"}}
	both("+OK", "SET jobs/a 1")
	both("+OK", "SET redisson_unlock_latch:{jobs/a}:request 1")
	both(":0", "PUBLISH redisson_lock__channel:{jobs/a} 0")
	for _, command := range []string{
		"GET other", "MGET jobs/a other", "DEL jobs/held other", "MSET jobs/new 1 other 2", "PICKET.TOKEN other 1",
		"PUBLISH redisson_lock__channel:{other} 0", "RPUSH redisson_lock_queue:{other} me", "SET x{jobs/a} 1",
	} {
		both("-NOPERM the key jobs may not use...", command)
	}
	s.want("[$1 nil]", "MGET", "jobs/held", "jobs/new")
	s.want("-NOPERM...", "SCRIPT", "FLUSH")
	s.batch.DB = 3
	both("-NOPERM the key jobs may not use db3:jobs/a...", "SET jobs/a 1")
	s.batch.DB = 0

	s.access.Key = &keys.Key{Name: "tagged", Role: keys.Lock, Prefixes: []string{"{orders"}}
	both("+OK", "SET redisson_unlock_latch:{orders:1}:request 1")
	both("-NOPERM...", "SET orders:1 1")

	s.access.Key = &keys.Key{Name: "viewer", Role: keys.Read}
	both("$1", "GET other")
	for name, row := range commands {
		if row.class == writes {
			both("-NOPERM the key viewer has the role read...", name+strings.Repeat(" 1", max(row.arity, -row.arity)-1))
		}
	}
	s.want(":1", "EVAL", "return 1", "0")
	s.want("[:0]", "SCRIPT", "EXISTS", shaOf("return 1"))
	s.want("-NOPERM...", "SCRIPT", "LOAD", "return 1")

	s.access = Access{}
	both("-NOPERM the caller was not authenticated", "GET other")
}

func TestAQuotaRefusesNewKeysButNoUnlock(t *testing.T) {
	s := newStore(t)
	s.access.Key, s.quota = &keys.Key{Name: "small", Role: keys.Lock}, 1
	s.want("+OK", "SET", "a", "me")
	s.want("-OOM...", "SET", "b", "me")
	s.want(":1", "EVAL", unlockScript, "1", "a", "me")
	s.want("+OK", "SET", "b", "me")
}

func TestPublishIsAnEffect(t *testing.T) {
	s := newStore(t)
	s.want(":0", "PUBLISH", "channel", "text")
	if want := []keyspace.Message{{Channel: "channel", Text: "text"}}; !slices.Equal(s.output.Published, want) {
		t.Errorf("published %v", s.output.Published)
	}
}

func TestABatchStopsAtItsBudgets(t *testing.T) {
	s := newStore(t)
	s.want("+OK", "SET", "large", strings.Repeat("x", MaxBatchReplyBytes))
	for _, first := range [][]string{{"GET", "large"}, {"EVAL", "while true do end", "0"}} {
		if replies := s.run(first, []string{"SET", "late", "1"}); len(replies) != 1 {
			t.Errorf("%s was followed by %q", first, replies[1:])
		}
	}
	s.want(":0", "EXISTS", "late")
}

func TestOneCommandIsBounded(t *testing.T) {
	s := newStore(t)
	s.want("+OK", "SET", "large", strings.Repeat("x", 200<<10))
	s.want("-ERR the reply would pass the limit of 262144 bytes", append([]string{"MGET"}, slices.Repeat([]string{"large"}, 10_000)...)...)
	s.want("-ERR a list may have 1200 elements", append([]string{"RPUSH", "list"}, make([]string, maxListLength+1)...)...)
	hset := []string{"HSET", "hash"}
	for i := range 9000 {
		hset = append(hset, fmt.Sprint(i), "")
	}
	s.want("-ERR "+errTooMuchWork.Error(), hset...)
	s.want(":0", "EXISTS", "list", "hash")
}

func TestChangingALargeKeyCostsItsSize(t *testing.T) {
	s := newStore(t)
	const fields = 1000
	s.want("nil", "EVAL", "for i = 1, ARGV[1] do redis.call('hset', 'hash', i, 1) end", "0", fmt.Sprint(fields))
	for _, command := range []string{"PEXPIRE hash 5000", "PERSIST hash", "DEL hash"} {
		s.want(":1", strings.Fields(command)...)
		if s.spent < 2*fields {
			t.Errorf("%s cost %d steps", command, s.spent)
		}
	}
}

// BenchmarkLockAndUnlock times what a lock library sends most, with drafting and applying its effects.
func BenchmarkLockAndUnlock(b *testing.B) {
	const callers = 100
	var locks, unlocks [][]string
	for i := range callers {
		name, owner := fmt.Sprint("orders/", i), fmt.Sprintf("%024d", i)
		locks = append(locks, []string{"set", name, owner, "px", "8000", "nx"})
		unlocks = append(unlocks, []string{"evalsha", shaOf(unlockScript), "1", name, owner})
	}
	s := newStore(b)
	s.do("SCRIPT", "LOAD", unlockScript)
	var locking, unlocking time.Duration
	b.ReportAllocs()
	for b.Loop() {
		start := time.Now()
		locked := s.run(locks...)
		middle := time.Now()
		unlocked := s.run(unlocks...)
		locking, unlocking = locking+middle.Sub(start), unlocking+time.Since(middle)
		if locked[callers-1] != "+OK\r\n" || unlocked[callers-1] != ":1\r\n" {
			b.Fatal(locked, unlocked)
		}
	}
	b.ReportMetric(float64(locking)/float64(b.N*callers), "ns/lock")
	b.ReportMetric(float64(unlocking)/float64(b.N*callers), "ns/unlock")
}
