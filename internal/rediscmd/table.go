package rediscmd

import (
	"strings"

	"github.com/picketlock/picket/internal/resp"
)

// command is a row of the table.
type command struct {
	// arity counts the name too. As in Redis, -n means n or more.
	arity int
	class class
	// run gets the arguments after the name.
	run func(c *call, args []string) (resp.Value, error)
}

type class uint8

const (
	reads     class = iota
	writes          // needs the role lock, and is refused in a read-only script
	scripting       // is refused in any script
)

// commands is the table, by lower-case name. It is filled in init because EVAL refers back to it.
var commands map[string]command

func init() {
	commands = map[string]command{
		"del":     {-2, writes, (*call).del},
		"unlink":  {-2, writes, (*call).del},
		"exists":  {-2, reads, (*call).exists},
		"type":    {2, reads, (*call).typeOf},
		"expire":  {-3, writes, expire("expire", seconds)},
		"pexpire": {-3, writes, expire("pexpire", milliseconds)},
		"persist": {2, writes, (*call).persist},
		"ttl":     {2, reads, timeLeft(seconds)},
		"pttl":    {2, reads, timeLeft(milliseconds)},

		"get":      {2, reads, (*call).get},
		"getrange": {4, reads, (*call).getRange},
		"mget":     {-2, reads, (*call).mget},
		"set":      {-3, writes, (*call).set},
		"setnx":    {3, writes, (*call).msetNX},
		"getset":   {3, writes, (*call).getSet},
		"mset":     {-3, writes, (*call).mset},
		"msetnx":   {-3, writes, (*call).msetNX},

		"incr":   {2, writes, (*call).incr},
		"decr":   {2, writes, (*call).decr},
		"incrby": {3, writes, (*call).incrBy},
		"decrby": {3, writes, (*call).decrBy},

		"hget":    {3, reads, (*call).hget},
		"hexists": {3, reads, (*call).hexists},
		"hlen":    {2, reads, (*call).hlen},
		"hkeys":   {2, reads, (*call).hkeys},
		"hset":    {-4, writes, (*call).hset},
		"hdel":    {-3, writes, (*call).hdel},
		"hincrby": {4, writes, (*call).hincrBy},

		"lindex": {3, reads, (*call).lindex},
		"lrange": {4, reads, (*call).lrange},
		"lpush":  {-3, writes, (*call).lpush},
		"rpush":  {-3, writes, (*call).rpush},
		"lpop":   {-2, writes, (*call).lpop},
		"lrem":   {4, writes, (*call).lrem},

		"zscore":           {3, reads, (*call).zscore},
		"zcard":            {2, reads, (*call).zcard},
		"zcount":           {4, reads, (*call).zcount},
		"zrange":           {-4, reads, (*call).zrange},
		"zrangebyscore":    {-4, reads, (*call).zrangeByScore},
		"zadd":             {-4, writes, (*call).zadd},
		"zincrby":          {4, writes, (*call).zincrBy},
		"zrem":             {-3, writes, (*call).zrem},
		"zremrangebyscore": {4, writes, (*call).zremRangeByScore},

		"eval":       {-3, scripting, evaluate(fromSource, false)},
		"eval_ro":    {-3, scripting, evaluate(fromSource, true)},
		"evalsha":    {-3, scripting, evaluate(fromSHA, false)},
		"evalsha_ro": {-3, scripting, evaluate(fromSHA, true)},
		"script":     {-2, scripting, (*call).script},

		"publish":      {3, writes, (*call).publish},
		"picket.token": {3, reads, (*call).token},
	}
}

// Check refuses a command that is not served, or has the wrong number of arguments.
func Check(command []string) (refusal resp.Value, ok bool) {
	if _, err := lookUp(command); err != nil {
		return errorReply(err), false
	}
	return resp.Null, true
}

func lookUp(words []string) (command, error) {
	if len(words) == 0 {
		return command{}, unknownCommand("")
	}
	var buffer [24]byte // longer than any name
	name := buffer[:copy(buffer[:], words[0])]
	for i, c := range name {
		if 'A' <= c && c <= 'Z' {
			name[i] += 'a' - 'A'
		}
	}
	row, known := commands[string(name)]
	switch {
	case !known:
		return row, unknownCommand(words[0])
	case len(words) != row.arity && (row.arity > 0 || len(words) < -row.arity):
		return row, wrongArity(words[0])
	}
	return row, nil
}

// isWord compares an argument with an option's name, in any ASCII case.
func isWord(arg, word string) bool { return len(arg) == len(word) && strings.EqualFold(arg, word) }
