// Package boltcheck finds damage in a bbolt file before bbolt opens it.
//
// bbolt checksums only its two meta pages, and trusts the rest of the file. If
// the newer meta page is bad it uses the older one, and so forgets the last
// transaction without a word. It meets other damage with a wrong answer, or
// with a panic on a goroutine of its own that no caller can recover.
//
// File therefore reads the file with plain reads and checks its structure.
// Keys and values have no checksum in bbolt, so the caller must add its own.
package boltcheck

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"
)

// ErrDamaged matches every error that reports damage, as opposed to a file
// that cannot be opened.
var ErrDamaged = errors.New("the bbolt file is damaged")

type damageError string

func (e damageError) Error() string      { return string(e) }
func (damageError) Is(target error) bool { return target == ErrDamaged }

func damaged(format string, args ...any) error { return damageError(fmt.Sprintf(format, args...)) }

// bbolt stores its structs as they are in memory.
var order = binary.NativeEndian

const (
	magic      = 0xED0CDAED
	version    = 2
	noFreelist = ^uint64(0)
)

// meta is the content of a meta page, after the page header.
type meta struct {
	Magic, Version, PageSize, Flags uint32
	Root, Sequence                  uint64
	Freelist                        uint64
	Pages                           uint64 // the first page id that was never used
	Transaction                     uint64
	Checksum                        uint64
}

// File checks both meta pages, and every page that the newer one reaches. No
// process may write to the file meanwhile.
func File(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	m, err := newestMeta(file)
	if err != nil {
		return err
	}
	if want := m.Pages * uint64(m.PageSize); uint64(info.Size()) < want {
		return damaged("it is cut short: it has %d bytes, and needs %d", info.Size(), want)
	}
	w := walker{file: file, meta: m, seen: make([]bool, m.Pages)}
	if _, _, err := w.tree(m.Root, true); err != nil {
		return err
	}
	return w.freelist()
}

// newestMeta requires both meta pages to be sound. A meta record lies within
// one sector, so a power cut cannot tear it: a bad one is damage, and it may
// have been the newer of the two.
func newestMeta(file *os.File) (meta, error) {
	first, err := readMeta(file, 0, 0)
	if err != nil {
		return meta{}, err
	}
	second, err := readMeta(file, 1, first.PageSize)
	if err != nil || second.Transaction > first.Transaction {
		return second, err
	}
	return first, nil
}

func readMeta(file *os.File, id int64, pageSize uint32) (m meta, err error) {
	record := make([]byte, binary.Size(m))
	if _, err := file.ReadAt(record, id*int64(pageSize)+pageHeader); err != nil {
		return m, damaged("it is cut short or unreadable at meta page %d: %v", id, err)
	}
	sum := fnv.New64a()
	sum.Write(record[:len(record)-8])
	if _, err := binary.Decode(record, order, &m); err != nil || m.Magic != magic || m.Version != version || m.Checksum != sum.Sum64() {
		return m, damaged("the checksum of meta page %d does not match", id)
	}
	return m, nil
}

// Guard calls use, and reports a panic or a memory fault in it as damage. That
// is how bbolt meets a file that was changed or cut while it was mapped. bbolt
// may then still hold its locks, so the database must not be used or closed.
func Guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("it is cut short, or has a bad page (%v)", cause)
		}
	}()
	return use()
}
