package service

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTopologyFollowsTheLeader(t *testing.T) {
	simulateRedis(t, "n2", func(t *testing.T, r *rig) {
		last := r.Topology()
		want := func(text string) {
			t.Helper()
			synctest.Wait()
			select {
			case <-last.Changed:
				last = r.Topology()
			default:
			}
			if got := fmt.Sprintf("%s %v %t", last.Master.Address, last.Members, last.NoQuorum); got != text {
				t.Fatalf("got %s, want %s", got, text)
			}
		}
		r.log.answer(map[string]string{"n2": "n2:6379", "n3": ""})
		go r.Observe(t.Context())
		want("n2:6379 [{n1 n1:6379 true} {n2 n2:6379 true}] false")

		r.log.answer(map[string]string{"n3": ""})
		r.elect("")
		time.Sleep(noLeaderTimeout - time.Millisecond)
		want("n2:6379 [{n1 n1:6379 true} {n2 n2:6379 false}] false")
		time.Sleep(time.Millisecond)
		want("n2:6379 [{n1 n1:6379 true} {n2 n2:6379 false}] true")

		r.elect("n3") // which has no front
		want("n1:6379 [{n1 n1:6379 true} {n2 n2:6379 false}] false")

		r.log.answer(map[string]string{"n3": "n3:6379"})
		time.Sleep(askInterval)
		want("n3:6379 [{n1 n1:6379 true} {n2 n2:6379 false} {n3 n3:6379 true}] false")
	})
}
