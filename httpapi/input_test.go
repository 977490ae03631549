package httpapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/connlimit"
)

func TestBodyIsDecodedExactlyOrRefused(t *testing.T) {
	const refused = "refused"
	for body, want := range map[string]string{
		"{}":                       "{}",
		"\xef\xbb\xbf{}":           "{}",
		"\xff\xfe":                 "",
		"\xff\xfe{\x00}\x00":       "{}",
		"\xfe\xff\x00{\x00}":       "{}",
		"\xff\xfe\x3d\xd8\x12\xdd": "🔒",
		"\xff\xfe\xfd\xff":         "\uFFFD",
		"\xff\xfe\x3d\xd8z\x00":    refused,
		"\xfe\xff\xdd\x12\x00z":    refused,
		"\xff\xfe{\x00}":           refused,
	} {
		text, err := toUTF8([]byte(body))
		if err != nil {
			text = []byte(refused)
		}
		if string(text) != want {
			t.Errorf("%q: got %q, want %q", body, text, want)
		}
	}
}

func TestBodyInChunksIsNotIgnored(t *testing.T) {
	s := &Server{connections: connlimit.New(1)}
	for body, refused := range map[string]bool{`{"prefix":"a"}`: true, "": false} {
		// A reader of unknown length makes a request in chunks.
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/locks", io.MultiReader(strings.NewReader(body)))
		if err := s.fromQuery(&request{Request: r}, new(api.LocksRequest)); (err != nil) != refused {
			t.Errorf("%q: got %v", body, err)
		}
	}
}
