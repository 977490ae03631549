package proposer

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestClusterClockNeverOutrunsEitherClock(t *testing.T) {
	const ms = time.Millisecond
	var monotonic, raw time.Duration
	c := clusterClock{elapsed: func() (time.Duration, time.Duration) { return monotonic, raw }, time: time.Hour}
	last := c.now()
	for _, step := range []struct {
		name                 string
		monotonic, raw, want time.Duration
	}{
		{"both agree", 1000 * ms, 1000 * ms, 1000 * ms},
		{"NTP slows the monotonic clock", 9170 * ms, 10_000 * ms, 9170 * ms},
		{"NTP then speeds it up", 1083 * ms, 1000 * ms, 1000 * ms},
	} {
		monotonic, raw = step.monotonic, step.raw
		now := c.now()
		if now-last != step.want {
			t.Errorf("%s: the clock advanced by %v, want %v", step.name, now-last, step.want)
		}
		last = now
	}
}

func TestClusterClockFollowsSimulatedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startClock(time.Second)
		time.Sleep(time.Minute)
		if now := c.now(); now != time.Second+time.Minute {
			t.Fatalf("the clock reads %v", now)
		}
	})
}
