package service

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
)

// maxTopicBytes leaves room for what Redisson puts round a lock's name.
const maxTopicBytes = keyspace.MaxLockNameBytes

// Subscriber is one Redis connection's subscriptions. Each counts as a wait. It is
// safe for concurrent use.
type Subscriber struct {
	service *Service
	caller  *Caller
	// identity is the caller as of the last Subscribe or check of its key.
	identity atomic.Pointer[Caller]
	mailbox  mailbox

	mu     sync.Mutex
	topics map[Topic]context.CancelFunc // ends a wake-up in progress, or is nil
	waits  waitSlots
	closed bool
	waking sync.WaitGroup
}

// NewSubscriber returns a subscriber with no topics, which must be closed. Only
// Subscribe reads the caller, so a front may authenticate it again between calls.
func (s *Service) NewSubscriber(caller *Caller) *Subscriber {
	return &Subscriber{
		service: s, caller: caller, topics: map[Topic]context.CancelFunc{},
		mailbox: mailbox{ready: make(chan struct{}, 1), pool: s.redis.unread},
	}
}

// Subscribe adds a topic, and returns how many the subscriber then has. Every
// message that is published after it returns is delivered, unless Take fails.
func (sub *Subscriber) Subscribe(topic Topic) (count int, err *api.Error) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	identity, err := sub.service.reauthenticate(sub.caller)
	if err == nil {
		err = sub.subscribe(identity, topic)
		sub.service.count(identity, subscribeKind, outcomeOf(err))
	}
	if err != nil && identity != nil {
		sub.service.logForbidden(identity, err)
	}
	return len(sub.topics), err
}

func (sub *Subscriber) subscribe(identity *Caller, topic Topic) *api.Error {
	if err := authorizeTopic(identity.key, topic); err != nil {
		return err
	}
	if _, ok := sub.topics[topic]; ok {
		return nil
	}
	switch {
	case sub.closed || sub.service.accepting.Err() != nil:
		return unavailable()
	case len(sub.topics) == 0:
		sub.waits = waitSlots{service: sub.service, caller: identity}
		sub.mailbox.chargeTo(identity.key.Name)
	case identity.key.Name != sub.waits.key:
		return Forbidden("this connection has subscriptions under the key %s: end those first", sub.waits.key)
	}
	sub.identity.Store(identity)
	sub.waits.caller = identity
	if err := sub.waits.acquire(); err != nil {
		return err
	}
	if !sub.service.redis.channels.add(sub, identity.key.Name, topic) {
		sub.waits.release()
		return Refusal(api.CodeOverloaded, "no room for another pattern: a node takes %d, shared among API keys; subscribe to channels by name", maxPatterns)
	}
	sub.topics[topic] = nil
	sub.wake(topic, false)
	return nil
}

func authorizeTopic(key *keys.Key, topic Topic) *api.Error {
	prefix := literalPrefix(topic.Name)
	switch {
	case key.Role < keys.Read:
		return Forbidden("the key %s may not subscribe", key.Name)
	case len(topic.Name) > maxTopicBytes:
		return Refusal(api.CodeInvalid, "a channel or a pattern may have at most %d bytes", maxTopicBytes)
	case topic.Pattern && len(topic.Name)-len(prefix) > maxWildcardBytes:
		return Refusal(api.CodeInvalid, "a pattern may have at most %d bytes from its first wildcard on", maxWildcardBytes)
	case topic.Pattern && !allowsChannel(key, prefix), !topic.Pattern && !allowsChannel(key, topic.Name):
		return Forbidden("the key %s may not subscribe to %q: its channels begin with %s", key.Name, topic.Name, strings.Join(key.Prefixes, " or "))
	}
	return nil
}

// allowsChannel reports whether the channel or its lock is within the key's prefixes.
// As in Redis, a channel belongs to no database, so any will do.
func allowsChannel(key *keys.Key, channel string) bool {
	if len(key.Prefixes) == 0 {
		return true
	}
	names := []string{channel}
	if subject, helper := keyspace.Subject(channel); helper {
		names = append(names, subject, "{"+subject+"}") // these two locks share their channels
	}
	for db := range uint8(keyspace.Databases) {
		for _, name := range names {
			if key.Allows(keyspace.Key{DB: db, Name: name}.LockName()) {
				return true
			}
		}
	}
	return false
}

// Unsubscribe removes a topic, and returns how many are left. Take may still
// return messages that came before.
func (sub *Subscriber) Unsubscribe(topic Topic) (count int) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	sub.unsubscribe(topic)
	return len(sub.topics)
}

func (sub *Subscriber) unsubscribe(topic Topic) {
	cancel, ok := sub.topics[topic]
	if !ok {
		return
	}
	if cancel != nil {
		cancel()
	}
	delete(sub.topics, topic)
	sub.service.redis.channels.remove(sub, topic)
	sub.waits.release()
}

// Topics returns the subscriber's patterns, or else its channels, sorted.
func (sub *Subscriber) Topics(patterns bool) []string {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	var names []string
	for topic := range sub.topics {
		if topic.Pattern == patterns {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Count returns how many channels and patterns the subscriber has.
func (sub *Subscriber) Count() int {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	return len(sub.topics)
}

// Ready receives a value when Take may have something to return.
func (sub *Subscriber) Ready() <-chan struct{} { return sub.mailbox.ready }

// Take returns the messages so far, and does not wait. An error says that the
// subscriber has missed messages, or will: the front must close its connection.
func (sub *Subscriber) Take() ([]Message, *api.Error) {
	messages, err := sub.mailbox.take()
	return slices.DeleteFunc(messages, func(m Message) bool {
		return m.Topic.Pattern && (!allowsChannel(sub.identity.Load().key, m.Channel) || !matchGlob(m.Topic.Name, m.Channel))
	}), err
}

// Close removes every topic.
func (sub *Subscriber) Close() {
	defer sub.waking.Wait()
	sub.mu.Lock()
	defer sub.mu.Unlock()
	sub.closed = true
	for topic := range sub.topics {
		sub.unsubscribe(topic)
	}
	sub.mailbox.fail(unavailable())
}

// checkSubscribers drops the subscribers whose key is removed or narrowed, until ctx ends.
func (s *Service) checkSubscribers(ctx context.Context) {
	ticker := time.NewTicker(streamCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if s.KeysOn() {
				for sub := range s.redis.channels.subscribers() {
					sub.checkKey()
				}
			}
		case <-ctx.Done():
			return
		}
	}
}

func (sub *Subscriber) checkKey() {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	old := sub.identity.Load()
	identity, err := sub.service.reauthenticate(old)
	if err == nil && identity.key == old.key {
		return
	}
	for topic := range sub.topics {
		if err == nil {
			err = authorizeTopic(identity.key, topic)
		}
	}
	if err != nil {
		sub.mailbox.fail(err)
		return
	}
	sub.identity.Store(identity)
}
