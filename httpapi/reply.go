package httpapi

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/picketlock/picket/api"
)

var statusOf = map[api.Code]int{
	api.CodeInvalid:          http.StatusBadRequest,
	api.CodeUnauthenticated:  http.StatusUnauthorized,
	api.CodeForbidden:        http.StatusForbidden,
	api.CodeNotFound:         http.StatusNotFound,
	api.CodeMethodNotAllowed: http.StatusMethodNotAllowed,
	api.CodeBusy:             http.StatusConflict,
	api.CodeDeadlock:         http.StatusConflict,
	api.CodeIDReused:         http.StatusConflict,
	api.CodeStaleToken:       http.StatusConflict,
	api.CodeUnsafeChange:     http.StatusConflict,
	api.CodeEnded:            http.StatusGone,
	api.CodeTooOld:           http.StatusGone,
	api.CodeTooLarge:         http.StatusRequestEntityTooLarge,
	api.CodeOverloaded:       http.StatusTooManyRequests,
	api.CodeUnavailable:      http.StatusServiceUnavailable,
	api.CodeOutcomeUnknown:   http.StatusGatewayTimeout,
}

func writeError(w http.ResponseWriter, err *api.Error) {
	writeHeader(w, err)
	_ = newEncoder(w).Encode(api.ErrorReply{Error: err}) // a failure means that the caller has gone
}

// writeHeader begins a JSON reply: a success if err is nil.
func writeHeader(w http.ResponseWriter, err *api.Error) {
	setContentType(w, "application/json")
	if err == nil {
		w.WriteHeader(http.StatusOK)
		return
	}
	status, ok := statusOf[err.Code]
	switch {
	case !ok: // from a leader of a later release
		status = http.StatusConflict
	case err.Code == api.CodeOverloaded:
		w.Header().Set("Retry-After", "1")
	case err.Code == api.CodeUnauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(status)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	setContentType(w, "application/json")
	w.WriteHeader(status)
	_ = newEncoder(w).Encode(body) // a failure means that the caller has gone
}

func setContentType(w http.ResponseWriter, contentType string) {
	h := w.Header()
	h["Content-Type"] = []string{contentType}
	h["Cache-Control"] = []string{"no-store"}
}

// setStreamType is setContentType for a reply whose parts must reach the caller
// as they are written. X-Accel-Buffering turns off nginx's buffer, and
// no-transform keeps a compressing proxy from collecting them.
func setStreamType(w http.ResponseWriter, contentType string) {
	h := w.Header()
	h["Content-Type"] = []string{contentType}
	h["Cache-Control"] = []string{"no-store, no-transform"}
	h["X-Accel-Buffering"] = []string{"no"}
}

func newEncoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// setWriteDeadline bounds the time for the next write, so that a caller who stops
// reading loses its connection. HTTP/2 has WriteByteTimeout for that, which
// covers the connection but not one unread stream on it.
func (r *request) setWriteDeadline() {
	if r.ProtoMajor == 1 {
		_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only if closed
	}
}
