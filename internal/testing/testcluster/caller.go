package testcluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"github.com/picketlock/picket/api"
)

// Caller makes HTTP calls to one node. Unlike package client it sends each
// request once and renews nothing, so a test sees just what the node said. A
// refusal is returned as an *api.Error.
type Caller struct {
	// URL is the node's, such as http://127.0.0.1:20001.
	URL  string
	HTTP *http.Client
	key  string
}

// NewCaller returns a caller for HOST:PORT. A nil tlsConfig means plain HTTP.
func NewCaller(t testing.TB, address string, tlsConfig *tls.Config) *Caller {
	transport := &http.Transport{TLSClientConfig: tlsConfig.Clone(), MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	scheme := "http://"
	if tlsConfig != nil {
		scheme = "https://"
	}
	return &Caller{URL: scheme + address, HTTP: &http.Client{Transport: transport}}
}

// WithKey returns a caller that sends another API key, or none if it is empty.
func (c *Caller) WithKey(key string) *Caller {
	return &Caller{URL: c.URL, HTTP: c.HTTP, key: key}
}

// NewID returns a random id for a claim or a session.
func NewID() string { return rand.Text() }

// Code returns the code of a refusal, or "" for nil and for any other error.
func Code(err error) api.Code {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code
	}
	return ""
}

// Request returns a request with the caller's key, to be sent with c.HTTP.
func (c *Caller) Request(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err == nil && c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	return request, err
}

// Raw sends body as it is, and returns the reply's status and body.
func (c *Caller) Raw(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	request, err := c.Request(ctx, method, path, body)
	if err != nil {
		return 0, nil, err
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Do sends in as JSON, and decodes a 200 into out. Either may be nil.
func (c *Caller) Do(ctx context.Context, method, path string, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	status, reply, err := c.Raw(ctx, method, path, body)
	switch {
	case err != nil:
		return err
	case status == http.StatusOK && out == nil:
		return nil
	case status == http.StatusOK:
		return json.Unmarshal(reply, out)
	}
	var refusal api.ErrorReply
	if json.Unmarshal(reply, &refusal) != nil || refusal.Error == nil {
		return fmt.Errorf("%s %s: status %d: %s", method, path, status, reply)
	}
	return refusal.Error
}

func call[T any](ctx context.Context, c *Caller, method, path string, in any) (T, error) {
	var out T
	err := c.Do(ctx, method, path, in, &out)
	return out, err
}

// Acquire calls POST /v1/acquire.
func (c *Caller) Acquire(ctx context.Context, request api.AcquireRequest) (api.Grant, error) {
	return call[api.Grant](ctx, c, http.MethodPost, "/v1/acquire", request)
}

// Release calls POST /v1/release.
func (c *Caller) Release(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodPost, "/v1/release", api.IDRequest{ID: id}, nil)
}

// Renew calls POST /v1/renew.
func (c *Caller) Renew(ctx context.Context, id string) (api.Renewal, error) {
	return call[api.Renewal](ctx, c, http.MethodPost, "/v1/renew", api.IDRequest{ID: id})
}

// Validate calls GET /v1/validate.
func (c *Caller) Validate(ctx context.Context, lock string, token uint64) (api.Validity, error) {
	query := url.Values{"lock": {lock}, "token": {strconv.FormatUint(token, 10)}}
	return call[api.Validity](ctx, c, http.MethodGet, "/v1/validate?"+query.Encode(), nil)
}

// Revoke calls POST /v1/revoke.
func (c *Caller) Revoke(ctx context.Context, request api.RevokeRequest) error {
	return c.Do(ctx, http.MethodPost, "/v1/revoke", request, nil)
}

// OpenSession calls POST /v1/sessions.
func (c *Caller) OpenSession(ctx context.Context, request api.SessionRequest) (api.Session, error) {
	return call[api.Session](ctx, c, http.MethodPost, "/v1/sessions", request)
}

// RenewSession calls POST /v1/sessions/{id}/renew.
func (c *Caller) RenewSession(ctx context.Context, id string) (api.SessionRenewal, error) {
	return call[api.SessionRenewal](ctx, c, http.MethodPost, "/v1/sessions/"+id+"/renew", nil)
}

// CloseSession calls DELETE /v1/sessions/{id}.
func (c *Caller) CloseSession(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/sessions/"+id, nil, nil)
}

// Session calls GET /v1/sessions/{id}.
func (c *Caller) Session(ctx context.Context, id string) (api.SessionView, error) {
	return call[api.SessionView](ctx, c, http.MethodGet, "/v1/sessions/"+id, nil)
}

// Lock calls GET /v1/lock.
func (c *Caller) Lock(ctx context.Context, name string) (api.LockView, error) {
	return call[api.LockView](ctx, c, http.MethodGet, "/v1/lock?name="+url.QueryEscape(name), nil)
}

// Locks returns the first 1,000 locks with a prefix.
func (c *Caller) Locks(ctx context.Context, prefix string) (api.LockPage, error) {
	return call[api.LockPage](ctx, c, http.MethodGet, "/v1/locks?"+page(prefix).Encode(), nil)
}

// Events returns the first 1,000 events after a revision on locks with a prefix.
func (c *Caller) Events(ctx context.Context, prefix string, after uint64) (api.EventPage, error) {
	query := page(prefix)
	query.Set("after", strconv.FormatUint(after, 10))
	return call[api.EventPage](ctx, c, http.MethodGet, "/v1/events?"+query.Encode(), nil)
}

// Status calls GET /v1/status.
func (c *Caller) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, http.MethodGet, "/v1/status", nil)
}

func page(prefix string) url.Values {
	query := url.Values{"limit": {strconv.Itoa(api.MaxPageSize)}}
	if prefix != "" {
		query.Set("prefix", prefix)
	}
	return query
}
