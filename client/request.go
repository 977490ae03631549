package client

import (
	"context"
	"time"
)

// retryRequest is operation.do for a route that no batch can carry. It runs f, in the
// caller's goroutine, until f returns nil or a refusal.
func (op *operation) retryRequest(f func(context.Context, *link) error) error {
	for {
		if err := op.stopReason(); err != nil {
			return err
		}
		l := op.router.current.Load()
		err := op.tryRequest(l, f)
		if err == nil {
			op.succeeded(l)
			return nil
		}
		if err := op.stopReason(); err != nil {
			return err
		}
		if err := op.failed(l, err); err != nil {
			return err
		}
	}
}

func (op *operation) tryRequest(l *link, f func(context.Context, *link) error) error {
	ctx, cancel := context.WithCancel(op.ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	defer context.AfterFunc(op.life, cancel)()
	op.sent = op.router.now()
	waits := op.waitUntil != 0
	if !waits {
		defer time.AfterFunc(op.outageDeadline()-op.router.now(), cancel).Stop()
	}
	op.router.begin(waits)
	defer op.router.end(waits)
	return f(ctx, l)
}
