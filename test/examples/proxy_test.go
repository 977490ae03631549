package examples

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// tampering says what a proxy does to the calls that it passes to a real node.
type tampering struct {
	// request and reply may change a body. reply may also delay it.
	request, reply func(route string, body []byte) []byte
}

type proxy struct {
	*httptest.Server
	// silent makes the proxy accept requests and never answer.
	silent atomic.Bool
}

// newProxy drops the connection if tamper.reply returns nil.
func newProxy(t *testing.T, node *testcluster.Node, tamper tampering) *proxy {
	p := &proxy{}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || p.silent.Load() {
			<-r.Context().Done()
			return
		}
		if tamper.request != nil {
			body = tamper.request(r.URL.Path, body)
		}
		status, reply, err := node.Raw(r.Context(), r.Method, r.URL.Path, body)
		if err == nil {
			reply = tamper.reply(r.URL.Path, reply)
		}
		if err != nil || reply == nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
		_, _ = w.Write(reply) // the client may have given up
	}))
	t.Cleanup(p.Close)
	return p
}

// replace returns a tampering that sets a field, in the bodies that have it.
func replace(t *testing.T, field, value string) func(string, []byte) []byte {
	return func(_ string, body []byte) []byte {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(body, &fields); err != nil {
			t.Errorf("decode %s: %v", body, err)
		}
		if fields[field] == nil {
			return body
		}
		fields[field] = json.RawMessage(value)
		changed, err := json.Marshal(fields)
		if err != nil {
			t.Error(err)
		}
		return changed
	}
}
