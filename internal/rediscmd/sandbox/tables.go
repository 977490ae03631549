package sandbox

import lua "github.com/yuin/gopher-lua"

func element(table *lua.LTable, index int) lua.LValue { return table.RawGet(lua.LNumber(index)) }

func (in *Interpreter) next(l *lua.LState) int {
	in.spend(valueSteps + in.holes/holesPerStep)
	key, value := l.CheckTable(1).Next(l.Get(2))
	if key == lua.LNil {
		return push(l, key)
	}
	return push(l, key, value)
}

// nextIndex is the iterator of ipairs.
func nextIndex(l *lua.LState) int {
	index := l.CheckInt(2) + 1
	value := element(l.CheckTable(1), index)
	if value == lua.LNil {
		return 0
	}
	return push(l, lua.LNumber(index), value)
}

// span reads the optional first and last index that unpack and table.concat take.
func (in *Interpreter) span(l *lua.LState, table *lua.LTable, n int) (first, count int) {
	first = in.optionalIndex(l, n, 1)
	return first, max(0, in.optionalIndex(l, n+1, in.length(table))-first+1)
}

func (in *Interpreter) unpack(l *lua.LState) int {
	table := l.CheckTable(1)
	first, count := in.span(l, table, 2)
	in.spend(count * 4 * valueSteps) // they may be copied at each return on their way
	for i := range count {
		l.Push(element(table, first+i))
	}
	return count
}

func (in *Interpreter) joinTable(l *lua.LState) int {
	table, separator := l.CheckTable(1), ""
	if l.Get(2) != lua.LNil {
		separator = in.textArg(l, 2)
	}
	first, count := in.span(l, table, 3)
	return push(l, in.join(l, count, separator, func(i int) lua.LValue { return element(table, first+i) }))
}

func (in *Interpreter) insert(l *lua.LState) int {
	table := l.CheckTable(1)
	end := in.length(table) + 1
	index := end
	switch l.GetTop() {
	case 2:
	case 3:
		index = in.indexArg(l, 2)
	default:
		l.RaiseError("wrong number of arguments to 'insert'")
	}
	in.spend(max(0, end-index))
	for i := end; i > index; i-- {
		in.store(l, table, lua.LNumber(i), element(table, i-1))
	}
	in.store(l, table, lua.LNumber(index), l.Get(-1))
	return 0
}

func (in *Interpreter) remove(l *lua.LState) int {
	table := l.CheckTable(1)
	last := in.length(table)
	index := in.optionalIndex(l, 2, last)
	if index < 1 || index > last {
		return 0
	}
	removed := element(table, index)
	in.spend(last - index)
	for i := index; i <= last; i++ {
		in.store(l, table, lua.LNumber(i), element(table, i+1))
	}
	return push(l, removed)
}
