package sandbox

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// chunkName is Redis's name for a script in error messages.
const chunkName = "user_script"

// Script is a compiled script. It never changes.
type Script struct {
	proto *lua.FunctionProto
	// weight is the least that each of its instructions costs.
	weight int
	// setsGlobal says that it has an assignment to a global, which it may never reach.
	setsGlobal bool
}

// Compile compiles a script, and returns the steps that it took, even if it fails.
// They also bound the memory that the Script keeps.
func Compile(source string) (script *Script, steps int, err error) {
	var r rewriter
	defer func() {
		// gopher-lua's compiler reports some faults in a script only by a panic.
		switch failure := recover().(type) {
		case nil:
		case error:
			err = failure
		default:
			err = fmt.Errorf("%v", failure)
		}
		steps = min(r.steps, MaxCompileSteps)
	}()
	longest := r.payForTokens(source)
	chunk, err := parse.Parse(strings.NewReader(source), chunkName)
	if err != nil {
		return nil, 0, syntaxError(err)
	}
	proto, err := lua.Compile(r.block(chunk), chunkName)
	if err != nil {
		return nil, 0, syntaxError(err)
	}
	script = &Script{proto: proto, weight: stringWeight(longest)}
	script.inspect(proto)
	return script, 0, nil
}

func syntaxError(err error) error {
	return fmt.Errorf("%s", clip(strings.Join(strings.Fields(err.Error()), " ")))
}

func clip(message string) string { return message[:min(len(message), maxErrorBytes)] }

// payForTokens pays for parsing and compiling before either starts, and returns the
// length of the longest token. It leaves syntax errors to the parser.
func (r *rewriter) payForTokens(source string) (longest int) {
	r.spend(functionSteps + len(source))
	scanner, lexer := parse.NewScanner(strings.NewReader(source), chunkName), &parse.Lexer{}
	distinct := map[string]bool{}
	for {
		token, err := scanner.Scan(lexer)
		if err != nil || token.Type == parse.EOF {
			return longest
		}
		if token.Type == parse.TFunction {
			r.spend(functionSteps)
		}
		// The compiler looks up each constant and name by a linear search.
		distinct[token.Str] = true
		r.spend(tokenSteps + len(distinct)/8)
		longest = max(longest, len(token.Str))
	}
}

// inspect sets weight and setsGlobal from a function and those inside it.
func (s *Script) inspect(proto *lua.FunctionProto) {
	// Some instructions fill or move all of a function's registers.
	s.weight = max(s.weight, 1+int(proto.NumUsedRegisters)/16)
	const opcodeShift = 26
	for _, instruction := range proto.Code {
		if int(instruction>>opcodeShift) == lua.OP_SETGLOBAL {
			s.setsGlobal, s.weight = true, max(s.weight, guardedWeight)
		}
	}
	for _, inner := range proto.FunctionPrototypes {
		s.inspect(inner)
	}
}
