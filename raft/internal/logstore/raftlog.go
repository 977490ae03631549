package logstore

import (
	"errors"
	"runtime"

	hraft "github.com/hashicorp/raft"
)

// cachedEntries is how many of the latest log entries are kept in memory.
const cachedEntries = 128

// RaftLog is a Store's log as hashicorp/raft gets it. It has no embedded field,
// so no method can skip its checks, and it is no hraft.MonotonicLogStore.
type RaftLog struct{ cache *hraft.LogCache }

// NewRaftLog wraps a store.
func NewRaftLog(store *Store) (RaftLog, error) {
	cache, err := hraft.NewLogCache(cachedEntries, store)
	return RaftLog{cache}, err
}

func (l RaftLog) FirstIndex() (uint64, error)       { return l.cache.FirstIndex() }
func (l RaftLog) LastIndex() (uint64, error)        { return l.cache.LastIndex() }
func (l RaftLog) DeleteRange(from, to uint64) error { return l.cache.DeleteRange(from, to) }
func (l RaftLog) StoreLog(entry *hraft.Log) error   { return l.StoreLogs([]*hraft.Log{entry}) }

// StoreLogs drops the entries before a gap, which a snapshot from the leader
// leaves. Raft keeps them though the last may never have been committed, and
// as leader would send them to a follower as if they had.
func (l RaftLog) StoreLogs(entries []*hraft.Log) error {
	last, err := l.LastIndex()
	if err == nil && last > 0 && entries[0].Index > last+1 {
		err = l.DeleteRange(0, last)
	}
	if err != nil {
		return err
	}
	return l.cache.StoreLogs(entries)
}

// GetLog ends the calling goroutine if the entry is damaged. The Store has
// stopped the node by then, with a message. Raft would answer the error with a
// panic if it was about to apply the entry, and no made-up entry is safe to give
// it. Its goroutines clean up in deferred calls, so Shutdown still works.
func (l RaftLog) GetLog(index uint64, entry *hraft.Log) error {
	err := l.cache.GetLog(index, entry)
	if err != nil && !errors.Is(err, hraft.ErrLogNotFound) {
		runtime.Goexit()
	}
	return err
}
