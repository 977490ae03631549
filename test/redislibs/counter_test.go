//go:build slow

package redislibs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/client"
)

// workTime is the pause between a holder's read of the counter and its write.
const workTime = 40 * time.Millisecond

// counter is the resource that one lock protects. Only that lock makes its
// increments atomic.
type counter struct {
	lock   string
	picket *client.Client
	native bool // a native caller takes the lock too
	// stall keeps a holder between its read and its write while it is locked.
	stall sync.RWMutex

	value atomic.Int64
	// byLibrary and byNative count increments; validated, the library's tokens
	// that the native API has confirmed.
	byLibrary, byNative, validated atomic.Int64

	mu        sync.Mutex
	lastToken uint64
	problems  []error
}

// ServeHTTP increments the counter for a library's holder. With shared=true the
// caller is a reader, and the counter must not change while it holds the lock.
// A token is optional.
func (c *counter) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Has("token") {
		c.checkToken(r.Context(), query.Get("token"))
	}
	if query.Get("shared") != "true" {
		c.increment(&c.byLibrary)
	} else if before := c.readAndPause(); c.value.Load() != before {
		c.report(errors.New("the counter changed under a reader"))
	}
}

func (c *counter) readAndPause() int64 {
	value := c.value.Load()
	time.Sleep(workTime)
	c.stall.RLock()
	defer c.stall.RUnlock()
	return value
}

func (c *counter) increment(tally *atomic.Int64) {
	c.value.Store(c.readAndPause() + 1)
	tally.Add(1)
}

func (c *counter) checkToken(ctx context.Context, text string) {
	token, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		c.report(fmt.Errorf("a holder's token is %q", text))
		return
	}
	c.checkOrder(token)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// During a fault there may be no answer, which proves nothing.
	if _, err := c.picket.Validate(ctx, c.lock, token); err == nil {
		c.validated.Add(1)
	} else if errors.Is(err, client.ErrStaleToken) {
		c.report(fmt.Errorf("%w: %d", errInvalidToken, token))
	}
}

func (c *counter) checkOrder(token uint64) {
	c.mu.Lock()
	last := c.lastToken
	c.lastToken = token
	c.mu.Unlock()
	if token < last {
		c.report(fmt.Errorf("token %d came after %d", token, last))
	}
}

func (c *counter) report(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.problems = append(c.problems, err)
}

// countNatively increments the counter through Picket's own client until ctx
// ends. It rests between turns, since a native waiter goes before Redis callers.
func (c *counter) countNatively(ctx context.Context) {
	for ctx.Err() == nil {
		if lock, err := c.picket.Lock(ctx, c.lock); err == nil {
			c.checkOrder(lock.Token())
			c.increment(&c.byNative)
			_ = lock.Unlock(context.WithoutCancel(ctx)) // a lock that stays held shows as a lack of progress
		}
		time.Sleep(5 * workTime)
	}
}

var (
	errLostIncrement = errors.New("an increment was lost")
	errInvalidToken  = errors.New("a holder's token is not valid")
)

// check returns all that went wrong. Every caller must have stopped.
func (c *counter) check() error {
	if made, value := c.byLibrary.Load()+c.byNative.Load(), c.value.Load(); value != made {
		c.report(fmt.Errorf("%w: %d were made, and the counter is %d", errLostIncrement, made, value))
	}
	return errors.Join(c.problems...)
}
