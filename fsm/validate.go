package fsm

import (
	"fmt"
	"slices"

	"github.com/picketlock/picket/api"
)

// maxCommandBytes keeps every record of a snapshot within one frame. A record
// takes text from three commands at most: a claim's, its session's and a
// revoke's. No request within the limits in api comes near it.
const maxCommandBytes = 128 << 10

// Check returns nil if the command may be logged in an entry of the given
// format, and otherwise an invalid Error.
//
// Invariant: whatever Check accepts, DecodeEntry accepts. A committed entry that
// did not decode would stop every node, at every start.
func (c *Command) Check(format int) *api.Error {
	// The decoder leaves this limit out, because earlier releases logged without it.
	if size := c.Size(); size > maxCommandBytes {
		return invalid("", fmt.Sprintf("the command has %d bytes, and may have at most %d", size, maxCommandBytes))
	}
	return c.validate(format)
}

// validate holds the rules that Check and DecodeEntry share.
func (c *Command) validate(format int) *api.Error {
	switch {
	case format < 1 || format > MaxFormat:
		return invalid("", fmt.Sprintf("there is no format %d", format))
	case c.Op < OpAcquire || c.Op > lastOp:
		return invalid("", fmt.Sprintf("there is no operation %d", c.Op))
	case (c.Op == OpAcquire || c.Op == OpRevoke) && !validLockNames(c.Locks):
		return invalid("locks", fmt.Sprintf("locks must list 1 to %d different names", api.MaxLocksPerClaim))
	case c.Op == OpAcquire && c.Permits != 0 && c.Permits != 1:
		return c.validatePermits(format)
	case c.Op == OpRenew && c.Change != Change{}:
		return c.Change.validate(format)
	}
	return nil
}

func (c *Command) validatePermits(format int) *api.Error {
	if c.Permits < 0 || c.Permits > c.Limit || !c.Shared {
		return invalid("permits", "permits must be from 1 to the limit of a shared claim")
	}
	return needsFormat2(format, "permits", "permits above 1")
}

func (c Change) validate(format int) *api.Error {
	switch {
	case c.Seq == 0 || (c.TTL == 0 && c.Value == nil):
		return invalid("seq", "seq must be 1 or more, and go with ttl_ms or value")
	case c.TTL == 0:
		return needsFormat2(format, "value", "value in a renewal")
	case c.TTL < api.MinTTL || c.TTL > api.MaxDuration:
		return invalid("ttl_ms", fmt.Sprintf("ttl_ms must be from %d to %d", api.MinTTL.Milliseconds(), api.MaxDuration.Milliseconds()))
	}
	return needsFormat2(format, "ttl_ms", "ttl_ms in a renewal")
}

func needsFormat2(format int, field, feature string) *api.Error {
	if format >= 2 {
		return nil
	}
	return invalid(field, feature+" needs format 2, and the cluster has not switched to it yet; picket status shows which members hold it back")
}

func validLockNames(names []string) bool {
	if len(names) == 0 || len(names) > api.MaxLocksPerClaim {
		return false
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return false
		}
	}
	return true
}

func invalid(field, message string) *api.Error {
	return &api.Error{Code: api.CodeInvalid, Field: field, Message: message}
}
