package fsm

import (
	"slices"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// smallReplies is the usage up to which a batch's replies are always kept.
const smallReplies = 128

// Once implements keyspace.EntryDraft.
//
// Invariant: a batch runs only if its number is above its connection's last, or if the
// connection has no record and none can have been dropped since the batch was first
// sent. Even a batch that changes nothing is recorded: a late copy of it might.
func (d *draft) Once(caller keyspace.Caller, batch *keyspace.Batch, run func() []string) ([]string, *api.Error) {
	record := &connection{id: batch.Conn, key: caller.Key, seq: batch.Seq}
	if err := d.checkBatch(record); err != nil {
		return nil, err
	}
	last := d.connections[batch.Conn]
	if last == nil {
		last = d.state.keyspace.connection(batch.Conn)
	}
	switch {
	case last == nil && batch.Since < d.state.keyspace.horizon:
		return nil, mayHaveRun("they were sent minutes ago, or through a node that is that far behind")
	case last == nil:
		if err := d.checkConnectionRoom(caller.Key); err != nil {
			return nil, err
		}
	case batch.Seq < last.seq:
		return nil, mayHaveRun("their connection has sent later ones")
	case batch.Seq == last.seq && (last.replies == nil || last.key != caller.Key):
		return nil, mayHaveRun("their replies were not kept")
	case batch.Seq == last.seq:
		return slices.Clone(last.replies), nil
	}

	d.caller, d.inBatch = caller, true
	replies := run()
	d.inBatch = false
	d.remember(record, last, replies)
	return replies, nil
}

func (d *draft) checkBatch(record *connection) *api.Error {
	if err := needsFormat2(min(d.state.format, d.entry.Format), "", "the Redis protocol"); err != nil {
		return err
	}
	if d.entry.Open {
		return &api.Error{Code: api.CodeUnavailable, Message: "the leader is opening its term; try again"}
	}
	return record.validate()
}

func mayHaveRun(why string) *api.Error {
	return &api.Error{Code: api.CodeOutcomeUnknown, Message: "the commands may have run already, and are not run again: " + why}
}

// connectionUsage returns what the records of an API key take, and what all do.
func (d *draft) connectionUsage(key string) (own, total usage) {
	g := &d.state.keyspace.generations
	return sumUsage(key, &g[recent].usage, &g[older].usage, &d.connectionGrowth)
}

func sumUsage(key string, ledgers ...*ledger) (own, total usage) {
	for _, l := range ledgers {
		own.add(l.byKey[key], 1)
		total.add(l.total, 1)
	}
	return own, total
}

// fits reports whether an API key may take more of a limit.
func (d *draft) fits(own, total, more, limit int) bool {
	return total+more <= limit && !d.entry.pastShare(own, total, more, limit)
}

func (d *draft) checkConnectionRoom(key string) *api.Error {
	if own, total := d.connectionUsage(key); !d.fits(own.sessions, total.sessions, 1, keyspace.MaxConnections) {
		return overloaded("too many Redis connections were used in the last minutes (the cluster remembers %d, shared among API keys)", keyspace.MaxConnections)
	}
	return nil
}

// remember replaces a connection's last record, and puts the effects in the entry.
func (d *draft) remember(record, last *connection, replies []string) {
	if last != nil {
		d.connectionGrowth.charge(last.key, last.usage(), -1)
	}
	if len(replies) > 0 {
		record.replies = slices.Clone(replies)
	}
	own, total := d.connectionUsage(record.key)
	bytes := record.usage().bytes
	if record.validate() != nil || (bytes > smallReplies && !d.fits(own.bytes, total.bytes, bytes, keyspace.MaxAllKeptReplyBytes)) {
		record.replies = nil
	}
	d.connectionGrowth.charge(record.key, record.usage(), 1)
	d.connections[record.id] = record
	d.fx.connections = append(d.fx.connections, record)
	d.fx.bytes += effectBytes + len(record.id) + len(record.key) + record.usage().bytes
	d.work++
	d.entry.effects = &d.fx
}

func (d *draft) Full() bool {
	return d.work >= keyspace.MaxEffects || d.fx.bytes >= keyspace.MaxEffectBytes
}
