package redisapi

import (
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

// A batch that has reached either limit takes no more commands.
const (
	maxBatchCommands = 512
	maxBatchBytes    = 64 << 10
)

var afterFailure = notApplied("an earlier command of this pipeline failed")

// notApplied is the error on which clients send a command again.
func notApplied(why string) resp.Value {
	return resp.Error("LOADING " + why + "; nothing was done, so try again")
}

// enqueue adds a command to the connection's next batch.
func (c *conn) enqueue(command []string) {
	c.batch.Commands = append(c.batch.Commands, command)
	c.batchBytes += service.RedisBatchSize(command)
	if len(c.batch.Commands) == maxBatchCommands || c.batchBytes >= maxBatchBytes {
		c.runBatch()
	}
}

// runBatch answers the commands that are queued. The service may run only the first
// few, and the rest then form the next batch.
//
// Invariant: once a batch has failed for want of a leader, no command that was read
// with it runs. It could depend on one that did not.
func (c *conn) runBatch() {
	for len(c.batch.Commands) > 0 {
		c.flush() // earlier replies need not wait for this batch
		replies, refusal := c.submit()
		for _, reply := range replies {
			c.out = append(c.out, reply...)
		}
		c.batch.Commands = c.batch.Commands[len(replies):]
		if replies == nil {
			for range c.batch.Commands {
				c.reply(refusal)
			}
			break
		}
	}
	// The service may keep a batch that it has answered, so its slice is not used again.
	c.batch.Commands, c.batchBytes = nil, 0
}

// submit returns the replies to some commands, or else one error for them all.
func (c *conn) submit() (replies []string, refusal resp.Value) {
	c.server.checkForPause()
	c.checkQuorum()
	if why := c.dismissal.Load(); why != nil {
		return nil, why.refusal
	}
	if c.pipelineFailed || c.broken {
		return nil, afterFailure
	}
	c.batch.Seq++
	c.slowAt.Store(int64(time.Since(c.server.pauses.origin) + slowBatch))
	c.mu.Unlock()
	replies, err := c.server.backend.Redis(c.ctx, &c.caller, &c.batch)
	c.mu.Lock()
	c.slowAt.Store(0)
	if err == nil {
		return replies, resp.Null
	}
	c.pipelineFailed = err.Code == api.CodeUnavailable || err.Code == api.CodeOutcomeUnknown
	return nil, c.refusalFor(err)
}

// checkQuorum sends the client to another node if this one can serve nobody.
func (c *conn) checkQuorum() {
	if c.server.backend.Topology().NoQuorum {
		c.dismiss(noQuorum)
	}
}

// refusalFor words an error of the service. If the caller's key has stopped working,
// it also dismisses the connection, so that the client makes a new one and logs in.
func (c *conn) refusalFor(err *api.Error) resp.Value {
	switch {
	case err.Code == api.CodeUnauthenticated:
		c.dismiss(keyRemoved)
		return keyRemoved.refusal
	case err.Code == api.CodeForbidden:
		return resp.Error("NOPERM " + err.Message)
	case err.Code == api.CodeOverloaded && err.Quota != "":
		return resp.Error("OOM " + err.Message)
	case err.Code == api.CodeOverloaded, err.Code == api.CodeUnavailable:
		return resp.Error("LOADING " + err.Message)
	case err.Code == api.CodeOutcomeUnknown:
		return resp.Error("ERR outcome unknown: " + err.Message)
	}
	return resp.Error("ERR " + err.Message)
}
