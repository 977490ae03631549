package activity

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

var everything = &keys.Key{Name: "admin"}

// cluster is a real state machine, whose clocks are the test's.
type cluster struct {
	*Tracker
	state  *fsm.State
	began  time.Time
	claims int
	reads  int
}

func newCluster() *cluster {
	c := &cluster{state: fsm.New(), began: time.Now()}
	c.state.Apply(1, &fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1})
	c.Tracker = New(c)
	return c
}

func (c *cluster) Read(view func(*fsm.State)) <-chan struct{} {
	c.reads++
	view(c.state)
	return nil
}

func (c *cluster) apply(commands ...fsm.Command) {
	c.state.Apply(1, &fsm.Entry{Term: 1, Format: 2, Time: time.Since(c.began), Wall: time.Now().UnixMicro(), Budget: 1 << 30, MaxClaims: 1 << 30, Commands: commands})
}

func (c *cluster) acquire(key string, locks ...string) (release func()) {
	c.claims++
	id, caller := fmt.Sprint(c.claims), fsm.Caller{Key: key}
	c.apply(fsm.Command{Op: fsm.OpAcquire, ID: id, Caller: caller, Locks: locks, Value: "v", TTL: time.Hour, Wait: time.Hour})
	return func() { c.apply(fsm.Command{Op: fsm.OpRelease, ID: id, Caller: caller}) }
}

func (c *cluster) pass(d time.Duration) {
	time.Sleep(d)
	c.apply()
}

// wantRows compares rows as "name waiters wait grants refusals".
func wantRows(t *testing.T, rows []api.TopRow, want ...string) {
	t.Helper()
	var got []string
	for _, r := range rows {
		got = append(got, fmt.Sprint(r.Name, " ", r.Waiters, r.WaitTimeMs, r.Grants, r.Refusals))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFiguresAndTheirWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		release := c.acquire("a", "x")
		c.acquire("b", "x")
		c.acquire("b", "x", "y")
		giveUp := c.acquire("a", "x")
		c.Refused("a", []string{"z"})
		c.pass(time.Second)
		giveUp()
		c.pass(time.Second)
		release()
		c.pass(time.Second)

		top := c.Top(everything, &api.TopRequest{})
		wantRows(t, top.Locks, "x 1 6000 2 0", "y 1 3000 0 0", "z 0 0 0 1")
		wantRows(t, top.Keys, "b 1 5000 1 0", "a 0 1000 1 1")
		if h := top.Locks[0].Holder; h.Key != "b" || h.Value != "" || top.Approximate || top.RefusalsWindowMs != 3000 {
			t.Errorf("got %+v, held by %+v", top, h)
		}
		wantRows(t, c.Top(everything, &api.TopRequest{By: api.ByRefusals, Limit: new(int64(1))}).Locks, "z 0 0 0 1")
		wantRows(t, c.Top(everything, &api.TopRequest{Key: "a"}).Locks, "x 0 1000 1 0", "z 0 0 0 1")
		// A node that starts now finds the same in the history.
		wantRows(t, New(c).Top(everything, &api.TopRequest{}).Keys, "b 1 5000 1 0", "a 0 1000 1 0")

		c.pass(Window)
		for _, tracker := range []*Tracker{c.Tracker, New(c)} {
			wantRows(t, tracker.Top(everything, &api.TopRequest{}).Locks, "x 1 303000 0 0", "y 1 303000 0 0")
		}
	})
}

func TestTopStaysWithinTheReadersPrefixes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		c.acquire("shop", "shop/1")
		c.acquire("batch", "shop/1")
		c.acquire("bank", "bank/1")
		c.acquire("batch", "bank/1")
		c.acquire("batch", "bank/2")
		c.Refused("bank", []string{"bank/1"})
		c.Refused("batch", nil)
		c.Refused("shop", nil)

		shop := &keys.Key{Name: "shop", Prefixes: []string{"shop/"}}
		top := c.Top(shop, &api.TopRequest{})
		wantRows(t, top.Locks, "shop/1 1 0 1 0")
		wantRows(t, top.Keys, "batch 1 0 0 0", "shop 0 0 1 1")
		for _, request := range []api.TopRequest{{Key: "bank"}, {Prefix: "bank/"}} {
			top := c.Top(shop, &request)
			wantRows(t, slices.Concat(top.Locks, top.Keys))
		}
	})
}

func TestFloodOfNamesIsBoundedAndSparesOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		c.Refused("quiet", []string{"rare"})
		for i := range 50_000 {
			c.Refused("flood", []string{fmt.Sprint("order/", i)})
			if i%100 == 0 {
				c.Refused("flood", []string{"hot"})
			}
		}
		top := c.Top(everything, &api.TopRequest{By: api.ByRefusals, Limit: new(int64(2))})
		wantRows(t, top.Locks[:1], "hot 0 0 0 500")
		wantRows(t, top.Keys, "flood 0 0 0 50500", "quiet 0 0 0 1")
		wantRows(t, c.Top(everything, &api.TopRequest{Key: "quiet"}).Locks, "rare 0 0 0 1")

		for i := range 2 * maxKeys {
			c.Refused(fmt.Sprint("key", i), []string{"a", "b", "c"})
		}
		pairs, s := 0, c.refusals.slots[0]
		for _, own := range s.byKey {
			pairs += len(own.byLock)
		}
		if !top.Approximate || pairs != s.pairs || pairs > maxPairs || len(s.byKey) > maxKeys {
			t.Errorf("approximate is %t, with %d pairs, counted as %d, of %d keys", top.Approximate, pairs, s.pairs, len(s.byKey))
		}
		for range 100 {
			time.Sleep(slotLength)
			c.Refused("flood", nil)
		}
		if n := len(c.refusals.slots); n != int(Window/slotLength) {
			t.Errorf("%d slots are kept", n)
		}
	})
}

func TestQueuesAreReadInSlices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		for i := range 4 * queueSlice {
			for range 3 {
				c.acquire("big", fmt.Sprint("big/", i))
			}
		}
		c.acquire("small", "small/1")
		c.acquire("small", "small/1")
		wantRows(t, c.Top(&keys.Key{Prefixes: []string{"small/"}}, &api.TopRequest{}).Locks, "small/1 1 0 1 0")
		if c.reads < 5 {
			t.Errorf("the state was locked only %d times", c.reads)
		}
	})
}

func TestSkippedEventsShortenTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		c.acquire("a", "early")
		c.pass(time.Minute)
		for range 50_000 {
			c.acquire("a", "x")()
		}
		c.pass(time.Second)
		if top := c.Top(everything, &api.TopRequest{}); top.WindowMs != 1000 {
			t.Errorf("the window is %d ms, but the history has only the last second", top.WindowMs)
		}
	})
}

// BenchmarkCount is the cost of one grant to each node, behind the commit path.
func BenchmarkCount(b *testing.B) {
	for _, distinct := range []int{1, 1 << 16} {
		b.Run(fmt.Sprint(distinct, " names"), func(b *testing.B) {
			names := make([]string, distinct)
			for i := range names {
				names[i] = fmt.Sprint("order/", i)
			}
			var w window
			for i, now := 0, time.Now(); b.Loop(); i = (i + 1) % distinct {
				w.add(now, now, "shop", names[i:i+1], counts{grants: 1})
			}
		})
	}
}
