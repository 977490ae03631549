package datadir

import (
	"errors"
	"fmt"
	"slices"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/logstore"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// check compares the folder's parts with each other.
func (d *Dir) check() error {
	id := d.Identity()
	first, errFirst := d.Log.FirstIndex()
	last, errLast := d.Log.LastIndex()
	hasVoteRecord, errVote := d.Log.HasVoteRecord()
	if err := errors.Join(errFirst, errLast, errVote); err != nil {
		return err
	}
	empty := last == 0 && d.Snapshots.Index() == 0
	switch {
	case id.ID == "":
		return d.checkUnused(empty && !hasVoteRecord)
	case nodeid.Name(id.ID) != d.config.Name:
		return fmt.Errorf("it belongs to node %s, not %s: change --name or --data-dir", nodeid.Name(id.ID), d.config.Name)
	case id.Format == 1 && hasVoteRecord:
		return disk.Damaged("%s has format 1, but %s has format 2", d.path(identityFile), logstore.File)
	case empty && id.Joined:
		return disk.Damaged("%s: the log is empty", d.Log.LogPath())
	}
	lastTerm, err := d.checkLog(first, last)
	if err != nil {
		return err
	}
	// A node stores a term before it votes in it or takes its entries.
	term, voted := d.Log.Terms()
	if seen := max(voted, lastTerm, d.Snapshots.Latest().Term); term < seen && id.Cluster != "" {
		return disk.Damaged("%s has term %d, but the node has been in term %d", d.path(logstore.File), term, seen)
	}
	return nil
}

// checkUnused refuses a folder that has no node.json but has data. It lets log/
// pass if snapshots/ has gone too: the previous release's manual emptied a
// folder by removing just node.json, raft.db and snapshots/.
func (d *Dir) checkUnused(noData bool) error {
	names, err := d.medium.fs.ReadDir(d.config.Path)
	if !noData || (slices.Contains(names, logstore.SegmentDir) && slices.Contains(names, snapshotDir)) {
		return disk.Damaged("%s is missing", d.path(identityFile))
	}
	return err
}

// checkLog reads every entry, and returns the highest term among them. The log
// must go on from where the snapshot ends.
func (d *Dir) checkLog(first, last uint64) (highestTerm uint64, err error) {
	covered := d.Snapshots.Index()
	for index := max(min(first, covered+1), 1); index <= last; index++ {
		var entry hraft.Log
		switch err := d.Log.Read(index, &entry); {
		case errors.Is(err, hraft.ErrLogNotFound) && index <= covered:
			continue // a snapshot from the leader leaves a gap
		case errors.Is(err, hraft.ErrLogNotFound):
			return 0, disk.Damaged("log entry %d is missing from both %s and %s", index, d.Log.LogPath(), d.path(snapshotDir))
		case err != nil:
			return 0, err
		}
		if entry.Type == hraft.LogCommand {
			if _, err := fsm.DecodeEntry(entry.Data); err != nil {
				return 0, Damaged(fmt.Errorf("%s: log entry %d: %w", d.Log.LogPath(), index, err))
			}
		}
		highestTerm = max(highestTerm, entry.Term)
	}
	return highestTerm, nil
}
