package conformance

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	// longTTL outlasts a case. Cases that wait out a lease use shortTTL, which
	// still leaves a busy machine seconds for each renewal.
	longTTL  = 10 * time.Minute
	shortTTL = 5 * time.Second
)

// remote is one client inside a driver.
type remote struct {
	t      *testing.T
	driver *driver
	name   string
}

// connect makes a client, and closes it when the test ends.
func (d *driver) connect(t *testing.T, r request) *remote {
	t.Helper()
	c := &remote{t: t, driver: d, name: testcluster.NewID()}
	r.Op, r.TTLMs, r.TimeoutMs = "connect", cmp.Or(r.TTLMs, longTTL.Milliseconds()), cmp.Or(r.TimeoutMs, testcluster.Patience.Milliseconds())
	c.succeed(r)
	t.Cleanup(func() { c.call(request{Op: "close"}) })
	return c
}

func (c *remote) send(r request) <-chan reply {
	r.Client = c.name
	return c.driver.send(r)
}

func (c *remote) call(r request) reply {
	c.t.Helper()
	return c.driver.await(c.t, "the reply to "+r.Op, c.send(r))
}

func (c *remote) succeed(r request) {
	c.t.Helper()
	wantError(c.t, r.Op, c.call(r), "")
}

// wantError checks the kind of an error, "" for none, and parts of its message.
func wantError(t *testing.T, what string, got reply, kind string, parts ...string) {
	t.Helper()
	if got.Error != kind {
		t.Fatalf("%s: got %+v, want the error %q", what, got, kind)
	}
	for _, part := range parts {
		if !strings.Contains(got.Message, part) {
			t.Fatalf("%s: the message lacks %q: %s", what, part, got.Message)
		}
	}
}

// handle is one acquisition.
type handle struct {
	*remote
	id      string
	outcome <-chan reply
	token   uint64
}

// begin starts to take a lock, and does not wait for the outcome.
func (c *remote) begin(r request, locks ...string) *handle {
	r.Op, r.Handle, r.Locks = cmp.Or(r.Op, "lock"), testcluster.NewID(), locks
	return &handle{remote: c, id: r.Handle, outcome: c.send(r)}
}

// lock waits for a grant.
func (c *remote) lock(r request, locks ...string) *handle {
	c.t.Helper()
	return c.begin(r, locks...).granted()
}

// try asks once, with no wait.
func (c *remote) try(r request, locks ...string) *handle {
	r.WaitMs = new(int64(0))
	return c.begin(r, locks...)
}

func (h *handle) result() reply {
	h.t.Helper()
	return h.driver.await(h.t, "the outcome of a lock", h.outcome)
}

func (h *handle) granted() *handle {
	h.t.Helper()
	r := h.result()
	if wantError(h.t, "lock", r, ""); r.Token == 0 {
		h.t.Fatal("a grant has no token")
	}
	h.token = r.Token
	return h
}

func (h *handle) fails(kind string, parts ...string) {
	h.t.Helper()
	wantError(h.t, "lock", h.result(), kind, parts...)
}

func (h *handle) do(op string) reply {
	h.t.Helper()
	return h.call(request{Op: op, Handle: h.id})
}

func (h *handle) unlock() {
	h.t.Helper()
	wantError(h.t, "unlock", h.do("unlock"), "")
}

func (h *handle) setValue(value string) {
	h.t.Helper()
	h.succeed(request{Op: "set_value", Handle: h.id, Value: value})
}

func (h *handle) event() reply {
	h.t.Helper()
	return h.driver.await(h.t, "an event", h.driver.inbox(h.id))
}

// wantHeld checks that the client believes in the lock, and has signalled no loss.
func (h *handle) wantHeld() {
	h.t.Helper()
	if events := h.driver.inbox(h.id); len(events) > 0 {
		h.t.Fatalf("the lock was lost: %+v", <-events)
	}
	if !h.do("held").Held {
		h.t.Fatal("the client says that it does not hold the lock")
	}
}

func (h *handle) wantNotHeld() {
	h.t.Helper()
	if h.do("held").Held {
		h.t.Fatal("the client says that it still holds the lock")
	}
}

// wantLost waits for the signal of a loss, and checks that the loss is final.
func (h *handle) wantLost(parts ...string) {
	h.t.Helper()
	lost := h.event()
	if wantError(h.t, "the signal of a loss", lost, "", parts...); lost.Event != "lost" {
		h.t.Fatalf("got %+v, want the event lost", lost)
	}
	h.wantNotHeld()
	wantError(h.t, "unlock after a loss", h.do("unlock"), "lost")
}

// wantLeader skips an observer's events until the given leader's.
func (h *handle) wantLeader(token uint64, value string) {
	h.t.Helper()
	for {
		e := h.event()
		if e.Token == token && e.Value == value {
			return
		}
		if token != 0 && e.Token > token {
			h.t.Fatalf("the observer went on to %+v, and missed token %d with %q", e, token, value)
		}
	}
}
