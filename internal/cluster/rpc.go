package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/wire"
)

// The routes between nodes. Each takes a POST of a message, and answers with a message or with an error as text.
const (
	routeNodeInfo     = "/cluster/info"
	routeAdmit        = "/cluster/admit"
	routeUpdateMember = "/cluster/member"
)

const maxMessage = 1 << 20

// guestRoutes are for any node that knows the cookie.
func (c *Cluster) guestRoutes() http.Handler {
	routes := http.NewServeMux()
	handle(routes, routeNodeInfo, c.serveNodeInfo)
	handle(routes, routeAdmit, c.admit)
	return routes
}

func (m *membership) memberRoutes() http.Handler {
	routes := http.NewServeMux()
	handle(routes, routeUpdateMember, m.updateMember)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/cluster/") {
			routes.ServeHTTP(w, r)
		} else { // not through the mux, which would tidy the slashes in names
			m.cluster.opts.Handler.ServeHTTP(w, r)
		}
	})
}

func handle[In, Out any, P record[In], Q record[Out]](routes *http.ServeMux, route string, serve func(context.Context, In) (Out, error)) {
	routes.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
		var out Out
		in, err := readMessage[In, P](r.Body)
		if err == nil {
			out, err = serve(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			_, _ = w.Write(wire.Encode(nil, Q(&out))) // fails only if the caller has gone
		}
	})
}

func call[Out any, P record[Out]](ctx context.Context, transport http.RoundTripper, host, route string, in wire.Record) (out Out, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+host+route, bytes.NewReader(wire.Encode(nil, in)))
	if err != nil {
		return out, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return out, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
		return out, cmp.Or(err, errors.New(strings.TrimSpace(string(text))))
	}
	return readMessage[Out, P](response.Body)
}

func readMessage[M any, P record[M]](from io.Reader) (message M, _ error) {
	body, err := io.ReadAll(io.LimitReader(from, maxMessage+1))
	if err != nil {
		return message, err
	}
	if len(body) > maxMessage {
		return message, errors.New("the message is too large")
	}
	err = wire.Decode(body, P(&message).Fields)
	return message, err
}

func nodeHost(node uint32) string { return strconv.FormatUint(uint64(node), 10) }

// RoundTrip has another member's Options.Handler answer a request, whose URL's host it replaces.
func (c *Cluster) RoundTrip(node uint32, request *http.Request) (*http.Response, error) {
	m := c.member.Load()
	if m == nil {
		return nil, errNotClustered
	}
	request.URL.Scheme, request.URL.Host = "http", nodeHost(node)
	response, err := m.peers.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", c.NameOf(node), err)
	}
	return response, nil
}
