package client

import (
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

// An Option shapes a claim. With none, a claim is exclusive, on one lock, and
// shares the client's lease.
type Option func(*options)

type options struct {
	request  api.AcquireRequest
	hasValue bool
	also     []string
	wait     time.Duration
	onWait   func(Wait)
	err      error
}

// Wait describes a claim's place in a queue.
type Wait struct {
	// Lock is the lock that the claim waits for, out of those that it names.
	Lock string
	// Holders are the first ten. There are none if only a waiter is ahead.
	Holders []api.Holder
	// Position counts from 1.
	Position int
}

// Also adds locks to the claim. All are granted at once, under one token, or
// none is. Their order does not matter.
func Also(names ...string) Option {
	return func(o *options) { o.also = append(o.also, names...) }
}

// Shared makes a read lock: shared claims hold together, and exclude an
// exclusive one.
func Shared() Option { return func(o *options) { o.request.Mode = api.Shared } }

// Limit makes the lock a semaphore with n places. It implies [Shared]. A
// semaphore's tokens cannot fence writes.
func Limit(n int) Option {
	return func(o *options) { o.request.Mode, o.request.Limit = api.Shared, new(int64(n)) }
}

// Permits makes the claim take n of a semaphore's places at once. It needs
// [Limit]. A claim for few places never overtakes one for many.
func Permits(n int) Option { return func(o *options) { o.request.Permits = new(int64(n)) } }

// Owner names one thread of work in this client. An owner may lock again what
// it holds, and must unlock each time. A wait of its that could never end
// fails with [ErrDeadlock]. It cannot go with [TTL], [MaxHold] or [ID].
func Owner(name string) Option {
	return func(o *options) {
		if o.request.Owner = name; name == "" {
			o.err = invalid("owner", "must not be empty")
		}
	}
}

// Priority puts the claim ahead of waiters with a lower one. The default is 0.
func Priority(n int) Option { return func(o *options) { o.request.Priority = int64(n) } }

// MinHold keeps the lock taken until d after the grant, even if it is unlocked
// sooner. It is for exclusive claims with no [Owner].
func MinHold(d time.Duration) Option {
	return func(o *options) { o.request.MinHoldMs = millis.RoundUp(d) }
}

// MaxHold ends the claim d after the grant, renewed or not. The claim gets a
// lease of its own.
func MaxHold(d time.Duration) Option {
	return func(o *options) { o.request.MaxHoldMs = new(millis.RoundUp(d)) }
}

// TTL gives the claim a lease of its own, of that length.
func TTL(d time.Duration) Option {
	return func(o *options) { o.request.TTLMs = new(millis.RoundUp(d)) }
}

// Label tells people who holds the lock and why, in place of [Config.Label].
func Label(text string) Option { return func(o *options) { o.request.Label = text } }

// Value publishes a string for as long as the claim holds. [Lock.SetValue]
// changes it.
func Value(text string) Option { return func(o *options) { o.request.Value, o.hasValue = text, true } }

// ID sets the claim's id: 16 to 64 random characters from A-Za-z0-9_-. The
// claim gets a lease of its own. A call with the same id, from any process,
// gets the same grant. So a call that fails does not withdraw the claim: send
// it again, or call [Client.Release].
func ID(id string) Option {
	return func(o *options) {
		if o.request.ID = id; id == "" {
			o.err = invalid("id", "must not be empty")
		}
	}
}

// MaxWait ends the wait after d, with [ErrBusy]. Zero or less tries once.
func MaxWait(d time.Duration) Option { return func(o *options) { o.wait = max(d, 0) } }

// OnWait calls f once the claim has queued for a moment, and again when its
// place or the holders change, looking about once a second. The calls come one
// at a time from another goroutine, and the lock is not returned during one,
// so f must be quick. It must not close the client.
func OnWait(f func(Wait)) Option { return func(o *options) { o.onWait = f } }

// claimOptions applies the options and checks the result. With ownLease, the
// claim stays out of the session whatever they say.
func (c *Client) claimOptions(name string, opts []Option, ownLease bool) (*options, error) {
	o := &options{wait: never}
	for _, apply := range opts {
		apply(o)
	}
	r := &o.request
	if r.Lock = name; len(o.also) > 0 {
		r.Lock, r.Locks = "", append([]string{name}, o.also...)
	}
	if ownLease || r.TTLMs != nil || r.MaxHoldMs != nil || r.ID != "" {
		if r.Owner != "" {
			return nil, invalid("owner", "needs the client's lease, so it cannot go with TTL, MaxHold, ID or Acquire")
		}
		if r.TTLMs == nil {
			r.TTLMs = new(millis.RoundUp(c.cfg.TTL))
		}
		if r.Label == "" {
			r.Label = c.cfg.Label
		}
	} else {
		r.Session = "a-session-yet-to-be-chosen"
	}
	if err := (&api.Call{Acquire: r}).Check(); err != nil {
		return nil, refused(err)
	}
	if r.Permits != nil && *r.Permits == 1 {
		r.Permits = nil // the default, in the form that older nodes know
	}
	return o, o.err
}
