package ops

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// stalls are the ways in which a client stops: before, within and after a request.
var stalls = []string{
	"",
	"POST /v1/acquire HTTP/1.1\r\nHost: loc",
	"POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{",
	"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
}

func connect(t *testing.T, n *testcluster.Node, text string) net.Conn {
	conn := must(net.Dial("tcp", n.Listen))
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(testcluster.Patience)))
	_, _ = io.WriteString(conn, text) // the node may have hung up already
	return conn
}

// hungUp reads until the node closes the connection, or patience runs out.
func hungUp(conn net.Conn) bool {
	_, err := io.Copy(io.Discard, conn)
	return !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, net.ErrClosed)
}

func TestLimitsLeaveRoomForRenewals(t *testing.T) {
	t.Parallel()
	const connections, waits, claims = 32, 40, 60
	n := testcluster.Start(t, testcluster.Config{Nodes: 1, Flags: []string{
		"--max-connections", fmt.Sprint(connections), "--max-waits", fmt.Sprint(waits), "--max-claims", fmt.Sprint(claims),
	}}).Nodes[0]
	held := acquire(t, n.Caller, longClaim("held"))
	// Each call has a new connection, which the node has to find room for.
	n.HTTP.CloseIdleConnections()
	n.HTTP.Transport.(*http.Transport).DisableKeepAlives = true
	wantRenewal := func(t *testing.T) {
		t.Helper()
		_, err := n.Renew(t.Context(), held.ID)
		check(t, err)
	}
	waitOpenWaits := func(t *testing.T, want float64) {
		waitMetric(t, n.Caller, "picket_open_waits", func(open float64) bool { return open == want })
	}

	t.Run("slow and idle connections", func(t *testing.T) {
		var closed atomic.Int64
		for i := range 5 * connections {
			conn := connect(t, n, stalls[i%len(stalls)])
			go func() {
				if hungUp(conn) {
					closed.Add(1)
				}
			}()
		}
		wantRenewal(t)
		if open := scrape(t, n.Caller).value("picket_connections"); open > connections {
			t.Errorf("%v connections are open", open)
		}
		testcluster.Eventually(t, "the surplus to be closed", func(context.Context) error {
			if closed.Load() < 4*connections {
				return fmt.Errorf("%d are", closed.Load())
			}
			return nil
		})
	})

	const waiter = `{"lock":"held","wait_ms":3600000}`
	t.Run("a waiter on each connection", func(t *testing.T) {
		post := fmt.Sprintf("POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(waiter), waiter)
		for i := range connections * 3 / 4 {
			connect(t, n, post)
			waitOpenWaits(t, float64(i+1))
		}
		for range connections {
			reply := must(http.ReadResponse(bufio.NewReader(connect(t, n, post)), nil))
			if reply.StatusCode != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" {
				t.Fatalf("a waiter past the limit got %s %v", reply.Status, reply.Header)
			}
		}
		wantRenewal(t)
	})

	t.Run("a batch of waits", func(t *testing.T) {
		waitOpenWaits(t, 0)
		revision := must(n.Lock(t.Context(), "quiet")).Revision
		call := fmt.Sprintf(`{"lock":{"name":"held","after":%d,"wait_ms":3600000}}`, revision+1000)
		request := must(n.Request(t.Context(), http.MethodPost, "/v1/batch", []byte(`{"calls":[`+strings.Repeat(call+",", 3*waits-1)+call+`]}`)))
		answers := bufio.NewScanner(must(n.HTTP.Do(request)).Body)
		for range 2 * waits {
			readUntil(t, answers, "--max-waits")
		}
		wantRenewal(t)
	})

	t.Run("oversized bodies", func(t *testing.T) {
		// The body is never sent, so the refusal cannot have waited for it.
		promised := connect(t, n, "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000000\r\n\r\n")
		chunked := connect(t, n, fmt.Sprintf("POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n",
			api.MaxBodyBytes+1, strings.Repeat(" ", api.MaxBodyBytes+1)))
		for _, conn := range []net.Conn{promised, chunked} {
			if reply := must(http.ReadResponse(bufio.NewReader(conn), nil)); reply.StatusCode != http.StatusRequestEntityTooLarge {
				t.Errorf("got %s", reply.Status)
			}
		}
		wantRenewal(t)
	})

	t.Run("too many claims", func(t *testing.T) {
		var err error
		for i := 0; err == nil && i < claims; i++ {
			_, err = n.Acquire(t.Context(), longClaim(fmt.Sprint("lock", i)))
		}
		wantCode(t, "a claim past the limit", err, api.CodeOverloaded)
		wantRenewal(t)
		check(t, n.Release(t.Context(), held.ID))
	})
}
