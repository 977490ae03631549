package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/picketlock/picket/api"
)

const (
	clusterHeader = "Picket-Cluster"
	// releasedMismatch is how a node that sends no clusterHeader refuses another
	// cluster's id. Those releases have no code for it, and their text is fixed.
	releasedMismatch = "belongs to another cluster"
)

// request is one HTTP request, to whichever node.
type request struct {
	track  track
	method string
	path   string
	accept string
	body   []byte

	noKey     bool // send no API key
	noCluster bool // send no cluster id, and accept a reply from any cluster
	// cluster, if not nil, gets the id in the reply's header.
	cluster *string
}

var readyRequest = request{track: leaseTrack, method: http.MethodGet, path: "/readyz"}

// proxyError is a reply that did not come from a node.
type proxyError struct {
	url, status string
	code        int
}

func (e *proxyError) Error() string {
	hint := ""
	if e.code < http.StatusInternalServerError {
		hint = " (check the address, its path, and the choice of http or https)"
	}
	return fmt.Sprintf("%s answered %s, and not as Picket does%s", e.url, e.status, hint)
}

// foreignError is a reply from a node of another cluster. cluster is empty if
// the node did not say which.
type foreignError struct{ url, cluster, want string }

func (e *foreignError) Error() string {
	if e.cluster == "" {
		return fmt.Sprintf("%s does not belong to cluster %s", e.url, e.want)
	}
	return fmt.Sprintf("%s belongs to cluster %s, not to %s", e.url, e.cluster, e.want)
}

// send returns the body of a successful reply. A refusal is an *api.Error; any
// other error calls for a retry elsewhere.
func (l *link) send(ctx context.Context, r request) (io.ReadCloser, error) {
	if l.endpoint.member != "" && !r.noKey && !l.verified.Load() {
		if err := l.verifyMember(ctx); err != nil {
			return nil, err
		}
	}
	creds := l.router.credentials.get()
	body, err := l.sendWith(ctx, r, creds)
	if err != nil && (untrusted(err) || detailOf(err).Code == api.CodeUnauthenticated) {
		if fresh := l.router.credentials.reload(); fresh != creds {
			return l.sendWith(ctx, r, fresh)
		}
	}
	return body, err
}

// verifyMember keeps the API key from whatever else may listen at a learned
// address, which can mean another host here than it does among the nodes.
func (l *link) verifyMember(ctx context.Context) error {
	r := readyRequest
	r.noKey = true
	if err := l.ping(ctx, r); err != nil && detailOf(err).Code == "" {
		return err
	}
	if l.identity.Load().node != l.endpoint.member {
		return fmt.Errorf("%s is not the member %s", l.endpoint.url, l.endpoint.member)
	}
	l.verified.Store(true)
	return nil
}

func (l *link) sendWith(ctx context.Context, r request, creds *credentials) (io.ReadCloser, error) {
	cluster := l.router.clusterID()
	if r.noCluster {
		cluster = ""
	}
	for first := true; ; first = false {
		req, err := r.build(ctx, l.endpoint.url, creds.key, cluster)
		if err != nil {
			return nil, err
		}
		conn, sent := l.retain(r.track, creds.roots), l.router.now()
		reply, err := conn.transport.RoundTrip(req)
		if err == nil {
			conn.replied.Store(true)
			conn.socketReplied.Store(true)
			if reply.ProtoMajor == 2 {
				l.endpoint.spokeHTTP2.Store(true)
			}
			reply.Body = &replyBody{ReadCloser: reply.Body, conn: conn}
			return l.accept(r, reply, cluster, sent)
		}
		resend := ctx.Err() == nil && conn.ctx.Err() == nil && conn.switchProtocol(r.method, err)
		if conn.release(); !resend || !first {
			return nil, l.explain(err)
		}
	}
}

