package service

import (
	"maps"
	"slices"
	"sync"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/share"
)

const (
	// maxUndelivered bounds the bytes of messages that have applied, and that the
	// hub has not yet looked at.
	maxUndelivered = 32 << 20
	// messageOverhead is what a message counts as, besides its text.
	messageOverhead = 64
	// maxPatterns bounds a node's distinct patterns, which API keys share, and
	// maxWildcardBytes the part of each from its first wildcard on. Together they
	// bound the work of matching a message.
	maxPatterns      = 128
	maxWildcardBytes = 64
)

// Topic is a channel's name, or a glob pattern for such names.
type Topic struct {
	Name    string
	Pattern bool
}

// Message is what was published on a channel, and the topic that it matched.
type Message struct {
	Topic            Topic
	Channel, Payload string
}

func (m *Message) size() int { return len(m.Channel) + len(m.Payload) + messageOverhead }

// channelHub takes the messages that this node applies to its subscribers.
//
// Applying an entry only appends to the inbox. A goroutine, which runs while the
// inbox is not empty, looks each channel up among the topics. Patterns are filed
// under their literal prefix, so a message meets only those that begin as it does.
// Subscriber.Take matches the rest, so a costly pattern delays only its own subscriber.
type channelHub struct {
	inbox struct {
		sync.Mutex
		messages []Message
		bytes    int
		// skipped says that messages are missing before those in the inbox.
		skipped         bool
		wanted, running bool // the hub has a topic; its goroutine runs
	}

	mu       sync.RWMutex
	topics   map[Topic]map[*Subscriber]struct{}
	patterns map[string][]string // by literal prefix
	lengths  map[int]int         // how many patterns have a literal prefix of each length
	// patternRoom is charged to the API key that first subscribed to a pattern.
	patternRoom *share.Pool
	patternKeys map[string]string
}

func newChannelHub() *channelHub {
	return &channelHub{
		topics: map[Topic]map[*Subscriber]struct{}{}, patterns: map[string][]string{}, lengths: map[int]int{},
		patternRoom: share.NewPool(maxPatterns), patternKeys: map[string]string{},
	}
}

func (h *channelHub) hasTopics() bool {
	h.inbox.Lock()
	defer h.inbox.Unlock()
	return h.inbox.wanted
}

// publish does not block, and takes no time for subscribers.
func (h *channelHub) publish(messages []keyspace.Message) {
	in := &h.inbox
	in.Lock()
	defer in.Unlock()
	if !in.wanted {
		return
	}
	if in.bytes > maxUndelivered {
		in.messages, in.bytes, in.skipped = nil, 0, true
	}
	for _, published := range messages {
		m := Message{Channel: published.Channel, Payload: published.Text}
		in.messages, in.bytes = append(in.messages, m), in.bytes+m.size()
	}
	h.startDelivery()
}

// skip says that messages were published which this node will never apply.
func (h *channelHub) skip() {
	h.inbox.Lock()
	defer h.inbox.Unlock()
	h.inbox.messages, h.inbox.bytes, h.inbox.skipped = nil, 0, true
	h.startDelivery()
}

func (h *channelHub) startDelivery() {
	if !h.inbox.running {
		h.inbox.running = true
		go h.deliverAll()
	}
}

func (h *channelHub) deliverAll() {
	for in := &h.inbox; ; {
		in.Lock()
		messages, skipped := in.messages, in.skipped
		more := skipped || len(messages) > 0
		in.messages, in.bytes, in.skipped, in.running = nil, 0, false, more
		in.Unlock()
		if !more {
			return
		}
		if skipped {
			for sub := range h.subscribers() {
				sub.missedMessages()
			}
		}
		for _, m := range messages {
			h.deliver(m)
		}
	}
}

func (h *channelHub) deliver(m Message) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	h.deliverTo(Topic{Name: m.Channel}, m)
	for length := range h.lengths {
		if length > len(m.Channel) {
			continue
		}
		for _, pattern := range h.patterns[m.Channel[:length]] {
			h.deliverTo(Topic{pattern, true}, m)
		}
	}
}

func (h *channelHub) deliverTo(topic Topic, m Message) {
	m.Topic = topic
	for sub := range h.topics[topic] {
		sub.mailbox.put(m)
	}
}

func (h *channelHub) subscribers() map[*Subscriber]struct{} {
	h.mu.RLock()
	defer h.mu.RUnlock()
	all := map[*Subscriber]struct{}{}
	for _, subs := range h.topics {
		maps.Copy(all, subs)
	}
	return all
}

// add files a subscriber under a topic, unless that is one pattern too many.
//
// Invariant: every message that this node applies after add returns reaches the
// subscriber, or its missedMessages is called.
func (h *channelHub) add(sub *Subscriber, key string, topic Topic) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics[topic] == nil {
		if topic.Pattern {
			if !h.patternRoom.Take(key, 1) {
				return false
			}
			prefix := literalPrefix(topic.Name)
			h.patterns[prefix], h.patternKeys[topic.Name] = append(h.patterns[prefix], topic.Name), key
			h.lengths[len(prefix)]++
		}
		h.topics[topic] = map[*Subscriber]struct{}{}
	}
	h.topics[topic][sub] = struct{}{}
	h.noteWanted()
	return true
}

func (h *channelHub) remove(sub *Subscriber, topic Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.topics[topic], sub)
	if len(h.topics[topic]) > 0 {
		return
	}
	delete(h.topics, topic)
	h.noteWanted()
	if !topic.Pattern {
		return
	}
	h.patternRoom.Return(h.patternKeys[topic.Name], 1)
	delete(h.patternKeys, topic.Name)
	prefix := literalPrefix(topic.Name)
	h.patterns[prefix] = slices.DeleteFunc(h.patterns[prefix], func(p string) bool { return p == topic.Name })
	if len(h.patterns[prefix]) == 0 {
		delete(h.patterns, prefix)
	}
	h.lengths[len(prefix)]--
	if h.lengths[len(prefix)] == 0 {
		delete(h.lengths, len(prefix))
	}
}

func (h *channelHub) noteWanted() {
	h.inbox.Lock()
	defer h.inbox.Unlock()
	h.inbox.wanted = len(h.topics) > 0
}
