package fsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// MaxFormat is the highest format that this release reads and writes.
//
// The format is the first byte of every entry and snapshot, and stands for the
// field lists in entry_format.go and snapshot_format.go. Data that a release has
// stored must open in every later one, so a released format never changes.
//
// A record of format 2 is the fields of format 1, then optional fields, then a
// zero byte. An optional field is a tag byte and a value, and is left out when
// it is zero. A new field takes the next tag of its record, and leaves the bytes
// of other records as they were.
const MaxFormat = 2

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum  = errors.New("its checksum does not match")
	errMalformed = errors.New("its content is malformed")

	// ErrNewerFormat marks an entry or a snapshot that a later release wrote.
	ErrNewerFormat = errors.New("run a newer Picket")
)

func checkVersion(version byte) error {
	if version < 1 || version > MaxFormat {
		return fmt.Errorf("in format %d, but this release reads only formats 1 to %d: %w", version, MaxFormat, ErrNewerFormat)
	}
	return nil
}

// codec reads or writes fields. One function lists a record's fields for both
// directions, so no field can be written and then not read. While writing it
// never stores through a pointer; after an error, reading stores zeros.
type codec struct {
	buf     []byte
	format  int
	reading bool
	err     error
}

// require marks what is being read as malformed unless ok.
func (c *codec) require(ok bool) bool {
	if !ok {
		c.fail(errMalformed)
	}
	return ok && c.err == nil
}

// fail stops reading, and keeps the first error.
func (c *codec) fail(err error) {
	if c.reading && c.err == nil {
		c.err, c.buf = err, nil
	}
}

// optional passes the tag of an optional field, and reports whether its value
// follows. A record passes its tags in rising order, and then calls endRecord.
func (c *codec) optional(tag byte, set bool) bool {
	if c.reading {
		if c.format < 2 || len(c.buf) == 0 || c.buf[0] != tag {
			return false
		}
		c.buf = c.buf[1:]
		return true
	}
	if set && c.format < 2 {
		panic("fsm: format 1 cannot hold a field of format 2; Command.Check refuses it")
	}
	if set {
		c.buf = append(c.buf, tag)
	}
	return set
}

func optionalNumber[T integer](c *codec, tag byte, v *T) {
	if c.optional(tag, *v != 0) {
		number(c, v)
	}
}

// optionalFlag passes a field that has no value: its tag alone means true.
func (c *codec) optionalFlag(tag byte, v *bool) {
	if c.optional(tag, *v) && c.reading {
		*v = true
	}
}

// endRecord refuses a field that this release does not know. A node that skipped
// it would apply the entry differently from the nodes that know it.
func (c *codec) endRecord() {
	if c.format >= 2 && !c.optional(0, true) && c.require(len(c.buf) > 0) {
		c.fail(fmt.Errorf("it has the unknown field %d: %w", c.buf[0], ErrNewerFormat))
	}
}

type integer interface {
	~int | ~int8 | ~int32 | ~int64 | ~uint8 | ~uint32 | ~uint64
}

func number[T integer](c *codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	x, n := binary.Varint(c.buf)
	if *v = 0; c.require(n > 0 && int64(T(x)) == x) {
		*v, c.buf = T(x), c.buf[n:]
	}
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

// length passes the length of something that takes a byte or more an item.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && !c.require(n >= 0 && n <= len(c.buf)) {
		return 0
	}
	return n
}

func (c *codec) text(v *string) {
	if n := c.length(len(*v)); c.reading {
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func list[T any](c *codec, v *[]T, item func(*codec, *T)) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		item(c, &(*v)[i])
	}
}
