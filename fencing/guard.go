package fencing

import (
	"context"
	"errors"
	"sync"
)

var errClosed = errors.New("the fencing guard is closed")

// A Guard fences resources that one process owns. It keeps a fence for each
// lock's name, and runs one piece of work at a time under each; work under
// different names runs side by side. It is safe for concurrent use.
//
// Two processes cannot share a Guard. If both can reach the resource, keep the
// fence in the resource itself.
type Guard struct {
	store store
	calls sync.WaitGroup

	mu      sync.Mutex
	mutexes map[string]*nameMutex // only the names in use now
	closed  bool
}

// store keeps fences. Its methods are called concurrently, but the Guard never
// runs two saves of one lock at once.
type store interface {
	load(lock string) (fence, error)
	save(lock string, f fence) error
	close() error
}

// nameMutex serializes the work under one lock's name. It is a channel so that
// a context can cancel the wait.
type nameMutex struct {
	held chan struct{} // has an element while the mutex is held
	refs int           // callers that hold it or wait for it; guarded by Guard.mu
}

// New returns a Guard that keeps its fences in memory. It suits a resource
// that also dies with the process; for any other, use [Open].
func New() *Guard { return newGuard(&memoryStore{fences: map[string]fence{}}) }

// Open returns a Guard that keeps its fences in the file at path, and makes the
// file if the folder has none. A raised fence is on disk before the work begins.
//
// Open checks the whole file. It refuses, and leaves untouched, one that is in
// use, damaged or empty, that holds something else, or that is in a newer format.
// It migrates a file of format 1, which the first release then refuses.
//
// The Guard also keeps the fences in memory. If the open file is damaged, it
// rewrites the file and logs a warning to slog.Default(). If a write fails, or
// the file is removed or replaced, it refuses all work until it is opened again.
func Open(path string) (*Guard, error) {
	s, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return newGuard(s), nil
}

func newGuard(s store) *Guard { return &Guard{store: s, mutexes: map[string]*nameMutex{}} }

// Read runs work, and returns its error, unless a token above this one has
// written under lock: then it returns [ErrStale]. From now on no lower token
// can write. See [Guard.Write] for the rest.
func (g *Guard) Read(ctx context.Context, lock string, token uint64, work func() error) error {
	return g.joinOrDo(ctx, access{lock: lock, token: token}, work)
}

// Write runs work, and returns its error, unless a token above this one has
// read or written under lock: then it returns [ErrStale].
//
// It first waits for other work under lock to end; ctx bounds only that wait.
// The fence stays raised even if work fails or panics. work must have had its
// whole effect when it returns, and must not call the Guard with the same lock.
// A handler under [Guard.Middleware] may, with its request's context and token.
func (g *Guard) Write(ctx context.Context, lock string, token uint64, work func() error) error {
	return g.joinOrDo(ctx, access{lock: lock, token: token, write: true}, work)
}

// Close refuses new calls, waits for those under way, and closes the file. The
// file stays locked during the wait, so the next process cannot pass a newer
// token while older work still runs.
func (g *Guard) Close() error {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.calls.Wait()
	return g.store.close()
}

func (g *Guard) do(ctx context.Context, a access, work func() error) error {
	if err := a.validate(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	mutex, err := g.ref(a.lock)
	if err != nil {
		return err
	}
	defer g.unref(a.lock, mutex)
	select {
	case mutex.held <- struct{}{}:
		defer func() { <-mutex.held }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Invariant: the check, the save and the work all happen under the mutex, in
	// that order. No newer token can pass between the check and the work, and a
	// crash during the work leaves the fence raised.
	if err := g.raise(a); err != nil {
		return err
	}
	return work()
}

func (g *Guard) raise(a access) error {
	before, err := g.store.load(a.lock)
	if err != nil {
		return err
	}
	after, err := before.advance(a)
	if err != nil || after == before {
		return err
	}
	return g.store.save(a.lock, after)
}

// precheck refuses an invalid or stale access without taking the name's mutex.
// A fence only rises, so a refusal is final. An access that passes must still
// be checked under the mutex.
func (g *Guard) precheck(a access) error {
	if err := a.validate(); err != nil {
		return err
	}
	f, err := g.store.load(a.lock)
	if err == nil {
		_, err = f.advance(a)
	}
	return err
}

// ref returns the mutex for a lock's name. The caller must call unref.
func (g *Guard) ref(lock string) (*nameMutex, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errClosed
	}
	mutex := g.mutexes[lock]
	if mutex == nil {
		mutex = &nameMutex{held: make(chan struct{}, 1)}
		g.mutexes[lock] = mutex
	}
	mutex.refs++
	g.calls.Add(1)
	return mutex, nil
}

func (g *Guard) unref(lock string, mutex *nameMutex) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if mutex.refs--; mutex.refs == 0 {
		delete(g.mutexes, lock)
	}
	g.calls.Done()
}
