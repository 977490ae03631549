package fsm

import (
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

	// Upkeep may pass each limit by a seventh, and by about this much more.
	reserveClaims = 16
	reserveBytes  = 64 << 10
)

// atomicCommand is what one call of Atomically has done.
type atomicCommand struct {
	steps, work, bytes int // the draft's, before it
	changes            []keyChange
	reserved           map[string]uint64 // tokens, by lock name
}

type keyChange struct {
	old    keyRecord
	next   *keyRecord
	upkeep bool // it extends, replaces or deletes the key
}

// isUpkeep reports whether the command extended, replaced or deleted a key that was
// there before it, as a renewal or an unlock does.
func (c *atomicCommand) isUpkeep(now time.Duration) bool {
	wasThere := map[string]bool{}
	for i := range c.changes {
		ch := &c.changes[i]
		if _, seen := wasThere[ch.old.name]; !seen {
			wasThere[ch.old.name] = ch.old.exists() && !keyIsDue(ch.old.until, now)
		}
		if ch.upkeep && wasThere[ch.old.name] {
			return true
		}
	}
	return false
}

func (d *draft) Atomically(run func() error) error {
	if !d.inBatch || d.command != nil {
		return invalid("", "a command must run in a batch, and not inside another command")
	}
	c := &d.spare
	*c = atomicCommand{steps: len(d.fx.steps), work: d.work, bytes: d.fx.bytes, changes: c.changes[:0]}
	d.command = c
	err := run()
	if err == nil && len(d.fx.steps) > c.steps {
		err = d.checkRoom()
	}
	if err == nil {
		err = d.checkQuotas(c)
	}
	d.command = nil
	if err != nil {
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
	total.add(more, -1)
	if key != "" {
		own.add(more, -1)
	}
	err := d.checkGrowth(key, own, total, more)
	if err != nil && c.isUpkeep(d.now) {
		return d.checkGrowth(key, withoutReserve(own), withoutReserve(total), more)
	}
	return err
}

// withoutReserve returns how much of a usage counts against upkeep. Redisson's unlock
// creates a key, and must not fail because the state is full.
func withoutReserve(u usage) usage {
	u.add(usage{claims: u.claims/8 + reserveClaims, bytes: u.bytes/8 + reserveBytes}, -1)
	return u
}

func (d *draft) checkGrowth(key string, own, total, more usage) *api.Error {
	switch quota := d.caller.ClaimQuota; {
	case more.claims > 0 && quota > 0 && key == d.caller.Key && own.claims+more.claims > quota:
		return pastClaimQuota(key, quota)
	case more.claims > 0 && total.claims+more.claims > d.entry.MaxClaims:
		return pastMaxClaims(d.entry.MaxClaims)
	}
	return d.entry.checkGrowth(key, own, total, more)
}
