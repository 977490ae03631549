package client

import (
	"context"
	"errors"
	"time"
)

// firstRequestTimeout bounds the first attempt of a read that no batch can
// carry. It doubles with each timeout, up to attemptTimeout.
const firstRequestTimeout = balancedSilence

// retryRequest is operation.do for a read that no batch can carry. It runs f,
// in the caller's goroutine, until f returns nil or a refusal.
func (op *operation) retryRequest(f func(context.Context, *link) error) error {
	if err := op.awaitCluster(); err != nil {
		return err
	}
	for timeout := firstRequestTimeout; ; {
		if err := op.stopReason(); err != nil {
			return err
		}
		l := op.router.current.Load()
		borrowed := op.endpoint == nil || op.endpoint == l.endpoint
		if !borrowed {
			l = op.router.newLink(op.endpoint)
		}
		conn := l.connection(callTrack)
		err := op.tryRequest(l, timeout, f)
		if !borrowed {
			l.close(errMoved)
		}
		if err == nil {
			op.succeeded(l)
			return nil
		}
		if err := op.stopReason(); err != nil {
			return err
		}
		if errors.Is(err, errStreamSilent) {
			return err
		}
		if op.waitUntil == 0 && op.router.now()-op.sent >= timeout {
			timeout, op.last = min(2*timeout, attemptTimeout), l.silence()
			conn.redial()
		} else if err := op.failed(conn, err); err != nil {
			return err
		}
	}
}

// tryRequest runs f once. The timeout does not apply to a call that waits.
func (op *operation) tryRequest(l *link, timeout time.Duration, f func(context.Context, *link) error) error {
	ctx, cancel := context.WithCancel(op.ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	defer context.AfterFunc(op.life, cancel)()
	op.sent = op.router.now()
	waits := op.waitUntil != 0
	if !waits {
		defer time.AfterFunc(min(timeout, op.outageDeadline()-op.sent), cancel).Stop()
	}
	op.router.begin(waits)
	defer op.router.end(waits)
	return f(ctx, l)
}
