package conformance

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// nginxConfig is a plain proxy_pass under a prefix. Only the idle timeout is
// shorter than nginx's own, so that the case can outlast it.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	server { listen %s; location /picket/ { proxy_pass %s/; proxy_read_timeout 3s; } }
}`

func (s *scene) Nginx() {
	nginx, dir, address := testcluster.Require(s, "nginx", "apt-get install nginx"), s.TempDir(), testcluster.Address(s)
	config := filepath.Join(dir, "nginx.conf")
	must.Do(s, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, address, s.node.URL), 0o600))
	testcluster.Spawn(s, "nginx", exec.Command(nginx, "-p", dir, "-c", config, "-e", "stderr"))
	c := s.connect(request{Endpoints: []string{"http://" + address + "/picket/"}, TTLMs: shortTTL.Milliseconds()})

	holder := c.lock(request{}, s.a)
	first := c.begin(withShortTTL(), s.a)
	s.await(s.a, 1, 1)
	second := c.begin(request{}, s.a)
	s.await(s.a, 1, 2)
	s.outlastShortTTL()
	s.wantHolder(s.a, holder)
	holder.unlock()
	first.granted().unlock()
	second.granted().unlock()
	s.contend(c)
}

// contend fails if a grant is held up behind another caller's wait.
func (s *scene) contend(c *remote) {
	rival := s.rival(s.b)
	outcomes := make(chan *handle, 8)
	for range cap(outcomes) {
		h := c.begin(request{}, s.b)
		go func() {
			relay := make(chan reply, 1)
			select {
			case r := <-h.outcome:
				relay <- r
				outcomes <- &handle{remote: c, id: h.id, outcome: relay}
			case <-s.Context().Done():
			}
		}()
	}
	s.await(s.b, 1, cap(outcomes))
	s.release(rival)
	// A client that finds each grant only by repeating its waits takes far longer.
	limit := time.After(testcluster.Patience / 4)
	for range cap(outcomes) {
		select {
		case h := <-outcomes:
			h.granted().unlock()
		case <-limit:
			s.Fatal("a grant did not reach its caller while others waited")
		}
	}
}

// The proxy sends a reply only once it is whole, with additions that a later
// release might make.
func (s *scene) BufferingProxy() {
	c, p := s.connectByProxy(request{})
	p.inject(func(x *exchange) {
		reply := x.fetch()
		body := bytes.ReplaceAll(reply.Body.Bytes(), []byte(`"lease_ms":`), []byte(`"later":{"field":[1]},"lease_ms":`))
		reply.Body = bytes.NewBuffer(append([]byte(" \n"), body...))
		x.deliver(reply)
	})
	s.contend(c)
}

// A balancer has tied the client's connections to a node that then freezes.
// New connections reach a sound node.
func (s *scene) FrozenBehindBalancer() {
	c, p := s.connectByProxy(withShortTTL())
	var frozen sync.Map // by the client's address
	var freezing atomic.Bool
	p.inject(func(x *exchange) {
		if !freezing.Load() {
			frozen.Store(x.r.RemoteAddr, true)
		}
		if _, tied := frozen.Load(x.r.RemoteAddr); !tied {
			x.pass()
			return
		}
		x.passTo(freezable{x, &freezing})
	})
	rival := s.rival(s.c)
	inSession, own := s.bothLeases(c)
	waiter := c.begin(request{}, s.c)
	s.await(s.c, 1, 1)

	freezing.Store(true)
	s.release(rival)
	c.try(request{}, s.a).fails("busy")
	s.outlastShortTTL()
	s.wantHolder(s.a, inSession)
	s.wantHolder(s.b, own)
	s.wantHolder(s.c, waiter.granted())
}

// freezable writes a reply until its node freezes.
type freezable struct {
	x      *exchange
	frozen *atomic.Bool
}

func (f freezable) stall() {
	if f.frozen.Load() {
		f.x.hang()
	}
}

func (f freezable) Header() http.Header         { return f.x.w.Header() }
func (f freezable) WriteHeader(status int)      { f.stall(); f.x.w.WriteHeader(status) }
func (f freezable) Write(p []byte) (int, error) { f.stall(); return f.x.w.Write(p) }
func (f freezable) Unwrap() http.ResponseWriter { return f.x.w }

// cutAfter passes a request on, and breaks it off if it lasts.
func cutAfter(d time.Duration) func(*exchange) {
	return func(x *exchange) {
		ctx, cancel := context.WithTimeout(x.r.Context(), d)
		defer cancel()
		x.node.ServeHTTP(x.w, x.forwarded(ctx))
	}
}

// A claim with its own lease loses its place 5 s after its last request.
func (s *scene) CutWait() {
	c, p := s.connectByProxy(request{})
	p.injectIf((*exchange).waits, cutAfter(time.Second))
	rival := s.rival(s.a)
	waiter := c.begin(request{TTLMs: longTTL.Milliseconds(), WaitMs: new(longTTL.Milliseconds())}, s.a)
	s.await(s.a, 1, 1)
	s.pass(7 * time.Second)
	s.release(rival)
	waiter.granted()
	if queued := s.count(s.a, api.EventQueued); queued != 1 {
		s.Errorf("the waiter joined the queue %d times", queued)
	}
	waits := slices.DeleteFunc(p.calls("acquire"), func(c call) bool { return c.WaitMs == 0 })
	if waits[len(waits)-1].WaitMs >= waits[0].WaitMs {
		s.Errorf("the repeats did not shorten wait_ms: %+v", waits)
	}
}

func (s *scene) CutObserver() {
	c, p := s.connectByProxy(request{})
	p.inject(cutAfter(time.Second))
	observer, candidates := c.begin(request{Op: "observe"}, s.a), s.connect(request{})
	observer.wantLeader(0, "")
	for _, value := range []string{"first", "second"} {
		s.pass(1200 * time.Millisecond)
		leader := candidates.lock(request{Op: "campaign", Value: value}, s.a)
		if e := observer.event(); e.Token != leader.token || e.Value != value {
			s.Fatalf("the observer gave %+v, want token %d with %q", e, leader.token, value)
		}
		leader.unlock()
		if e := observer.event(); e.Token != 0 {
			s.Fatalf("the observer gave %+v after the leader resigned", e)
		}
	}
}

func (s *scene) Redirect() {
	c, p := s.connectByProxy(request{TimeoutMs: 1000})
	elsewhere := startProxy(s.T, s.node.URL)
	p.inject(func(x *exchange) {
		http.Redirect(x.w, x.r, elsewhere.url+x.r.URL.RequestURI(), http.StatusTemporaryRedirect)
	})
	c.try(request{}, s.a).fails("unavailable")
	if followed := elsewhere.exchanges(); len(followed) > 0 {
		s.Errorf("the client followed a redirect to %s", followed[0].r.URL)
	}
}
