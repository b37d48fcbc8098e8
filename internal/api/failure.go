package api

import (
	"errors"
	"net/http"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// failure is an error as it is sent.
type failure struct {
	status       int
	kind, reason string
}

func (f *failure) Error() string { return f.reason }

func (f *failure) write(w http.ResponseWriter) {
	e := newEncoder(w, f.status, nil)
	e.object(func() {
		e.text("error", f.kind)
		e.text("reason", f.reason)
	})
	e.finish()
}

// classify gives an error RabbitMQ's status code, which for a missing right is 401 and not 403.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if denied, ok := errors.AsType[admin.Denied](err); ok {
		return &failure{http.StatusUnauthorized, "not_authorised", string(denied)}
	}
	switch {
	case errors.Is(err, admin.ErrLogin):
		return &failure{http.StatusUnauthorized, "not_authorized", "Login failed"}
	case errors.Is(err, admin.ErrNotFound):
		return &failure{http.StatusNotFound, "Object Not Found", "Not Found"}
	case errors.Is(err, admin.ErrExists), errors.Is(err, admin.ErrAbsent):
		return &failure{http.StatusPreconditionFailed, "precondition_failed", err.Error()}
	}
	refusal, ok := errors.AsType[*amqperr.Error](err)
	if !ok {
		return &failure{http.StatusInternalServerError, "internal_server_error", "see the broker's log"}
	}
	switch refusal.Code {
	case frame.NotFound:
		return &failure{http.StatusNotFound, "not_found", refusal.Text}
	case frame.AccessRefused:
		return &failure{http.StatusUnauthorized, "not_authorised", refusal.Error()}
	case frame.ResourceError:
		return &failure{http.StatusServiceUnavailable, "service_unavailable", refusal.Text}
	case frame.InternalError:
		return &failure{http.StatusInternalServerError, "internal_server_error", refusal.Text}
	}
	return &failure{http.StatusBadRequest, "bad_request", refusal.Text}
}

func (c *call) fail(err error) {
	f := classify(err)
	if f.status == http.StatusInternalServerError {
		// Not the path, which may hold a password.
		c.handler.log.Error("an HTTP request failed", "method", c.r.Method, "error", err, "cause", errors.Unwrap(err))
	}
	if f.status == http.StatusUnauthorized && !c.fromConsole() {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
	}
	f.write(c.w)
}
