package logstore

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/picketlock/picket/raft/internal/disk"
)

const (
	// hashicorp/raft's names for what it stores, and the keys of format 1.
	keyCurrentTerm   = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
	// keyNodeID ties raft.db to node.json: with one and not the other, a node
	// would vote under its old id with its memory lost.
	keyNodeID = "PicketNodeID"
	// keyVoteRecord takes the place of the other four in format 2.
	keyVoteRecord = "PicketVote"
)

var boltKeys = []string{keyCurrentTerm, keyVoteTerm, keyVoteCandidate, keyNodeID, keyVoteRecord}

// voteRecord is what a node must remember of elections. Format 2 stores it as
// one sealed value, so a vote takes one transaction and no part of it can go
// missing. It is small enough that bbolt keeps it inline in the root page, to
// which only a checksummed meta page points.
type voteRecord struct {
	Node      string `json:"node"`
	Term      uint64 `json:"term"`
	VoteTerm  uint64 `json:"vote_term"`
	Candidate string `json:"candidate"`
}

func (s *Store) loadVote(id hraft.ServerID, segmented bool) error {
	read := s.readVoteKeys
	if segmented {
		read = s.readVoteRecord
	}
	vote, err := read()
	if err != nil {
		return err
	}
	if id != "" && vote.Node != string(id) {
		return disk.Damaged("%s is another node's, or node.json is", s.bolt.path)
	}
	s.vote.Store(&vote)
	return nil
}

func (s *Store) readVoteRecord() (vote voteRecord, err error) {
	text, err := s.bolt.get(keyVoteRecord)
	if err != nil {
		return vote, err
	}
	if text == nil {
		return vote, disk.Damaged("%s has no record of the vote", s.bolt.path)
	}
	if err = disk.CheckSeal(text); err == nil {
		err = json.Unmarshal(text, &vote)
	}
	if err != nil {
		return vote, disk.Damaged("%s: the record of the vote: %w", s.bolt.path, err)
	}
	return vote, nil
}

func (s *Store) readVoteKeys() (vote voteRecord, err error) {
	get := func(key string) []byte {
		value, getErr := s.bolt.get(key)
		err = errors.Join(err, getErr)
		return value
	}
	number := func(key string) uint64 {
		value := get(key)
		if len(value) == 8 {
			return binary.BigEndian.Uint64(value)
		}
		if value != nil {
			err = disk.Damaged("%s: %s is malformed", s.bolt.path, key)
		}
		return 0
	}
	vote = voteRecord{Node: string(get(keyNodeID)), Term: number(keyCurrentTerm), VoteTerm: number(keyVoteTerm), Candidate: string(get(keyVoteCandidate))}
	return vote, err
}

// HasVoteRecord reports whether raft.db has been part of a format-2 folder.
func (s *Store) HasVoteRecord() (bool, error) {
	text, err := s.bolt.get(keyVoteRecord)
	return text != nil, err
}

// Terms returns the current term, and the term of the last vote.
func (s *Store) Terms() (current, voted uint64) {
	vote := s.vote.Load()
	return vote.Term, vote.VoteTerm
}

// SetNodeID gives a new store its owner.
func (s *Store) SetNodeID(id hraft.ServerID) error {
	return s.updateVote(func(v *voteRecord) { v.Node = string(id) })
}

// updateVote stores a change, unless it changes nothing. Like every write it
// waits for an overlapped one, and overlap.go relies on that for a new term.
func (s *Store) updateVote(change func(*voteRecord)) error {
	old := *s.vote.Load()
	vote := old
	if change(&vote); vote == old {
		return nil
	}
	return s.write(func() (err error) {
		if s.segments != nil {
			err = s.writeVoteRecord(vote)
		} else {
			err = s.writeVoteKeys(old, vote)
		}
		if err == nil {
			s.vote.Store(&vote)
		}
		return err
	})
}

func (s *Store) writeVoteRecord(vote voteRecord) error {
	text, err := json.Marshal(vote)
	if err != nil {
		return err
	}
	return s.bolt.set(keyVoteRecord, disk.Seal(text))
}

// writeVoteKeys takes a transaction for each key that changed. The candidate
// goes before the vote's term: the other way round, a crash between the two
// would pass an old vote off as one of the new term.
func (s *Store) writeVoteKeys(old, vote voteRecord) (err error) {
	set := func(changed bool, key string, value []byte) {
		if changed && err == nil {
			err = s.bolt.set(key, value)
		}
	}
	set(vote.Node != old.Node, keyNodeID, []byte(vote.Node))
	set(vote.Term != old.Term, keyCurrentTerm, binary.BigEndian.AppendUint64(nil, vote.Term))
	set(vote.Candidate != old.Candidate, keyVoteCandidate, []byte(vote.Candidate))
	set(vote.VoteTerm != old.VoteTerm, keyVoteTerm, binary.BigEndian.AppendUint64(nil, vote.VoteTerm))
	return err
}

// SetUint64 stores the current term. It holds a vote's term back until Set has
// the candidate, which Raft gives next.
func (s *Store) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyVoteTerm:
		s.pendingVoteTerm = value
	case keyCurrentTerm:
		// Raft would panic at an error. The node has failed, and is cut off already.
		_ = s.updateVote(func(v *voteRecord) { v.Term = value })
	default:
		return unknownKey(key)
	}
	return nil
}

// Set stores a vote.
func (s *Store) Set(key, value []byte) error {
	if string(key) != keyVoteCandidate {
		return unknownKey(key)
	}
	return s.updateVote(func(v *voteRecord) { v.VoteTerm, v.Candidate = s.pendingVoteTerm, string(value) })
}

// GetUint64 returns the current term, or the term of the last vote.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	switch vote := s.vote.Load(); {
	case string(key) == keyCurrentTerm && vote.Term > 0:
		return vote.Term, nil
	case string(key) == keyVoteTerm && vote.VoteTerm > 0:
		return vote.VoteTerm, nil
	}
	return 0, raftboltdb.ErrKeyNotFound // Raft knows this error by its text
}

// Get returns the candidate of the last vote.
func (s *Store) Get(key []byte) ([]byte, error) {
	if vote := s.vote.Load(); string(key) == keyVoteCandidate && vote.Candidate != "" {
		return []byte(vote.Candidate), nil
	}
	return nil, raftboltdb.ErrKeyNotFound
}

func unknownKey(key []byte) error { return fmt.Errorf("the store has no place for the key %q", key) }
