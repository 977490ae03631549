package main

import (
	"cmp"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/supervise"
)

// stopTimes decides when run signals its command, relative to the end of a lease.
type stopTimes struct {
	// grace is --grace, or nil for the default.
	grace *time.Duration
	// maxHold is the claim's maximum hold, or zero.
	maxHold time.Duration
}

// leaseLength is the longest lease that a claim with this TTL can have.
func (s stopTimes) leaseLength(ttl time.Duration) time.Duration {
	return min(ttl, cmp.Or(s.maxHold, ttl))
}

// check refuses a grace period of more than a third of the lease. Renewal starts
// after a third, so with the longest grace it still has about a quarter to succeed.
func (s stopTimes) check(ttl time.Duration) error {
	if length := s.leaseLength(ttl); s.grace != nil && *s.grace > length/3 {
		return usagef("--grace must be at most a third of the lease of %v, or no time is left to renew: raise --ttl", length)
	}
	return nil
}

// heldLock is the part of client.Lock that stop times depend on.
type heldLock interface {
	Deadline() (time.Time, <-chan struct{})
	TTL() time.Duration
}

// readLease returns a deadline and a TTL that belong together. A renewal between the
// two readings could pair an old deadline with the grace period of a far longer TTL,
// and the command would get SIGTERM at once.
func readLease(lock heldLock) (deadline time.Time, ttl time.Duration, changed <-chan struct{}) {
	for {
		deadline, changed = lock.Deadline()
		ttl = lock.TTL()
		select {
		case <-changed:
		default:
			return deadline, ttl, changed
		}
	}
}

// lease fits the stop times to the lock's TTL, which "picket renew --ttl" can change.
// The channel closes when the result is out of date.
func (s stopTimes) lease(lock heldLock) (supervise.Lease, <-chan struct{}) {
	deadline, ttl, changed := readLease(lock)
	length := s.leaseLength(ttl)
	lease := supervise.Lease{Deadline: deadline, Grace: min(length/8, 10*time.Second), Margin: min(length/50, 250*time.Millisecond)}
	if s.grace != nil {
		lease.Grace = min(*s.grace, length/3)
	}
	return lease, changed
}

// follow returns a lock's lease, and delivers each change until the lock's context ends.
func (s stopTimes) follow(lock *client.Lock) (supervise.Lease, <-chan supervise.Lease) {
	updates := make(chan supervise.Lease)
	first, changed := s.lease(lock)
	go func() {
		for {
			select {
			case <-changed:
			case <-lock.Context().Done():
				return
			}
			var next supervise.Lease
			next, changed = s.lease(lock)
			select {
			case updates <- next:
			case <-lock.Context().Done():
			}
		}
	}()
	return first, updates
}
