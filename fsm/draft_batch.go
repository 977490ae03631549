package fsm

import (
	"fmt"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

const (
	// A draft is full at the limits of one command. A batch that has begun may go on
	// to entryOverrun times those.
	entryOverrun = 4
	// itemsPerWork is about how many items take as long to copy as one effect to apply.
	itemsPerWork = 64
	effectBytes  = 32 // of an effect's encoding, besides its text

	// smallReplies is the usage up to which a batch's replies are always kept.
	smallReplies = 128

	// A command that extends or deletes a key may pass each limit by about a seventh,
	// and by about this much more.
	reserveClaims = 16
	reserveBytes  = 64 << 10
)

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

// atomicCommand is what one call of Atomically has done.
type atomicCommand struct {
	steps, work, bytes int // the draft's, before it
	changes            []keyChange
	reserved           map[string]uint64 // tokens, by lock name
	// upkeep says that it extended or deleted a key that was there before it.
	upkeep bool
}

type keyChange struct {
	old  keyRecord
	next *keyRecord
}

// keptUp notes that the command has just extended or deleted a key.
func (c *atomicCommand) keptUp(name string, now time.Duration) {
	if !c.upkeep {
		first := &c.changes[slices.IndexFunc(c.changes, func(ch keyChange) bool { return ch.next.name == name })].old
		c.upkeep = first.exists() && !keyIsDue(first.until, now)
	}
}

func (d *draft) Atomically(run func() error) error {
	if !d.inBatch || d.command != nil {
		return invalid("", "a command must run in a batch, and not inside another command")
	}
	c := &atomicCommand{steps: len(d.fx.steps), work: d.work, bytes: d.fx.bytes}
	d.command = c
	err := run()
	if err == nil && len(d.fx.steps) > c.steps {
		err = d.checkRoom()
	}
	if err == nil {
		err = d.checkQuotas(c)
	}
	if d.command = nil; err != nil {
		for _, ch := range slices.Backward(c.changes) {
			d.replace(ch.next, &ch.old)
		}
		d.dropSteps(c.steps)
		d.work, d.fx.bytes = c.work, c.bytes
	}
	return err
}

// add drafts an effect on a key of so many items.
func (d *draft) add(e *effect, items int) error {
	if err := d.checkRoom(); err != nil {
		return err
	}
	if err := e.validate(); err != nil {
		return err
	}
	d.fx.steps = append(d.fx.steps, *e)
	d.fx.bytes += effectBytes + len(e.name) + len(e.key) + len(e.text) + 2*len(e.items) + textBytes(e.items)
	d.work += 1 + items/itemsPerWork
	return nil
}

// checkRoom fails once the command, or the entry, has passed its limits. Atomically
// checks again, so a script that ignores the error still leaves nothing.
func (d *draft) checkRoom() error {
	switch c := d.command; {
	case c == nil:
		return invalid("", "the keyspace can be changed only by a command")
	case d.work-c.work > keyspace.MaxEffects || d.fx.bytes-c.bytes > keyspace.MaxEffectBytes:
		return tooLarge("one command or script may make %d changes, of %d bytes in all", keyspace.MaxEffects, keyspace.MaxEffectBytes)
	case d.work > entryOverrun*keyspace.MaxEffects || d.fx.bytes > entryOverrun*keyspace.MaxEffectBytes:
		return overloaded("the pipeline changes more than one log entry can hold")
	}
	return nil
}

func (d *draft) checkScriptRoom(sc script) error {
	var own, total usage
	if !d.flushed {
		own, total = sumUsage(sc.key, &d.state.keyspace.scriptUsage)
	}
	for _, loaded := range d.scripts {
		if total.add(loaded.usage(), 1); loaded.key == sc.key && sc.key != "" {
			own.add(loaded.usage(), 1)
		}
	}
	if d.fits(own.bytes, total.bytes, sc.usage().bytes, keyspace.MaxLoadedScriptBytes) {
		return nil
	}
	return &api.Error{Code: api.CodeOverloaded, Message: fmt.Sprintf(
		"no room for another script: the cluster keeps %d bytes of them, shared among API keys; pass values as arguments, not in the source", keyspace.MaxLoadedScriptBytes)}
}

// checkQuotas judges a command by its effects, since renewals and unlocks are scripts
// like any other. One that does not grow the state always passes.
func (d *draft) checkQuotas(c *atomicCommand) error {
	// A key is charged to the API key that created it, which may not be the caller's.
	var buf [2]string
	owners := buf[:0]
	for _, ch := range c.changes {
		if ch.next.exists() && !slices.Contains(owners, ch.next.key) {
			owners = append(owners, ch.next.key)
		}
	}
	for _, key := range owners {
		if err := d.checkQuotasOf(key, c); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) checkQuotasOf(key string, c *atomicCommand) *api.Error {
	var more usage
	for i := range c.changes {
		ch := &c.changes[i]
		if ch.old.key == key {
			more.add(ch.old.usage(), -1)
		}
		if ch.next.key == key {
			more.add(ch.next.usage(), 1)
		}
	}
	own, total := sumUsage(key, &d.state.ledger, &d.keyGrowth)
	if total.add(more, -1); key != "" {
		own.add(more, -1)
	}
	if c.upkeep { // judged as if the reserve were free
		own.add(usage{claims: own.claims/8 + reserveClaims, bytes: own.bytes/8 + reserveBytes}, -1)
		total.add(usage{claims: total.claims/8 + reserveClaims, bytes: total.bytes/8 + reserveBytes}, -1)
	}
	switch quota := d.caller.ClaimQuota; {
	case more.claims > 0 && quota > 0 && key == d.caller.Key && own.claims+more.claims > quota:
		return pastClaimQuota(key, quota)
	case more.claims > 0 && total.claims+more.claims > d.entry.MaxClaims:
		return pastMaxClaims(d.entry.MaxClaims)
	}
	return d.entry.checkGrowth(key, own, total, more)
}
