package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// The routes between nodes. Each takes a POST of JSON, and answers with JSON or with an error as text.
const (
	routeCard   = "/cluster/card"
	routeAdmit  = "/cluster/admit"
	routeRecord = "/cluster/record"
)

const maxMessage = 1 << 20

// guestRoutes are for any node that knows the cookie.
func (c *Cluster) guestRoutes() http.Handler {
	routes := http.NewServeMux()
	handle(routes, routeCard, c.card)
	handle(routes, routeAdmit, c.admit)
	return routes
}

func (m *membership) memberRoutes() http.Handler {
	routes := http.NewServeMux()
	handle(routes, routeRecord, m.record)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/cluster/") {
			routes.ServeHTTP(w, r)
		} else { // not through the mux, which would tidy the slashes in names
			m.cluster.opts.Handler.ServeHTTP(w, r)
		}
	})
}

func handle[In, Out any](routes *http.ServeMux, route string, serve func(context.Context, In) (Out, error)) {
	routes.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
		var (
			in  In
			out Out
		)
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessage)).Decode(&in)
		if err == nil {
			out, err = serve(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			_ = json.NewEncoder(w).Encode(out) // fails only if the caller has gone
		}
	})
}

func call[Out any](ctx context.Context, way http.RoundTripper, host, route string, in any) (out Out, err error) {
	body, _ := json.Marshal(in) // our messages are plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+host+route, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	response, err := way.RoundTrip(request)
	if err != nil {
		return out, err
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(io.LimitReader(response.Body, maxMessage)); err != nil {
		return out, err
	}
	if response.StatusCode != http.StatusOK {
		return out, errors.New(strings.TrimSpace(string(body)))
	}
	err = json.Unmarshal(body, &out)
	return out, err
}

func nodeHost(node uint32) string { return strconv.FormatUint(uint64(node), 10) }

// RoundTrip has another member's Options.Handler answer a request, whose URL's host it replaces.
func (c *Cluster) RoundTrip(node uint32, request *http.Request) (*http.Response, error) {
	m := c.member.Load()
	if m == nil {
		return nil, errLone
	}
	request.URL.Scheme, request.URL.Host = "http", nodeHost(node)
	response, err := m.peers.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", c.NameOf(node), err)
	}
	return response, nil
}
