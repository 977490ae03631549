package main

import (
	"testing"
	"time"
)

// extendedLock learns of a TTL of two hours just after its deadline is first read.
type extendedLock struct {
	renewed time.Time
	ttl     time.Duration
	changed chan struct{}
}

func (l *extendedLock) Deadline() (time.Time, <-chan struct{}) {
	return l.renewed.Add(l.ttl), l.changed
}

func (l *extendedLock) TTL() time.Duration {
	if l.ttl != 2*time.Hour {
		close(l.changed)
		l.ttl, l.changed = 2*time.Hour, make(chan struct{})
	}
	return l.ttl
}

func TestGraceOfANewTTLIsNotTakenFromTheOldLease(t *testing.T) {
	lock := &extendedLock{renewed: time.Now(), ttl: 10 * time.Second, changed: make(chan struct{})}
	lease, _ := stopTimes{}.lease(lock)
	if untilSIGTERM := lease.Deadline.Sub(lock.renewed) - lease.Margin - lease.Grace; untilSIGTERM < time.Hour {
		t.Errorf("SIGTERM comes %v after the renewal", untilSIGTERM)
	}
}
