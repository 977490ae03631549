package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// releaseTimeout is how long Close, and Unlock with an ended context, wait
	// for a release to be confirmed.
	releaseTimeout = 3 * time.Second
	// idleCloseTimeout is how long Close waits to close a session with no claims.
	idleCloseTimeout = 500 * time.Millisecond
)

// Client is a connection to one cluster. It is safe for concurrent use, and
// its goroutines exclude each other just as separate programs do.
type Client struct {
	*environment
	cfg    Config
	router *router
	life   context.Context // ends when Close begins; router.ctx ends when Close is done
	end    context.CancelCauseFunc

	acquiring sync.WaitGroup // calls that may yet make a claim
	closeOnce sync.Once
	closeErr  error

	// mu guards these, and the state of every lease and claim.
	mu        sync.Mutex
	sessions  []*lease            // an ended one is replaced when next needed
	leases    map[*lease]struct{} // all that are live, or still have a claim
	releasing map[*claim]struct{} // claims being released in the background
}

// New checks the configuration and returns a client. It connects at the first
// call, so it succeeds while the cluster is down.
func New(cfg Config) (*Client, error) { return newClient(cfg, systemEnvironment()) }

func newClient(cfg Config, env *environment) (*Client, error) {
	cfg, err := cfg.normalized()
	if err != nil {
		return nil, err
	}
	c := &Client{environment: env, cfg: cfg, leases: map[*lease]struct{}{}, releasing: map[*claim]struct{}{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.router = newRouter(&c.cfg, env)
	return c, nil
}

// Close ends every call and every lock's context with [ErrClosed], releases
// the locks, and stops the client's goroutines. Claims from [Client.Acquire]
// and [Client.Attach] stay held.
//
// If the cluster does not confirm within 3 s, Close returns [ErrUnavailable],
// and the locks come free as their leases run out. It may be called again.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.mu.Lock()
		c.end(ErrClosed)
		for l := range c.leases {
			l.endLocked(ErrClosed)
		}
		c.mu.Unlock()
		c.acquiring.Wait()
		c.closeErr = c.releaseAll()
		c.router.close()
	})
	return c.closeErr
}

// beginAcquire registers a call that may make a claim, so that Close waits for
// it. The caller must call c.acquiring.Done.
func (c *Client) beginAcquire() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return ErrClosed
	}
	c.acquiring.Add(1)
	return nil
}

func (c *Client) releaseAll() error {
	var calls sync.WaitGroup
	var once sync.Once
	var first error
	c.mu.Lock()
	for l := range c.leases {
		call, needed := l.closeCallLocked()
		if call == (api.Call{}) {
			continue
		}
		calls.Go(func() {
			op := c.operation(context.Background(), 0)
			op.life, op.outageTimeout = c.router.ctx, min(op.outageTimeout, releaseTimeout)
			if !needed {
				op.outageTimeout = min(op.outageTimeout, idleCloseTimeout)
			}
			if _, err := op.do(call); needed && err != nil && !errors.Is(err, ErrLost) {
				once.Do(func() { first = fmt.Errorf("locks stay taken until their leases end: %w", err) })
			}
		})
	}
	c.mu.Unlock()
	calls.Wait()
	return first
}
