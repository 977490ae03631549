package boltcheck

import (
	"bytes"
	"os"
	"slices"
)

// A page is a header (id, kind, count of elements, count of overflow pages),
// the elements, and then each element's key and value with no space between.
const (
	pageHeader   = 16
	elementSize  = 16
	bucketHeader = 16 // the root page's id, or 0 if the page follows inline; a sequence

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01
)

type page []byte

func (p page) id() uint64       { return order.Uint64(p) }
func (p page) kind() uint16     { return order.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(order.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(order.Uint32(p[12:])) }

type element struct {
	key, value []byte
	flags      uint32 // in a leaf
	child      uint64 // in a branch
}

// elements reports false unless the page is laid out exactly as bbolt writes
// it. That shows a changed count or size, which bbolt would believe.
func (p page) elements() ([]element, bool) {
	end := pageHeader + p.count()*elementSize
	if end > uint64(len(p)) || (p.kind() != leafPage && p.kind() != branchPage) {
		return nil, false
	}
	elements := make([]element, p.count())
	for i := range elements {
		e, at := &elements[i], pageHeader+uint64(i)*elementSize
		field := func(n uint64) uint64 { return uint64(order.Uint32(p[at+4*n:])) }
		var offset, keySize, valueSize uint64
		if p.kind() == leafPage {
			e.flags, offset, keySize, valueSize = uint32(field(0)), field(1), field(2), field(3)
		} else {
			offset, keySize, e.child = field(0), field(1), order.Uint64(p[at+8:])
		}
		if at+offset != end || keySize == 0 || end+keySize+valueSize > uint64(len(p)) || e.flags > bucketFlag {
			return nil, false
		}
		e.key, e.value = p[end:][:keySize], p[end+keySize:][:valueSize]
		end += keySize + valueSize
	}
	return elements, len(bytes.TrimLeft(p[end:], "\x00")) == 0
}

// walker visits each reachable page once.
type walker struct {
	file *os.File
	meta meta
	seen []bool // by page id
}

func (w *walker) claim(id uint64) error {
	if id < 2 || id >= w.meta.Pages || w.seen[id] {
		return damaged("page %d is out of range, or is used twice", id)
	}
	w.seen[id] = true
	return nil
}

// read returns a page with its overflow pages.
func (w *walker) read(id uint64) (page, error) {
	var p page
	size := uint64(w.meta.PageSize)
	for next := id; next == id || next <= id+p.overflow(); next++ {
		if err := w.claim(next); err != nil {
			return nil, err
		}
		p = append(p, make([]byte, size)...)
		if _, err := w.file.ReadAt(p[(next-id)*size:], int64(next*size)); err != nil {
			return nil, damaged("page %d is unreadable: %v", next, err)
		}
		if p.id() != id {
			return nil, damaged("page %d has the id %d", id, p.id())
		}
	}
	return p, nil
}

// tree checks the subtree under a page, and returns its lowest and highest keys.
// The file's root tree holds buckets only.
func (w *walker) tree(id uint64, root bool) (lowest, highest []byte, err error) {
	p, err := w.read(id)
	if err != nil {
		return nil, nil, err
	}
	return w.node(id, p, root)
}

func (w *walker) node(id uint64, p page, root bool) (lowest, highest []byte, err error) {
	elements, ok := p.elements()
	if !ok || (p.kind() == branchPage && len(elements) == 0) {
		return nil, nil, damaged("the entries of page %d do not fit its header", id)
	}
	for i, e := range elements {
		low, high := e.key, e.key
		switch {
		case p.kind() == branchPage:
			low, high, err = w.tree(e.child, root)
		case e.flags == bucketFlag:
			err = w.bucket(id, e.value)
		case root:
			err = damaged("page %d has a malformed bucket", id)
		}
		if err != nil {
			return nil, nil, err
		}
		if bytes.Compare(e.key, highest) <= 0 || bytes.Compare(low, e.key) < 0 {
			return nil, nil, damaged("the keys of page %d are out of order", id)
		}
		if highest = high; i == 0 {
			lowest = low
		}
	}
	return lowest, highest, nil
}

// bucket checks the bucket that a value in the page parent describes.
func (w *walker) bucket(parent uint64, value []byte) (err error) {
	switch {
	case len(value) == bucketHeader:
		_, _, err = w.tree(order.Uint64(value), false)
	case len(value) >= bucketHeader+pageHeader && order.Uint64(value) == 0 && page(value[bucketHeader:]).kind() == leafPage:
		_, _, err = w.node(parent, value[bucketHeader:], false)
	default:
		err = damaged("page %d has a malformed bucket", parent)
	}
	return err
}

// freelist checks that each page is either in use or free. That shows a changed
// pointer that leads to another sound page, which nothing can show in a file
// that stores no such list. It runs after the tree has been walked.
func (w *walker) freelist() error {
	if w.meta.Freelist == noFreelist {
		return nil
	}
	p, err := w.read(w.meta.Freelist)
	if err != nil {
		return err
	}
	count, ids := p.count(), p[pageHeader:]
	if count == 0xFFFF { // a longer list begins with its length
		count, ids = order.Uint64(ids), ids[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(ids)/8) {
		return damaged("the list of free pages is malformed")
	}
	for i := range count {
		if err := w.claim(order.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	if lost := slices.Index(w.seen[2:], false); lost >= 0 {
		return damaged("page %d is neither in use nor free", lost+2)
	}
	return nil
}
