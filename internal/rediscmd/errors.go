package rediscmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/resp"
)

// replyError is an error that Redis has too, in Redis's words.
type replyError string

func (e replyError) Error() string { return string(e) }

const (
	errWrongType  replyError = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errSyntax     replyError = "ERR syntax error"
	errNotInteger replyError = "ERR value is not an integer or out of range"
	errOverflow   replyError = "ERR increment or decrement would overflow"
	errNotFloat   replyError = "ERR value is not a valid float"
)

var errTooMuchWork = fmt.Errorf("the command or script passed the limit of %d steps of work", maxSteps)

func wrongArity(name string) replyError {
	return replyError("ERR wrong number of arguments for '" + strings.ToLower(name) + "' command")
}

// unknownCommand begins with the words on which libraries fall back to older commands.
func unknownCommand(name string) replyError {
	return replyError("ERR unknown command '" + clip(name) + "': Picket serves only the commands that lock libraries need")
}

// unknownOption does the same for options.
func unknownOption(command, option string) replyError {
	return errSyntax + replyError(": Picket does not support '"+clip(option)+"' in "+strings.ToUpper(command))
}

// clip shortens a caller's text that an error quotes.
func clip(text string) string { return text[:min(len(text), 128)] }

// errorReply gives an error its Redis code.
func errorReply(err error) resp.Value {
	if reply, ok := errors.AsType[replyError](err); ok {
		return resp.Error(string(reply))
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return resp.Error("ERR " + err.Error())
	}
	switch refusal.Code {
	case api.CodeForbidden:
		return resp.Error("NOPERM " + refusal.Message)
	case api.CodeOverloaded:
		return resp.Error("OOM " + refusal.Message)
	}
	return resp.Error("ERR " + refusal.Message)
}
