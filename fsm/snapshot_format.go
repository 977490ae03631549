package fsm

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/picketlock/picket/api"
)

// A snapshot is its format version, then frames: a length, a CRC-32C, and
// whole records. The records are a header, then as many sessions, locks,
// claims, dirty locks, buckets of ended ids, events, Redis keys, scripts and
// connections as the header says.
const (
	frameHeader = 8
	frameTarget = 256 << 10
	maxFrame    = 1 << 20
)

type snapshotHeader struct {
	counters
	revision                                        uint64
	sessions, locks, claims, dirty, buckets, events int
	keyspace                                        keyspaceHeader
}

// claimLinks names what a claim points to.
type claimLinks struct {
	locks          []string
	session, owner string
}

func (c *codec) header(h *snapshotHeader) {
	number(c, &h.term)
	number(c, &h.now)
	number(c, &h.lastToken)
	number(c, &h.lastArrival)
	number(c, &h.holdOff)
	number(c, &h.revision)
	for _, count := range []*int{&h.sessions, &h.locks, &h.claims, &h.dirty, &h.buckets, &h.events} {
		number(c, count)
	}
	if c.optional(1, h.keyspace != keyspaceHeader{}) {
		c.keyspaceHeader(&h.keyspace)
	}
	c.endRecord()
}

func (c *codec) session(r *sessionRecord, arrival *uint64) {
	number(c, arrival)
	c.text(&r.id)
	c.text(&r.key)
	c.text(&r.label)
	number(c, &r.ttl)
	number(c, &r.beganWall)
	number(c, &r.until)
	c.endRecord()
}

func (c *codec) lock(name *string, revision *uint64) {
	c.text(name)
	number(c, revision)
	c.endRecord()
}

// claim takes the progress apart from the claim, whose own may have moved on.
func (c *codec) claim(cl *claim, p *progress, links *claimLinks) {
	number(c, &cl.arrival)
	c.text(&cl.id)
	c.text(&cl.key)
	c.text(&cl.label)
	c.text(&p.value)
	c.lockNames(&links.locks)
	c.text(&links.session)
	c.text(&links.owner)
	number(c, &p.ttl)
	number(c, &cl.minHold)
	number(c, &cl.maxHold)
	number(c, &cl.limit)
	number(c, &cl.priority)
	c.flag(&p.shared)
	number(c, &p.phase)
	number(c, &p.token)
	number(c, &p.began)
	number(c, &p.beganWall)
	number(c, &p.until)
	number(c, &p.abandonAt)
	number(c, &p.blocker)
	c.permits(1, &p.permits)
	optionalNumber(c, 2, &p.changeSeq)
	c.endRecord()
	c.require(p.phase >= waiting && p.phase <= inMinHold && (p.phase == waiting) == (p.token == 0))
	c.require(p.blocker == noBlocker || (p.phase == waiting && p.blocker >= 0 && int(p.blocker) < len(links.locks)))
}

func (c *codec) lockNames(names *[]string) {
	list(c, names, (*codec).text)
	if c.reading {
		c.require(validLockNames(*names))
	}
}

func (c *codec) bucket(b *bucket) {
	number(c, &b.opened)
	list(c, &b.records, func(c *codec, r *tombstoneRecord) {
		number(c, &r.hash)
		c.outcome(&r.how)
		number(c, &r.fingerprint)
	})
	if c.optional(1, b.key != "") {
		c.text(&b.key)
	}
	c.endRecord()
}

func (c *codec) outcome(o *outcome) {
	number(c, o)
	c.require(int(*o) < len(endings))
}

func (c *codec) event(e *event) {
	number(c, &e.kind)
	c.require(e.kind <= eventFreed || (e.kind == eventUpdated && c.format >= 2))
	c.outcome(&e.how)
	c.outcome(&e.session)
	c.flag(&e.shared)
	number(c, &e.wall)
	number(c, &e.token)
	c.lockNames(&e.locks)
	c.text(&e.label)
	c.text(&e.owner)
	number(c, &e.took)
	number(c, &e.minHoldLeft)
	if e.how == outcomeRevoked {
		if c.reading {
			e.revocation = new(api.Revocation)
		}
		c.text(&e.revocation.Reason)
		c.text(&e.revocation.By)
		c.text(&e.revocation.Key)
	}
	c.permits(1, &e.permits)
	if c.optional(2, e.key != "") {
		c.text(&e.key)
	}
	c.optionalFlag(3, &e.redis)
	c.endRecord()
}

// frameWriter cuts records into frames.
type frameWriter struct {
	codec
	w       io.Writer
	written int64
}

// next returns the codec for the next record.
func (f *frameWriter) next() *codec {
	if len(f.buf) >= frameTarget {
		f.flush()
	}
	return &f.codec
}

func (f *frameWriter) flush() {
	header := binary.LittleEndian.AppendUint32(nil, uint32(len(f.buf)))
	f.write(binary.LittleEndian.AppendUint32(header, crc32.Checksum(f.buf, castagnoli)))
	f.write(f.buf)
	f.buf = f.buf[:0]
}

func (f *frameWriter) write(p []byte) {
	if f.err == nil {
		var n int
		n, f.err = f.w.Write(p)
		f.written += int64(n)
	}
}

// frameReader undoes frameWriter.
type frameReader struct {
	codec
	r     io.Reader
	frame []byte
}

// next returns the codec for the next record.
func (f *frameReader) next() *codec {
	if len(f.buf) == 0 && f.err == nil {
		f.buf, f.err = f.readFrame()
	}
	return &f.codec
}

func (f *frameReader) readFrame() ([]byte, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(f.r, header[:]); err != nil {
		return nil, truncated(err)
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > maxFrame {
		return nil, errMalformed
	}
	f.frame = append(f.frame[:0], make([]byte, size)...)
	if _, err := io.ReadFull(f.r, f.frame); err != nil {
		return nil, truncated(err)
	}
	if binary.LittleEndian.Uint32(header[4:]) != crc32.Checksum(f.frame, castagnoli) {
		return nil, errChecksum
	}
	return f.frame, nil
}
