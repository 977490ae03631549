package fsm

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// An entry is its format version, the CRC-32C of the rest, then its fields.
const entryHeader = 5

// Encode returns the entry as it is logged, in a buffer of its own. Each command
// must have passed Check for the entry's format.
func (e *Entry) Encode() []byte {
	size := 64
	if e.effects != nil {
		size += e.effects.bytes
	}
	for i := range e.Commands {
		size += e.Commands[i].Size()
	}
	c := codec{buf: make([]byte, entryHeader, size), format: max(e.Format, 1)}
	c.entry(e)
	c.buf[0] = byte(c.format)
	binary.LittleEndian.PutUint32(c.buf[1:], crc32.Checksum(c.buf[entryHeader:], castagnoli))
	return c.buf
}

// DecodeEntry reads what Encode wrote. The entry does not refer to data.
func DecodeEntry(data []byte) (*Entry, error) {
	if len(data) < entryHeader {
		return nil, errMalformed
	}
	if err := checkVersion(data[0]); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint32(data[1:]) != crc32.Checksum(data[entryHeader:], castagnoli) {
		return nil, errChecksum
	}
	c, e := codec{buf: data[entryHeader:], format: int(data[0]), reading: true}, new(Entry)
	if c.format > 1 {
		e.Format = c.format
	}
	if c.entry(e); !c.require(len(c.buf) == 0) {
		return nil, c.err
	}
	return e, nil
}

// Size returns about how many bytes the command takes in an entry.
func (c *Command) Size() int {
	n := 32 + len(c.ID) + len(c.Caller.Key) + len(c.Session) + len(c.Owner) + len(c.Label) + len(c.Value) + len(c.Reason) + len(c.By)
	for _, name := range c.Locks {
		n += 2 + len(name)
	}
	if value := c.Change.Value; value != nil {
		n += len(*value)
	}
	return n
}

func (c *codec) entry(e *Entry) {
	number(c, &e.Term)
	number(c, &e.Time)
	number(c, &e.Wall)
	number(c, &e.Budget)
	number(c, &e.MaxClaims)
	if c.flag(&e.Open); e.Open {
		number(c, &e.TokenFloor)
		number(c, &e.HoldOff)
	}
	list(c, &e.Commands, (*codec).command)
	if c.format >= 2 { // format 1 drops these, since none of its rules reads them
		optionalNumber(c, 1, &e.Digest)
		optionalNumber(c, 2, &e.MaxBytes)
		optionalNumber(c, 3, &e.KeyShare)
	}
	if c.optional(4, e.effects != nil) {
		if c.reading {
			e.effects = new(effects)
		}
		c.effects(e.effects)
	}
	c.endRecord()
}

func (c *codec) command(cmd *Command) {
	number(c, &cmd.Op)
	if c.format >= 2 && cmd.Op > lastOp {
		c.fail(fmt.Errorf("it has the unknown operation %d: %w", cmd.Op, ErrNewerFormat))
	}
	c.text(&cmd.ID)
	c.text(&cmd.Caller.Key)
	c.flag(&cmd.Caller.Admin)
	switch cmd.Op {
	case OpAcquire:
		list(c, &cmd.Locks, (*codec).text)
		c.text(&cmd.Session)
		c.text(&cmd.Owner)
		c.text(&cmd.Label)
		c.text(&cmd.Value)
		c.flag(&cmd.Shared)
		number(c, &cmd.Limit)
		number(c, &cmd.Priority)
		number(c, &cmd.TTL)
		number(c, &cmd.Wait)
		number(c, &cmd.MinHold)
		number(c, &cmd.MaxHold)
		c.permits(1, &cmd.Permits)
		if c.format >= 2 { // format 1 has no quotas
			optionalNumber(c, 2, &cmd.ClaimQuota)
		}
	case OpRenew:
		c.change(&cmd.Change)
	case OpRevoke:
		list(c, &cmd.Locks, (*codec).text)
		number(c, &cmd.Token)
		c.text(&cmd.Reason)
		c.text(&cmd.By)
	case OpOpenSession:
		c.text(&cmd.Label)
		number(c, &cmd.TTL)
	}
	c.endRecord()
	if c.reading {
		c.require(cmd.validate(c.format) == nil)
	}
}

func (c *codec) change(change *Change) {
	optionalNumber(c, 1, &change.Seq)
	optionalNumber(c, 2, &change.TTL)
	if c.optional(3, change.Value != nil) {
		if c.reading {
			change.Value = new(string)
		}
		c.text(change.Value)
	}
}

// permits leaves out the default, which a command may give as 0 or as 1.
func (c *codec) permits(tag byte, permits *int32) {
	if c.optional(tag, *permits != 0 && *permits != 1) {
		number(c, permits)
		c.require(*permits > 1)
	}
}
