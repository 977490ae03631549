//go:build slow

package ops

import (
	"net"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSlowUnfinishedRequestsTimeOut(t *testing.T) {
	n := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	held := acquire(t, n.Caller, longClaim("held"))
	waiting := longClaim("held")
	waiting.WaitMs = hour
	granted := make(chan error, 1)
	go func() {
		_, err := n.Acquire(t.Context(), waiting)
		granted <- err
	}()
	waitQueue(t, n.Caller, "held", 1)

	var stalled []net.Conn
	for _, text := range stalls[:len(stalls)-1] {
		stalled = append(stalled, connect(t, n, text))
	}
	for i, conn := range stalled {
		if !hungUp(conn) {
			t.Errorf("a connection that sent %q is still open", stalls[i])
		}
	}
	// The wait began before them, and the same timeout has not cut it.
	check(t, n.Release(t.Context(), held.ID))
	check(t, <-granted)
}
