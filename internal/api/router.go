package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/internal/admin"
)

// route is one operation. http.ServeMux cannot serve these paths: it takes the
// vhost %2F for a trailing slash, and redirects the empty name of the default exchange.
type route struct {
	method   string
	segments []string
	handle   func(*call) error
	// public routes need no login, and get no actor.
	public bool
}

func newRoute(pattern string, handle func(*call) error) route {
	method, path, _ := strings.Cut(pattern, " /")
	return route{method: method, segments: strings.Split(path, "/"), handle: handle}
}

func publicRoute(pattern string, handle func(*call) error) route {
	r := newRoute(pattern, handle)
	r.public = true
	return r
}

func isWildcard(segment string) bool { return segment[0] == '{' }

// matches lets no name be empty but an exchange's, since to admin an empty vhost means all.
func (r *route) matches(path []string) bool {
	if len(path) != len(r.segments) {
		return false
	}
	for i, segment := range r.segments {
		if segment != path[i] && (!isWildcard(segment) || path[i] == "" && segment != "{exchange}") {
			return false
		}
	}
	return true
}

// find returns the first route that matches the request, and sets the request's path values.
func (c *call) find() (*route, error) {
	path := strings.Split(strings.TrimSuffix(strings.TrimPrefix(rawPath(c.r.URL), "/"), "/"), "/")
	for i, segment := range path {
		path[i], _ = url.PathUnescape(segment) // the server has refused a path that does not decode
	}
	method := c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	var allowed []string
	for i := range c.handler.routes {
		r := &c.handler.routes[i]
		if !r.matches(path) {
			continue
		}
		if r.method != method {
			allowed = append(allowed, r.method)
			continue
		}
		for i, segment := range r.segments {
			if isWildcard(segment) {
				c.r.SetPathValue(segment[1:len(segment)-1], path[i])
			}
		}
		return r, nil
	}
	if allowed == nil {
		return nil, admin.ErrNotFound
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, &failure{http.StatusMethodNotAllowed, "method_not_allowed", "this path takes " + strings.Join(allowed, ", ")}
}

// rawPath is the path as it was sent. EscapedPath would turn %2F into a slash if some other byte had not been escaped.
func rawPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}
