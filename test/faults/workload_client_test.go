package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// clientWorker takes and gives up one cell's locks through a Go client, which
// it shares with many others.
type clientWorker struct {
	round  *round
	client *client.Client
	rng    *rand.Rand
	kind   kind
	cell   string
	owner  string
}

// startClients starts two clients that compete for the same locks. Their leases are
// short enough for a fault to end them. The second knows only a balancer's address.
func (r *round) startClients() {
	for i, ttl := range []time.Duration{time.Second, 2 * time.Second} {
		f := newFront(r.wire, split(r.rng), i == 1)
		c, err := client.New(client.Config{Endpoints: f.endpoints(), TTL: ttl, APIKey: r.wire.key})
		if err != nil {
			r.t.Fatal(err)
		}
		r.fronts, r.clients = append(r.fronts, f), append(r.clients, c)
	}
}

// startClientWorkers returns the names of the locks that the workers use.
func (r *round) startClientWorkers(k kind) (locks []string) {
	for i := range r.plan.clientCells {
		cell := fmt.Sprintf("go/%s#%d", k.name, i)
		locks = append(locks, cell+"/"+k.locks[0])
		for j := range workersPerCell {
			w := &clientWorker{r, r.clients[(i+j)%len(r.clients)], split(r.rng), k, cell, fmt.Sprint(cell, "/", j)}
			r.crew.repeat(w.turn)
		}
	}
	return locks
}

// awaitNoOrphans runs while the clients still renew their sessions, which would
// keep alive for ever a claim that they had lost track of.
func (r *round) awaitNoOrphans() {
	testcluster.Eventually(r.t, "the Go clients to hold nothing", func(ctx context.Context) error {
		page, err := r.cluster.Leader().Locks(ctx, "go/")
		if err == nil && len(page.Locks) > 0 {
			return violated("leak", "no caller has a handle for %s", compact(page))
		}
		return err
	})
}

func (r *round) closeClients() {
	for _, f := range r.fronts {
		f.thaw()
	}
	for _, c := range r.clients {
		if err := c.Close(); err != nil {
			r.note("close a client: %v", err) // its lease is left to run out
		}
	}
	for _, f := range r.fronts {
		for _, server := range f.servers {
			server.CloseClientConnections()
			server.Close()
		}
	}
	r.fronts, r.clients = nil, nil
}

func (w *clientWorker) newClaim() *api.AcquireRequest {
	session := "the client's"
	if !w.kind.owned && chance(w.rng, 20) || w.kind.changes && chance(w.rng, 50) {
		session = ""
	}
	return w.kind.claimIn(w.rng, w.cell, session)
}

func (w *clientWorker) options(r *api.AcquireRequest) []client.Option {
	options := []client.Option{
		client.Also(r.Locks[1:]...), client.MaxWait(millis(r.WaitMs)), client.Priority(int(r.Priority)),
		client.Value(r.Value), client.MinHold(millis(r.MinHoldMs)),
	}
	if r.Mode == api.Shared {
		options = append(options, client.Shared())
	}
	if r.Limit != nil {
		options = append(options, client.Limit(int(*r.Limit)))
	}
	if r.Permits != nil {
		options = append(options, client.Permits(int(*r.Permits)))
	}
	if r.MaxHoldMs != nil {
		options = append(options, client.MaxHold(millis(*r.MaxHoldMs)))
	}
	if r.Session == "" {
		options = append(options, client.TTL(time.Second))
	}
	if w.kind.owned {
		options = append(options, client.Owner(w.owner))
	}
	return options
}

func (w *clientWorker) turn(ctx context.Context) {
	clock.Sleep(ctx, upTo(w.rng, w.round.plan.rest))
	r := w.newClaim()
	w.with(ctx, r, func(lock *client.Lock) {
		work := func() { w.work(ctx, r, lock) }
		if r.Mode == api.Shared {
			work()
		} else {
			w.round.counters.increment(r.Locks[0], lock.Token(), work)
		}
	})
}

func (w *clientWorker) work(ctx context.Context, r *api.AcquireRequest, lock *client.Lock) {
	if w.kind.changes {
		w.change(ctx, r, lock)
	}
	switch n := w.rng.IntN(500); {
	case n < 1: // long enough to need renewals, and blind to the context
		clock.Sleep(ctx, upTo(w.rng, 2*time.Second))
	case n < 200 && w.kind.owned:
		inner := w.newClaim()
		if chance(w.rng, 50) {
			inner.Locks = r.Locks
		}
		w.with(ctx, inner, func(*client.Lock) {})
	case n < 250:
		_, _ = w.client.Validate(lock.Context(), r.Locks[0], lock.Token()) // the wire records the answer
	}
}

// with runs use if the claim is granted, and records for how long the client
// said that the lock was safe.
func (w *clientWorker) with(ctx context.Context, r *api.AcquireRequest, use func(*client.Lock)) {
	patience := patientWait
	if chance(w.rng, 3) {
		patience = upTo(w.rng, 30*time.Millisecond)
	}
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock, err := w.client.Lock(asking, r.Locks[0], w.options(r)...)
	if err != nil {
		w.expect(err)
		return
	}
	h := w.round.wire.history
	from := h.now()
	use(lock)
	to := h.now()
	if lock.Context().Err() != nil {
		deadline, _ := lock.Deadline()
		to = min(to, deadline.Sub(h.start))
	}
	asked := &claim{AcquireRequest: r}
	for _, name := range r.Locks {
		h.addHandle(hold{name, lock.Token(), r.Mode == api.Shared, asked.limit(), asked.permits(), from, to})
	}
	w.expect(lock.Unlock(ctx))
}

// expect fails the round on an error that no fault explains.
func (w *clientWorker) expect(err error) {
	ordinary := []error{
		nil, client.ErrBusy, client.ErrDeadlock, client.ErrLost, client.ErrUnavailable, client.ErrClosed,
		context.Canceled, context.DeadlineExceeded,
	}
	if !slices.ContainsFunc(ordinary, func(kind error) bool { return errors.Is(err, kind) }) {
		w.round.t.Errorf("the Go client failed in %s: %v", w.cell, err)
	}
}
