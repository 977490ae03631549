package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// comparedEvents is how much of its history each replica is asked for.
const comparedEvents = 2000

// watchEvents copies the cluster's events into the history, through whichever
// node answers.
func (r *round) watchEvents(ctx context.Context, rng *rand.Rand) {
	h := r.wire.history
	for after := uint64(0); ctx.Err() == nil; {
		attempt, cancel := context.WithTimeout(ctx, 2*attemptTimeout)
		page, err := pick(rng, r.cluster.Nodes).Events(attempt, "", after)
		cancel()
		if err == nil {
			after = page.Next
			h.addEvents(page.Events)
		}
		if len(page.Events) < api.MaxPageSize {
			clock.Sleep(ctx, 100*time.Millisecond)
		}
	}
}

// awaitTraffic lets the workers go on until every workload has had its traffic. On a
// slow machine the faults can end before a worker that only polls has won often
// enough.
func (r *round) awaitTraffic() {
	h := r.wire.history
	check := func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		return checkTraffic(gather(h.ops), h)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), testcluster.Patience)
	defer cancel()
	for err := check(); err != nil; err = check() {
		if !clock.Sleep(ctx, time.Second) {
			r.t.Fatal(err)
		}
	}
}

// awaitRedisFronts needs every node to serve a Redis command. The workers would get
// by with one.
func (r *round) awaitRedisFronts() {
	for i, n := range r.cluster.Nodes {
		testcluster.Eventually(r.t, n.Name+" to serve Redis callers", func(ctx context.Context) error {
			c := r.newRedisCaller(attemptTimeout)
			defer c.hangUp()
			if !c.connectTo(ctx, i) || c.pipeline(ctx, []string{"EXISTS", sharedCounters})[0].outcome != applied {
				return violated("liveness", "its Redis front does not answer")
			}
			return nil
		})
	}
}

// awaitWorkers is the proof that every live waiter is served: many of them
// would wait for an hour.
func (r *round) awaitWorkers() {
	done := make(chan struct{})
	go func() {
		r.crew.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(testcluster.Patience):
		ctx, cancel := context.WithTimeout(r.t.Context(), attemptTimeout)
		defer cancel()
		page, err := r.cluster.Leader().Locks(ctx, "")
		r.t.Fatal(violated("liveness", "a worker still waits, %v after healing: %s %v", testcluster.Patience, compact(page), err))
	}
}

// replica is the part of a node's status that comes from its own state machine.
type replica struct {
	LastToken, Revision               uint64
	Locks, Holders, Waiters, Sessions int
}

// agreedState returns the state that all nodes report, if they agree.
func (r *round) agreedState(ctx context.Context) (agreed replica, err error) {
	for i, n := range r.cluster.Nodes {
		s, err := n.Status(ctx)
		if err != nil {
			return agreed, err
		}
		own := replica{s.LastToken, s.Revision, s.Locks, s.Holders, s.Waiters, s.Sessions}
		if i > 0 && own != agreed {
			return agreed, violated("replicas", "n1 has %+v, and %s has %+v", agreed, n.Name, own)
		}
		agreed = own
	}
	return agreed, nil
}

// compareReplicas needs equal counts on every node, and the same latest events.
func (r *round) compareReplicas() {
	testcluster.Eventually(r.t, "the replicas to be equal", func(ctx context.Context) error {
		state, err := r.agreedState(ctx)
		if err != nil {
			return err
		}
		after := state.Revision - min(state.Revision, comparedEvents)
		var first []api.Event
		for i, n := range r.cluster.Nodes {
			own, err := streamEvents(ctx, n, after, state.Revision)
			if err != nil {
				return err
			}
			if i == 0 {
				first = own
			} else if compact(first) != compact(own) {
				r.t.Fatal(violated("replicas", "the events of n1 and %s differ:\n%s", n.Name, cmp.Diff(first, own)))
			}
		}
		return nil
	})
}

// streamEvents reads a node's own copy of the history: a stream, unlike a page,
// is not forwarded to the leader.
func streamEvents(ctx context.Context, n *testcluster.Node, after, last uint64) ([]api.Event, error) {
	get, err := n.Request(ctx, http.MethodGet, fmt.Sprintf("/v1/events?after=%d", after), nil)
	if err != nil {
		return nil, err
	}
	get.Header.Set("Accept", "text/event-stream")
	response, err := n.HTTP.Do(get)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var events []api.Event
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			var e api.Event
			if err := json.Unmarshal([]byte(data), &e); err != nil {
				return nil, err
			}
			if events = append(events, e); e.Revision == last {
				return events, nil
			}
		}
	}
	return nil, fmt.Errorf("%s's stream ended after %d events", n.Name, len(events))
}

// awaitNoClaims waits for every node to be empty, and for the history to have
// the events that made it so.
func (r *round) awaitNoClaims() {
	testcluster.Eventually(r.t, "the last claim to end", func(ctx context.Context) error {
		r.deleteRedisCounters(ctx)
		state, err := r.agreedState(ctx)
		switch {
		case err != nil:
			return err
		case state.Locks+state.Holders+state.Waiters+state.Sessions > 0:
			return violated("leak", "nobody is at work, but the cluster has %+v", state)
		case r.wire.history.eventCount() != int(state.Revision):
			return violated("replicas", "%d events were read, of %d", r.wire.history.eventCount(), state.Revision)
		}
		return nil
	})
	r.complete = true
}

// footprint is the most goroutines and open files that any node has.
type footprint struct{ goroutines, files int }

func (r *round) measure(ctx context.Context) (most footprint, err error) {
	r.wire.h2.CloseIdleConnections()
	for _, n := range r.cluster.Nodes {
		n.HTTP.CloseIdleConnections()
		_, text, err := n.Raw(ctx, http.MethodGet, "/metrics", nil)
		if err != nil {
			return most, err
		}
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
		goroutines, files := families["go_goroutines"].GetMetric(), families["process_open_fds"].GetMetric()
		if err != nil || len(goroutines) == 0 || len(files) == 0 {
			return most, errors.Join(err, errors.New("the metrics lack go_goroutines or process_open_fds"))
		}
		most.goroutines = max(most.goroutines, int(goroutines[0].GetGauge().GetValue()))
		most.files = max(most.files, int(files[0].GetGauge().GetValue()))
	}
	return most, nil
}

func (r *round) footprint() (idle footprint) {
	testcluster.Eventually(r.t, "the nodes' metrics", func(ctx context.Context) (err error) {
		idle, err = r.measure(ctx)
		return err
	})
	return idle
}

// awaitFootprint waits for the nodes to be as small as when they were new, but
// for the connections that they keep pooled for each other.
func (r *round) awaitFootprint(idle footprint) {
	const pooledPerPeer = 8
	pooled := pooledPerPeer * (len(r.cluster.Nodes) - 1)
	testcluster.Eventually(r.t, "goroutines and sockets to end", func(ctx context.Context) error {
		now, err := r.measure(ctx)
		if err == nil && (now.goroutines > idle.goroutines+pooled || now.files > idle.files+pooled) {
			return violated("leak", "a node has %+v; at the start none had more than %+v", now, idle)
		}
		r.note("footprint %+v, from %+v", now, idle)
		return err
	})
}
