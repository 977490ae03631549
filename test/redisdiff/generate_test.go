package redisdiff

import (
	"crypto/sha1"
	"fmt"
	"math/rand/v2"
	"strings"
)

// pools has the words that can stand for each placeholder of a template. A word with
// spaces is several arguments, and "" is an empty one. Every expiry is far off or
// over, so that no key expires during a test.
var pools = map[string][]string{
	"key":     {"@s", "@t", "@n", "@h", "@l", "@z"},
	"string":  {"@s", "@s", "@t", "@n", "<key>"},
	"counter": {"@n", "@n", "<key>"},
	"hash":    {"@h", "@h", "@h", "<key>"},
	"list":    {"@l", "@l", "@l", "<key>"},
	"zset":    {"@z", "@z", "@z", "<key>"},

	"owner":   {"ann", "bob", "cy", "ann:1", "dee", "mode"},
	"value":   {"<owner>", "<owner>", "<small>", "<integer>", `""`, "line\r\nbreak", "\xff\x00"},
	"small":   {"0", "1", "-1", "2", "-2", "3", "-5", "7"},
	"integer": {"<small>", "<small>", "<small>", "<small>", "<small>", "<odd>"},
	"odd":     {"9223372036854775807", "-9223372036854775808", "9223372036854775808", "+1", "01", "-0", "1.0", "x", `""`},
	"score":   {"<small>", "<small>", "<small>", "1.5", "0.1", "-2.25", "1800000000000", "1e3", "1e17", "<extreme>"},
	"extreme": {"inf", "-inf", "+inf", "nan", "x", "0x10", "1_0"},
	"bound":   {"<score>", "<score>", "-inf", "+inf", "(1", "(-1", "(2", "(x"},
	"s":       {"3600", "86400", "1000000", "3600", "<past>"},
	"ms":      {"3600000", "86400000", "1000000000", "3600000", "<past>"},
	"past":    {"0", "-1", "x", "1.5"},

	"when":   {"NX", "nx", "XX", "NX XX"},
	"expiry": {"PX <ms>", "px <ms>", "EX <s>", "EX <s> PX <ms>", "PX <ms> PX <ms>"},
}

var templates = []string{
	"SET <string> <value>", "SET <string> <value> <when>", "set <string> <owner> <when> <expiry>", "SET <string> <owner> <expiry> <when>",
	"SETNX <string> <value>", "GET <string>", "GETSET <string> <value>", "GETRANGE <string> <integer> <integer>",
	"MGET <key> <key>", "MSET <string> <value> <string> <value>", "MSETNX <string> <value> <string> <value>",
	"DEL <key> <string>", "UNLINK <key>", "EXISTS <key> <key>", "TYPE <key>",
	"EXPIRE <key> <s>", "PEXPIRE <key> <ms>", "PERSIST <key>", "TTL <key>", "PTTL <key>",
	"INCR <counter>", "DECR <counter>", "INCRBY <counter> <integer>", "DECRBY <counter> <integer>",
	"HSET <hash> <owner> <value>", "HSET <hash> <owner> <small> <owner> <small>", "HGET <hash> <owner>", "HDEL <hash> <owner> <owner>",
	"HEXISTS <hash> <owner>", "HINCRBY <hash> <owner> <integer>", "HLEN <hash>", "HKEYS <hash>",
	"LPUSH <list> <owner> <value>", "RPUSH <list> <owner> <owner>", "LPOP <list>", "LINDEX <list> <integer>",
	"LRANGE <list> <integer> <integer>", "LRANGE <list> 0 -1", "LREM <list> <small> <owner>",
	"ZADD <zset> <score> <owner>", "ZADD <zset> <score> <owner> <score> <owner> <small> <owner>", "ZREM <zset> <owner> <owner>",
	"ZSCORE <zset> <owner>", "ZCARD <zset>", "ZCOUNT <zset> <bound> <bound>", "ZINCRBY <zset> <score> <owner>",
	"ZRANGE <zset> <integer> <integer>", "ZRANGE <zset> 0 -1 WITHSCORES", "ZRANGEBYSCORE <zset> <bound> <bound> withscores",
	"ZRANGEBYSCORE <zset> -inf <bound> LIMIT <small> <integer>", "ZREMRANGEBYSCORE <zset> <bound> <bound>",
	"PUBLISH <key> <value>",
}

