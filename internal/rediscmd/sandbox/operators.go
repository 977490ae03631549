package sandbox

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/picketlock/picket/internal/rediscmd/number"
)

// The operators are globals under names that no script can spell. "%" and "^" are two more.
const (
	opBound   = "(bound)"   // a bound of a for loop, which may be a string
	opClosure = "(closure)" // a new function
	opConcat  = ".."
	opLength  = "#"
	opOrdered = "<" // the left side of <, <=, > or >=
	opStore   = "[]="
	opTable   = "{}"
	opValues  = "..."
)

// The letters in the layout of a table constructor.
const (
	positional = 'p'
	keyed      = 'k'
)

func (in *Interpreter) openOperators(main *lua.LState) {
	in.register(main, main.Env, builtins{
		opBound:   in.loopBound,
		opClosure: in.closure,
		opConcat:  in.concat,
		opLength:  in.lengthOf,
		opOrdered: in.ordered,
		opStore:   in.storeField,
		opTable:   in.construct,
		opValues:  in.values,
		// Go's math.Mod takes a loop for each bit by which its operands differ.
		"%": in.arithmetic(func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }),
		"^": in.arithmetic(func(a, b float64) float64 { in.spend(16); return math.Pow(a, b) }),
	})
}

// stringArithmetic goes in the metatable of strings, so that they convert to numbers as in C.
func (in *Interpreter) stringArithmetic() builtins {
	return builtins{
		"__add": in.arithmetic(func(a, b float64) float64 { return a + b }),
		"__sub": in.arithmetic(func(a, b float64) float64 { return a - b }),
		"__mul": in.arithmetic(func(a, b float64) float64 { return a * b }),
		"__div": in.arithmetic(func(a, b float64) float64 { return a / b }),
		"__unm": func(l *lua.LState) int { return pushNumber(l, -in.operand(l, 1)) },
	}
}

func (in *Interpreter) arithmetic(compute func(a, b float64) float64) lua.LGFunction {
	return func(l *lua.LState) int { return pushNumber(l, compute(in.operand(l, 1), in.operand(l, 2))) }
}

func pushNumber[N int | float64](l *lua.LState, n N) int { return push(l, lua.LNumber(n)) }

func (in *Interpreter) operand(l *lua.LState, n int) float64 {
	f, ok := in.toNumber(l.Get(n))
	if !ok {
		l.RaiseError("attempt to perform arithmetic on a %s value", l.Get(n).Type())
	}
	return f
}

const spaces = " \t\n\v\f\r"

func (in *Interpreter) toNumber(value lua.LValue) (f float64, ok bool) {
	switch v := value.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		in.spend(number.ParseSteps(string(v)))
		f, _, ok = number.Parse(strings.Trim(string(v), spaces))
	}
	return f, ok
}

// The digits with which Lua prints a number, and with which Redis passes one to a command.
const (
	printedDigits  = 14
	argumentDigits = 17
)

func (in *Interpreter) toText(value lua.LValue, digits int) (text string, ok bool) {
	switch v := value.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		in.spend(6)
		return number.Format(float64(v), digits), true
	}
	return "", false
}

func (in *Interpreter) loopBound(l *lua.LState) int {
	f, ok := in.toNumber(l.Get(1))
	if !ok {
		l.RaiseError("'for' initial value, limit and step must be numbers")
	}
	return pushNumber(l, f)
}

// closure pays for a function after the fact. gopher-lua keeps captured variables in a
// list, which it searches for each one that it adds, and at every return.
func (in *Interpreter) closure(l *lua.LState) int {
	captured := len(l.CheckFunction(1).Upvalues)
	in.upvalues += captured
	in.weight = max(in.weight, 1+in.upvalues/64)
	in.spend(closureSteps + captured*(4+in.upvalues/16))
	return 1
}

func (in *Interpreter) concat(l *lua.LState) int {
	return push(l, in.join(l, l.GetTop(), "", func(i int) lua.LValue { return l.Get(i + 1) }))
}

func (in *Interpreter) join(l *lua.LState, count int, separator string, part func(i int) lua.LValue) lua.LValue {
	in.spend(count * valueSteps)
	parts, size := make([]string, count), 0
	for i := range parts {
		var ok bool
		if parts[i], ok = in.toText(part(i), printedDigits); !ok {
			l.RaiseError("attempt to concatenate a %s value", part(i).Type())
		}
		size = min(size+len(parts[i])+min(i, 1)*len(separator), maxStringBytes+1)
	}
	in.admitString(size)
	return lua.LString(strings.Join(parts, separator))
}

func (in *Interpreter) lengthOf(l *lua.LState) int {
	switch v := l.Get(1).(type) {
	case lua.LString:
		return pushNumber(l, len(v))
	case *lua.LTable:
		return pushNumber(l, in.length(v))
	}
	l.RaiseError("attempt to get length of a %s value", l.Get(1).Type())
	return 0
}

// holesPerStep is how many empty slots of an array a search passes in a step.
const holesPerStep = 4

func (in *Interpreter) length(table *lua.LTable) int {
	in.spend(in.holes / holesPerStep)
	return table.Len()
}

// ordered pays for comparing strings, which gopher-lua does a byte at a time.
func (in *Interpreter) ordered(l *lua.LState) int {
	if text, ok := l.Get(1).(lua.LString); ok {
		in.spend(len(text) / bytesPerStep)
	}
	return 1
}

// values passes on a list whose length the source does not show.
func (in *Interpreter) values(l *lua.LState) int {
	in.spend(l.GetTop() * valueSteps)
	return l.GetTop()
}

func (in *Interpreter) construct(l *lua.LState) int {
	in.spend(tableSteps)
	layout, table, length := l.CheckString(1), l.CreateTable(0, 0), 0
	for n := 2; n <= l.GetTop(); n++ {
		if layout != "" && layout[0] == keyed {
			in.store(l, table, l.Get(n), l.Get(n+1))
			n++
		} else {
			length++
			in.store(l, table, lua.LNumber(length), l.Get(n))
		}
		layout = layout[min(1, len(layout)):]
	}
	return push(l, table)
}

func (in *Interpreter) storeField(l *lua.LState) int {
	table, ok := l.Get(1).(*lua.LTable)
	if !ok {
		l.RaiseError("attempt to index a %s value", l.Get(1).Type())
	}
	in.store(l, table, l.Get(2), l.Get(3))
	return 0
}

// store is the only way in which a script changes a table.
func (in *Interpreter) store(l *lua.LState, table *lua.LTable, key, value lua.LValue) {
	if table.Metatable == in.libraryMeta {
		refuseChange(l)
	}
	n, _ := key.(lua.LNumber)
	inArray := n >= 1 && n <= maxArrayLength && n == lua.LNumber(int(n))
	switch isNew := table.RawGet(key) == lua.LNil; {
	case n == maxArrayLength+1 && table.RawGetInt(maxArrayLength) != lua.LNil:
		in.abort(errArrayLength)
	case isNew && value == lua.LNil && inArray:
		return
	case value == lua.LNil && inArray:
		in.holes++
	case value == lua.LNil:
		in.holes += holesPerStep // a deleted field stays in the list of keys
	case isNew && inArray:
		// gopher-lua fills an array up to the index, growing it in many small steps.
		gap := max(0, int(n)-1-in.length(table))
		in.holes += gap
		in.spend((1 + gap) * 3 * valueSteps)
	case isNew:
		in.spend(fieldSteps)
	}
	in.spend(valueSteps)
	l.RawSet(table, key, value)
}

func refuseChange(l *lua.LState) int {
	l.RaiseError("Attempt to modify a readonly table")
	return 0
}
