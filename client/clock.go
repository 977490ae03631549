package client

import (
	"math"
	"time"
)

// An instant is a reading of the lease clock, which nobody can set. Zero
// stands for "none".
type instant = time.Duration

const never instant = math.MaxInt64

// timeOf converts an instant to Go's time. It reads Go's clock first, so that a
// pause between the two readings makes the result early, never late.
func (env *environment) timeOf(at instant) time.Time {
	present := time.Now()
	return present.Add(at - env.now())
}
