package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"slices"
	"sync"

	"github.com/picketlock/picket/api"
)

// flushTurns bounds how often a flush yields to other goroutines.
const flushTurns = 16

// batcher packs the calls that are ready at the same moment into one request. It
// never waits for more calls, nor for an earlier request, so a lone call
// leaves at once and a waiting one holds up nothing.
type batcher struct {
	router *router
	track  track

	// delivering is held, shared, while answers that have arrived are handed out.
	delivering sync.RWMutex

	mu    sync.Mutex
	queue []*attempt // not empty only while a flush is on its way
}

func (bt *batcher) submit(a *attempt) {
	bt.mu.Lock()
	bt.queue = append(bt.queue, a)
	first := len(bt.queue) == 1
	bt.mu.Unlock()
	if first {
		bt.router.spawn(bt.flush)
	}
}

// flush sends the queue. One commit wakes many callers, and one request costs as
// much as dozens of calls, so flush first yields to the goroutines that deliver
// answers, and then to the callers, for as long as that adds calls to the queue.
func (bt *batcher) flush() {
	for turn, seen := 1, 1; ; turn++ {
		runtime.Gosched()
		bt.delivering.Lock()
		bt.mu.Lock()
		bt.delivering.Unlock()
		queue := bt.queue
		if len(queue) == seen || turn == flushTurns {
			bt.queue = nil
			bt.mu.Unlock()
			bt.dispatch(queue)
			return
		}
		seen = len(queue)
		bt.mu.Unlock()
	}
}

// dispatch sends attempts together, but gives each wait a request of its own
// unless the endpoint is known to stream its replies.
//
// Invariant: no answer waits behind another call's wait.
func (bt *batcher) dispatch(attempts []*attempt) {
	r, l := bt.router, bt.router.current.Load()
	first := slices.IndexFunc(attempts, func(a *attempt) bool { return a.wait > 0 })
	if first < 0 || len(attempts) == 1 {
		bt.send(l, attempts)
		return
	}
	streams, known := r.streams(l, attempts[first].lockName())
	if streams {
		bt.send(l, attempts)
		return
	}
	var waits, others []*attempt
	for _, a := range attempts {
		if a.wait > 0 {
			waits = append(waits, a)
		} else {
			others = append(others, a)
		}
	}
	r.spawn(func() { bt.send(l, others) })
	if len(waits) > 1 && !isClosed(known) {
		select {
		case <-known:
			bt.dispatch(waits)
		case <-r.ctx.Done():
		}
		return
	}
	for i := range waits {
		r.spawn(func() { bt.send(l, waits[i:i+1:i+1]) })
	}
}

// lockName returns a lock that a waiting call names.
func (a *attempt) lockName() string {
	if a.call.Lock != nil {
		return a.call.Lock.Name
	}
	return a.call.Acquire.Names()[0]
}

// deliveringReader reads a reply for a goroutine that holds delivering. It
// releases that lock while it blocks on the network.
type deliveringReader struct {
	reply   io.Reader
	batcher *batcher
	batch   *batch
}

func (d deliveringReader) Read(p []byte) (int, error) {
	d.batcher.delivering.RUnlock()
	defer d.batcher.delivering.RLock()
	n, err := d.reply.Read(p)
	d.batch.lastRead.Store(int64(d.batcher.router.now()))
	return n, err
}

// send makes one request of as many attempts as fit, and further requests of the rest.
func (bt *batcher) send(l *link, attempts []*attempt) {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	b := &batch{conn: l.connection(bt.track), cancel: cancel}
	b.lastRead.Store(int64(bt.router.now()))
	body, rest := b.pack(attempts)
	if len(rest) > 0 {
		bt.router.spawn(func() { bt.send(l, rest) })
	}
	if len(b.attempts) == 0 {
		return
	}
	reply, err := l.send(ctx, request{track: bt.track, method: http.MethodPost, path: "/v1/batch", body: body})
	switch proxy, _ := errors.AsType[*proxyError](err); {
	case err == nil:
		bt.delivering.RLock()
		err = b.read(bufio.NewReaderSize(deliveringReader{reply, bt, b}, lineBytes*len(b.attempts)))
		bt.delivering.RUnlock()
		err = l.explain(err)
		reply.Close()
	case len(b.attempts) > 1 && blamesContent(err):
		bt.sendHalves(b)
		return
	case proxy != nil && proxy.code == http.StatusRequestEntityTooLarge:
		err = &api.Error{Code: api.CodeTooLarge, Message: "the call is too large for the proxy at " + proxy.url}
	}
	for _, a := range b.attempts {
		b.settle(a, api.Answer{}, err)
	}
}

// blamesContent reports whether a node or a proxy refused a whole request for
// something in its body, such as a field that an older release does not know.
func blamesContent(err error) bool {
	if proxy, ok := errors.AsType[*proxyError](err); ok {
		return proxy.code == http.StatusBadRequest || proxy.code == http.StatusForbidden || proxy.code == http.StatusRequestEntityTooLarge
	}
	code := detailOf(err).Code
	return code == api.CodeInvalid || code == api.CodeTooLarge
}

// sendHalves bisects a batch that was refused whole.
//
// Invariant: a bad call fails alone. Only a batch of one passes such a refusal
// on to a caller.
func (bt *batcher) sendHalves(b *batch) {
	for half := range slices.Chunk(b.attempts, (len(b.attempts)+1)/2) {
		for _, a := range half {
			a.batch.CompareAndSwap(b, nil) // fails if the attempt was abandoned
		}
		bt.router.spawn(func() { bt.send(b.conn.link, half) })
	}
}
