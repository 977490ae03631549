package rediscmd

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
)

func (s *store) acquireNatively(lock string) (token uint64) {
	s.t.Helper()
	entry := s.entry()
	entry.Commands = []fsm.Command{{Op: fsm.OpAcquire, ID: "claim-of-" + lock + "-0123456789", Locks: []string{lock}, TTL: 101 * time.Second}}
	result := s.state.Apply(1, entry).Results[0]
	if result.Refusal != nil {
		s.t.Fatal(result.Refusal)
	}
	return result.Token
}

func (s *store) valid(lock string, token uint64) bool {
	_, err := s.state.Validate(lock, token)
	return err == nil
}

// token runs a command that gives a token.
func (s *store) token(command ...string) uint64 {
	s.t.Helper()
	token, err := strconv.ParseUint(strings.TrimLeft(s.do(command...), ":$"), 10, 64)
	if err != nil || token < firstToken {
		s.t.Fatalf("%q gave %d, %v", command, token, err)
	}
	return token
}

const nativeReplies = `
	GET n => $picket:held-by-a-native-claim
	MGET n => [$picket:held-by-a-native-claim]
	GETRANGE n 0 5 => $picket
	EXISTS n => :1
	TYPE n => +string
	PTTL n => :100000
	TTL n => :100
	HGET n mode => $write
	HGET n me => nil
	HEXISTS n me => :0
	HLEN n => :1
	HKEYS n => [$mode]
	PICKET.TOKEN n picket:held-by-a-native-claim => nil
	PICKET.TOKEN n mode => nil
	SET n me NX PX 100 => nil
	SETNX n me => :0
	MSETNX free me n me => :0
	DEL n => :0
	UNLINK n => :0
	EXPIRE n 0 => :0
	PEXPIRE n 500 => :0
	PERSIST n => :0
	HDEL n mode => :0
	SET n me => -ERR the lock n is taken by a native...
	SET n me XX => -ERR the lock n is taken by a native...
	SET n picket:held-by-a-native-claim => -ERR the lock n is taken by a native...
	GETSET n me => -ERR the lock n is taken by a native...
	MSET free me n me => -ERR the lock n is taken by a native...
	INCR n => -ERR the lock n is taken by a native...
	INCRBY n 0 => -ERR the lock n is taken by a native...
	DECR n => -ERR the lock n is taken by a native...
	DECRBY n 1 => -ERR the lock n is taken by a native...
	HSET n me 1 => -ERR the lock n is taken by a native...
	HSET n mode write => -ERR the lock n is taken by a native...
	HINCRBY n me 1 => -ERR the lock n is taken by a native...
	LPUSH n me => -WRONGTYPE...
	RPUSH n me => -WRONGTYPE...
	LPOP n => -WRONGTYPE...
	LREM n 0 me => -WRONGTYPE...
	ZADD n 1 me => -WRONGTYPE...
	ZINCRBY n 1 me => -WRONGTYPE...
	ZREM n me => -WRONGTYPE...
	ZREMRANGEBYSCORE n 0 1 => -WRONGTYPE...
	EXISTS free => :0`

func TestNoCommandTakesOrChangesANativeLock(t *testing.T) {
	s := newStore(t)
	token := s.acquireNatively("n")
	s.transcript(nativeReplies)
	for name, row := range commands {
		if row.class == writes && name != "publish" && !strings.Contains(nativeReplies, "\t"+strings.ToUpper(name)+" ") {
			t.Errorf("%s is not tried on a native lock", name)
		}
	}
	for _, careless := range []string{"redis.pcall('set', 'n', 'me')", "pcall(redis.call, 'hincrby', 'n', 'me', 1)"} {
		s.want("-ERR the lock n is taken by a native...", "EVAL", "redis.call('set', 'free', 1) "+careless+" return 'acquired'", "0")
	}
	s.want(":0", "EXISTS", "free")
	if !s.valid("n", token) {
		t.Error("the native holder lost its lock")
	}
}

func TestOnlyTheOwnerGetsTheToken(t *testing.T) {
	s := newStore(t)
	s.do("SET", "s", "me")
	first := s.token("PICKET.TOKEN", "s", "me")
	s.do("SET", "s", "me", "PX", "5000")
	if again := s.token("PICKET.TOKEN", "s", "me"); again != first || !s.valid("s", first) {
		t.Errorf("an extension changed the token %d to %d", first, again)
	}
	s.do("GETSET", "s", "you")
	s.want("nil", "PICKET.TOKEN", "s", "me")
	if second := s.token("PICKET.TOKEN", "s", "you"); second <= first || s.valid("s", first) {
		t.Errorf("the token %d followed %d", second, first)
	}

	inScript := s.token("EVAL", "redis.call('hset', 'h', 'a', 1) redis.call('hset', 'h', 'me', 'value') return redis.call('picket.token', 'h', 'me')", "0")
	if !s.valid("h", inScript) {
		t.Errorf("the script's token %d is not valid", inScript)
	}
	s.transcript(`
		PICKET.TOKEN h value => nil
		PICKET.TOKEN none me => nil
		RPUSH l me => :1
		PICKET.TOKEN l me => nil`)
}

func TestAFencedLocksCounterGivesTheLocksOwnToken(t *testing.T) {
	const acquire = "local token = redis.call('incr', KEYS[2]) redis.call('hincrby', KEYS[1], 'me', 1) return token"
	s := newStore(t)
	for lock, counter := range map[string]string{"a": "redisson_lock_token:{a}", "{b}": "redisson_lock_token:{b}", "c{1}": "redisson_lock_token:c{1}"} {
		first := s.token("EVAL", acquire, "2", lock, counter)
		if reentry := s.token("EVAL", acquire, "2", lock, counter); reentry != first || s.token("GET", counter) != first || !s.valid(lock, first) {
			t.Errorf("%s got %d and then %d; valid: %t", lock, first, reentry, s.valid(lock, first))
		}
		s.want(":1", "DEL", lock)
		if next := s.token("EVAL", acquire, "2", lock, counter); next <= first || !s.valid(lock, next) {
			t.Errorf("%s got %d after %d", lock, next, first)
		}
	}
	s.acquireNatively("n")
	s.want("-ERR the lock n is taken by a native...", "EVAL", "return redis.call('incr', KEYS[2])", "2", "n", "redisson_lock_token:{n}")
	s.want(":1", "EVAL", acquire, "2", "d", "an-ordinary-counter")
}