func (r request) build(ctx context.Context, base, key, cluster string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if key != "" && !r.noKey {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	if cluster != "" {
		req.Header.Set(clusterHeader, cluster)
	}
	if r.accept != "" {
		req.Header.Set("Accept", r.accept)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, nil
}

// replyBody keeps its connection open until it is closed.
type replyBody struct {
	io.ReadCloser
	conn    *connection
	release sync.Once
}

func (b *replyBody) Close() error {
	defer b.release.Do(b.conn.release)
	return b.ReadCloser.Close()
}

// accept sorts a reply to a request that named the cluster want.
//
// Invariant: nothing from another cluster is used, not even who leads it. A
// reply that names no cluster is safe, since every release refuses a call that
// names the wrong one.
func (l *link) accept(r request, reply *http.Response, want string, sent instant) (io.ReadCloser, error) {
	var refusal *api.Error
	if reply.StatusCode != http.StatusOK {
		refusal = readRefusal(reply.Body)
	}
	named := reply.Header.Get(clusterHeader)
	if r.cluster != nil {
		*r.cluster = named
	}
	mismatch := named == "" && refusal != nil && refusal.Code == api.CodeUnavailable && strings.Contains(refusal.Message, releasedMismatch)
	if want != "" && (mismatch || named != "" && named != want) {
		reply.Body.Close()
		return nil, &foreignError{l.endpoint.url, named, want}
	}
	if reply.StatusCode != http.StatusOK && refusal == nil {
		l.endpoint.proxied.Store(true)
		return nil, &proxyError{l.endpoint.url, reply.Status, reply.StatusCode}
	}
	if id := (identity{reply.Header.Get("Picket-Node"), reply.Header.Get("Picket-Leader")}); id.node != "" {
		if id != *l.identity.Load() {
			l.identity.Store(&id)
		}
		if want != "" && (named != "" || r.path != readyRequest.path) { // /readyz checks no id
			l.endpoint.noteOwnReply(id.node, sent)
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return reply.Body, nil
}

// readRefusal closes the body, and returns nil if it is not a node's refusal.
func readRefusal(body io.ReadCloser) *api.Error {
	var reply api.ErrorReply
	if readJSON(body, &reply) != nil || reply.Error == nil || reply.Error.Code == "" {
		return nil
	}
	return reply.Error
}

// readJSON reads a body to its end, so that HTTP/1.1 can reuse the socket.
func readJSON(body io.ReadCloser, into any) error {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, api.MaxBodyBytes))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// fetch sends a request, and decodes its JSON reply.
func fetch[T any](ctx context.Context, l *link, r request) (reply T, err error) {
	body, err := l.send(ctx, r)
	if err != nil {
		return reply, err
	}
	if err := readJSON(body, &reply); err != nil {
		return reply, l.explain(err)
	}
	return reply, nil
}

// ping is fetch for a reply whose content does not matter.
func (l *link) ping(ctx context.Context, r request) error {
	_, err := fetch[struct{}](ctx, l, r)
	return err
}

// explain names the endpoint in a network error or, if the link was closed,
// says why. It passes on only the text of that cause: it was some other call's
// error, and says nothing of whether this call was applied.
func (l *link) explain(err error) error {
	url, cause := l.endpoint.url, context.Cause(l.ctx)
	switch refusal := detailOf(cause); {
	case refusal.Code != "":
		return fmt.Errorf("%s: %s", url, refusal.Message)
	case cause != nil && notApplied(cause):
		return errors.New(cause.Error())
	case cause != nil:
		return cause
	case l.connected.Load() && l.identity.Load().node == "" && !untrusted(err):
		return fmt.Errorf("%s: %w (is it a Picket node, and is the choice of http or https right?)", url, err)
	}
	return fmt.Errorf("%s: %w", url, err)
}

func untrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }

// notApplied reports whether a request that failed with err, which is no
// refusal by the cluster, surely had no effect on it.
func notApplied(err error) bool {
	if proxy, ok := errors.AsType[*proxyError](err); ok {
		return proxy.code < http.StatusInternalServerError && proxy.code != http.StatusRequestTimeout
	}
	return untrusted(err) || errors.As(err, new(*foreignError))
}

func (l *link) silence() error { return fmt.Errorf("%s does not answer", l.endpoint.url) }
