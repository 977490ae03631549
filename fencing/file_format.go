package fencing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// A fence file of format 2 is a header and then one record for each lock. Numbers
// are big-endian.
//
//	header  magic (16 bytes), format (4), length of the file (8), CRC-32C of those (4)
//	record  CRC-32C (4), seen (8), written (8), length of the name (2), name, zero padding
//
// A record's checksum covers its offset in the file and the rest of the record.
// Later formats keep the header's layout, so that this version can name them.
//
// Invariant: the header and the part of a record that changes each lie within
// one aligned block, and so within one disk sector. A disk writes a sector whole
// or not at all, so a power cut cannot produce a bad checksum within the length
// that the header gives. A bad checksum there is always damage.
const (
	fileMagic  = "picket-fencing\n\x00"
	fileFormat = 2
	blockBytes = 32

	headerFormat, headerLength, headerCRC                = 16, 20, 28
	recordSeen, recordWritten, recordNameLen, recordName = 4, 12, 20, 22
)

var (
	errDamaged = errors.New("it is damaged")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

// fileImage is the content of a fence file, in memory.
type fileImage struct {
	data    []byte
	offsets map[string]int // of each lock's record
}

func newFileImage() *fileImage {
	m := &fileImage{data: make([]byte, blockBytes), offsets: map[string]int{}}
	copy(m.data, fileMagic)
	binary.BigEndian.PutUint32(m.data[headerFormat:], fileFormat)
	m.sealHeader()
	return m
}

// parseFileImage checks every byte up to the length in the header. What follows
// that is an append which a crash interrupted: whole records are kept, since a
// higher fence is always safe, and the rest is dropped.
func parseFileImage(data []byte) (*fileImage, error) {
	if len(data) < blockBytes {
		return nil, damaged("it is cut short, at %d bytes", len(data))
	}
	if binary.BigEndian.Uint32(data[headerCRC:]) != crc32.Checksum(data[:headerCRC], castagnoli) {
		return nil, damaged("its header has a bad checksum")
	}
	if format := binary.BigEndian.Uint32(data[headerFormat:]); format != fileFormat {
		return nil, fmt.Errorf("it has format %d, and this version reads only formats 1 and %d: upgrade Picket", format, fileFormat)
	}
	length := binary.BigEndian.Uint64(data[headerLength:])
	if uint64(len(data)) < length {
		return nil, damaged("it is cut short, at %d of %d bytes", len(data), length)
	}
	m := &fileImage{data: data, offsets: map[string]int{}}
	offset := blockBytes
	for {
		name, record := m.record(offset)
		if record == nil || binary.BigEndian.Uint32(record) != recordChecksum(offset, record) {
			break
		}
		m.offsets[string(name)] = offset
		offset += len(record)
	}
	if uint64(offset) < length {
		return nil, damaged("the fence at byte %d has a bad checksum", offset)
	}
	m.data = data[:offset]
	m.sealHeader()
	return m, nil
}

func (m *fileImage) get(lock string) fence {
	offset, found := m.offsets[lock]
	if !found {
		return fence{}
	}
	return fence{
		seen:    binary.BigEndian.Uint64(m.data[offset+recordSeen:]),
		written: binary.BigEndian.Uint64(m.data[offset+recordWritten:]),
	}
}

// set stores a lock's fence, in a new record if need be, and returns the
// record's offset.
func (m *fileImage) set(lock string, f fence) int {
	offset, found := m.offsets[lock]
	if !found {
		offset = len(m.data)
		m.offsets[lock] = offset
		m.data = append(m.data, make([]byte, recordSize(len(lock)))...)
		binary.BigEndian.PutUint16(m.data[offset+recordNameLen:], uint16(len(lock)))
		copy(m.data[offset+recordName:], lock)
		m.sealHeader()
	}
	_, record := m.record(offset)
	binary.BigEndian.PutUint64(record[recordSeen:], f.seen)
	binary.BigEndian.PutUint64(record[recordWritten:], f.written)
	binary.BigEndian.PutUint32(record, recordChecksum(offset, record))
	return offset
}

// record returns nil if the data ends before the record does.
func (m *fileImage) record(offset int) (name, record []byte) {
	rest := m.data[offset:]
	if len(rest) < blockBytes {
		return nil, nil
	}
	nameLen := int(binary.BigEndian.Uint16(rest[recordNameLen:]))
	if len(rest) < recordSize(nameLen) {
		return nil, nil
	}
	return rest[recordName:][:nameLen], rest[:recordSize(nameLen)]
}

func (m *fileImage) sealHeader() {
	binary.BigEndian.PutUint64(m.data[headerLength:], uint64(len(m.data)))
	binary.BigEndian.PutUint32(m.data[headerCRC:], crc32.Checksum(m.data[:headerCRC], castagnoli))
}

func recordSize(nameLen int) int {
	return (recordName + nameLen + blockBytes - 1) / blockBytes * blockBytes
}

func recordChecksum(offset int, record []byte) uint32 {
	sum := crc32.Checksum(binary.BigEndian.AppendUint64(nil, uint64(offset)), castagnoli)
	return crc32.Update(sum, castagnoli, record[recordSeen:])
}

// hasFileMagic is also true for a file that was cut within the magic.
func hasFileMagic(data []byte) bool {
	return bytes.HasPrefix([]byte(fileMagic), data[:min(len(data), len(fileMagic))])
}
