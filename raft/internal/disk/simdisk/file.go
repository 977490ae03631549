package simdisk

import (
	"bytes"
	"io/fs"
)

// file is an open file. Its fields are guarded by the disk's mutex.
type file struct {
	disk   *Disk
	path   string
	node   *inode
	closed bool
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	return bytes.NewReader(f.node.data).ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.change("write", f.path, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		f.node.write(p, int(offset))
		n = len(p)
		return nil
	})
	return n, err
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *file) Sync() error {
	return f.disk.change("sync", f.path, func() error { return f.disk.sync(f.path, f.node) })
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.closed = true
	return nil
}
