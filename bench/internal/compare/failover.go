package compare

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/load"
)

const (
	probeInterval = 20 * time.Millisecond
	probeLimit    = time.Minute
	// settle comes before each fault, with up to as much again at random, so
	// that the fault falls anywhere between two heartbeats.
	settle = 300 * time.Millisecond
)

// Fault is what happens to the leader.
type Fault string

// The faults.
const (
	Killed Fault = "killed" // SIGKILL
	Paused Fault = "paused" // SIGSTOP
)

// Failover holds, for each trial, the time from the fault to the next grant.
type Failover struct {
	System string `json:"system"`
	// AtLeader says that the client knew every node, and was using the leader.
	// Otherwise it knew only the followers.
	AtLeader bool                      `json:"at_leader"`
	Times    map[Fault][]time.Duration `json:"times_ns"`
}

// MeasureFailover applies each fault to the leader of the moment, trials times.
func MeasureFailover(ctx context.Context, s system.System, atLeader bool, trials int) (Failover, error) {
	result := Failover{System: s.Traits().Name, AtLeader: atLeader, Times: map[Fault][]time.Duration{}}
	for range trials {
		for _, fault := range []Fault{Killed, Paused} {
			took, err := failOnce(ctx, s, atLeader, fault)
			if err != nil {
				return result, fmt.Errorf("%s, leader %s: %w", result.System, fault, err)
			}
			log.Printf("%s, leader %s: first grant after %v", result.System, fault, took.Round(time.Millisecond))
			result.Times[fault] = append(result.Times[fault], took)
		}
	}
	return result, nil
}

func failOnce(ctx context.Context, s system.System, atLeader bool, fault Fault) (time.Duration, error) {
	leaders, err := s.Leader(ctx)
	if err != nil {
		return 0, err
	}
	leader := leaders[0]
	known := s.Servers().Without(leader)
	if atLeader {
		known = append(proc.Group{leader}, known...)
	}
	client, err := s.Connect(ctx, known)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	warm := load.Workload{Callers: 1, Locks: 1, Prefix: "warm-", Duration: probeInterval}
	if _, err := load.Run(ctx, warm, client.Open); err != nil {
		return 0, err
	}
	clock.Sleep(ctx, settle+mathrand.N(settle))

	start, heal := time.Now(), leader.Start
	if fault == Killed {
		leader.Kill()
	} else if heal = leader.Resume; leader.Pause() != nil {
		return 0, leader.Check()
	}
	granted, err := FirstGrant(ctx, client)
	return granted.Sub(start), errors.Join(err, heal())
}

// FirstGrant asks for a new lock every 20 ms, without waiting for the earlier
// answers, and returns the time of the first grant. So a request that was lost
// with the leader costs no system its timeout.
func FirstGrant(ctx context.Context, client system.Client) (time.Time, error) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	granted := make(chan time.Time, 1)
	for tick := time.Tick(probeInterval); ; {
		mutex, err := client.Open(ctx, "probe-"+rand.Text())
		if err != nil {
			return time.Time{}, err
		}
		probes.Go(func() {
			if _, err := mutex.Lock(ctx); err == nil {
				select {
				case granted <- time.Now():
				default:
				}
			}
		})
		select {
		case at := <-granted:
			return at, nil
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("no grant came: %w", ctx.Err())
		case <-tick:
		}
	}
}
