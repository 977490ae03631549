package peernet

import (
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"
)

// Contact is what this node, as leader, has heard from a member.
type Contact struct {
	// Answered is when the latest call that the member answered was sent.
	Answered time.Time
	// Failure is the error of the latest call.
	Failure error
	// Match is the last entry that the member is known to have, as of Term.
	Term, Match uint64
	// Version and MaxFormat are from the latest handshake, and zero before one.
	Version   string
	MaxFormat int

	sending int // the format of the entries on their way, if above the cluster's
}

// record notes how a call that was sent at a time ended.
func (c *Contact) record(sent time.Time, req *hraft.AppendEntriesRequest, resp *hraft.AppendEntriesResponse, err error) {
	if c.Term != req.Term {
		c.Term, c.Match = req.Term, 0
	}
	c.Failure = err
	if err != nil {
		return
	}
	if resp.Term == req.Term && sent.After(c.Answered) {
		c.Answered = sent
	}
	if resp.Success {
		c.Match = max(c.Match, req.PrevLogEntry+uint64(len(req.Entries)))
	}
}

type contacts struct {
	mu   sync.Mutex
	byID map[hraft.ServerID]*Contact
}

// Contact returns what has been heard from a member, or the zero Contact.
func (cs *contacts) Contact(id hraft.ServerID) (c Contact) {
	cs.updateContact(id, func(known *Contact) { c = *known })
	return c
}

func (cs *contacts) updateContact(id hraft.ServerID, change func(*Contact)) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byID == nil {
		cs.byID = map[hraft.ServerID]*Contact{}
	}
	if cs.byID[id] == nil {
		cs.byID[id] = new(Contact)
	}
	change(cs.byID[id])
}

func (cs *contacts) recordHandshake(r *Reply) {
	cs.updateContact(r.ID, func(c *Contact) { c.Version, c.MaxFormat = r.Version, r.MaxFormat })
}
