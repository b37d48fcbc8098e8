package mesh

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
)

// ServeHTTP answers the requests on one connection, until that ends.
func ServeHTTP(c net.Conn, handler http.Handler) {
	l := &singleConnListener{conn: c, ended: make(chan struct{})}
	server := http.Server{Handler: handler, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(l.ended)
		}
	}}
	_ = server.Serve(l) // it ends with the connection
}

type singleConnListener struct {
	conn  net.Conn
	once  sync.Once
	ended chan struct{}
}

func (l *singleConnListener) Accept() (c net.Conn, err error) {
	l.once.Do(func() { c = l.conn })
	if c != nil {
		return c, nil
	}
	<-l.ended
	return nil, net.ErrClosed
}

func (l *singleConnListener) Close() error   { return nil }
func (l *singleConnListener) Addr() net.Addr { return l.conn.LocalAddr() }

// Transport carries each request to the Guest handler at its URL's host and port.
func (p *Port) Transport() *http.Transport {
	return &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return p.DialGuest(ctx, address) },
		DisableKeepAlives: true, DisableCompression: true,
	}
}

// Transport carries each request to the HTTP handler of the node whose number is its URL's host.
func (m *Mesh) Transport() *http.Transport {
	return &http.Transport{DisableCompression: true, DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		var node uint32
		if _, err := fmt.Sscanf(address, "%d:", &node); err != nil {
			return nil, err
		}
		return m.Dial(node, HTTP)
	}}
}
