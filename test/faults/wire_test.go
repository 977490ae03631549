package faults

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

var errDropped = errors.New("the test dropped the message")

// wire carries every workload's calls to the nodes. It records them, and it
// delays, drops and duplicates some.
type wire struct {
	history *history
	nodes   []*testcluster.Node
	h2      *http.Client
	// mishapRate is how many requests in 1,000 meet a mishap.
	mishapRate atomic.Int64
	mishaps    atomic.Int64
	copies     sync.WaitGroup
	// leader is the name that the latest reply to a batch gave.
	leader atomic.Pointer[string]
	// format1 says that some node may still run the last release.
	format1 atomic.Bool
	access
}

// access is what a caller needs besides an address. It is zero for a plain cluster.
type access struct {
	tls *tls.Config
	key string
}

// request is one HTTP request: a batch, or one call by its own route.
type request struct {
	node  *testcluster.Node
	calls []api.Call
	batch bool
}

func newWire(t *testing.T, nodes []*testcluster.Node, a access) *wire {
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: a.tls.Clone(), MaxConnsPerHost: 4}
	transport.Protocols.SetUnencryptedHTTP2(true)
	transport.Protocols.SetHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &wire{history: newHistory(), nodes: nodes, h2: &http.Client{Transport: transport}, access: a}
}

// mishap reports whether a request is to meet one.
func (w *wire) mishap(rng *rand.Rand) bool {
	if rng.Int64N(1000) >= w.mishapRate.Load() {
		return false
	}
	w.mishaps.Add(1)
	return true
}

// send passes each answer to deliver, unless a mishap comes between.
func (w *wire) send(ctx context.Context, rng *rand.Rand, r request, deliver func(*api.Answer)) error {
	if !w.mishap(rng) {
		return w.exchange(ctx, r, deliver)
	}
	delay := upTo(rng, 400*time.Millisecond)
	switch rng.IntN(7) {
	case 0: // the request is lost
		return errDropped
	case 1: // the request arrives after its sender has given up
		w.sendCopy(r, delay)
		return errDropped
	case 2: // the request is slow
		clock.Sleep(ctx, delay)
	case 3: // a copy races with the request
		w.sendCopy(request{pick(rng, w.nodes), r.calls, r.batch}, 0)
	case 4: // a copy arrives late
		w.sendCopy(request{pick(rng, w.nodes), r.calls, r.batch}, 4*delay)
	case 5: // the reply is slow
		return w.exchange(ctx, r, func(a *api.Answer) {
			clock.Sleep(ctx, delay)
			delay = 0
			deliver(a)
		})
	case 6: // the reply is lost
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return errors.Join(errDropped, w.exchange(ctx, r, func(*api.Answer) { cancel() }))
	}
	return w.exchange(ctx, r, deliver)
}

// sendCopy sends a request in the background. Only the history hears of it.
func (w *wire) sendCopy(r request, delay time.Duration) {
	w.copies.Go(func() {
		time.Sleep(delay)
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		defer cancel()
		_ = w.exchange(ctx, r, func(*api.Answer) {}) // a failure is an unknown outcome
	})
}

func (w *wire) exchange(ctx context.Context, r request, deliver func(*api.Answer)) error {
	ops := w.history.begin(r.node.Name, r.calls)
	answered := func(a *api.Answer) {
		w.history.finish(ops[a.Index], a)
		deliver(a)
	}
	if r.batch {
		return w.postBatch(ctx, r, answered)
	}
	answer, err := callRoute(ctx, r.node.Caller, r.calls[0])
	if err == nil {
		answered(answer)
	}
	return err
}

func (w *wire) postBatch(ctx context.Context, r request, answered func(*api.Answer)) error {
	body, err := json.Marshal(api.Batch{Calls: r.calls})
	if err != nil {
		return err
	}
	post, err := r.node.Request(ctx, http.MethodPost, "/v1/batch", body)
	if err != nil {
		return err
	}
	response, err := w.h2.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("a batch got status %d", response.StatusCode)
	}
	w.leader.Store(new(response.Header.Get("Picket-Leader")))
	for lines := json.NewDecoder(response.Body); ; {
		answer := new(api.Answer)
		if err := lines.Decode(answer); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answered(answer)
	}
}

// callRoute makes a call by the route that curl would use. A refusal is an
// answer, not an error.
func callRoute(ctx context.Context, node *testcluster.Caller, call api.Call) (a *api.Answer, err error) {
	a = new(api.Answer)
	switch {
	case call.Acquire != nil:
		a.Acquire, err = pointer(node.Acquire(ctx, *call.Acquire))
	case call.Release != nil:
		a.Release, err = &api.Released{Released: true}, node.Release(ctx, call.Release.ID)
	case call.Renew != nil:
		a.Renew, err = pointer(node.Renew(ctx, call.Renew.ID))
	case call.Change != nil:
		err = node.Do(ctx, http.MethodPost, "/v1/renew", call.Change, &a.Renew)
	case call.Claim != nil:
		err = node.Do(ctx, http.MethodGet, "/v1/claims/"+call.Claim.ID, nil, &a.Claim)
	case call.Validate != nil:
		a.Validate, err = pointer(node.Validate(ctx, call.Validate.Lock, call.Validate.Token))
	case call.Revoke != nil:
		a.Revoke, err = &api.Revoked{Revoked: true}, node.Revoke(ctx, *call.Revoke)
	case call.OpenSession != nil:
		a.OpenSession, err = pointer(node.OpenSession(ctx, *call.OpenSession))
	case call.RenewSession != nil:
		a.RenewSession, err = pointer(node.RenewSession(ctx, call.RenewSession.ID))
	case call.CloseSession != nil:
		a.CloseSession, err = &api.Released{Released: true}, node.CloseSession(ctx, call.CloseSession.ID)
	case call.Lock != nil:
		a.Lock, err = pointer(node.Lock(ctx, call.Lock.Name))
	default:
		panic("no workload makes this call: " + compact(call))
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return &api.Answer{Error: refusal}, nil
	} else if err != nil {
		return nil, err
	}
	return a, nil
}

func pointer[T any](v T, err error) (*T, error) { return &v, err }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)))
}

func chance(rng *rand.Rand, percent int) bool { return rng.IntN(100) < percent }
