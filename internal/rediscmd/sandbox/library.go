package sandbox

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

type builtins map[string]lua.LGFunction

func (in *Interpreter) register(main *lua.LState, table *lua.LTable, functions builtins) *lua.LTable {
	for name, function := range functions {
		table.RawSetString(name, in.builtin(main, function))
	}
	return table
}

func (in *Interpreter) builtin(main *lua.LState, function lua.LGFunction) lua.LValue {
	return main.NewFunction(func(l *lua.LState) int {
		in.spend(builtinSteps)
		return function(l)
	})
}

// openLibraries defines all that a script can name.
func (in *Interpreter) openLibraries(main *lua.LState) {
	newTable := func(functions builtins) *lua.LTable { return in.register(main, main.NewTable(), functions) }
	next, nextIndex := in.builtin(main, in.next), in.builtin(main, nextIndex)
	in.globals = in.register(main, main.Env, builtins{
		"assert": assert, "error": in.raise, "pcall": in.pcall, "select": in.selectValues, "unpack": in.unpack,
		"tonumber": in.tonumber, "tostring": in.tostring,
		"type":   func(l *lua.LState) int { return push(l, lua.LString(l.CheckAny(1).Type().String())) },
		"pairs":  func(l *lua.LState) int { return push(l, next, l.CheckTable(1), lua.LNil) },
		"ipairs": func(l *lua.LState) int { return push(l, nextIndex, l.CheckTable(1), lua.LNumber(0)) },
	})
	in.globals.RawSetString("next", next)
	in.globals.Metatable = newTable(builtins{"__index": missing("Script attempted to access nonexistent global variable '%s'")})
	guard := newTable(builtins{"__newindex": refuseChange})
	guard.RawSetString("__index", in.globals)
	in.guarded = main.NewTable()
	in.guarded.Metatable = guard

	in.libraryMeta = newTable(builtins{"__index": missing("Picket's scripts have no library function '%s'")})
	library := func(name string, functions builtins) *lua.LTable {
		table := newTable(functions)
		table.Metatable = in.libraryMeta
		in.globals.RawSetString(name, table)
		return table
	}
	library("redis", builtins{"call": in.redisCall, "pcall": in.redisPcall, "status_reply": in.statusReply, "error_reply": in.errorTable})
	library("table", builtins{
		"insert": in.insert, "remove": in.remove, "concat": in.joinTable,
		"getn": func(l *lua.LState) int { return pushNumber(l, in.length(l.CheckTable(1))) },
	})
	library("math", builtins{
		"floor": in.unary(math.Floor), "ceil": in.unary(math.Ceil), "abs": in.unary(math.Abs),
		"max": in.extreme(func(a, b float64) bool { return a > b }),
		"min": in.extreme(func(a, b float64) bool { return a < b }),
	}).RawSetString("huge", lua.LNumber(math.Inf(1)))
	stringMeta := newTable(in.stringArithmetic())
	stringMeta.RawSetString("__index", library("string", builtins{
		"sub": in.substring,
		"len": func(l *lua.LState) int { return pushNumber(l, len(in.textArg(l, 1))) },
	}))
	main.SetMetatable(lua.LString(""), stringMeta)
}

func missing(format string) lua.LGFunction {
	return func(l *lua.LState) int {
		name, _ := l.Get(2).(lua.LString)
		l.RaiseError(format, clip(string(name)))
		return 0
	}
}

func (in *Interpreter) numberArg(l *lua.LState, n int) float64 {
	f, ok := in.toNumber(l.Get(n))
	if !ok {
		l.TypeError(n, lua.LTNumber)
	}
	return f
}

// indexArg is clamped, so that no sum of indexes or of their costs overflows.
func (in *Interpreter) indexArg(l *lua.LState, n int) int {
	const farthest = 1 << 24
	f := in.numberArg(l, n)
	if math.IsNaN(f) {
		return 0
	}
	return int(max(-farthest, min(f, farthest)))
}

func (in *Interpreter) optionalIndex(l *lua.LState, n, otherwise int) int {
	if l.Get(n) == lua.LNil {
		return otherwise
	}
	return in.indexArg(l, n)
}

func (in *Interpreter) textArg(l *lua.LState, n int) string {
	text, ok := in.toText(l.Get(n), printedDigits)
	if !ok {
		l.TypeError(n, lua.LTString)
	}
	return text
}

func assert(l *lua.LState) int {
	if lua.LVIsFalse(l.CheckAny(1)) {
		l.RaiseError("%s", l.OptString(2, "assertion failed!"))
	}
	return l.GetTop()
}

// raise is Lua's error. Any level but 0 names the line that called it.
func (in *Interpreter) raise(l *lua.LState) int {
	value := l.Get(1)
	if text, ok := in.toText(value, printedDigits); ok && in.optionalIndex(l, 2, 1) > 0 {
		if where := place(l); strings.HasPrefix(where, chunkName) {
			text = where + " " + text
		}
		value = lua.LString(text)
	}
	l.Error(value, 0)
	return 0
}

func (in *Interpreter) selectValues(l *lua.LState) int {
	count := l.GetTop() - 1
	if l.Get(1) == lua.LString("#") {
		return pushNumber(l, count)
	}
	n := in.indexArg(l, 1)
	if n < 0 {
		n += count + 1
	}
	if n < 1 {
		l.ArgError(1, "index out of range")
	}
	return max(0, count-n+1)
}

func (in *Interpreter) tonumber(l *lua.LState) int {
	value := l.CheckAny(1)
	if base := in.optionalIndex(l, 2, 10); base != 10 {
		if base < 2 || base > 36 {
			l.ArgError(2, "base out of range")
		}
		text := in.textArg(l, 1)
		in.spend(len(text))
		if n, err := strconv.ParseUint(strings.Trim(text, spaces), base, 64); err == nil {
			return pushNumber(l, float64(n))
		}
	} else if f, ok := in.toNumber(value); ok {
		return pushNumber(l, f)
	}
	return push(l, lua.LNil)
}

// tostring gives a table or a function as its type alone, without an address.
func (in *Interpreter) tostring(l *lua.LState) int {
	value := l.CheckAny(1)
	text, ok := in.toText(value, printedDigits)
	switch {
	case value.Type() == lua.LTBool:
		text = value.String()
	case !ok:
		text = value.Type().String()
	}
	return push(l, in.newString(text))
}

func (in *Interpreter) unary(compute func(float64) float64) lua.LGFunction {
	return func(l *lua.LState) int { return pushNumber(l, compute(in.numberArg(l, 1))) }
}

func (in *Interpreter) extreme(beats func(a, b float64) bool) lua.LGFunction {
	return func(l *lua.LState) int {
		best := in.numberArg(l, 1)
		for n := 2; n <= l.GetTop(); n++ {
			if f := in.numberArg(l, n); beats(f, best) {
				best = f
			}
		}
		return pushNumber(l, best)
	}
}

func (in *Interpreter) substring(l *lua.LState) int {
	text, first, last := in.textArg(l, 1), in.indexArg(l, 2), in.optionalIndex(l, 3, -1)
	if first < 0 {
		first += len(text) + 1
	}
	if last < 0 {
		last += len(text) + 1
	}
	first, last = max(first, 1), min(last, len(text))
	if first > last {
		return push(l, lua.LString(""))
	}
	return push(l, in.newString(strings.Clone(text[first-1:last]))) // a stored part must not keep the whole alive
}
