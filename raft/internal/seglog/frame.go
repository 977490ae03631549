package seglog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

// All numbers are little-endian, with their sizes in bytes:
//
//	sector:  stamp 4, CRC-32C of the rest 4, frame number 8, part 4, parts 4, a piece of the payload
//	payload: CRC-32C of the rest 4, size 4, first 8, from 8, entries; then zeros to fill the sector
//	entry:   size of the data 4, term 8, type 1, data
const (
	sectorSize    = disk.SectorSize
	sectorHeader  = 24
	sectorPayload = sectorSize - sectorHeader
	payloadHeader = 24
	entryHeader   = 13

	// stamp has 13 bits set, so that no flipped bit turns a written sector into
	// an unwritten one, even if the rest of it is zero.
	stamp = "PKL2"
)

var (
	order      = binary.LittleEndian
	zeroSector [sectorSize]byte

	errMisplaced = errors.New("a sector is out of place")
	errMalformed = errors.New("a frame is malformed")
)

// change is what a frame does to the log: it deletes the entries below first
// and those from from on, and then appends its own at from.
type change struct{ first, from uint64 }

// encoder reuses its buffers from frame to frame.
type encoder struct{ payload, sectors []byte }

func (e *encoder) encode(seed uint32, number uint64, c change, entries []*hraft.Log) (payload, sectors []byte) {
	payload = append(e.payload[:0], zeroSector[:8]...)
	payload = order.AppendUint64(order.AppendUint64(payload, c.first), c.from)
	for _, entry := range entries {
		payload = order.AppendUint64(order.AppendUint32(payload, uint32(len(entry.Data))), entry.Term)
		payload = append(append(payload, byte(entry.Type)), entry.Data...)
	}
	order.PutUint32(payload[4:], uint32(len(payload)))
	order.PutUint32(payload, crc32.Checksum(payload[4:], disk.Castagnoli))

	parts := (len(payload) + sectorPayload - 1) / sectorPayload
	sectors = slices.Grow(e.sectors[:0], parts*sectorSize)[:parts*sectorSize]
	for part := range parts {
		s := sectors[part*sectorSize:][:sectorSize]
		copy(s, stamp)
		order.PutUint64(s[8:], number)
		order.PutUint32(s[16:], uint32(part))
		order.PutUint32(s[20:], uint32(parts))
		filled := copy(s[sectorHeader:], payload[part*sectorPayload:])
		clear(s[sectorHeader+filled:])
		order.PutUint32(s[4:], crc32.Update(seed, disk.Castagnoli, s[8:]))
	}
	e.payload, e.sectors = payload, sectors
	return payload, sectors
}

// sector is sectorSize bytes of a segment.
type sector []byte

func (s sector) unwritten() bool { return bytes.Equal(s, zeroSector[:]) }
func (s sector) parts() int      { return int(order.Uint32(s[20:])) }

// check returns nil if the sector is sound, and is that part of that frame.
func (s sector) check(seed uint32, frame uint64, part int) error {
	if string(s[:len(stamp)]) != stamp || order.Uint32(s[4:]) != crc32.Update(seed, disk.Castagnoli, s[8:]) {
		return disk.ErrChecksum
	}
	if order.Uint64(s[8:]) != frame || int(order.Uint32(s[16:])) != part || part >= s.parts() {
		return errMisplaced
	}
	return nil
}

// trimPayload checks the joined pieces of a payload, and cuts off the padding.
func trimPayload(padded []byte) ([]byte, error) {
	size := int(order.Uint32(padded[4:]))
	if size < payloadHeader || size > len(padded) || order.Uint32(padded) != crc32.Checksum(padded[4:size], disk.Castagnoli) {
		return nil, disk.ErrChecksum
	}
	return padded[:size], nil
}

func decodeEntry(index uint64, record []byte) hraft.Log {
	entry := hraft.Log{Index: index, Term: order.Uint64(record[4:]), Type: hraft.LogType(record[12])}
	if len(record) > entryHeader {
		entry.Data = record[entryHeader:]
	}
	return entry
}