// lockScripts are in the style of lock libraries. Each is followed by the template of its arguments.
var lockScripts = [][2]string{
	{`if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('DEL', KEYS[1])`, "1 <string> <owner>"},
	{`local free = 0
	for _, name in ipairs(KEYS) do free = free + 1 - redis.call('exists', name) end
	if free < #KEYS then return false end
	for i, name in ipairs(KEYS) do redis.call('set', name, ARGV[1], 'px', ARGV[2]) end
	return redis.status_reply('TAKEN')`, "2 <string> <string> <owner> <ms>"},
	{`if string.sub(redis.call('get', KEYS[1]) or '', 1, ARGV[2]) ~= ARGV[1] then return redis.error_reply('NOTHELD by ' .. ARGV[1]) end
	return redis.call('pexpire', KEYS[1], math.max(3600000, ARGV[3]) + 1)`, "1 <string> <owner> <small> <ms>"},
	{`if redis.call('hlen', KEYS[1]) > 0 and redis.call('hexists', KEYS[1], ARGV[1]) == 0 then return {redis.call('pttl', KEYS[1]) > 0, -1} end
	local depth = redis.call('hincrby', KEYS[1], ARGV[1], 1)
	redis.call('pexpire', KEYS[1], ARGV[2])
	return {depth, redis.call('incr', KEYS[2]), redis.call('pttl', KEYS[1]) > 0}`, "2 <hash> <counter> <owner> <ms>"},
	{`local renewed = {}
	for _, holder in pairs(redis.call('hkeys', KEYS[1])) do
		local depth = redis.call('hget', KEYS[1], holder)
		if tonumber(depth) and math.abs(depth) < 9 then
			for n = depth, 1, -1 do table.insert(renewed, holder .. ':' .. n) end
		end
	end
	return renewed`, "1 <hash>"},
	{`local head = redis.call('lindex', KEYS[1], 0)
	while head and (tonumber(redis.call('zscore', KEYS[2], head)) or 0) <= tonumber(ARGV[2]) do
		redis.call('zrem', KEYS[2], redis.call('lpop', KEYS[1]))
		head = redis.call('lindex', KEYS[1], 0)
	end
	for _, waiter in ipairs(redis.call('zrange', KEYS[2], 0, -1)) do redis.call('zincrby', KEYS[2], -ARGV[2], waiter) end
	if redis.call('zadd', KEYS[2], 1800000000000 + ARGV[2], ARGV[1]) == 1 then redis.call('rpush', KEYS[1], ARGV[1]) end
	return {redis.call('lrange', KEYS[1], 0, -1), redis.call('zrange', KEYS[2], 0, -1, 'withscores')}`, "2 <list> <zset> <owner> <small>"},
	{`local permits = redis.call('get', KEYS[1])
	if permits ~= false and permits - ARGV[1] >= 0 then return redis.call('decrby', KEYS[1], ARGV[1]) end`, "1 <counter> <small>"},
}

// generator makes commands on keys that begin with its prefix.
type generator struct {
	*rand.Rand
	prefix string
	// known has a command for each script that was sent, by its SHA-1.
	known [][]string
}

func (g *generator) pick(words ...string) string { return words[g.IntN(len(words))] }

func (g *generator) expand(template string) (words []string) {
	for word := range strings.SplitSeq(template, " ") {
		switch pool, isPlaceholder := pools[strings.Trim(word, "<>")]; {
		case isPlaceholder && word[0] == '<':
			words = append(words, g.expand(g.pick(pool...))...)
		case word == `""`:
			words = append(words, "")
		default:
			words = append(words, strings.Replace(word, "@", g.prefix, 1))
		}
	}
	return words
}

// plain returns a command that is no script. A few lack their last argument.
func (g *generator) plain() []string {
	command := g.expand(g.pick(templates...))
	if g.IntN(40) == 0 {
		command = command[:len(command)-1]
	}
	return command
}

