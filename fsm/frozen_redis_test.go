package fsm_test

import (
	"fmt"
	"slices"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

// redisTraffic adds Redis effects to the entries of a frozen log. Its keys have
// the names of the traffic's locks too, so that keys and claims meet.
type redisTraffic struct {
	*traffic
	state *fsm.State
	seq   uint64
	last  fsm.Entry // the last entry that got effects
}

func (g *redisTraffic) addEffects(e *fsm.Entry) {
	if g.seq > 0 && g.chance(4) { // effects from an older state, which must be refused
		stale := g.last
		stale.Term, stale.Time, stale.Commands = e.Term, e.Time, e.Commands
		*e = stale
		return
	}
	d := g.state.Draft(e)
	for range 1 + even(g.t, 2) {
		g.seq++
		caller := keyspace.Caller{Key: oneOf(g.traffic, "", "usual", "other")}
		batch := &keyspace.Batch{Conn: fmt.Sprint("conn", int(g.seq/40)+even(g.t, 3)), Seq: g.seq, Since: g.state.Now()}
		// A refused batch leaves nothing in the entry.
		_, _ = d.Once(caller, batch, func() (replies []string) {
			for range even(g.t, 4) {
				err := d.Atomically(func() error { return g.redisCommand(d)(d) })
				replies = append(replies, map[bool]string{true: "+OK\r\n", false: "-ERR\r\n"}[err == nil])
			}
			return replies
		})
	}
	if name := g.keyName(); g.chance(20) {
		if record, _ := d.Get(keyspace.KeyOf(name)); record.Token != 0 {
			revoke := fsm.Command{Op: fsm.OpRevoke, ID: fmt.Sprint("rk", g.seq), Locks: []string{name}, Token: record.Token, Caller: fsm.Caller{Admin: true}}
			e.Commands = slices.Insert(e.Commands, 0, revoke)
		}
	}
	g.last = *e
}

func oneOf[T any](g *traffic, from ...T) T { return from[even(g.t, len(from))] }

func (g *redisTraffic) keyName() string {
	return oneOf(g.traffic, "a", "b", "c", "key", "key", "db3:key", "redisson_unlock_latch:{key}:1", "redisson_lock_queue:{key}")
}

func (g *redisTraffic) redisCommand(d keyspace.Draft) redisCommand {
	name, ttl := g.keyName(), oneOf(g.traffic, keyspace.KeepTTL, 0, g.ticks(1, 20), g.ticks(1, 20), g.ticks(20, 400))
	switch even(g.t, 20) {
	case 0, 1:
		return deleteKey(name)
	case 2, 3:
		return expireKey(name, max(ttl, 0))
	case 4:
		return func(d keyspace.Draft) error { return d.Publish(name, fmt.Sprint("message ", g.seq)) }
	case 5:
		n := even(g.t, 4)
		return func(d keyspace.Draft) error { return d.LoadScript(fmt.Sprintf("%040d", n), fmt.Sprint("return ", n)) }
	case 6:
		if g.chance(30) {
			return keyspace.Draft.FlushScripts
		}
		return func(d keyspace.Draft) error { _, err := d.ReserveToken(keyspace.KeyOf(name)); return err }
	}
	kind := oneOf(g.traffic, keyspace.String, keyspace.Hash, keyspace.List, keyspace.SortedSet)
	if old, _ := d.Get(keyspace.KeyOf(name)); old.Kind != keyspace.None && g.chance(70) {
		kind = old.Kind
	}
	items := make([]string, 2+2*even(g.t, 3))
	for i := range items {
		items[i] = oneOf(g.traffic, "x", "yy")
	}
	if kind == keyspace.String {
		items = items[:1]
	}
	return putKey(name, kind, ttl, items...)
}
