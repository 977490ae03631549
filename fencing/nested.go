package fencing

import (
	"context"
	"fmt"
)

// A section is a request's time inside the Guard, and travels in its context.
// A second middleware round the same handler, with the same Guard and lock, would
// wait for the mutex that its own request holds. It joins the section instead.
//
// Invariant: a section ends only after the work that has joined it, so that work
// is under the name's mutex even if it runs on another goroutine.
type section struct {
	token  uint64
	done   <-chan struct{} // the request's ctx.Done()
	parent *section

	free chan struct{} // has an element while work may join; closed at the end
}

type sectionKey struct {
	guard *Guard
	lock  string
}

func (g *Guard) sectionOf(ctx context.Context, lock string) *section {
	s, _ := ctx.Value(sectionKey{g, lock}).(*section)
	return s
}

// enter is do for work that may enter again, with the context that it is given.
func (g *Guard) enter(ctx context.Context, a access, work func(context.Context)) error {
	parent := g.sectionOf(ctx, a.lock)
	return g.join(ctx, parent, a, func() error {
		s := &section{token: a.token, done: ctx.Done(), parent: parent, free: make(chan struct{}, 1)}
		s.free <- struct{}{}
		defer func() {
			<-s.free
			close(s.free)
		}()
		work(context.WithValue(ctx, sectionKey{g, a.lock}, s))
		return nil
	})
}

// joinOrDo is for Read and Write, which a fenced handler may call with its
// request's context. Work with any other context may be meant to run after the
// handler, so it waits for the mutex.
func (g *Guard) joinOrDo(ctx context.Context, a access, work func() error) error {
	if s := g.sectionOf(ctx, a.lock); s != nil && s.done == ctx.Done() {
		return g.join(ctx, s, a, work)
	}
	return g.do(ctx, a, work)
}

// join runs work in the innermost of s and its parents that has not ended, or
// else waits for the name's mutex.
func (g *Guard) join(ctx context.Context, s *section, a access, work func() error) error {
	for ; s != nil; s = s.parent {
		if joined, err := s.run(ctx, g, a, work); joined {
			return err
		}
	}
	return g.do(ctx, a, work)
}

func (s *section) run(ctx context.Context, g *Guard, a access, work func() error) (joined bool, err error) {
	select {
	case _, open := <-s.free:
		if !open {
			return false, nil
		}
		defer func() { s.free <- struct{}{} }()
	case <-ctx.Done():
		return true, ctx.Err()
	}
	if a.token != s.token {
		return true, fmt.Errorf("%w: this request is already inside the fence of %q with token %d, and cannot enter again with %d",
			ErrInvalid, a.lock, s.token, a.token)
	}
	if err := g.raise(a); err != nil { // a write may join a read
		return true, err
	}
	return true, work()
}
