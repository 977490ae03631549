package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/share"
)

const (
	latchChannel     = "redisson_countdownlatch__channel__{latch}"
	semaphoreChannel = "redisson_sc:{permits}"
	lockChannel      = "redisson_lock__channel:{lock}"
)

// subscribe takes names with a star for patterns.
func (r *rig) subscribe(names ...string) *Subscriber {
	r.t.Helper()
	sub := r.NewSubscriber(r.caller)
	r.t.Cleanup(sub.Close)
	for _, name := range names {
		_, err := sub.Subscribe(Topic{name, strings.Contains(name, "*")})
		wantCode(r.t, err, "")
	}
	return sub
}

// wantMessages takes each as TOPIC=PAYLOAD.
func wantMessages(t *testing.T, sub *Subscriber, want ...string) {
	t.Helper()
	synctest.Wait()
	if len(want) > 0 {
		<-sub.Ready()
	}
	messages, err := sub.Take()
	var got []string
	for _, m := range messages {
		got = append(got, m.Topic.Name+"="+m.Payload)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func wantDropped(t *testing.T, sub *Subscriber, code api.Code) {
	t.Helper()
	<-sub.Ready()
	synctest.Wait()
	_, err := sub.Take()
	wantCode(t, err, code)
}

func TestSubscribersGetLaterMessagesInOrder(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		r.want(":", "PUBLISH", "ab", "early")
		channel, pattern := r.subscribe("ab"), r.subscribe("a*?")
		for i, name := range []string{"ab", "ac", "a", "ab"} {
			r.want(":", "PUBLISH", name, fmt.Sprint(i))
		}
		wantMessages(t, channel, "ab=0", "ab=3")
		wantMessages(t, pattern, "a*?=0", "a*?=1", "a*?=3")

		_, err := channel.Subscribe(Topic{Name: "third"}) // the rig has two wait slots
		wantCode(t, err, api.CodeOverloaded)
		pattern.Unsubscribe(Topic{"a*?", true})
		channel.Close()
		r.want(":", "PUBLISH", "ab", "late")
		wantMessages(t, pattern)
		if hub := r.redis.channels; r.waits.Used() != 0 || hub.inbox.wanted || len(hub.patterns)+len(hub.lengths)+hub.patternRoom.Used() > 0 {
			t.Fatal("ended subscriptions have left something behind")
		}
	})
}

func TestALockThatExpiresWakesItsSubscriber(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		r.want("+OK", "SET", "lock", "me", "PX", "1000")
		sub := r.subscribe(lockChannel)
		wantMessages(t, sub)
		r.log.commit(nil, 2*time.Second)
		wantMessages(t, sub, lockChannel+"=0")
		sub.Close()
		if r.log.front.HasSubscribers() {
			t.Fatal("the node still makes wake-ups")
		}
	})
}

func TestASubscriberThatDoesNotReadIsDroppedAlone(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		stalled, reading := r.subscribe("c"), r.subscribe("c")
		text := strings.Repeat("x", 8000)
		for range maxUnread/len(text) + 1 {
			r.want(":", "PUBLISH", "c", text)
			wantMessages(t, reading, "c="+text)
		}
		wantDropped(t, stalled, api.CodeOverloaded)
		if used := r.redis.unread.Used(); used != 0 {
			t.Fatalf("%d bytes are still charged", used)
		}
		r.EndWaits()
		wantDropped(t, reading, api.CodeUnavailable)
	})
}

func TestSubscriptionsStayWithinTheirKey(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		path := r.useKey(keys.Key{Name: "shop", Role: keys.Read, Prefixes: []string{"shop/", "{orders"}})
		go r.Observe(t.Context())
		r.waits = share.NewPool(10)
		sub := r.subscribe("shop/*", "redisson_sc:{shop/a}", "redisson_sc:{orders:1}", "redisson_sc:{shop/b}*")
		for _, topic := range []Topic{{"bank/a", false}, {"redisson_sc:{bank/a}", false}, {"*", true}, {"sho?/a", true}} {
			_, err := sub.Subscribe(topic)
			wantCode(t, err, api.CodeForbidden)
		}
		r.log.front.Published(published("redisson_sc:{shop/b}{bank}", "shop/a"))
		wantMessages(t, sub, "shop/*=shop/a")
		r.removeKey(path, "shop")
		wantDropped(t, sub, api.CodeUnauthenticated)
	})
}

