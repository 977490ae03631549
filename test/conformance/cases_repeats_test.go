package conformance

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func (s *scene) LostReplies() {
	c, p := s.connectByProxy(request{})
	faults := []func(*exchange){
		func(x *exchange) { x.fetch(); x.reset() },
		func(x *exchange) { x.refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "no quorum") },
		func(x *exchange) { x.refuse(http.StatusGatewayTimeout, api.CodeOutcomeUnknown, "the leader was lost") },
		func(x *exchange) { http.Error(x.w, "<html>Bad Gateway</html>", http.StatusBadGateway) },
		func(x *exchange) {
			reply := x.fetch()
			reply.Body.Truncate(reply.Body.Len() / 2)
			x.deliver(reply)
		},
		func(x *exchange) { x.refuse(http.StatusTooManyRequests, api.CodeOverloaded, "too many calls") },
	}
	attempts := map[string]*atomic.Int32{"open_session": {}, "acquire": {}, "release": {}}
	p.injectIf(having("open_session", "acquire", "release"), func(x *exchange) {
		for _, c := range x.calls {
			if counter := attempts[c.name]; counter != nil {
				if n := int(counter.Add(1)); n <= len(faults) {
					faults[n-1](x)
					return
				}
			}
		}
		x.pass()
	})
	h := c.try(request{}, s.a).granted()
	s.wantHolder(s.a, h)
	h.unlock()

	if grants := s.count(s.a, api.EventGranted); grants != 1 {
		s.Errorf("one acquire was granted %d times", grants)
	}
	for name := range attempts {
		calls := p.calls(name)
		const charsFor128Bits = 22
		if id := calls[0].ID; len(id) < charsFor128Bits || strings.Contains(s.driver.log(), id) {
			s.Errorf("the id %q of %s is short, or was logged", id, name)
		}
		if len(calls) <= len(faults) || slices.ContainsFunc(calls, func(c call) bool { return c.ID != calls[0].ID }) {
			s.Errorf("%s was not repeated with one id: %+v", name, calls)
		}
	}
}

func (s *scene) NumberedChanges() {
	c, p := s.connectByProxy(request{})
	h := c.lock(withShortTTL(), s.a)
	wantValue := func(want string) {
		s.Helper()
		if got := s.await(s.a, 1, 0).Holders[0].Value; got != want {
			s.Fatalf("the value is %q, want %q", got, want)
		}
	}
	h.setValue("first")
	early := p.exchanges()
	h.setValue("second")
	for _, x := range early { // late duplicates
		if x.has("renew") {
			_, _, err := s.node.Raw(s.Context(), x.r.Method, x.r.URL.Path, x.body)
			must.Do(s, err)
		}
	}
	wantValue("second")

	// Somebody else, such as `picket renew`, takes the next number.
	must.Do(s, s.node.Do(s.Context(), http.MethodPost, "/v1/renew", map[string]string{"id": p.calls("acquire")[0].ID, "value": "other"}, nil))
	h.setValue("third")
	wantValue("third")

	changes := len(p.calls("renew"))
	s.until("a routine renewal", func() bool { return len(p.calls("renew")) > changes })
	renewals := p.calls("renew")
	if routine := renewals[len(renewals)-1]; routine.Seq != 0 || routine.Value != nil || routine.TTLMs != nil {
		s.Errorf("a routine renewal carries a change: %+v", routine)
	}
}

// Two changes fail, and the second reaches the cluster after another process's
// change. Had the client skipped a number, the late one would undo that change.
func (s *scene) DelayedChange() {
	c, p := s.connectByProxy(request{})
	h := c.lock(request{}, s.a)
	h.setValue("first")
	var delayed atomic.Pointer[exchange]
	p.injectIf(having("renew"), func(x *exchange) {
		delayed.Store(x)
		x.refuse(http.StatusForbidden, api.CodeForbidden, "not now")
	})
	for range 2 {
		if c.call(request{Op: "set_value", Handle: h.id, Value: "older"}).Error == "" {
			s.Fatal("a refused change succeeded")
		}
	}
	p.heal()
	must.Do(s, s.node.Do(s.Context(), http.MethodPost, "/v1/renew", map[string]string{"id": p.calls("acquire")[0].ID, "value": "newer"}, nil))
	late := delayed.Load()
	_, _, err := s.node.Raw(s.Context(), late.r.Method, late.r.URL.Path, late.body)
	must.Do(s, err)
	if got := s.await(s.a, 1, 0).Holders[0].Value; got != "newer" {
		s.Fatalf("a delayed change brought back the value %q", got)
	}
	h.setValue("newest")
	if got := s.await(s.a, 1, 0).Holders[0].Value; got != "newest" {
		s.Fatalf("the next change left the value %q", got)
	}
}

func (s *scene) OutcomeUnknown() {
	c, p := s.connectByProxy(request{TimeoutMs: 3000})
	c.lock(request{}, s.b)
	var attempts atomic.Int32
	p.injectIf(having("acquire"), func(x *exchange) {
		if attempts.Add(1) == 1 {
			x.fetch()
			x.reset()
		}
		x.refuse(http.StatusUnauthorized, api.CodeUnauthenticated, "the key was removed")
	})
	if got := c.try(request{}, s.a).result(); !got.OutcomeUnknown {
		s.Errorf("an acquire that took effect gave %+v", got)
	}
}

func (s *scene) NoQuorumIsNotBusy() {
	c, p := s.connectByProxy(request{TimeoutMs: 1000})
	p.injectIf(having("open_session", "acquire"), func(x *exchange) {
		x.refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "no quorum")
	})
	c.try(request{}, s.a).fails("unavailable")
	c.begin(request{WaitMs: new(int64(200))}, s.a).fails("unavailable")
	s.connect(request{Endpoints: []string{testcluster.Address(s)}, TimeoutMs: 1000}).try(request{}, s.a).fails("unavailable")
}

func (s *scene) QueueIsNoOutage() {
	const timeout = 4 * time.Second
	c := s.connect(request{TimeoutMs: timeout.Milliseconds()})
	rival := s.rival(s.a)
	waiter := c.begin(request{WaitMs: new(longTTL.Milliseconds())}, s.a)
	s.await(s.a, 1, 1)
	s.pass(timeout + time.Second)
	s.release(rival)
	waiter.granted()
}

// The proxy refuses a whole request for one call in it, as a node does with a
// call that it cannot decode.
func (s *scene) BadCallFailsAlone() {
	c, p := s.connectByProxy(request{})
	p.injectIf(func(x *exchange) bool { return bytes.Contains(x.body, []byte("poison")) }, func(x *exchange) {
		x.refuse(http.StatusBadRequest, api.CodeInvalid, "the body cannot be decoded")
	})
	var good, bad []*handle
	for i := range 60 {
		if name := fmt.Sprint(s.a, i); i%10 == 5 {
			bad = append(bad, c.try(request{}, name+"poison"))
		} else {
			good = append(good, c.try(request{}, name))
		}
	}
	for _, h := range good {
		h.granted()
	}
	for _, h := range bad {
		h.fails("invalid")
	}
}
