package service

import (
	"context"
	"strconv"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
)

// Redisson's waiters sleep until a message comes: those for a lock until its TTL
// has passed, and those for a semaphore or a latch for ever. They miss a message that
// their node skips by restoring a snapshot, or that is published while they move to
// another node. So after a snapshot, and at each subscription, this node sends the
// message that the state calls for.

// wakeUp says what wakes the waiters on one kind of Redisson's channels.
type wakeUp struct {
	prefix string
	// message is sent if no key of the name exists. If it is empty, the key's value is
	// sent if that is a positive number.
	message string
	// exact says that the message states a fact. The others only cause another try.
	exact bool
}

var wakeUps = []wakeUp{
	{prefix: "redisson_lock__channel:", message: "0"},                         // one waiter tries
	{prefix: "redisson_rwlock:", message: "1"},                                // all waiters try
	{prefix: "redisson_sc:"},                                                  // so many permits are free
	{prefix: "redisson_countdownlatch__channel__", message: "0", exact: true}, // the count is zero
}

func wakeUpFor(topic Topic) (w wakeUp, name string, ok bool) {
	if name, helper := keyspace.Subject(topic.Name); helper && !topic.Pattern {
		for _, w := range wakeUps {
			if strings.HasPrefix(topic.Name, w.prefix) {
				return w, name, true
			}
		}
	}
	return wakeUp{}, "", false
}

// missedMessages wakes the subscriber if its topics allow. Otherwise it drops it,
// which is how Redis too tells of lost messages.
func (sub *Subscriber) missedMessages() {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	for topic := range sub.topics {
		if !sub.wake(topic, true) {
			sub.mailbox.fail(Refusal(api.CodeUnavailable, "this node fell behind, and skipped messages; subscribe again"))
		}
	}
}

// wake reports whether it knows the topic. missed says that messages were skipped.
func (sub *Subscriber) wake(topic Topic, missed bool) bool {
	w, name, ok := wakeUpFor(topic)
	switch {
	case !ok:
	case w.exact:
		if cancel := sub.topics[topic]; cancel != nil {
			cancel()
		}
		ctx, cancel := context.WithCancel(context.Background())
		sub.topics[topic] = cancel
		sub.waking.Go(func() {
			// Invariant: a latch is never told of a zero that did not happen. On a node
			// that lags, its key may be missing because it has not been created yet.
			if sub.service.catchUp(ctx, sub.identity.Load()) {
				sub.wakeFromState(topic, w, name)
			}
		})
	case missed && w.message != "":
		sub.mailbox.put(Message{topic, topic.Name, w.message})
	default:
		sub.wakeFromState(topic, w, name)
	}
	return ok
}

// wakeFromState holds the state still, so that the messages of later entries follow its own.
func (sub *Subscriber) wakeFromState(topic Topic, w wakeUp, name string) {
	sub.service.node.Read(func(s *fsm.State) {
		if message := w.messageFor(s.Draft(new(fsm.Entry)), sub.identity.Load().key, name); message != "" {
			sub.mailbox.put(Message{topic, topic.Name, message})
		}
	})
}

// messageFor looks at every key that may have this channel, and that the reader may
// read: those of all databases and, except for a latch, the name in braces.
func (w wakeUp) messageFor(state keyspace.Draft, reader *keys.Key, name string) string {
	names := []string{name, "{" + name + "}"}
	if w.exact {
		names = names[:1]
	}
	for db := range uint8(keyspace.Databases) {
		for _, name := range names {
			key := keyspace.Key{DB: db, Name: name}
			if !reader.Allows(key.LockName()) {
				continue
			}
			r, _ := state.Get(key) // a name that is not allowed has no key
			if w.message != "" && (r.Kind != keyspace.None || r.Native) {
				return ""
			}
			if r.Kind == keyspace.String {
				if permits, _ := strconv.Atoi(r.Items[0]); permits > 0 {
					return r.Items[0]
				}
			}
		}
	}
	return w.message
}

// catchUp waits until this node has applied every event from before the call. It
// returns false if ctx ends first.
func (s *Service) catchUp(ctx context.Context, identity *Caller) bool {
	caller := &Caller{Secret: identity.Secret, Address: identity.Address, key: identity.key, service: s}
	for {
		a, _ := s.runStep(ctx, caller, api.Call{Events: &api.EventsRequest{Limit: new(int64(1))}}, 0)
		caller.EndTurn()
		if a.Error == nil {
			return s.awaitRevision(ctx, a.Events.Revision)
		}
		if !clock.Sleep(ctx, streamCheck) {
			return false
		}
	}
}

func (s *Service) awaitRevision(ctx context.Context, revision uint64) bool {
	for {
		var reached bool
		nextEvent := s.node.Read(func(state *fsm.State) { reached = state.Revision() >= revision })
		if reached {
			return true
		}
		select {
		case <-nextEvent:
		case <-ctx.Done():
			return false
		}
	}
}
