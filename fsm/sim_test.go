package fsm_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

const (
	simSeeds  = 200
	simLength = time.Minute
)

var (
	errSimEarly = errors.New("a lease ended early")
	errSimLate  = errors.New("a dead holder's lock was freed late")
)

// sim runs holders that renew, some at the last moment, and then die. It holds
// each expiry, in real time, against both ends of the promise.
type sim struct {
	simCluster
	leases   map[string]*simLease // by label, until they end
	started  int
	revision uint64
	expiries int
	err      error
}

type simLease struct {
	// ttls has the first TTL, then that of each change, by its number.
	ttls []time.Duration
	seq  uint64 // the highest that a reply has reported
	// deadline is in cluster time. lapses is the real time by which that must have
	// come, elections aside.
	deadline, lapses time.Duration
	// safeUntil is the latest that the holder was told, in real time.
	safeUntil time.Duration
	// extended is the real time of the entry that set lapses.
	extended time.Duration
	holds    bool
}

func simulate(seed uint64, flaw simFlaw) *sim {
	s := &sim{leases: map[string]*simLease{}}
	s.simCluster = simCluster{rng: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, state: fsm.New(), applied: s.watch}
	s.openTerm()
	// With few holders the cluster is idle, and only the leader's ticks move time.
	for range 1 + s.rng.IntN(6) {
		s.startHolder()
	}
	s.runUntil(simLength)
	for label, lease := range s.leases {
		if lease.holds && s.term != nil {
			s.checkNotLate(label, lease)
		}
	}
	s.err = errors.Join(s.err, s.state.Check())
	return s
}

func (s *sim) startHolder() {
	s.started++
	id := fmt.Sprint(s.started)
	lease := &simLease{ttls: []time.Duration{s.anyTTL()}}
	s.leases[id] = lease
	acquire := fsm.Command{Op: fsm.OpAcquire, ID: id, Label: id, Locks: []string{fmt.Sprint(s.rng.IntN(3))}, Wait: time.Hour}
	renew := fsm.Command{Op: fsm.OpRenew, ID: id}
	if s.rng.IntN(3) > 0 {
		acquire.TTL = lease.ttl()
		s.call(lease, acquire, func() { s.keep(lease, renew) })
		return
	}
	acquire.Session, renew.Op = id, fsm.OpRenewSession
	s.call(lease, fsm.Command{Op: fsm.OpOpenSession, ID: id, TTL: lease.ttl()}, func() {
		s.call(lease, acquire, func() { s.keep(lease, renew) })
	})
}

// call counts the lease from sending, less 1% for drift, as a client must. A
// holder that is refused gives way to a new one.
func (s *sim) call(lease *simLease, command fsm.Command, next func()) {
	sent, rate := s.now, simRate(s.rng)
	s.send(command, func(result fsm.Result, told time.Duration) {
		if result.Refusal != nil {
			s.startHolder()
			return
		}
		lease.safeUntil = max(lease.safeUntil, sent+time.Duration(0.99*float64(told)/rate))
		if command.Op != fsm.OpAcquire {
			s.extend(lease, result.Seq)
		}
		next()
	})
}

func (s *sim) anyTTL() time.Duration { return api.MinTTL + s.within(4*time.Second) }

func (l *simLease) ttl() time.Duration { return l.ttls[l.seq] }

// extend notes an entry that began or renewed the lease. After a change to a
// shorter TTL, an earlier entry can still be the one that counts.
func (s *sim) extend(l *simLease, seq uint64) {
	l.seq = max(l.seq, seq)
	if deadline := s.state.Now() + l.ttl(); deadline >= l.deadline {
		l.extended, l.deadline, l.lapses = s.now, deadline, s.now+l.ttl()*101/100
	}
}

func (s *sim) keep(lease *simLease, renew fsm.Command) {
	again := func() {
		command := renew
		if renew.Op == fsm.OpRenew && s.rng.IntN(3) == 0 {
			command.Change = s.change(lease, renew)
		}
		s.call(lease, command, func() { s.keep(lease, renew) })
	}
	switch s.rng.IntN(3) {
	case 0:
		s.after(lease.ttl()/3, again)
	case 1:
		s.after(lease.ttl()-30*time.Millisecond+s.within(40*time.Millisecond), again)
	default:
		s.after(s.within(2*lease.ttl()), s.startHolder)
	}
}

// change gives the lease another TTL, and sends a duplicate that arrives late.
func (s *sim) change(lease *simLease, duplicate fsm.Command) fsm.Change {
	duplicate.Change = fsm.Change{Seq: uint64(len(lease.ttls)), TTL: s.anyTTL()}
	lease.ttls = append(lease.ttls, duplicate.Change.TTL)
	s.after(s.within(4*time.Second), func() {
		s.send(duplicate, func(result fsm.Result, _ time.Duration) {
			if result.Refusal == nil {
				s.extend(lease, result.Seq)
			}
		})
	})
	return duplicate.Change
}

// watch reads the events of the entry that has just applied.
func (s *sim) watch() {
	events, _ := s.state.Events(s.revision)
	for e := range events {
		switch lease := s.leases[e.Label]; e.Type {
		case api.EventGranted:
			if lease.holds = true; lease.extended == 0 {
				s.extend(lease, 0)
			}
		case api.EventEnded:
			s.expiries++
			delete(s.leases, e.Label)
			s.checkNotLate(e.Label, lease)
			if s.now < lease.safeUntil && s.err == nil {
				s.err = fmt.Errorf("%w: %s at %v, though safe until %v", errSimEarly, e.Label, s.now, lease.safeUntil)
			}
		}
	}
	s.revision = s.state.Revision()
}

// checkNotLate allows 100 ms, and for each election its length and 250 ms.
func (s *sim) checkNotLate(label string, lease *simLease) {
	limit := lease.lapses + 100*time.Millisecond
	for _, outage := range s.outages {
		if outage.to > lease.extended && outage.from <= limit {
			limit += outage.to - outage.from + 250*time.Millisecond
		}
	}
	if s.now > limit && s.err == nil {
		s.err = fmt.Errorf("%w: %s still held at %v, past %v", errSimLate, label, s.now, limit)
	}
}

func TestSimulatedLeasesEndOnTime(t *testing.T) {
	var expiries, elections, ignored int
	for seed := range uint64(simSeeds) {
		s := simulate(seed, simSound)
		if s.err != nil { // go on, or a late lease would hide an early one
			t.Errorf("seed %d: %v", seed, s.err)
		}
		expiries, elections, ignored = expiries+s.expiries, elections+len(s.outages), ignored+s.ignored
	}
	t.Logf("%d expiries, %d elections, %d entries stopped by the term check", expiries, elections, ignored)
	if min(expiries, elections, ignored) < simSeeds {
		t.Error("too little happened to prove anything")
	}
}

func TestSimulationCatchesFlawedLeaders(t *testing.T) {
	for flaw, want := range map[simFlaw]error{
		simRestamps: errSimEarly, simRunsFast: errSimEarly, simNeverTicks: errSimLate, simMissesTimes: errSimLate,
	} {
		t.Run(string(flaw), func(t *testing.T) {
			for seed := range uint64(simSeeds) {
				if errors.Is(simulate(seed, flaw).err, want) {
					return
				}
			}
			t.Errorf("no seed found that %v", want)
		})
	}
}
