package httpapi

import (
	"bytes"
	"cmp"
	"net/http"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/share"
)

const (
	// defaultMemory stands in for the limit of a process that has none.
	defaultMemory = 8 << 30
	maxReplyPool  = 128 << 20

	// callBytes is about what a call takes on its way through a node, besides its text.
	callBytes = 1 << 10
	// A request that takes less than freeRequest, and a reply shorter than freeReply,
	// are not charged. The limits on connections and requests bound those.
	freeRequest = 10 << 10
	freeReply   = 4 << 10
)

// memory bounds the bytes that requests in progress and unread replies take. Keys
// share each pool. The pools are separate so that, even with keys off, a renewal
// never competes for memory with pages or with requests that wait, and a small one
// never with large bodies.
type memory struct {
	smallBodies, largeBodies *share.Pool
	waiting                  *share.Pool // requests that may wait, once they are decoded
	reads, writes            *share.Pool // the replies to each
}

func newMemory(limit int64) memory {
	limit = min(cmp.Or(limit, defaultMemory), defaultMemory)
	bodies, replies := int(limit/16), int(min(limit/32, maxReplyPool))
	return memory{
		smallBodies: share.NewPool(bodies), largeBodies: share.NewPool(bodies), waiting: share.NewPool(bodies),
		reads: share.NewPool(replies), writes: share.NewPool(replies),
	}
}

// reservation is bytes that a key has taken from a pool. The zero value is none.
type reservation struct {
	pool  *share.Pool
	key   string
	bytes int
}

func (v *reservation) grow(pool *share.Pool, key string, bytes int) bool {
	if !pool.Take(key, bytes) {
		return false
	}
	*v = reservation{pool, key, v.bytes + bytes}
	return true
}

func (v *reservation) release() {
	if v.pool != nil {
		v.pool.Return(v.key, v.bytes)
		*v = reservation{}
	}
}

// reserveRequest charges a request until it ends.
func (r *request) reserveRequest(pool *share.Pool, bytes int) *api.Error {
	if !r.reserved.grow(pool, r.caller.KeyName(), bytes) {
		return service.Overloaded("requests in progress take up this key's share of the node's memory")
	}
	return nil
}

// reserveBatch charges a batch for its calls before they are decoded. Each call
// has two opening braces.
func (s *Server) reserveBatch(r *request, body []byte) *api.Error {
	cost := min(bytes.Count(body, []byte("{"))/2, api.MaxBatchCalls) * callBytes
	if r.reserved.pool != nil {
		return r.reserveRequest(r.reserved.pool, cost)
	}
	if cost += 2 * len(body); cost < freeRequest {
		return nil
	}
	return r.reserveRequest(s.memory.smallBodies, cost)
}

// reserveWait moves a request's charge to the pool for requests that wait. A batch
// keeps all of its memory until its last wait ends, which can take days.
func (s *Server) reserveWait(r *request) *api.Error {
	if r.reserved.pool == nil {
		return nil
	}
	var moved reservation
	if !moved.grow(s.memory.waiting, r.reserved.key, r.reserved.bytes) {
		return service.Overloaded("waiting requests take up this key's share of the node's memory")
	}
	r.reserved.release()
	r.reserved = moved
	return nil
}

// reserveReply charges size bytes of an encoded reply, and the values that they
// were encoded from. The reservation must last until they have been written.
func (r *request) reserveReply(pool *share.Pool, size int) (v reservation, ok bool) {
	ok = v.grow(pool, r.caller.KeyName(), min(2*size, pool.Limit()/2))
	return v, ok
}

// reserveAnswer is reserveReply for an answer. If there is no room, it returns a
// short answer to send instead.
func (s *Server) reserveAnswer(r *request, a *api.Answer, size int) (v reservation, instead *api.Answer) {
	pool := s.memory.writes
	if a.Error == nil && a.Acquire == nil && a.Renew == nil && a.RenewSession == nil {
		pool = s.memory.reads // no other write has a long reply
	}
	v, ok := r.reserveReply(pool, size)
	if ok {
		return v, nil
	}
	err := unreadReplies()
	switch {
	case a.Error != nil:
		const maxMessage = 1 << 10
		*err = *a.Error
		err.Holders, err.Cycle, err.Message = nil, nil, string(bytes.ToValidUTF8([]byte(err.Message[:min(len(err.Message), maxMessage)]), nil))
	case pool == s.memory.writes:
		err = service.Refusal(api.CodeOutcomeUnknown, "the call was carried out, but unread replies leave no memory for its answer; send it again, with the same id")
		if a.Acquire != nil {
			err.ID = a.Acquire.ID
		}
	}
	return v, &api.Answer{Index: a.Index, Error: err}
}

func unreadReplies() *api.Error {
	return service.Overloaded("unread replies take up this key's share of the node's memory")
}

// writeReserved writes and flushes bytes that were charged, and then releases them.
func (r *request) writeReserved(text *bytes.Buffer, v *reservation) {
	defer v.release()
	r.caller.EndTurn()
	// These fail only if the caller has gone, which cancels the request's context.
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = text.WriteTo(r.w)
	_ = control.Flush()
	_ = control.SetWriteDeadline(time.Time{}) // in HTTP/2 it would also cut a later wait
	*text = bytes.Buffer{}
}
