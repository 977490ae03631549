package fsm

import (
	"slices"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
)

// effects is what the Redis commands of one entry did on the leader's draft.
type effects struct {
	// These say on which state, and at what time, they were drafted.
	batches, firstToken uint64
	now                 time.Duration

	// lastToken is the highest token that the draft used or reserved.
	lastToken   uint64
	steps       []effect
	connections []*connection

	bytes int // about its encoded size; known only to the leader
}

// effectOp says what an effect does. The numbers are stored: never change one.
type effectOp uint8

// The effects, with the fields that each reads.
const (
	opCreate       effectOp = 1 // name, key, kind, token, replaces, until, items
	opEdit         effectOp = 2 // name, token, until, head, tail, items
	opDelete       effectOp = 3 // name, token
	opPublish      effectOp = 4 // name (the channel), text
	opLoadScript   effectOp = 5 // name (the SHA-1), key, text
	opFlushScripts effectOp = 6
)

type effect struct {
	op   effectOp
	kind keyspace.Kind
	name string
	key  string
	text string
	// replaces is the token of the key that a creation takes the lock from, or zero.
	token, replaces uint64
	until           time.Duration
	// An edit keeps the first head and the last tail items, and puts items between them.
	head, tail int
	items      []string
}

// applyEffects runs first in an entry, and outside its budget.
//
// Invariant: effects apply whole or not at all. Whether they do depends only on the
// state and the entry, so all nodes agree, and the leader learns it from the output.
func (s *State) applyEffects(fx *effects) {
	ks := &s.keyspace
	ks.rotate(s.now)
	if fx == nil {
		return
	}
	if !s.effectsFit(fx) {
		s.out.DraftRefused = true
		return
	}
	if !ks.inUse() {
		ks.rotated = s.now // the first generation begins
	}
	s.lastToken = fx.lastToken
	for i := range fx.steps {
		s.applyEffect(&fx.steps[i])
	}
	for _, c := range fx.connections {
		ks.remember(c)
	}
}

func (s *State) applyEffect(e *effect) {
	ks := &s.keyspace
	switch e.op {
	case opCreate:
		s.createKey(e)
	case opEdit:
		s.editKey(ks.keys[e.name], e)
	case opDelete:
		s.removeKey(ks.keys[e.name], cause{how: outcomeReleased})
	case opPublish:
		s.out.Published = append(s.out.Published, keyspace.Message{Channel: e.name, Text: e.text})
	case opLoadScript:
		ks.addScript(script{e.name, e.text, e.key})
	case opFlushScripts:
		ks.scripts, ks.scriptUsage = map[string]script{}, newLedger()
	}
}

func (s *State) createKey(e *effect) {
	if old := s.keyspace.keys[e.name]; old != nil {
		how := outcomeReleased
		if keyIsDue(old.until, s.now) {
			how = outcomeExpired
		}
		s.removeKey(old, cause{how: how})
	}
	s.lastArrival++
	k := s.addKey(&keyRecord{
		name: e.name, key: e.key, content: keyspace.Value{Kind: e.kind, Items: e.items}, token: e.token, until: e.until,
		arrival: s.lastArrival, began: s.now, beganWall: s.entry.Wall,
	})
	s.recordKey(k, event{kind: eventGranted})
}

func (s *State) editKey(k *redisKey, e *effect) {
	s.saveKey(k)
	if e.changes(k.content.Items) {
		s.chargeContent(k, -1)
		k.content.Items = e.splice(k.content.Items)
		s.chargeContent(k, 1)
	}
	k.until = e.until
	s.deadlines.schedule(&k.claim)
}

func (e *effect) changes(items []string) bool { return len(e.items) > 0 || e.head+e.tail != len(items) }

func (e *effect) splice(items []string) []string {
	return slices.Concat(items[:e.head], e.items, items[len(items)-e.tail:])
}
