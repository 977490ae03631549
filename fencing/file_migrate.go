package fencing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/picketlock/picket/internal/boltcheck"
	"github.com/picketlock/picket/internal/durable"
)

// A fence file of format 1 is a bbolt database. metaBucket has "1" under
// formatKey. fenceBucket maps a lock's name to seen (8 bytes), written (8) and a
// CRC-32C of the name and those two (4), all big-endian.
const (
	metaBucket   = "picket-fencing"
	formatKey    = "format"
	fenceBucket  = "fences"
	format1Bytes = 20
)

// migrate replaces the format-1 file at path with one of format 2. old is that
// file, locked, and data is its content.
//
// Invariant: old is never written, and one rename is the whole change, so a crash
// leaves a complete file of one format or the other. The caller keeps old locked:
// an older program that opened it before the rename must not go on to use it.
func migrate(path string, old *os.File, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := old.Stat()
	if err != nil {
		return err
	}
	temp, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("migrate it to format %d, which needs a new file beside it: %w", fileFormat, err)
	}
	return durable.Replace(path, temp, func() error {
		// bbolt cannot open the locked original, so it reads a copy.
		if _, err := temp.Write(data); err != nil {
			return err
		}
		image, err := readFormat1(temp.Name())
		if err != nil {
			return err
		}
		if _, err := temp.WriteAt(image.data, 0); err != nil {
			return err
		}
		if runtime.GOOS == "windows" {
			_ = old.Close() // Windows cannot replace an open file
		}
		copyAccess(temp, info)
		return temp.Truncate(int64(len(image.data)))
	})
}

func readFormat1(path string) (*fileImage, error) {
	image := newFileImage()
	err := boltcheck.File(path)
	if err == nil {
		err = boltcheck.Guard(func() error {
			db, err := bolt.Open(path, 0, &bolt.Options{Timeout: flockTimeout, ReadOnly: true})
			if err != nil {
				return err
			}
			defer db.Close()
			return db.View(func(tx *bolt.Tx) error { return copyFormat1(tx, image) })
		})
	}
	if errors.Is(err, boltcheck.ErrDamaged) {
		err = damaged("invalid database: %v", err)
	}
	return image, err
}

func copyFormat1(tx *bolt.Tx, image *fileImage) error {
	if tx.ID() <= 1 {
		return nil // its creator was killed before the first commit
	}
	meta, fences := tx.Bucket([]byte(metaBucket)), tx.Bucket([]byte(fenceBucket))
	if meta == nil {
		return damaged("it has no format, or is some other program's database")
	}
	format, err := strconv.Atoi(string(meta.Get([]byte(formatKey))))
	switch {
	case err == nil && format > 1:
		return damaged("it has format %d, and this version reads only format 1 from a bbolt database", format)
	case format != 1 || fences == nil:
		return damaged("its format or its fences are missing")
	}
	return fences.ForEach(func(lock, record []byte) error {
		if len(record) != format1Bytes || binary.BigEndian.Uint32(record[16:]) != crc32.Checksum(slices.Concat(lock, record[:16]), castagnoli) {
			return damaged("the fence of %.80q has a bad checksum", lock)
		}
		image.set(string(lock), fence{seen: binary.BigEndian.Uint64(record), written: binary.BigEndian.Uint64(record[8:])})
		return nil
	})
}
