package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/calljson"
)

// batchBytes closes a batch. The largest call is about 100 KiB, so a body
// stays well under api.MaxBodyBytes.
const batchBytes = 256 << 10

const (
	// lineBytes is about the size of a usual call or answer.
	lineBytes = 160

	// maxAnswerBytes is above a session's renewal with 10,000 ids. A list, or a
	// deadlock's cycle, can be far longer: a page of 1,000 locks, each with ten
	// holders whose values JSON has to escape, is about 300 MiB.
	maxAnswerBytes     = 4 << 20
	maxListAnswerBytes = 512 << 20
)

var errNoAnswer = errors.New("an answer fits no call")

// batch is one request in flight.
type batch struct {
	conn     *connection
	cancel   context.CancelFunc
	attempts []*attempt
	lastRead atomic.Int64 // when it was sent, or when a part of its reply last arrived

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
		_ = encoder.Encode(calljson.Value(&a.call)) // strings and integers, into memory
		b.attempts = append(b.attempts, a)
	}
	b.awaited = len(b.attempts)
	buf.WriteString("]}")
	return buf.Bytes(), rest
}

// read hands out answers until the reply ends, and returns what to tell the
// attempts that got none.
func (b *batch) read(reply io.Reader) error {
	limit, limited := b.answerLimit(), &io.LimitedReader{R: reply}
	decoder := json.NewDecoder(limited)
	var answer api.Answer
	for {
		answer, limited.N = api.Answer{}, limit
		if err := decoder.Decode(&answer); err != nil && limited.N == 0 {
			return fmt.Errorf("an answer is longer than %d bytes", limit)
		} else if err != nil {
			return err
		}
		if answer.Index < 0 || answer.Index >= len(b.attempts) || !answers(&answer, &b.attempts[answer.Index].call) {
			return errNoAnswer
		}
		if answer.Error != nil {
			b.settle(b.attempts[answer.Index], api.Answer{}, answer.Error)
		} else {
			b.settle(b.attempts[answer.Index], answer, nil)
		}
	}
}

// answerLimit bounds the memory that a broken endpoint can make the client use.
func (b *batch) answerLimit() int64 {
	for _, a := range b.attempts {
		if c := &a.call; c.Acquire != nil || c.Lock != nil || c.Locks != nil || c.Sessions != nil || c.Events != nil {
			return maxListAnswerBytes
		}
	}
	return maxAnswerBytes
}

func (b *batch) settle(a *attempt, answer api.Answer, err error) {
	if !a.settled.CompareAndSwap(false, true) {
		return
	}
	a.conn, a.answer, a.err = b.conn, answer, err
	a.done.Store(true)
	signal(a.notify)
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

// answers reports whether a has an error, or the field that c calls for.
func answers(a *api.Answer, c *api.Call) bool {
	return a.Error != nil ||
		c.Acquire != nil && a.Acquire != nil || c.Release != nil && a.Release != nil ||
		(c.Renew != nil || c.Change != nil) && a.Renew != nil || c.Claim != nil && a.Claim != nil ||
		c.Validate != nil && a.Validate != nil ||
		c.Revoke != nil && a.Revoke != nil || c.OpenSession != nil && a.OpenSession != nil ||
		c.RenewSession != nil && a.RenewSession != nil || c.CloseSession != nil && a.CloseSession != nil ||
		c.Sessions != nil && a.Sessions != nil || c.Lock != nil && a.Lock != nil ||
		c.Locks != nil && a.Locks != nil || c.Events != nil && a.Events != nil || c.Top != nil && a.Top != nil
}