func TestAWakeUpShowsNoValueBeyondTheKeysPrefixes(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		r.want("+OK", "SET", "permits", "42")
		r.useKey(keys.Key{Name: "shop", Role: keys.Read, Prefixes: []string{"db3:"}})
		wantMessages(t, r.subscribe(semaphoreChannel))
	})
}

func TestPatternsAreBounded(t *testing.T) {
	simulateRedis(t, self, func(t *testing.T, r *rig) {
		r.waits = share.NewPool(2 * maxPatterns)
		sub := r.subscribe()
		_, err := sub.Subscribe(Topic{strings.Repeat("*a", maxWildcardBytes), true})
		wantCode(t, err, api.CodeInvalid)
		for i := range maxPatterns + 1 {
			_, err = sub.Subscribe(Topic{fmt.Sprint("*", i), true})
		}
		if wantCode(t, err, api.CodeOverloaded); sub.Count() != maxPatterns || r.waits.Used() != maxPatterns {
			t.Fatalf("there are %d patterns and %d waits", sub.Count(), r.waits.Used())
		}
	})
}

func TestGlob(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"*", " a abc", ""},
		{"a*c", "ac abc acbc", "a ab acb"},
		{"a?c", "abc", "ac abbc"},
		{"[a-c]x", "ax cx", "dx x"},
		{"[c-a]", "b", "d"},
		{"[^ab]", "c", "a b cc"},
		{`\*[\]]`, "*]", "a]"},
		{"a[b", "ab", "a[b"},
		{`a\`, `a\`, "a"},
		{strings.Repeat("*a", 30) + "b", "", strings.Repeat("a", 8000)},
	} {
		for want, texts := range map[bool]string{true: c.matches, false: c.misses} {
			for text := range strings.SplitSeq(texts, " ") {
				if texts != "" && matchGlob(c.pattern, text) != want {
					t.Errorf("%q against %.20q is not %t", c.pattern, text, want)
				}
			}
		}
	}
}

// leadsAt makes n2 the leader, with a revision.
func (r *rig) leadsAt(revision func() uint64) {
	r.elect("n2")
	r.log.forward = r.onLeader
	r.forward = func(_ context.Context, _ Leader, _ []api.Call, answers Sink) error {
		answers.Add(&api.Answer{Events: &api.EventPage{Revision: revision()}})
		return nil
	}
}

func (r *rig) revision() (revision uint64) {
	r.node.Read(func(s *fsm.State) { revision = s.Revision() })
	return revision
}

func TestSkippedMessagesWakeOrDropEverySubscriber(t *testing.T) {
	simulateRedis(t, "", func(t *testing.T, r *rig) {
		r.waits = share.NewPool(10)
		r.leadsAt(r.revision)
		r.want("+OK", "MSET", "latch", "1", "permits", "0", "lock", "me")
		latch, semaphore, lock, other := r.subscribe(latchChannel), r.subscribe(semaphoreChannel), r.subscribe(lockChannel), r.subscribe("news")
		wantMessages(t, lock)

		r.log.front.Restored()
		wantMessages(t, latch)
		wantMessages(t, semaphore)
		wantMessages(t, lock, lockChannel+"=0")
		wantDropped(t, other, api.CodeUnavailable)

		r.want(":1", "DEL", "latch")
		r.want(":3", "INCRBY", "permits", "3")
		r.log.front.Restored()
		wantMessages(t, latch, latchChannel+"=0")
		wantMessages(t, semaphore, semaphoreChannel+"=3")

		// So are those who come back after they were dropped, or from another node.
		wantMessages(t, r.subscribe(latchChannel), latchChannel+"=0")
		wantMessages(t, r.subscribe(semaphoreChannel), semaphoreChannel+"=3")
		r.want(":1", "DEL", "lock")
		wantMessages(t, r.subscribe(lockChannel), lockChannel+"=0")
	})
}

func TestANodeThatLagsTellsALatchOfNoZero(t *testing.T) {
	simulateRedis(t, "", func(t *testing.T, r *rig) {
		created := r.revision() + 1 // on the leader, and not yet here
		r.leadsAt(func() uint64 { return created })
		latch := r.subscribe(latchChannel)
		time.Sleep(time.Minute)
		wantMessages(t, latch)
		r.want("+OK", "SET", "latch", "2")
		if r.revision() != created {
			t.Fatal("the creation of a latch is no event")
		}
		wantMessages(t, latch)
	})
}
