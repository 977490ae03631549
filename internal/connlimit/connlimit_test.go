package connlimit

import (
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type fakeConn struct {
	net.Conn
	closed bool
}

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

const noKey = "no key"

// busy opens connections that each have a request of the key in progress.
func busy(t *testing.T, l *Limiter, key string, count int) (conns []*fakeConn) {
	for range count {
		conn := new(fakeConn)
		l.Track(conn, http.StateNew)
		l.Track(conn, http.StateActive)
		if key != noKey {
			l.Identify(new(http.Request).WithContext(WithConn(t.Context(), conn)), key)
		}
		conns = append(conns, conn)
	}
	return conns
}

func anyClosed(conns []*fakeConn) bool {
	return slices.ContainsFunc(conns, func(c *fakeConn) bool { return c.closed })
}

func TestAFloodEvictsItsOwnConnections(t *testing.T) {
	for _, flood := range []string{noKey, "flood"} {
		l := NewShared(20)
		quiet := busy(t, l, "quiet", 3)
		l.Track(quiet[0], http.StateIdle)
		waiting := busy(t, l, "flood", 1)
		l.Protect(waiting[0], true)
		busy(t, l, flood, 100)
		if quiet = append(quiet, busy(t, l, "quiet", 3)...); anyClosed(quiet) || anyClosed(waiting) || l.Count() != 20 {
			t.Errorf("under a flood by %s, %d are open; a quiet one was closed: %t", flood, l.Count(), anyClosed(quiet))
		}
	}
}

func TestWithKeysOffOnlyAStuckRequestGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewShared(8)
		first := busy(t, l, "", 8)
		if !anyClosed(busy(t, l, "", 1)) || anyClosed(first) {
			t.Error("a request that had just begun gave way")
		}
		time.Sleep(stuckAfter)
		if anyClosed(busy(t, l, "", 1)) || !first[0].closed {
			t.Error("a stuck request did not give way")
		}
	})
}

func TestAPlainLimiterEvictsNoRequestInProgress(t *testing.T) {
	l := New(4)
	if first := busy(t, l, noKey, 4); !anyClosed(busy(t, l, noKey, 1)) || anyClosed(first) {
		t.Error("the new connection was not the one to be closed")
	}
}
