package fencing

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// readTimeout is the longest pause in a request's body.
	readTimeout = 10 * time.Second
	// minUploadRate, in bytes a second, is the average that a body must reach once
	// it has had readTimeout. Without it, a trickle could last for ever.
	minUploadRate = 8 << 10
)

var (
	errBody       = errors.New("the request's body could not be read")
	errOverloaded = errors.New("too many large bodies are in memory, so nothing was done; try again")
)

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// serverTimeouts returns the limits that the request's server already enforces.
// The middleware sets its own deadlines only where the server has none.
func serverTimeouts(r *http.Request) (read, write bool) {
	server, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	return ok && server.ReadTimeout > 0, ok && server.WriteTimeout > 0
}

// bufferBody reads r's body into body, and returns a copy of r that has it.
func bufferBody(w http.ResponseWriter, r *http.Request, body *buffer, limit int64) (*http.Request, error) {
	if !hasBody(r) {
		return r, nil
	}
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	setDeadline := http.NewResponseController(w).SetReadDeadline
	if limited, _ := serverTimeouts(r); limited {
		setDeadline = func(time.Time) error { return nil }
	}
	source, start := http.MaxBytesReader(w, r.Body, limit), time.Now()
	for {
		space := body.space()
		if space == nil {
			return nil, errOverloaded
		}
		earned := time.Duration(body.length/minUploadRate) * time.Second
		_ = setDeadline(start.Add(min(earned, time.Since(start)) + readTimeout)) // a wrapper may hide deadlines
		n, err := source.Read(space)
		body.extend(n)
		if err == io.EOF { // an error that only wraps io.EOF is a broken body
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errBody, err)
		}
	}
	_ = setDeadline(time.Time{})
	buffered := r.WithContext(r.Context())
	buffered.Body, buffered.ContentLength, buffered.TransferEncoding = io.NopCloser(body.reader()), body.length, nil
	return buffered, nil
}
