package fsm

import (
	"iter"
	"time"

	"github.com/tidwall/btree"
)

// Connections are remembered in two generations. Every connectionTTL the older one is
// dropped whole and the recent one takes its place, so a connection is remembered for
// at least that long after its last batch.
const (
	connectionTTL = 2 * time.Minute

	recent, older = 0, 1
)

// connection is the last batch of one Redis connection. It never changes.
type connection struct {
	id      string
	key     string
	seq     uint64
	replies []string // nil if they were too large to keep
}

// usage counts a connection as a session, and its replies as bytes.
func (c *connection) usage() usage {
	return usage{sessions: 1, bytes: keyItemBytes*len(c.replies) + textBytes(c.replies)}
}

type generation struct {
	byID  btree.Map[string, *connection]
	usage ledger
}

func newGeneration() *generation { return &generation{usage: newLedger()} }

func (g *generation) add(c *connection) {
	if old, ok := g.byID.Set(c.id, c); ok {
		g.usage.charge(old.key, old.usage(), -1)
	}
	g.usage.charge(c.key, c.usage(), 1)
}

// frozen yields the connections as they are now, whatever happens to g later. The tree
// is copied on write, so this takes constant time, but needs exclusive use of the state.
func (g *generation) frozen() iter.Seq[*connection] {
	tree := g.byID.Copy()
	return func(yield func(*connection) bool) {
		tree.Scan(func(_ string, c *connection) bool { return yield(c) })
	}
}

// connection returns the record of a connection, or nil.
func (ks *keyStore) connection(id string) *connection {
	for _, g := range ks.generations {
		if c, ok := g.byID.Get(id); ok {
			return c
		}
	}
	return nil
}

func (ks *keyStore) remember(c *connection) {
	ks.batches++
	g := ks.generations[older]
	if old, ok := g.byID.Delete(c.id); ok {
		g.usage.charge(old.key, old.usage(), -1)
	}
	ks.generations[recent].add(c)
}

// rotate drops the older generation when its time is up. It runs before an entry's
// batches are remembered.
//
// Invariant: every batch in a dropped generation applied before horizon. A batch never
// applies before its Since, so one with no record and a Since from horizon on is new.
func (ks *keyStore) rotate(now time.Duration) {
	if ks.inUse() && now >= ks.rotated+connectionTTL {
		ks.generations = [2]*generation{newGeneration(), ks.generations[recent]}
		ks.horizon, ks.rotated = ks.rotated, now
	}
}
