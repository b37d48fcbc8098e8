// Package console serves the web console: static files that use only the HTTP API.
//
// The source is in web, and `make console` builds it into bundle, which is committed.
//
// Invariants:
//   - No response depends on who asks, so the handler needs no login.
//   - Every response carries a policy that forbids inline code, markup made
//     from strings, framing, and anything from another origin.
package console

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the bundle
	"fmt"
	"net/http"
	"time"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

var (
	//go:embed bundle/index.html
	page []byte
	//go:embed bundle/console.js
	script []byte
	//go:embed bundle/console.css
	styles []byte
	//go:embed bundle/icon.svg
	icon []byte
)

// Handler serves the console at the root of a server whose API is under /api.
func Handler() http.Handler {
	mux := http.NewServeMux()
	index := file("text/html; charset=utf-8", page)
	mux.Handle("GET /{$}", index)
	mux.Handle("GET /index.html", index)
	mux.Handle("GET /console.js", file("text/javascript; charset=utf-8", script))
	mux.Handle("GET /console.css", file("text/css; charset=utf-8", styles))
	mux.Handle("GET /icon.svg", file("image/svg+xml", icon))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		mux.ServeHTTP(w, r)
	})
}

// file has browsers revalidate on each load, so that an upgraded broker never runs an old console.
func file(contentType string, content []byte) http.HandlerFunc {
	etag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", contentType)
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}
