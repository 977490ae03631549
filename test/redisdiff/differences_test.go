package redisdiff

import (
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/resp"
)

// differences lists every way in which Picket means to answer unlike Redis 7.0, on a
// name that no native caller uses. Each is shown by a command and both replies; a reply
// that ends in "..." gives only the beginning.
var differences = []struct {
	what          string
	command       []string
	redis, picket string
}{
	{"other commands are refused", words("SADD set a"), ":1", "-ERR unknown command 'SADD'..."},
	{"other options are refused", words("SET option v KEEPTTL"), "+OK", "-ERR syntax error: Picket does not support 'KEEPTTL' in SET"},
	{"a key is a lock's name", []string{"SET", "tab\t", "v"}, "+OK", "-ERR the key..."},
	{"dbN: is kept for database N", words("SET db1:k v"), "+OK", "-ERR the key..."},
	{"an expiry is at most 100 years", words("SET far v EX 9999999999"), "+OK", "-ERR invalid expire time..."},
	{"values, lists, replies and scripts are small", append(words("RPUSH long"), make([]string, 1201)...), ":1201", "-ERR a list may have 1200 elements"},
	{"PUBLISH does not count subscribers", words("PUBLISH subscribed text"), ":1", ":0"},
	{"a score is strictly a number", []string{"ZCOUNT", "none", "", " 1"}, ":0", "-ERR min or max is not a float"},
	{"a script's work is limited", script("for i = 1, 1e6 do end return 1"), ":1", "-ERR the command or script passed the limit..."},
	{"a script cannot catch Picket's own refusals", script("redis.pcall('set', '', 1) return 1"), ":1", "-ERR the key..."},
	{"scripts have few library functions", script("return string.rep('a', 2)"), "$aa", "-ERR user_script:1: Picket's scripts have no library function 'rep'..."},
	{"scripts have no cjson, cmsgpack, struct, bit or metatables", script("return cjson.encode(1)"), "$1", "-ERR user_script:1: Script attempted to access nonexistent global..."},
	{"scripts return no RESP3 types", script("return {double = 1.5}"), "$1.5", "-ERR a script cannot return..."},
	{"scripts have no #! line", script("#!lua\nreturn 1"), ":1", "-ERR Error compiling script..."},
	{"a table prints without its address", script("return tostring({})"), "$table: ...", "$table"},
	{"Lua's own errors are worded differently", script("local x x()"), "-ERR user_script:1: attempt to call local 'x'...", "-ERR user_script:1: attempt to call a non-function..."},
	{"a script's unknown command is named", script("return redis.pcall('nothing')"), "-ERR Unknown Redis command called from script", "-ERR Unknown Redis command called from script: 'nothing'"},
}

func words(line string) []string { return strings.Fields(line) }

func script(source string) []string { return []string{"EVAL", source, "0"} }

func testDifferences(t *testing.T, s servers) {
	for _, subscriber := range s.dial(t, "2") {
		subscriber.Must("SUBSCRIBE", "subscribed")
	}
	clients := s.dial(t, "2")
	for _, d := range differences {
		t.Log(d.what)
		clients[0].Want(d.redis, d.command...)
		clients[1].Want(d.picket, d.command...)
	}
}

// tolerated reports whether two replies differ only as random commands must: in the
// words of Lua's own errors, and in the time left, by no more than has passed.
func tolerated(command []string, redis, picket resp.Value, passed time.Duration) bool {
	if redis.Kind != picket.Kind {
		return false
	}
	const luaError = "ERR user_script:"
	apart, bothExpire := max(redis.Int-picket.Int, picket.Int-redis.Int), redis.Int > 0 && picket.Int > 0
	switch {
	case redis.Kind == resp.KindError:
		_, redisPlace, _ := strings.Cut(redis.Text, " script: ")
		return strings.HasPrefix(redis.Text, luaError) && strings.HasPrefix(picket.Text, luaError) && strings.HasSuffix(picket.Text, redisPlace)
	case command[0] == "PTTL":
		return bothExpire && apart <= passed.Milliseconds()+1
	case command[0] == "TTL":
		return bothExpire && apart <= int64(passed.Seconds())+1
	}
	return false
}
