package wire

import (
	"context"
	"crypto/rand"
	"math"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/load"
)

// Plain calls as a program without a client library would: an HTTP/1.1 request
// per call, on connections that are kept open, with no session and no retry.
type Plain struct {
	node Node
	ttl  time.Duration
}

// DialPlain connects at the first call. Each claim has a lease of ttl.
func DialPlain(addr string, ttl time.Duration) *Plain {
	transport := &http.Transport{MaxIdleConnsPerHost: math.MaxInt, DisableCompression: true}
	return &Plain{Node{url: "http://" + addr, http: &http.Client{Transport: transport}}, ttl}
}

// Open is a load.Opener.
func (p *Plain) Open(_ context.Context, name string) (load.Mutex, error) {
	return &plainMutex{plain: p, name: name}, nil
}

// Close drops the connections.
func (p *Plain) Close() { p.node.Close() }

func post[Request, Reply any](ctx context.Context, p *Plain, path string, request Request, reply *Reply) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	body, err := p.node.do(ctx, http.MethodPost, path, encoded)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, reply)
}

type plainMutex struct {
	plain    *Plain
	name, id string
}

func (m *plainMutex) Lock(ctx context.Context) (uint64, error) {
	m.id = rand.Text()
	var grant api.Grant
	err := post(ctx, m.plain, "/v1/acquire", api.AcquireRequest{
		Lock: m.name, ID: m.id, TTLMs: new(m.plain.ttl.Milliseconds()), WaitMs: api.MaxDuration.Milliseconds(),
	}, &grant)
	return grant.Token, err
}

func (m *plainMutex) Unlock(ctx context.Context) error {
	return post(ctx, m.plain, "/v1/release", api.IDRequest{ID: m.id}, new(api.Released))
}
