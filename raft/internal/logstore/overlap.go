package logstore

import "math"

// hashicorp/raft's leader syncs an entry before it sends it, so a commit would
// wait for two disks in sequence. Here StoreLogs returns early on the leader, and
// its write runs in parallel with the followers'.
//
// Raft then counts the leader's copy before it is synced. That alone commits
// nothing if there is another voter, and the transport holds back each
// follower's answer until the write is over. Before this node votes or follows
// another, it must store a new term, which waits for the write as well.

// overlappedWrite is a write of the log that Raft has not waited for.
type overlappedWrite struct {
	first uint64 // the index of its first entry
	done  chan struct{}
	err   error
}

// startWrite returns once the write has its place ahead of all later ones.
func (s *Store) startWrite(first uint64, do func() error) {
	w := &overlappedWrite{first: first, done: make(chan struct{})}
	s.writing.Lock()
	s.overlapped.Store(w)
	go func() {
		defer s.writing.Unlock()
		w.err = s.writeLocked(do)
		close(w.done)
	}()
}

// synced waits until every entry that Raft was told is stored is on disk. Once
// such a write has failed, it fails for good.
func (s *Store) synced() error { return s.SyncedTo(math.MaxUint64) }

// SyncedTo is synced for the entries up to an index.
func (s *Store) SyncedTo(index uint64) error {
	w := s.overlapped.Load()
	if w == nil || index < w.first {
		return nil
	}
	<-w.done
	return w.err
}
