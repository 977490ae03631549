package client_test

import (
	"testing"
	"time"

	"github.com/picketlock/picket/client"
)

// chronySlew is the most by which chrony slows a clock, unless told otherwise.
const chronySlew = 1 - 1.0/12

func TestLaggingClockDoesNotOutlastTheLease(t *testing.T) {
	t.Parallel()
	for name, rates := range map[string][2]float64{
		"slewed, with a raw clock":  {chronySlew, 1},
		"slewed, with no raw clock": {chronySlew, 0},
		"the raw clock stands":      {1, 0.01}, // as in a suspend
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) {
				wire, env := newWireOn(t, s, s.endpoints[0]), s.environment()
				env.SteadyRate, env.RawRate = rates[0], rates[1]
				lock := mustLock(t, s.connectIn(env, client.Config{Endpoints: []string{wire.address}, TTL: 30 * time.Second}), "a")
				wire.silent.Store(true)
				mustLock(t, s.connect(client.Config{}), "a")
				if lock.Context().Err() == nil {
					t.Error("there are two holders")
				}
			})
		})
	}
}

// Here simulated time is the slewed clock, as Go's timers and time.Now are on a
// real machine, and the raw clock has the true time.
func TestDeadlineComesEarlierOnASlewedClock(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		const ttl = 30 * time.Second
		wire, env := newWireOn(t, s, s.endpoints[0]), s.environment()
		env.RawRate = 1 / chronySlew
		trueEnd := time.Now().Add(time.Duration(float64(ttl) * chronySlew))
		lock := mustLock(t, s.connectIn(env, client.Config{Endpoints: []string{wire.address}, TTL: ttl}), "a")
		wire.silent.Store(true)
		done := lock.Context().Done()
		for {
			told, moved := lock.Deadline()
			select {
			case <-moved:
			case <-done:
				if time.Now().After(trueEnd) || told.After(trueEnd) {
					t.Errorf("it ended %v, and was announced for %v, after the lease", time.Since(trueEnd), told.Sub(trueEnd))
				}
				return
			}
		}
	})
}
