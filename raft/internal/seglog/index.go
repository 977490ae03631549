package seglog

import "slices"

// location says where an entry is stored.
type location struct {
	segment      *segment
	frame        uint64 // its number
	frameOffset  int64  // in the segment
	offset, size uint32 // in the frame's payload
}

// read returns the entry's record. It reads only the sectors that hold it.
func (at location) read(seed uint32) ([]byte, error) {
	firstPart, lastPart := int(at.offset/sectorPayload), int((at.offset+at.size-1)/sectorPayload)
	sectors := make([]byte, (lastPart-firstPart+1)*sectorSize)
	if _, err := at.segment.file.ReadAt(sectors, at.frameOffset+int64(firstPart)*sectorSize); err != nil {
		return nil, err
	}
	pieces, part := sectors[:0], firstPart // joined in place
	for s := range slices.Chunk(sectors, sectorSize) {
		if err := sector(s).check(seed, at.frame, part); err != nil {
			return nil, err
		}
		pieces = append(pieces, s[sectorHeader:]...)
		part++
	}
	return pieces[at.offset%sectorPayload:][:at.size:at.size], nil
}

// index locates the live entries, which are consecutive.
type index struct {
	first   uint64
	entries []location
}

func (x *index) bounds() (first, last uint64) {
	if len(x.entries) == 0 {
		return 0, 0
	}
	return x.first, x.first + uint64(len(x.entries)) - 1
}

func (x *index) find(index uint64) (location, bool) {
	if index < x.first || index-x.first >= uint64(len(x.entries)) {
		return location{}, false
	}
	return x.entries[index-x.first], true
}

// apply makes the change in a frame's payload. During recovery the change may
// refer to entries in segments that have since been removed. The index then
// begins above the change's first, until a later frame deletes those entries.
func (x *index) apply(payload []byte, at location) (change, error) {
	c := change{first: order.Uint64(payload[8:]), from: order.Uint64(payload[16:])}
	if c.first > c.from {
		return c, errMalformed
	}
	if c.from < x.first || c.from-x.first > uint64(len(x.entries)) {
		x.first, x.entries = c.from, nil
	}
	x.entries = x.entries[:c.from-x.first]
	if c.first > x.first {
		x.first, x.entries = c.first, x.entries[c.first-x.first:]
	}
	for rest := payload[payloadHeader:]; len(rest) > 0; rest = rest[at.size:] {
		if len(rest) < entryHeader || int64(order.Uint32(rest)) > int64(len(rest)-entryHeader) {
			return c, errMalformed
		}
		at.offset, at.size = uint32(len(payload)-len(rest)), entryHeader+order.Uint32(rest)
		x.entries = append(x.entries, at)
	}
	return c, nil
}
