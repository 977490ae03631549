package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
)

// batchBytes closes a batch. The largest call is about 100 KiB, so a body
// stays well under api.MaxBodyBytes.
const batchBytes = 256 << 10

const (
	// lineBytes is about the size of a usual call or answer.
	lineBytes = 160
	// flushTurns bounds how often a flush yields to other goroutines.
	flushTurns = 16
)

// attempt is one sending of one call.
type attempt struct {
	call api.Call
	// done is closed once link, and answer or err, are set.
	done   chan struct{}
	link   *link
	answer api.Answer
	err    error

	batch   atomic.Pointer[batch]
	settled atomic.Bool // answered, failed, or given up by its caller
}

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
			bt.send(queue)
			return
		}
		seen = len(queue)
		bt.mu.Unlock()
	}
}

// deliveringReader reads a reply for a goroutine that holds delivering. It
// releases that lock while it blocks on the network.
type deliveringReader struct {
	reply      io.Reader
	delivering *sync.RWMutex
}

func (a deliveringReader) Read(p []byte) (int, error) {
	a.delivering.RUnlock()
	defer a.delivering.RLock()
	return a.reply.Read(p)
}

// send makes one request of as many attempts as fit, and further requests of the rest.
func (bt *batcher) send(attempts []*attempt) {
	b := &batch{link: bt.router.current.Load()}
	ctx, cancel := context.WithCancel(b.link.ctx)
	defer cancel()
	b.cancel = cancel
	body, rest := b.pack(attempts)
	if len(rest) > 0 {
		bt.router.spawn(func() { bt.send(rest) })
	}
	if len(b.attempts) == 0 {
		return
	}
	reply, err := b.link.send(ctx, request{track: bt.track, method: http.MethodPost, path: "/v1/batch", body: body})
	if err == nil {
		bt.delivering.RLock()
		err = b.read(bufio.NewReaderSize(deliveringReader{reply, &bt.delivering}, lineBytes*len(b.attempts)))
		bt.delivering.RUnlock()
		err = b.link.explain(err)
		reply.Close()
	}
	for _, a := range b.attempts {
		b.settle(a, api.Answer{}, err)
	}
}

// batch is one request in flight.
type batch struct {
	link     *link
	cancel   context.CancelFunc
	attempts []*attempt

	mu           sync.Mutex
	awaited      int  // attempts that are not settled
	anyAbandoned bool // some caller has given up, so the reply may never end
}

func (b *batch) pack(attempts []*attempt) (body []byte, rest []*attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	buf := bytes.NewBuffer(make([]byte, 0, min(lineBytes*len(attempts), batchBytes)))
	buf.WriteString(`{"calls":[`)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	b.attempts = attempts[:0]
	for i, a := range attempts {
		if len(b.attempts) == api.MaxBatchCalls || buf.Len() >= batchBytes {
			rest = attempts[i:]
			break
		}
		if !a.batch.CompareAndSwap(nil, b) {
			continue // given up already
		}
		if len(b.attempts) > 0 {
			buf.WriteByte(',')
		}
		_ = encoder.Encode(&a.call) // strings and integers, into memory
		b.attempts = append(b.attempts, a)
	}
	b.awaited = len(b.attempts)
	buf.WriteString("]}")
	return buf.Bytes(), rest
}

// read hands out answers until the reply ends, and returns what to tell the
// attempts that got none.
func (b *batch) read(reply io.Reader) error {
	decoder := json.NewDecoder(reply)
	var answer api.Answer
	for {
		answer = api.Answer{}
		if err := decoder.Decode(&answer); err != nil {
			return err
		}
		if answer.Index < 0 || answer.Index >= len(b.attempts) || !answers(&answer, &b.attempts[answer.Index].call) {
			return errors.New("an answer fits no call")
		}
		if answer.Error != nil {
			b.settle(b.attempts[answer.Index], api.Answer{}, answer.Error)
		} else {
			b.settle(b.attempts[answer.Index], answer, nil)
		}
	}
}

func (b *batch) settle(a *attempt, answer api.Answer, err error) {
	if !a.settled.CompareAndSwap(false, true) {
		return
	}
	a.link, a.answer, a.err = b.link, answer, err
	close(a.done)
	b.countDown(false)
}

// countDown cancels the request once every unanswered attempt in it has been
// abandoned, and reports whether it did.
func (b *batch) countDown(abandoned bool) (dropped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaited--
	b.anyAbandoned = b.anyAbandoned || abandoned
	if dropped = b.awaited == 0 && b.anyAbandoned; dropped {
		b.cancel()
	}
	return dropped
}

// abandon withdraws an attempt. It returns the link that the attempt may have
// reached, or may yet, and nil if it is sure to reach none.
func (a *attempt) abandon() *link {
	b := a.batch.Swap(new(batch)) // which keeps it out of any batch to come
	if b == nil {
		return nil
	}
	finished := !a.settled.CompareAndSwap(false, true) || b.countDown(true)
	if finished && !b.link.connected.Load() {
		return nil
	}
	return b.link
}

// answers reports whether a has an error, or the field that c calls for.
func answers(a *api.Answer, c *api.Call) bool {
	return a.Error != nil ||
		c.Acquire != nil && a.Acquire != nil || c.Release != nil && a.Release != nil ||
		c.Renew != nil && a.Renew != nil || c.Validate != nil && a.Validate != nil ||
		c.Revoke != nil && a.Revoke != nil || c.OpenSession != nil && a.OpenSession != nil ||
		c.RenewSession != nil && a.RenewSession != nil || c.CloseSession != nil && a.CloseSession != nil ||
		c.Sessions != nil && a.Sessions != nil || c.Lock != nil && a.Lock != nil ||
		c.Locks != nil && a.Locks != nil || c.Events != nil && a.Events != nil
}
