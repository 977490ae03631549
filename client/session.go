package client

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

// claimsPerSession is half of the claims that a session may have. Past it, claims
// go to further sessions, and the first keeps the other half for claims with an
// owner: re-entry and deadlock detection work only within one session.
const claimsPerSession = 5000

// join adds a claim to a session that has room, which it opens if need be.
func (c *Client) join(cl *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := 0; ; i++ {
		if i == len(c.sessions) {
			c.sessions = append(c.sessions, c.newSessionLocked())
		} else if !c.sessions[i].aliveLocked() {
			c.sessions[i] = c.newSessionLocked()
		}
		if s := c.sessions[i]; cl.owner != "" || s.names < claimsPerSession {
			s.addLocked(cl)
			return
		}
	}
}

func (c *Client) newSessionLocked() *lease {
	l := c.newLeaseLocked(rand.Text(), c.cfg.TTL)
	l.session, l.opened = true, make(chan struct{})
	c.router.spawn(func() {
		if err := l.open(); err != nil {
			l.end(err)
			return
		}
		close(l.opened)
		l.renewLoop()
	})
	return l
}

// errSessionUnused ends a session that was still not open when its callers had left.
var errSessionUnused = errors.New("the session is not needed")

func (l *lease) open() error {
	c := l.client
	request := &api.SessionRequest{ID: l.id, TTLMs: new(millis.RoundUp(l.ttl)), Label: c.cfg.Label}
	for {
		op := c.operation(context.Background(), 0)
		op.life, op.track = l.life, leaseTrack
		answer, err := op.do(api.Call{OpenSession: request})
		if err != nil && (!errors.Is(err, ErrUnavailable) || op.permanent) {
			return err
		}
		c.mu.Lock()
		if err == nil {
			l.extendLocked(op.sent, answer.OpenSession.LeaseMs)
		} else if len(l.claims) == 0 {
			l.endLocked(errSessionUnused)
		}
		c.mu.Unlock()
		if err == nil {
			return nil
		}
	}
}

// reconcileLocked compares the session's claims with those that the cluster
// listed for a renewal that was sent at the given instant.
func (l *lease) reconcileLocked(sent instant, listed []string) {
	live := make(map[string]struct{}, len(listed))
	for _, id := range listed {
		live[id] = struct{}{}
		if l.claims[id] == nil {
			// An orphan, or a claim released since then. A second release is harmless.
			orphan := &claim{id: id}
			l.addLocked(orphan)
			orphan.releaseInBackgroundLocked()
		}
	}
	// Only a claim that was held before the send is sure to be in the list.
	for id, cl := range l.claims {
		if _, ok := live[id]; !ok && cl.lock != nil && cl.heldAt < sent {
			cl.lock.cancel(lost(api.ReasonRevoked, "it was revoked, or released by its id; the events say which"))
		}
	}
}
