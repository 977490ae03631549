package service

import (
	"sync"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/share"
)

const (
	// maxUnread bounds one subscriber's unread messages, in bytes. What it has beyond
	// freeUnread comes from maxAllUnread, which API keys share. So subscribers that
	// have stalled cannot get one dropped that reads.
	maxUnread    = 2 << 20
	freeUnread   = 16 << 10
	maxAllUnread = 64 << 20
)

// mailbox holds the messages that a subscriber has not taken yet.
//
// Invariant: no message is skipped. If one does not fit, the mailbox fails for good.
type mailbox struct {
	ready chan struct{}
	pool  *share.Pool

	mu             sync.Mutex
	key            string // the API key that is charged
	messages       []Message
	bytes, charged int
	err            *api.Error
}

// put does not block.
func (b *mailbox) put(m Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return
	}
	b.bytes += m.size()
	if b.bytes > freeUnread {
		if b.bytes > maxUnread || !b.pool.Take(b.key, m.size()) {
			b.failLocked(Refusal(api.CodeOverloaded, "this subscriber has left too many messages unread (at most %d bytes); subscribe again", maxUnread))
			return
		}
		b.charged += m.size()
	}
	b.messages = append(b.messages, m)
	b.signal()
}

func (b *mailbox) take() ([]Message, *api.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.emptyLocked(), b.err
}

// chargeTo names the API key, unless bytes are charged to another one now.
func (b *mailbox) chargeTo(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.charged == 0 {
		b.key = key
	}
}

func (b *mailbox) fail(err *api.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failLocked(err)
}

func (b *mailbox) failLocked(err *api.Error) {
	if b.err == nil {
		b.err = err
		b.emptyLocked()
		b.signal()
	}
}

func (b *mailbox) emptyLocked() []Message {
	if b.charged > 0 {
		b.pool.Return(b.key, b.charged)
	}
	messages := b.messages
	b.messages, b.bytes, b.charged = nil, 0, 0
	return messages
}

func (b *mailbox) signal() {
	select {
	case b.ready <- struct{}{}:
	default:
	}
}
