// Package api serves RabbitMQ's management HTTP API, and Prometheus metrics, from package admin.
//
// Invariants:
//   - It decides nothing about access: it finds out who asks, and admin does the rest.
//   - A route needs a login unless its entry says otherwise.
//   - A handler checks all of its input before it changes anything or writes a byte.
package api

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"

	"github.com/leveretmq/leveret/internal/admin"
)

// Route is an operation that another package adds, for administrators only.
type Route struct {
	// Path may have segments such as {name}, which the handler reads with PathValue.
	Method, Path string
	Handler      http.Handler
}

// Options configure a Handler.
type Options struct {
	Admin  *admin.Service
	Logger *slog.Logger
	// Console, if set, serves every path outside the API, the metrics and Public.
	Console http.Handler
	// Public are handlers by exact path, which see to their own logins.
	Public map[string]http.Handler
	Routes []Route
}

// Handler serves the API to callers who log in.
type Handler struct {
	opts        Options
	log         *slog.Logger
	routes      []route
	sessions    sessions
	crossOrigin http.CrossOriginProtection
}

// New returns a Handler.
func New(opts Options) *Handler {
	h := &Handler{opts: opts, log: cmp.Or(opts.Logger, slog.Default()), routes: builtInRoutes()}
	for _, extra := range opts.Routes {
		h.routes = append(h.routes, newRoute(extra.Method+" "+extra.Path, func(c *call) error {
			if err := c.actor.Require(admin.Administrator); err != nil {
				return err
			}
			extra.Handler.ServeHTTP(c.w, c.r)
			return nil
		}))
	}
	return h
}

// Operations lists the routes, each as its method and path.
func (h *Handler) Operations() []string {
	names := make([]string, len(h.routes))
	for i, r := range h.routes {
		names[i] = r.method + " /" + strings.Join(r.segments, "/")
	}
	return names
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if public := h.opts.Public[r.URL.Path]; public != nil {
		public.ServeHTTP(w, r)
	} else if first != "api" && first != "metrics" && h.opts.Console != nil {
		h.opts.Console.ServeHTTP(deadlineWriter{w}, r)
	} else {
		h.serve(w, r, nil)
	}
}

// Local returns the API with no login: every caller is the operator. Serve it only where nobody else can connect.
func (h *Handler) Local() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.opts.Admin.Operator()) })
}

// Metrics returns the metrics alone, with no login, for a port of their own.
func (h *Handler) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := strings.TrimSuffix(r.URL.Path, "/"); path == metricsPath || path == perObjectPath {
			h.serve(w, r, h.opts.Admin.Operator())
		} else {
			http.NotFound(w, r)
		}
	})
}

// serve logs the caller in unless actor is set.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request, actor *admin.Actor) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	c := &call{handler: h, w: deadlineWriter{w}, r: r, actor: actor}
	if err := c.run(); err != nil {
		c.fail(err)
	}
}
