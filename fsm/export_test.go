package fsm

import "unsafe"

// The sizes of what the state allocates for each held lock.
const (
	ClaimSize = unsafe.Sizeof(claim{})
	LockSize  = unsafe.Sizeof(lock{})
)

// SetSlice lets a test pause a snapshot of a small state in mid-walk.
func (snap *Snapshot) SetSlice(records int) { snap.copier.slice = records }

// OpenSnapshots returns how many snapshots the state saves old values for.
func (s *State) OpenSnapshots() int { return len(s.copiers) }
