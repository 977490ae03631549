package sandbox

import (
	"errors"
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

// Limits on a script, besides the steps that its caller allows.
const (
	// MaxCompileSteps is the work of compiling. It admits about 2,500 tokens of ordinary code.
	MaxCompileSteps = 250_000
	maxSyntaxDepth  = 200

	maxStringBytes = 256 << 10
	maxErrorBytes  = 1 << 10 // a longer message is cut
	maxCallDepth   = 64
	maxPcallDepth  = 4
	maxStackValues = 8000
	maxReplyDepth  = 16
	// maxArrayLength is where a table's array ends. Higher indexes are hashed.
	maxArrayLength = 1 << 15
)

// What work costs, in steps. BenchmarkWorstCase shows whether each is still fair.
const (
	bytesPerStep = 16

	valueSteps   = 2  // a value on the stack or in an array
	builtinSteps = 2  // a call of a function written in Go
	tableSteps   = 96 // gopher-lua gives each part of a table 32 slots at first use
	fieldSteps   = 24 // a hashed entry of a table
	closureSteps = 8
	errorSteps   = 150
	replySteps   = 16 // a value in the reply

	guardedWeight = 3 // an instruction that may read a global through Interpreter.guarded

	tokenSteps    = 50
	functionSteps = 1500 // gopher-lua compiles each function into 12 KiB of buffers
)

// ErrSteps says that a script used up its steps.
var ErrSteps = errors.New("the script used up its steps")

var (
	errCompileSteps = fmt.Errorf("the script is too complex: compiling it passes the limit of %d steps of work", MaxCompileSteps)
	errSyntaxDepth  = fmt.Errorf("the script passes the limit of %d nested blocks and expressions", maxSyntaxDepth)
	errStringBytes  = fmt.Errorf("the script passed the limit of %d bytes in a string", maxStringBytes)
	errCallDepth    = fmt.Errorf("the script passed the limit of %d nested calls", maxCallDepth)
	errPcallDepth   = fmt.Errorf("the script passed the limit of %d nested pcalls", maxPcallDepth)
	errStackValues  = fmt.Errorf("the script passed the limit of %d values on its stack", maxStackValues)
	errReplyDepth   = fmt.Errorf("the script's reply passes the limit of %d nested tables", maxReplyDepth)
	errArrayLength  = fmt.Errorf("the script passed the limit of %d elements in an array", maxArrayLength)
)

// gopher-lua has these settings only for the whole process.
func init() {
	lua.MaxArrayIndex = maxArrayLength + 1
	lua.CompatVarArg = false // or each call of a vararg function makes a table that nobody pays for
}
