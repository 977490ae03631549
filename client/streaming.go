package client

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// The streaming probe's second call waits for streamProbeWait. An endpoint
	// streams if the first answer arrives at least streamProbeGap before the second.
	streamProbeWait    = 250 * time.Millisecond
	streamProbeGap     = 50 * time.Millisecond
	streamProbeTimeout = 2 * time.Second
	// A result is used for streamResultLife before the probe is repeated.
	streamResultLife = 30 * time.Second
)

// streamingState says whether an endpoint passes on each answer of a batch as
// it is ready. A proxy that buffers holds them all until the last, so a grant
// would sit behind another call's wait, which may be for that very lock.
type streamingState struct {
	mu         sync.Mutex
	streams    bool
	validUntil instant
	probing    bool
	known      chan struct{} // closed at the first result
}

// streams reports whether waits may share a request on the link. It starts a
// probe if one is due, with a lock that the API key may use. known is closed
// once the first probe has a result, within streamProbeTimeout.
func (r *router) streams(l *link, lock string) (streams bool, known <-chan struct{}) {
	ep, s := l.endpoint, &l.endpoint.streaming
	if ep.direct.Load() && !ep.http1.Load() {
		return true, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known = make(chan struct{})
	}
	if !s.probing && r.now() >= s.validUntil {
		s.probing = r.spawn(func() {
			streams, err := l.probeStreaming(lock, s.assume)
			s.conclude(streams, err, r.now())
		})
	}
	return s.streams, s.known
}

func (s *streamingState) assume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.probing {
		s.streams = true
		s.announceLocked()
	}
}

// conclude ends a probe. One that failed, as in an election, changes nothing,
// and is soon repeated.
func (s *streamingState) conclude(streams bool, err error, now instant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probing, s.validUntil = false, now+streamProbeTimeout
	if err == nil {
		s.streams, s.validUntil = streams, now+streamResultLife
	}
	s.announceLocked()
}

func (s *streamingState) announceLocked() {
	if !isClosed(s.known) {
		close(s.known)
	}
}

// probeStreaming sends a batch of two reads, of which one waits for a change in
// a lock that nobody uses. It calls early as soon as the other's answer is ahead
// by streamProbeGap. It needs nothing that the first release lacks.
func (l *link) probeStreaming(lock string, early func()) (streams bool, err error) {
	ctx, cancel := context.WithTimeout(l.ctx, streamProbeTimeout)
	defer cancel()
	if unused := lock + "/probe-" + rand.Text()[:8]; len(unused) <= api.MaxNameBytes {
		lock = unused
	}
	read := api.Call{Lock: &api.LockRequest{Name: lock}}
	view, err := fetch[api.Answer](ctx, l, batchOf(read))
	if err != nil || view.Lock == nil {
		return false, joinErrors([]error{err, errNoAnswer})
	}
	wait := api.Call{Lock: &api.LockRequest{Name: lock, After: &view.Lock.Revision, WaitMs: streamProbeWait.Milliseconds()}}
	body, err := l.send(ctx, batchOf(read, wait))
	if err != nil {
		return false, err
	}
	defer body.Close()
	lines := bufio.NewReader(io.LimitReader(body, api.MaxBodyBytes))
	if _, err := lines.ReadBytes('\n'); err != nil || lines.Buffered() > 0 {
		return false, err
	}
	gap := time.AfterFunc(streamProbeGap, early)
	_, err = lines.ReadBytes('\n')
	return !gap.Stop(), err
}

func batchOf(calls ...api.Call) request {
	body, _ := json.Marshal(api.Batch{Calls: calls}) // strings and integers
	return request{method: http.MethodPost, path: "/v1/batch", body: body}
}
