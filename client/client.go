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

var errClusterChanged = errors.New("the client changed to another cluster")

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
	claims    map[string][]*claim // by id; ID and Attach can give one id several handles
	releasing map[*claim]struct{} // claims being released in the background
	// epoch is a child of life that also ends when the client changes to another
	// cluster, whose revisions and claims have nothing to do with the last one's.
	epoch    context.Context
	endEpoch context.CancelCauseFunc
}

// New checks the configuration and returns a client. It connects at the first
// call, so it succeeds while the cluster is down.
func New(cfg Config) (*Client, error) { return newClient(cfg, systemEnvironment()) }

func newClient(cfg Config, env *environment) (*Client, error) {
	cfg, err := cfg.normalized()
	if err != nil {
		return nil, err
	}
	c := &Client{environment: env, cfg: cfg, leases: map[*lease]struct{}{}, claims: map[string][]*claim{}, releasing: map[*claim]struct{}{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.beginEpochLocked()
	if c.router, err = newRouter(&c.cfg, env, c); err != nil {
		c.end(ErrClosed)
		return nil, err
	}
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
		c.router.awaitWarnings()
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

func (c *Client) beginEpochLocked() { c.epoch, c.endEpoch = context.WithCancelCause(c.life) }

func (c *Client) currentEpoch() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.epoch
}

func (c *Client) hasLeases() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.leases) > 0
}

// leaveCluster ends every lease, and calls adopt before another can begin.
//
// Invariant: no lock of one cluster is live once a call can reach the next. A
// lease is registered before its first request, so this also ends those whose
// grants are on their way.
func (c *Client) leaveCluster(why string, adopt func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	loss := &failure{detail: detailOf(lost(api.ReasonUnknown, why)), causes: []error{errClusterChanged}}
	for l := range c.leases {
		l.endLocked(loss)
	}
	c.endEpoch(&failure{detail: &api.Error{Code: api.CodeTooOld, Message: why + "; its revisions start afresh"}, causes: loss.causes})
	adopt()
	c.beginEpochLocked()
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
