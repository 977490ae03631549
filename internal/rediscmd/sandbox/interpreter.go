package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/picketlock/picket/internal/resp"
)

// Invocation is one run of a script.
type Invocation struct {
	// SHA names the script in error replies.
	SHA        string
	Keys, Args []string
	// Steps is the work that is left. Call may take from it too.
	Steps *int
	// Call runs a command. The script sees an error reply; an error aborts it.
	Call func(command []string) (resp.Value, error)
}

// Interpreter runs scripts, one at a time. The zero Interpreter is ready for use.
type Interpreter struct {
	// threads has one for the script, and one for each level of pcall. After an error,
	// gopher-lua detaches every closure on the thread from its variables.
	threads []*lua.LState
	globals *lua.LTable
	// guarded is an empty table in front of globals that refuses every assignment. It
	// is slower to read, so only a script that assigns to a global runs in it.
	guarded *lua.LTable
	// libraryMeta is the metatable of the read-only tables.
	libraryMeta *lua.LTable

	run
}

// run is all that a script changes in the Interpreter.
type run struct {
	Invocation
	pcallDepth int
	// aborted is why the script must end, whatever pcall it is in.
	aborted error
	// errorPlace is the line of the last error, as "user_script:N:".
	errorPlace string

	// weight is the cost of an instruction. It rises once the script has something, such
	// as a long string to hash or compare, that could make any instruction slow.
	weight int
	// holes bounds the empty slots that a search of any one table may pass.
	holes int
	// upvalues bounds the captured variables that a return or a new closure may pass.
	upvalues int
}

// Run runs a script. An error that the script raises is a reply. Run itself fails
// only if the script passed a limit or Call failed: the caller must then drop the
// script's writes.
func (in *Interpreter) Run(script *Script, invocation Invocation) (reply resp.Value, err error) {
	if in.threads == nil {
		in.start()
	}
	in.run = run{Invocation: invocation, weight: script.weight}
	main := in.threads[0]
	raised := in.protect(main, func() {
		in.globals.RawSetString("KEYS", in.stringArray(invocation.Keys))
		in.globals.RawSetString("ARGV", in.stringArray(invocation.Args))
		function := main.NewFunctionFromProto(script.proto)
		if script.setsGlobal {
			function.Env = in.guarded
		}
		main.Push(function)
		main.Call(0, 1)
		reply = in.toReply(main.Get(-1), 0)
	})
	if raised != nil {
		reply = in.errorReply(raised)
	}
	if err = in.aborted; err != nil && (errors.Is(err, errStackValues) || errors.Is(err, errInternal)) {
		in.threads = nil // gopher-lua may have left them changed
	}
	in.run = run{}
	return reply, err
}

func (in *Interpreter) start() {
	main := lua.NewState(lua.Options{SkipOpenLibs: true, CallStackSize: maxCallDepth, RegistrySize: maxStackValues})
	in.threads = []*lua.LState{main}
	for range maxPcallDepth {
		thread, _ := main.NewThread()
		in.threads = append(in.threads, thread)
	}
	for _, thread := range in.threads {
		thread.SetContext(meter{context.Background(), in})
	}
	in.openOperators(main)
	in.openLibraries(main)
}

// meter is the context that gopher-lua consults before each instruction.
type meter struct {
	context.Context
	in *Interpreter
}

func (m meter) Done() <-chan struct{} {
	m.in.spend(m.in.weight)
	return nil
}

func (in *Interpreter) spend(steps int) {
	*in.Steps -= steps
	if *in.Steps < 0 {
		in.abort(ErrSteps)
	}
}

// abort ends the script. It does not return.
func (in *Interpreter) abort(err error) {
	in.aborted = err
	in.threads[in.pcallDepth].Error(lua.LNil, 0)
}

// admitString pays for a string before it is made or handed to the script.
func (in *Interpreter) admitString(size int) {
	if size > maxStringBytes {
		in.abort(errStringBytes)
	}
	in.spend(valueSteps + size/bytesPerStep)
	in.weight = max(in.weight, stringWeight(size))
}

func stringWeight(size int) int { return 1 + size/1024 }

func (in *Interpreter) newString(text string) lua.LValue {
	in.admitString(len(text))
	return lua.LString(text)
}

var errInternal = errors.New("the Lua interpreter failed")

// protect calls body on a thread, and returns the value of the error that it raised, or
// Go's nil. It sets in.aborted if the error is gopher-lua's report of a limit.
func (in *Interpreter) protect(thread *lua.LState, body func()) (raised lua.LValue) {
	thread.Push(thread.NewFunction(func(*lua.LState) int {
		thread.Panic = in.unwind
		body()
		return 0
	}))
	failure, failed := errors.AsType[*lua.ApiError](thread.PCall(0, 0, nil))
	if !failed {
		return nil
	}
	message, _ := failure.Object.(lua.LString)
	switch {
	case failure.Type == lua.ApiErrorPanic:
		in.aborted = fmt.Errorf("%w: %s", errInternal, clip(string(message)))
	case strings.HasSuffix(string(message), " stack overflow"):
		in.aborted = errCallDepth
	case strings.HasSuffix(string(message), " registry overflow"):
		in.aborted = errStackValues
	}
	return failure.Object
}

// unwind raises the error on top of the stack. An error that already has a stack trace
// keeps gopher-lua from building one, with a line for every tail call ever made.
func (in *Interpreter) unwind(thread *lua.LState) {
	in.errorPlace = place(thread)
	panic(&lua.ApiError{Type: lua.ApiErrorRun, Object: thread.Get(-1), StackTrace: "-"})
}

// place returns the line that is running, or that called the running built-in.
func place(thread *lua.LState) string {
	if where := thread.Where(0); strings.HasPrefix(where, chunkName) {
		return where
	}
	return thread.Where(1)
}

// pcall gives the text of an error from redis.call, not its table, as Redis does.
func (in *Interpreter) pcall(caller *lua.LState) int {
	caller.CheckAny(1)
	if in.pcallDepth == maxPcallDepth {
		in.abort(errPcallDepth)
	}
	in.spend(2*closureSteps + caller.GetTop()*valueSteps)
	in.pcallDepth++
	thread := in.threads[in.pcallDepth]
	var results []lua.LValue
	raised := in.protect(thread, func() {
		for i := range caller.GetTop() {
			thread.Push(caller.Get(i + 1))
		}
		thread.Call(caller.GetTop()-1, lua.MultRet)
		in.spend(thread.GetTop() * 2 * valueSteps)
		for i := range thread.GetTop() {
			results = append(results, thread.Get(i+1))
		}
	})
	in.pcallDepth--
	if in.aborted != nil {
		in.abort(in.aborted)
	}
	if raised == nil {
		return push(caller, lua.LTrue) + push(caller, results...)
	}
	in.spend(errorSteps)
	if message, ok := stringField(raised, "err"); ok {
		raised = lua.LString(message)
	}
	if message, ok := raised.(lua.LString); ok {
		in.spend(3 * len(message) / bytesPerStep) // gopher-lua has copied it as it added to it
		in.admitString(len(message))
	}
	return push(caller, lua.LFalse, raised)
}

func push(thread *lua.LState, values ...lua.LValue) int {
	for _, value := range values {
		thread.Push(value)
	}
	return len(values)
}
