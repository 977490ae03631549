package fencing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/picketlock/picket/internal/durable"
)

// The file is a bbolt database. In every format, metaBucket has the format's
// number, in decimal, under formatKey. In format 1, fenceBucket maps a lock's
// name to seen (8 bytes), written (8) and a CRC-32C of the name and those two
// (4), all big-endian.
const (
	fileFormat  = 1
	metaBucket  = "picket-fencing"
	formatKey   = "format"
	fenceBucket = "fences"
	recordBytes = 20
)

const (
	// flockTimeout is how long to wait for another process to unlock the file.
	flockTimeout = 200 * time.Millisecond
	// batchDelay is how long a save waits for those of other locks, so that
	// they share one sync.
	batchDelay = 200 * time.Microsecond
)

type fileStore struct {
	db *bolt.DB
	// failed is the first error from a save. After a failed sync, the file can
	// show a fence that the disk lacks, so nothing read from it is trusted.
	failed atomic.Pointer[error]
}

func openFile(path string) (*fileStore, error) {
	db, err := openDB(path)
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("it is in use, and a fence file serves one guard at a time")
	}
	if err != nil {
		return nil, fmt.Errorf("open the fence file %s: %w", path, err)
	}
	db.MaxBatchDelay = batchDelay
	return &fileStore{db: db}, nil
}

func openDB(path string) (*bolt.DB, error) {
	// bbolt may write to a file as it opens it, so check the file read-only first.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := inspect(path); err != nil {
			return nil, err
		}
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: flockTimeout})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(db.Update(prepare), durable.SyncDir(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func inspect(path string) error {
	db, err := bolt.Open(path, 0, &bolt.Options{Timeout: flockTimeout, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return db.View(func(tx *bolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size())
		}
		return checkFormat(tx)
	})
}

func isEmpty(tx *bolt.Tx) bool {
	first, _ := tx.Cursor().First()
	return first == nil
}

func checkFormat(tx *bolt.Tx) error {
	if isEmpty(tx) {
		return nil
	}
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil {
		return errors.New("it is some other program's database")
	}
	format, err := strconv.Atoi(string(meta.Get([]byte(formatKey))))
	switch {
	case err == nil && format > fileFormat:
		return fmt.Errorf("it has format %d, and this version reads only format %d: upgrade Picket", format, fileFormat)
	case format != fileFormat || tx.Bucket([]byte(fenceBucket)) == nil:
		return errors.New("it is damaged: its format or its fences are missing")
	}
	return nil
}

func prepare(tx *bolt.Tx) error {
	if !isEmpty(tx) {
		return checkFormat(tx) // again: the file was unlocked after inspect
	}
	if _, err := tx.CreateBucket([]byte(fenceBucket)); err != nil {
		return err
	}
	meta, err := tx.CreateBucket([]byte(metaBucket))
	if err != nil {
		return err
	}
	return meta.Put([]byte(formatKey), []byte(strconv.Itoa(fileFormat)))
}

func (s *fileStore) load(lock string) (f fence, err error) {
	if failed := s.failed.Load(); failed != nil {
		return fence{}, *failed
	}
	err = s.db.View(func(tx *bolt.Tx) error {
		record := tx.Bucket([]byte(fenceBucket)).Get([]byte(lock))
		if record == nil {
			return nil
		}
		if len(record) != recordBytes || binary.BigEndian.Uint32(record[16:]) != checksum(lock, record[:16]) {
			return fmt.Errorf("the fence of %q in %s is damaged", lock, s.db.Path())
		}
		f = fence{seen: binary.BigEndian.Uint64(record), written: binary.BigEndian.Uint64(record[8:])}
		return nil
	})
	return f, err
}

func (s *fileStore) save(lock string, f fence) error {
	record := binary.BigEndian.AppendUint64(make([]byte, 0, recordBytes), f.seen)
	record = binary.BigEndian.AppendUint64(record, f.written)
	record = binary.BigEndian.AppendUint32(record, checksum(lock, record))
	err := s.db.Batch(func(tx *bolt.Tx) error { return tx.Bucket([]byte(fenceBucket)).Put([]byte(lock), record) })
	if err != nil {
		err = fmt.Errorf("a fence could not be saved; mend the disk and restart: %w", err)
		s.failed.CompareAndSwap(nil, &err)
	}
	return err
}

func (s *fileStore) close() error { return s.db.Close() }

func checksum(lock string, numbers []byte) uint32 {
	return crc32.Checksum(append([]byte(lock), numbers...), crc32.MakeTable(crc32.Castagnoli))
}
