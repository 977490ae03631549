package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// A draft and the decoders share the validate methods here.
//
// Invariant: whatever a draft accepts, DecodeEntry accepts, and each record of the
// resulting state fits in one frame of a snapshot.

// maxAPIKeyBytes is far above what a keys file allows for a name.
const maxAPIKeyBytes = 1 << 10

func tooLarge(format string, args ...any) *api.Error {
	return &api.Error{Code: api.CodeTooLarge, Message: fmt.Sprintf(format, args...)}
}

func checkValue(v keyspace.Value) *api.Error {
	n := len(v.Items)
	switch {
	case n == 0 || v.Kind < keyspace.String || v.Kind > keyspace.SortedSet || (v.Kind == keyspace.String && n != 1),
		(v.Kind == keyspace.Hash || v.Kind == keyspace.SortedSet) && n%2 != 0:
		return invalid("value", fmt.Sprintf("a value of kind %d cannot have %d items", v.Kind, n))
	case n > keyspace.MaxItems:
		return tooLarge("a key may hold %d list elements, or %d fields or members", keyspace.MaxItems, keyspace.MaxItems/2)
	case textBytes(v.Items) > keyspace.MaxValueBytes:
		return tooLarge("a key may hold %d bytes: Picket stores locks, and is no cache", keyspace.MaxValueBytes)
	}
	return nil
}

func (e *effect) validate() *api.Error {
	const shaLength = 40
	switch {
	case e.op == opPublish && len(e.name)+len(e.text) > keyspace.MaxMessageBytes:
		return tooLarge("a message and its channel's name may have %d bytes", keyspace.MaxMessageBytes)
	case e.op == opLoadScript && len(e.text) > keyspace.MaxScriptBytes:
		return tooLarge("a script may have %d bytes", keyspace.MaxScriptBytes)
	case e.op < opCreate || len(e.key) > maxAPIKeyBytes || e.until < 0,
		min(e.head, e.tail) < 0 || max(e.head, e.tail) > keyspace.MaxItems,
		e.op == opLoadScript && len(e.name) != shaLength,
		e.op <= opDelete && (e.name == "" || len(e.name) > keyspace.MaxLockNameBytes),
		e.op == opCreate && e.kind.HoldsLock() != (e.token != 0):
		return invalid("", "the effect is malformed")
	case e.op == opCreate:
		return checkValue(keyspace.Value{Kind: e.kind, Items: e.items})
	}
	return nil
}

func (c *connection) validate() *api.Error {
	if c.id == "" || len(c.id) > keyspace.MaxConnBytes || c.seq == 0 || len(c.key) > maxAPIKeyBytes || c.usage().bytes > keyspace.MaxKeptReplyBytes {
		return invalid("", fmt.Sprintf("a batch needs a connection id of 1 to %d bytes, and a number from 1", keyspace.MaxConnBytes))
	}
	return nil
}

func (c *codec) effects(fx *effects) {
	number(c, &fx.batches)
	number(c, &fx.firstToken)
	number(c, &fx.now)
	number(c, &fx.lastToken)
	list(c, &fx.steps, (*codec).effect)
	list(c, &fx.connections, func(c *codec, conn **connection) {
		if c.reading {
			*conn = new(connection)
		}
		c.connection(*conn)
	})
	c.endRecord()
	c.require(fx.lastToken >= fx.firstToken && len(fx.connections) > 0)
}

func (c *codec) effect(e *effect) {
	if number(c, &e.op); e.op > opFlushScripts {
		c.fail(fmt.Errorf("it has the unknown effect %d: %w", e.op, ErrNewerFormat))
	}
	c.text(&e.name)
	switch e.op {
	case opCreate:
		c.text(&e.key)
		number(c, &e.kind)
		number(c, &e.token)
		number(c, &e.replaces)
		number(c, &e.until)
		list(c, &e.items, (*codec).text)
	case opEdit:
		number(c, &e.token)
		number(c, &e.until)
		number(c, &e.head)
		number(c, &e.tail)
		list(c, &e.items, (*codec).text)
	case opDelete:
		number(c, &e.token)
	case opPublish:
		c.text(&e.text)
	case opLoadScript:
		c.text(&e.key)
		c.text(&e.text)
	}
	c.endRecord()
	if c.reading {
		c.require(e.validate() == nil)
	}
}

func (c *codec) connection(conn *connection) {
	c.text(&conn.id)
	c.text(&conn.key)
	number(c, &conn.seq)
	list(c, &conn.replies, (*codec).text)
	c.endRecord()
	if c.reading {
		c.require(conn.validate() == nil)
	}
}

type keyspaceHeader struct {
	keyspaceCounters
	keys, scripts int
	connections   [2]int
}

func (ks *keyStore) header() keyspaceHeader {
	connections := [2]int{ks.generations[recent].byID.Len(), ks.generations[older].byID.Len()}
	return keyspaceHeader{ks.keyspaceCounters, len(ks.keys), len(ks.scripts), connections}
}

func (c *codec) keyspaceHeader(h *keyspaceHeader) {
	number(c, &h.batches)
	number(c, &h.rotated)
	number(c, &h.horizon)
	for _, count := range []*int{&h.keys, &h.scripts, &h.connections[recent], &h.connections[older]} {
		number(c, count)
	}
	c.endRecord()
}

func (c *codec) key(r *keyRecord) {
	number(c, &r.arrival)
	c.text(&r.name)
	c.text(&r.key)
	number(c, &r.content.Kind)
	list(c, &r.content.Items, (*codec).text)
	number(c, &r.token)
	number(c, &r.until)
	number(c, &r.began)
	number(c, &r.beganWall)
	c.endRecord()
}

func (c *codec) script(sc *script) {
	c.text(&sc.sha)
	c.text(&sc.key)
	c.text(&sc.source)
	c.endRecord()
}

// keyspaceCopy is a snapshot's copy of the keyspace.
type keyspaceCopy struct {
	keys        []keyRecord
	scripts     []script
	connections [2]iter.Seq[*connection] // in the order of their ids
}

func (ks *keyspaceCopy) write(f *frameWriter) {
	slices.SortFunc(ks.keys, func(a, b keyRecord) int { return cmp.Compare(a.arrival, b.arrival) })
	for i := range ks.keys {
		f.next().key(&ks.keys[i])
	}
	slices.SortFunc(ks.scripts, func(a, b script) int { return cmp.Compare(a.sha, b.sha) })
	for i := range ks.scripts {
		f.next().script(&ks.scripts[i])
	}
	for _, connections := range ks.connections {
		for conn := range connections {
			f.next().connection(conn)
		}
	}
}

func (s *State) restoreKey(c *codec) {
	var r keyRecord
	c.key(&r)
	creation := effect{op: opCreate, name: r.name, key: r.key, kind: r.content.Kind, token: r.token, until: r.until, items: r.content.Items}
	l, hasLock := s.locks.Get(r.name)
	if c.require(creation.validate() == nil && s.keyspace.keys[r.name] == nil && (r.token == 0 || hasLock && l.tokens == 0)) {
		s.addKey(&r)
	}
}

func (s *State) restoreScript(c *codec) {
	var sc script
	c.script(&sc)
	s.keyspace.addScript(sc)
}

func (g *generation) restore(c *codec) {
	conn := new(connection)
	c.connection(conn)
	g.add(conn)
}
