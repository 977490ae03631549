package fenceproxy

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// serveOnPipes returns a function that sends text to a proxy on a new connection.
func serveOnPipes(t *testing.T, maxConnections int, forward http.HandlerFunc) func(text string) net.Conn {
	config := Config{MaxConnections: maxConnections, Log: slog.New(slog.DiscardHandler)}
	config.Routes = must.Get(ParseRoutes("stock/{item}", []string{"/stock/{item}"}))
	dial := testcluster.ServePipes(t, newServer(config, fencing.New(), forward))
	return func(text string) net.Conn {
		conn := must.Get(dial(t.Context(), "", ""))
		t.Cleanup(func() { conn.Close() })
		go fmt.Fprint(conn, text)
		synctest.Wait()
		return conn
	}
}

const (
	fencedHeaders = " HTTP/1.1\r\nHost: a\r\nFencing-Token: 7\r\n"
	stalledBody   = fencedHeaders + "Content-Length: 9\r\n\r\nhalf"
)

func TestStalledCallersAreDropped(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "",
		"PUT /stock/1 HTTP/1.1\r\n":  "",
		"PUT /stock/1" + stalledBody: "HTTP/1.1 408",
		"PUT /other" + stalledBody:   "HTTP/1.1 404",
		"OPTIONS *" + stalledBody:    "HTTP/1.1 400",
		"PUT /stock/1" + fencedHeaders + "Big: " + strings.Repeat("x", 2*maxHeaderBytes): "HTTP/1.1 431",
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			send := serveOnPipes(t, 0, func(http.ResponseWriter, *http.Request) { t.Error("a request got through") })
			if reply, _ := io.ReadAll(send(text)); !strings.HasPrefix(string(reply), want) || time.Since(start) > 11*time.Second {
				t.Errorf("%.40q: got %.40q after %v", text, reply, time.Since(start))
			}
		})
	}
}

func TestStalledConnectionsGiveWayAndForwardedOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		send := serveOnPipes(t, 3, func(http.ResponseWriter, *http.Request) { <-finish })
		start := time.Now()
		first := send("PUT /stock/1" + fencedHeaders + "\r\n")
		stalled := send("PUT /stock/2" + stalledBody)
		for range 5 {
			send("PUT /stock/2" + stalledBody)
		}
		last := send("PUT /stock/3" + fencedHeaders + "\r\n")
		close(finish)
		for _, conn := range []net.Conn{first, last} {
			if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || reply.StatusCode != http.StatusOK {
				t.Errorf("got %v, %v", reply, err)
			}
		}
		if reply, _ := io.ReadAll(stalled); len(reply) > 0 || time.Since(start) > 0 {
			t.Errorf("the oldest stalled connection got %q after %v", reply, time.Since(start))
		}
		time.Sleep(time.Minute) // for the other stalled requests to end
	})
}
