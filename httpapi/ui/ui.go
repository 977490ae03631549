// Package ui serves the dashboard: static files that are embedded as they were
// written, and that read the cluster through its public routes alone.
package ui

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed static
var files embed.FS

// policy lets the page load its own files and call its own node, and nothing
// else. Trusted Types with no policy make the browser refuse every way of
// turning a string into markup, so a lock's name or label can only be text.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the dashboard for paths under /ui/. It needs no API key: the
// files hold no data, and the page asks for a key when the API does.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		// An upgraded node must not be read by the scripts of the old one.
		h.Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, files, path.Join("static", strings.TrimPrefix(r.URL.Path, "/ui")))
	})
}
