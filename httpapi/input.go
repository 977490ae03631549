package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/gorilla/mux"
	"golang.org/x/text/encoding/unicode"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

const (
	// A body of smallBody or more is charged to its key before the rest is read.
	smallBody = 8 << 10
	// A body above quickBody is decoded in a turn of its key.
	quickBody = 2 << 10
	// A follower adds ids to the calls that it forwards, and encodes them anew.
	maxForwardedBody = 3 * api.MaxBodyBytes
)

// Each from… method fills the struct that into points to, from one part of the
// HTTP request. It refuses input in the other parts, which would be ignored.

func (s *Server) fromBody(r *request, into any) *api.Error {
	body, err := s.readBody(r)
	if err != nil {
		return err
	}
	if err := s.turnToDecode(r, body); err != nil {
		return err
	}
	defer r.caller.EndTurn()
	return decodeJSON(body, into)
}

// turnToDecode keeps one key's large bodies from taking every processor. With keys
// off there is nobody to keep one for.
func (s *Server) turnToDecode(r *request, body []byte) *api.Error {
	if len(body) <= quickBody || !s.service.KeysOn() {
		return nil
	}
	return r.takeTurn()
}

// takeTurn waits for a turn of the caller's key, unless the caller hangs up.
func (r *request) takeTurn() *api.Error {
	if !r.caller.TakeTurn(r.Context(), nil) {
		return service.Refusal(api.CodeUnavailable, "the request was cancelled before its turn")
	}
	return nil
}

// fromOptionalBody is for a request that has a default for every field.
func (s *Server) fromOptionalBody(r *request, into any) *api.Error {
	body, err := s.readBody(r)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	if err := s.turnToDecode(r, body); err != nil {
		return err
	}
	defer r.caller.EndTurn()
	return decodeJSON(body, into)
}

// fromPath is for an api.IDRequest.
func (s *Server) fromPath(r *request, into any) *api.Error {
	into.(*api.IDRequest).ID = mux.Vars(r.Request)["id"]
	return s.fromOptionalBody(r, new(struct{}))
}

// hasBody may have to read, since a chunked body states no length.
func (s *Server) hasBody(r *request) bool {
	if r.ContentLength >= 0 {
		return r.ContentLength > 0
	}
	defer s.connections.WhileReading(r.Request)()
	n, _ := io.CopyN(io.Discard, r.Body, 1)
	return n > 0
}

func (s *Server) fromQuery(r *request, into any) *api.Error {
	if s.hasBody(r) {
		return service.Refusal(api.CodeInvalid, "this route takes its fields in the query, not in a body; with curl, add -G")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return service.Refusal(api.CodeInvalid, "the query is malformed (%v): percent-encode each value, as curl's --data-urlencode does", err)
	}
	return decodeQuery(query, into)
}

// readBody returns the body as UTF-8, whatever byte-order mark it began with.
func (s *Server) readBody(r *request) ([]byte, *api.Error) {
	if r.URL.RawQuery != "" {
		return nil, service.Refusal(api.CodeInvalid, "this route takes no query: put its fields in the JSON body")
	}
	limit := int64(api.MaxBodyBytes)
	if r.caller.FromPeer {
		limit = maxForwardedBody
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	defer s.connections.WhileReading(r.Request)()

	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), smallBody)) + bytes.MinRead)
	in := http.MaxBytesReader(r.w, r.Body, limit)
	n, err := body.ReadFrom(io.LimitReader(in, smallBody))
	if n == smallBody {
		size := r.ContentLength
		if size < 0 {
			size = limit
		}
		if err := r.reserveRequest(s.memory.largeBodies, 2*int(size)); err != nil {
			return nil, err
		}
		body.Grow(int(max(r.ContentLength-n, 0)) + bytes.MinRead)
		_, err = body.ReadFrom(in)
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, tooLarge()
	case err != nil:
		// The code is not invalid, because a pause of this node also ends up here.
		return nil, service.Refusal(api.CodeUnavailable, "the body did not arrive whole within %v; nothing was done, so send it again", readTimeout)
	}
	return toUTF8(body.Bytes())
}

func toUTF8(body []byte) ([]byte, *api.Error) {
	order := unicode.LittleEndian
	if bytes.HasPrefix(body, []byte{0xfe, 0xff}) {
		order = unicode.BigEndian
	} else if !bytes.HasPrefix(body, []byte{0xff, 0xfe}) {
		return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
	}
	// The decoder never fails, but puts U+FFFD for what it cannot read. That
	// would turn a bad name into another lock's.
	utf16 := unicode.UTF16(order, unicode.ExpectBOM)
	text, _ := utf16.NewDecoder().Bytes(body)
	if again, _ := utf16.NewEncoder().Bytes(text); len(body) > 2 && !bytes.Equal(again, body) {
		return nil, service.Refusal(api.CodeInvalid, "the body begins as UTF-16, but has a lone surrogate or half a character: send it as UTF-8")
	}
	return text, nil
}

func tooLarge() *api.Error {
	return service.Refusal(api.CodeTooLarge, "the body must be at most %d bytes (1 MiB)", api.MaxBodyBytes)
}
