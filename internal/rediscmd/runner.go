package rediscmd

import (
	"fmt"

	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd/sandbox"
	"github.com/picketlock/picket/internal/resp"
)

// Runner runs commands. It is not safe for concurrent use.
type Runner struct {
	lua     sandbox.Interpreter
	scripts scriptCache
	// encoded is the reply to the command that ran last.
	encoded []byte
}

// NewRunner returns a Runner.
func NewRunner() *Runner { return &Runner{} }

// Run runs a batch against the draft, takes its work from the budget, and returns
// the encoded replies. It runs at least one command, and then stops early once the
// budget or MaxBatchReplyBytes is used up. The commands with no reply have not run.
func (r *Runner) Run(draft keyspace.Draft, access Access, batch *keyspace.Batch, budget *int) (replies []string) {
	replies = make([]string, 0, len(batch.Commands))
	size := 0
	for _, words := range batch.Commands {
		c := &call{runner: r, draft: draft, access: access, db: batch.DB, resp3: batch.RESP3, steps: maxSteps}
		if err := c.runCommand(words); err != nil {
			r.encoded = errorReply(err).Append(r.encoded[:0], batch.RESP3)
		}
		c.loadEvaluated()
		replies = append(replies, string(r.encoded))
		size += len(r.encoded)
		*budget -= commandSteps + min(maxSteps-c.steps, maxSteps) + c.overhead
		if *budget <= 0 || size >= MaxBatchReplyBytes {
			break
		}
	}
	return replies
}

// runCommand runs a client's command, and encodes its reply unless it fails.
func (c *call) runCommand(words []string) error {
	row, err := lookUp(words)
	if err != nil {
		return err
	}
	return c.atomically(func() (resp.Value, error) { return c.dispatch(row, words[1:]) })
}

// dispatch is the one way into a command, for clients and scripts alike.
func (c *call) dispatch(row command, args []string) (resp.Value, error) {
	role := keys.Read
	if row.class == writes {
		role = keys.Lock
	}
	if err := c.access.checkRole(role); err != nil {
		return resp.Null, err
	}
	return row.run(c, args)
}

// atomically keeps the effects of run only if it succeeds within the limits, and
// its reply can be sent.
func (c *call) atomically(run func() (resp.Value, error)) error {
	return c.draft.Atomically(func() error {
		reply, err := run()
		if err != nil {
			return err
		}
		if textBytes(reply) <= MaxReplyBytes {
			c.runner.encoded = reply.Append(c.runner.encoded[:0], c.resp3)
		}
		if textBytes(reply) > MaxReplyBytes || len(c.runner.encoded) > MaxReplyBytes {
			return fmt.Errorf("the reply would pass the limit of %d bytes", MaxReplyBytes)
		}
		if err := c.spend(len(c.runner.encoded) / bytesPerStep); err != nil {
			return err
		}
		return c.flushEdits()
	})
}

// textBytes measures a reply before it is encoded: it may name one large string many times.
func textBytes(v resp.Value) int {
	size := len(v.Text)
	for _, item := range v.Items {
		size += textBytes(item)
	}
	return size
}
