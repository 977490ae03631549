package redisapi

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/testing/redistest"
)

// fake is a service whose outcomes a test chooses. It answers a command with its last
// word. The first command's key says what becomes of a batch: an error's code, "hold"
// until release closes, or "alone" to leave the rest.
type fake struct {
	backend
	*Server
	t testing.TB

	password atomic.Pointer[string] // nil while keys are off
	topology atomic.Pointer[service.Topology]
	changed  chan struct{}
	release  chan struct{}
	quiet    bool // keep no batches

	mu      sync.Mutex
	batches []string
}

func newFake(t testing.TB, memory int64) *fake {
	f := &fake{t: t, changed: make(chan struct{}), release: make(chan struct{})}
	f.setTopology(service.Topology{})
	f.Server = newServer(Config{
		Name: "n1", Secure: func(conn net.Conn) net.Conn { return conn }, Connections: connlimit.NewShared(100),
		Memory: memory, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	}, f)
	f.running.Go(f.monitor)
	t.Cleanup(func() {
		f.Close(t.Context())
		if f.input.Used() != 0 || f.unread.Used() != 0 || f.config.Connections.Count() != 0 {
			t.Errorf("left over: %d bytes of input, %d of replies, %d connections", f.input.Used(), f.unread.Used(), f.config.Connections.Count())
		}
	})
	return f
}

// pipe connects with no buffer between client and server, and suits testing/synctest.
func (f *fake) pipe() *redistest.Client {
	client, server := net.Pipe()
	f.serveConn(server)
	return redistest.Over(f.t, client)
}

// dial connects over loopback.
func (f *fake) dial() *redistest.Client {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.t.Fatal(err)
	}
	defer l.Close()
	client := redistest.Dial(f.t, l.Addr().String(), nil)
	server, err := l.Accept()
	if err != nil {
		f.t.Fatal(err)
	}
	f.serveConn(server)
	return client
}

func (f *fake) setTopology(next service.Topology) {
	old := f.changed
	f.changed = make(chan struct{})
	next.Changed = f.changed
	f.topology.Store(&next)
	close(old)
}

func (f *fake) Topology() *service.Topology { return f.topology.Load() }
func (f *fake) KeysOn() bool                { return f.password.Load() != nil }

func (f *fake) Authenticate(caller *service.Caller) *api.Error {
	if password := f.password.Load(); password != nil && *password != caller.Secret {
		return service.Refusal(api.CodeUnauthenticated, "no such key")
	}
	return nil
}

func (f *fake) Redis(ctx context.Context, _ *service.Caller, b *keyspace.Batch) (replies []string, _ *api.Error) {
	if !f.quiet {
		f.mu.Lock()
		f.batches = append(f.batches, fmt.Sprintf("#%d db%d %v", b.Seq, b.DB, b.Commands))
		f.mu.Unlock()
	}
	commands := b.Commands
	switch key := commands[0][1]; api.Code(key) {
	case api.CodeUnavailable, api.CodeOutcomeUnknown, api.CodeOverloaded, api.CodeForbidden, api.CodeUnauthenticated, api.CodeInvalid:
		return nil, service.Refusal(api.Code(key), "why")
	case "alone":
		commands = commands[:1]
	case "hold":
		select {
		case <-f.release:
		case <-ctx.Done():
			return nil, service.Refusal(api.CodeOutcomeUnknown, "canceled")
		}
	}
	for _, command := range commands {
		replies = append(replies, string(resp.Bulk(command[len(command)-1]).Append(nil, b.RESP3)))
	}
	return replies, nil
}

// wantBatches checks all that has reached the service.
func (f *fake) wantBatches(want ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got, want := strings.Join(f.batches, "\n"), strings.Join(want, "\n"); got != want {
		f.t.Fatalf("the service got:\n%s\nwant:\n%s", got, want)
	}
}

// write sends inline commands, which semicolons separate, all at once.
func write(t *testing.T, c *redistest.Client, commands string) {
	t.Helper()
	writeRaw(t, c, strings.ReplaceAll(commands, ";", "\r\n")+"\r\n")
}

func writeRaw(t *testing.T, c *redistest.Client, input string) {
	t.Helper()
	if _, err := c.Write([]byte(input)); err != nil {
		t.Fatal(err)
	}
}