func (g *generator) next() []string {
	switch n := g.IntN(100); {
	case n < 65:
		return g.plain()
	case n < 75:
		script := lockScripts[g.IntN(len(lockScripts))]
		return g.eval(script[0], g.expand(script[1])...)
	case n < 85:
		return g.sequence()
	case n < 96 || len(g.known) == 0:
		return g.eval("return "+g.expression(3), g.expand("1 <key> <score> <value>")...)
	}
	again := g.known[g.IntN(len(g.known))]
	switch g.IntN(6) {
	case 0:
		return []string{"SCRIPT", "EXISTS", again[0], strings.ToUpper(again[0]), "missing"}
	case 1:
		return []string{"EVALSHA", strings.Repeat("0", 40), "0"}
	}
	return append([]string{g.pick("EVALSHA", "evalsha", "EVALSHA_RO")}, again...)
}

func (g *generator) eval(source string, args ...string) []string {
	g.known = append(g.known, append([]string{fmt.Sprintf("%x", sha1.Sum([]byte(source)))}, args...))
	return append([]string{g.pick("EVAL", "EVAL", "eval", "EVAL_RO", "EVAL"), source}, args...)
}

// sequence is a script of several commands, which see each other's writes.
func (g *generator) sequence() []string {
	var calls []string
	args := []string{"0"}
	for range 1 + g.IntN(8) {
		command := g.plain()
		call := fmt.Sprintf("redis.%s(unpack(ARGV, %d, %d))", g.pick("call", "pcall", "pcall"), len(args), len(args)+len(command)-1)
		if strings.HasSuffix(command[0], "TTL") && len(command) == 2 {
			call = "math.min(" + call + ", 1)"
		}
		calls, args = append(calls, call), append(args, command...)
	}
	return g.eval("return {"+strings.Join(calls, ", ")+"}", args...)
}

var (
	atoms = strings.Fields(`1 2 3 -7 2.5 0.1 1e3 010 0x1F 1e15 123456789012345678 1800000000000 '5' '010' '1e2' '0x10' '-3.5' 'inf'
		'x' 'abcdef' '' 1 2 4 ARGV[1] ARGV[2] ARGV[3] #KEYS true false nil`)
	forms = []string{
		"(? + ?)", "(? - ?)", "(? * ?)", "(? / 4)", "(? % 3)", "(? % -2.5)", "(? ^ 2)", "(- ?)", "(? .. ?)", "(? .. ? .. ?)",
		"(? == ?)", "(? ~= ?)", "(? < ?)", "(? >= ?)", "(? and ?)", "(? or ?)", "(? and ? or ?)", "(not ?)", "#tostring(?)",
		"tostring(?)", "tostring(?)", "tonumber(?)", "tonumber('11', 2)", "type(?)", "math.floor(?)", "math.ceil(?)", "math.abs(?)",
		"math.max(?, ?)", "math.min(?, ?, ?)", "string.sub(?, 2)", "string.sub('abcdef', ? % 5, -2)", "string.len(?)",
		"select('#', ?, ?)", "select(-1, ?, ?)", "(unpack({?, ?}, 2, 2))", "table.concat({? or 1, ? or 2}, '-')", "assert(?)",
		"(pcall(function() return ? end))",
		"(function(a, b) a, b = b, a b = tostring(b) return b .. type(a) end)(?, ?)",
		"(function(...) local t = {1, ...} return t[3] end)(?, ?)",
		"(function() local n = 0 for i = '1', ? % 4 do n = n + i end return n end)()",
		"(function() local t = {1, 2} table.insert(t, 1, ? or 0) table.insert(t, ? or 0) return tostring(table.remove(t, 1)) .. #t end)()",
		"redis.call('set', KEYS[1] .. 'x', ?) and redis.call('get', KEYS[1] .. 'x')",
	}
)

func (g *generator) expression(depth int) string {
	if depth == 0 || g.IntN(4) == 0 {
		return g.pick(atoms...)
	}
	parts := strings.Split(g.pick(forms...), "?")
	for i := range len(parts) - 1 {
		parts[i] += "(" + g.expression(depth-1) + ")"
	}
	return strings.Join(parts, "")
}
