package sandbox

import (
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/picketlock/picket/internal/resp"
)

func (in *Interpreter) redisCall(l *lua.LState) int {
	reply := in.callCommand(l)
	if reply.Kind == resp.KindError {
		l.Error(in.fromReply(reply), 0)
	}
	return push(l, in.fromReply(reply))
}

func (in *Interpreter) redisPcall(l *lua.LState) int { return push(l, in.fromReply(in.callCommand(l))) }

func (in *Interpreter) callCommand(l *lua.LState) resp.Value {
	if l.GetTop() == 0 {
		return resp.Error("ERR Please specify at least one argument for this redis lib call")
	}
	in.spend(l.GetTop())
	command := make([]string, l.GetTop())
	for i := range command {
		var ok bool
		if command[i], ok = in.toText(l.Get(i+1), argumentDigits); !ok {
			return resp.Error("ERR Lua redis lib command arguments must be strings or integers")
		}
	}
	reply, err := in.Call(command)
	if err != nil {
		in.abort(err)
	}
	return reply
}

// fromReply converts a reply by the rules of RESP2, whichever version the client speaks.
func (in *Interpreter) fromReply(reply resp.Value) lua.LValue {
	switch reply.Kind {
	case resp.KindInteger:
		return lua.LNumber(reply.Int)
	case resp.KindBulk, resp.KindDouble:
		return in.newString(reply.Text)
	case resp.KindSimple:
		return in.tagged("ok", reply.Text)
	case resp.KindError:
		return in.tagged("err", reply.Text)
	case resp.KindArray:
		return in.array(len(reply.Items), func(i int) lua.LValue { return in.fromReply(reply.Items[i]) })
	}
	return lua.LFalse
}

func (in *Interpreter) stringArray(texts []string) lua.LValue {
	return in.array(len(texts), func(i int) lua.LValue { return in.newString(texts[i]) })
}

func (in *Interpreter) array(length int, item func(i int) lua.LValue) lua.LValue {
	if length > maxArrayLength {
		in.abort(errArrayLength)
	}
	in.spend(tableSteps + length)
	table := in.threads[0].CreateTable(length, 0)
	for i := range length {
		table.RawSetInt(i+1, item(i))
	}
	return table
}

// tagged is Lua's form of a status or an error.
func (in *Interpreter) tagged(tag, text string) lua.LValue {
	in.spend(2 * fieldSteps)
	table := in.threads[0].CreateTable(0, 1)
	table.RawSetString(tag, in.newString(text))
	return table
}

const badReplyArguments = "ERR wrong number or type of arguments"

func (in *Interpreter) statusReply(l *lua.LState) int {
	text, ok := l.Get(1).(lua.LString)
	if !ok || l.GetTop() != 1 {
		return push(l, in.tagged("err", badReplyArguments))
	}
	return push(l, in.tagged("ok", string(text)))
}

// errorTable is redis.error_reply. A text of one word has no code, and gets ERR.
func (in *Interpreter) errorTable(l *lua.LState) int {
	argument, ok := l.Get(1).(lua.LString)
	text := strings.TrimPrefix(string(argument), "-")
	switch {
	case !ok || l.GetTop() != 1:
		text = badReplyArguments
	case !strings.Contains(text, " "):
		text = "ERR " + text
	}
	return push(l, in.tagged("err", text))
}

func stringField(value lua.LValue, name string) (text string, ok bool) {
	table, ok := value.(*lua.LTable)
	if !ok {
		return "", false
	}
	field, ok := table.RawGetString(name).(lua.LString)
	return string(field), ok
}

// toReply converts what a script returns. A table that contains itself passes the
// limit on depth, and one that contains another many times is paid for each time.
func (in *Interpreter) toReply(value lua.LValue, depth int) resp.Value {
	in.spend(replySteps)
	switch v := value.(type) {
	case lua.LString:
		return resp.Bulk(string(v))
	case lua.LNumber:
		if math.Abs(float64(v)) < 1<<63 {
			return resp.Integer(int64(v))
		}
		return resp.Integer(math.MinInt64) // what Redis's cast gives on x86
	case lua.LBool:
		if v {
			return resp.Integer(1)
		}
	case *lua.LTable:
		return in.tableReply(v, depth+1)
	}
	return resp.Null
}

func (in *Interpreter) tableReply(table *lua.LTable, depth int) resp.Value {
	if text, ok := stringField(table, "err"); ok {
		return resp.Error(clip(text))
	}
	if text, ok := stringField(table, "ok"); ok {
		return resp.Simple(text)
	}
	for _, tag := range [...]string{"double", "big_number", "verbatim_string", "map", "set"} {
		if table.RawGetString(tag) != lua.LNil {
			in.abort(fmt.Errorf("a script cannot return a table with the field '%s', which Redis reads as a RESP3 type", tag))
		}
	}
	if depth > maxReplyDepth {
		in.abort(errReplyDepth)
	}
	reply := resp.Array()
	for i := 1; table.RawGetInt(i) != lua.LNil; i++ {
		reply.Items = append(reply.Items, in.toReply(table.RawGetInt(i), depth))
	}
	return reply
}

// errorReply words an error that the script did not catch.
func (in *Interpreter) errorReply(raised lua.LValue) resp.Value {
	text, ok := stringField(raised, "err")
	if !ok {
		text = "ERR the script raised a " + raised.Type().String() + " value as its error"
		if lua.LVCanConvToString(raised) {
			text = "ERR " + clip(raised.String())
		}
	}
	return resp.Error(clip(text) + " script: " + in.SHA + ", on @" + strings.TrimSuffix(in.errorPlace, ":") + ".")
}
