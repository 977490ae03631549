package logstore

import hraft "github.com/hashicorp/raft"

// Contiguous drops the entries before a gap, which a snapshot from the leader
// leaves. Raft keeps them though the last may never have been committed, and
// as leader would send them to a follower as if they had.
type Contiguous struct{ *hraft.LogCache }

func (c Contiguous) StoreLog(entry *hraft.Log) error { return c.StoreLogs([]*hraft.Log{entry}) }

func (c Contiguous) StoreLogs(entries []*hraft.Log) error {
	last, err := c.LastIndex()
	if err == nil && last > 0 && entries[0].Index > last+1 {
		err = c.DeleteRange(0, last)
	}
	if err != nil {
		return err
	}
	return c.LogCache.StoreLogs(entries)
}
