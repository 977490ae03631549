package relay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// start returns a listener, and the address of a relay to it.
func start(t *testing.T, delay time.Duration) (net.Listener, string) {
	t.Helper()
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	var listeners [2]net.Listener
	for i := range listeners {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		listeners[i] = listener
	}
	serving.Go(func() { _ = Serve(listeners[1], listeners[0].Addr().String(), delay) })
	return listeners[0], listeners[1].Addr().String()
}

func TestBothDirectionsAreDelayed(t *testing.T) {
	const delay = 20 * time.Millisecond
	target, addr := start(t, delay)
	if times, err := RoundTrips(addr, target, 1); err != nil || times.Max < 2*delay {
		t.Errorf("a round trip took %v (%v), want at least %v", times.Max, err, 2*delay)
	}
}

func TestAStreamArrivesWholeBeforeItsClose(t *testing.T) {
	target, addr := start(t, time.Millisecond)
	sent := make([]byte, 20*pieceBytes)
	rand.Read(sent)
	near, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := near.Write(sent); err != nil {
		t.Error(err)
	}
	near.Close()
	far, err := target.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes (%v), which are not the %d sent", len(got), err, len(sent))
	}
}
