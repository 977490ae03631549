package rediscmd

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd/sandbox"
	"github.com/picketlock/picket/internal/resp"
)

const errNoScript replyError = "NOSCRIPT No matching script. Please use EVAL."

// compiledScript is a script with its names.
type compiledScript struct {
	*sandbox.Script
	sha, source string
}

// scriptCache keeps scripts compiled. It is the leader's own, and changes no reply.
type scriptCache struct {
	bySource map[string]*compiledScript
	// steps is the work of compiling them all, which bounds their memory.
	steps int
}

// compile takes its work from the entry's budget and not from the script's, so that
// whether a script fits does not depend on the cache.
func (c *call) compile(source string) (*compiledScript, error) {
	if len(source) > keyspace.MaxScriptBytes {
		return nil, fmt.Errorf("the script has %d bytes, and the limit is %d", len(source), keyspace.MaxScriptBytes)
	}
	cache := &c.runner.scripts
	c.overhead += len(source) / 256
	if script, ok := cache.bySource[source]; ok {
		return script, nil
	}
	compiled, steps, err := sandbox.Compile(source)
	c.overhead += steps
	if err != nil {
		return nil, replyError("ERR Error compiling script (new function): " + err.Error())
	}
	if cache.bySource == nil || cache.steps+steps > maxCachedCompileSteps {
		*cache = scriptCache{bySource: map[string]*compiledScript{}}
	}
	sum := sha1.Sum([]byte(source))
	script := &compiledScript{compiled, hex.EncodeToString(sum[:]), strings.Clone(source)}
	cache.bySource[script.source] = script
	cache.steps += steps
	return script, nil
}

func (c *call) isLoaded(sha string) bool {
	_, loaded := c.draft.Script(sha)
	return loaded
}

// How a command names its script.
const fromSource, fromSHA = false, true

// evaluate makes the command EVAL, or one of its three variants.
func evaluate(bySHA, readOnly bool) func(*call, []string) (resp.Value, error) {
	return func(c *call, args []string) (resp.Value, error) {
		declared, rest, err := splitKeys(args[1], args[2:])
		if err != nil {
			return resp.Null, err
		}
		source, loaded := args[0], true
		if bySHA {
			source, loaded = c.draft.Script(strings.ToLower(clip(args[0])))
		}
		if !loaded {
			return resp.Null, errNoScript
		}
		script, err := c.compile(source)
		if err != nil {
			return resp.Null, err
		}
		if !bySHA && !c.isLoaded(script.sha) && c.access.checkRole(keys.Lock) == nil {
			c.toLoad = script
		}
		c.inScript, c.readOnly, c.declared = true, readOnly, declared
		reply, err := c.runner.lua.Run(script.Script, sandbox.Invocation{SHA: script.sha, Keys: declared, Args: rest, Steps: &c.steps, Call: c.callFromScript})
		if errors.Is(err, sandbox.ErrSteps) {
			err = errTooMuchWork
		}
		return reply, err
	}
}

// loadEvaluated loads a script that EVAL has run, for the EVALSHA that libraries send
// next. It is apart from the script's own effects, so a full table stops no unlock.
//
// Half of the table is left to SCRIPT LOAD. A program that writes values into its
// scripts would otherwise fill it for good, and redis-py could not load its unlock.
func (c *call) loadEvaluated() {
	if script := c.toLoad; script != nil && !c.draft.ScriptsHalfFull() {
		_ = c.draft.Atomically(func() error { return c.draft.LoadScript(script.sha, script.source) })
	}
}

func splitKeys(countText string, args []string) (declared, rest []string, err error) {
	n, err := parseInteger(countText)
	switch {
	case err != nil:
		return nil, nil, err
	case n > int64(len(args)):
		return nil, nil, replyError("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return nil, nil, replyError("ERR Number of keys can't be negative")
	}
	return args[:n], args[n:], nil
}

// callFromScript is redis.call. It gives the script a replyError as a reply, and
// aborts it on any other.
func (c *call) callFromScript(words []string) (reply resp.Value, err error) {
	c.steps -= commandSteps
	row, err := lookUp(words)
	switch {
	case row.run == nil:
		err = replyError("ERR Unknown Redis command called from script: '" + clip(words[0]) + "'")
	case err != nil:
		err = replyError("ERR Wrong number of args calling Redis command from script")
	case row.class == scripting:
		err = replyError("ERR This Redis command is not allowed from script")
	case row.class == writes && c.readOnly:
		err = replyError("ERR Write commands are not allowed from read-only scripts.")
	default:
		reply, err = c.dispatch(row, words[1:])
	}
	if text, ok := errors.AsType[replyError](err); ok {
		return resp.Error(string(text)), nil
	}
	return reply, err
}

// script is SCRIPT LOAD, EXISTS and FLUSH.
func (c *call) script(args []string) (resp.Value, error) {
	switch subcommand, args := args[0], args[1:]; {
	case isWord(subcommand, "load") && len(args) == 1:
		return c.loadScript(args[0])
	case isWord(subcommand, "exists") && len(args) > 0:
		loaded := make([]resp.Value, len(args))
		for i, sha := range args {
			loaded[i], _ = flag(c.isLoaded(strings.ToLower(clip(sha))), nil)
		}
		return resp.Array(loaded...), c.spend(len(args) * (readSteps + replyItemSteps))
	case isWord(subcommand, "load") || isWord(subcommand, "exists"):
		return resp.Null, wrongArity("script|" + subcommand)
	case isWord(subcommand, "flush"):
		return resp.OK, c.flushScripts(args)
	default:
		return resp.Null, replyError("ERR unknown subcommand '" + clip(subcommand) + "': Picket serves SCRIPT LOAD, EXISTS and FLUSH")
	}
}

func (c *call) loadScript(source string) (resp.Value, error) {
	script, err := c.compile(source)
	if err != nil {
		return resp.Null, err
	}
	if c.isLoaded(script.sha) {
		return resp.Bulk(script.sha), nil
	}
	if err := c.access.checkRole(keys.Lock); err != nil {
		return resp.Null, err
	}
	return resp.Bulk(script.sha), c.draft.LoadScript(script.sha, script.source)
}

// flushScripts is the operator's way out of a full table, since no script is ever evicted.
func (c *call) flushScripts(options []string) error {
	if len(options) > 0 {
		return unknownOption("script flush", options[0])
	}
	if err := c.access.checkRole(keys.Admin); err != nil {
		return err
	}
	if len(c.access.Key.Prefixes) > 0 {
		return forbidden("this needs an admin key with no prefixes, and %s is not one", c.access.Key.Name)
	}
	return c.draft.FlushScripts()
}
