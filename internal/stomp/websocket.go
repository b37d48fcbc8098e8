package stomp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/leveretmq/leveret/internal/proxied"
	"github.com/leveretmq/leveret/netio"
)

// ServeHTTP upgrades a request to STOMP over WebSocket. It refuses a page from another site, unless Origins has that.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, OriginPatterns: s.opts.Origins,
	})
	if err != nil {
		return // Accept has answered
	}
	ctx, cancel := context.WithCancel(context.Background())
	stream := &socket{
		Conn: websocket.NetConn(ctx, ws, websocket.MessageText), ws: ws, ctx: ctx, cancel: cancel, secure: r.TLS,
		splitter: Splitter{MaxHead: math.MaxInt32, MaxBody: math.MaxInt32},
	}
	_ = s.opts.Engine.Adopt(stream, func(conn *netio.Conn) netio.Handler { // on failure it closes the socket, which is all there is to do
		c := s.accept(conn)
		c.protocol, c.local = "Web STOMP", c.local && !proxied.Request(r) && namesLoopback(r.Host)
		return c
	})
}

// namesLoopback tells a local page from one whose site has pointed its own name
// at this machine, or which has come through a local proxy. Both pass the check of Origin.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}

// socket is a WebSocket as a stream. Unlike the library's own, which gives it
// its addresses, it takes text and binary alike, and writes one message for each frame.
type socket struct {
	net.Conn
	ws     *websocket.Conn
	ctx    context.Context
	cancel context.CancelFunc
	secure *tls.ConnectionState

	incoming io.Reader
	outgoing []byte // the start of a frame
	splitter Splitter
}

func (s *socket) Read(b []byte) (n int, err error) {
	for n == 0 && err == nil {
		if s.incoming == nil {
			_, s.incoming, err = s.ws.Reader(s.ctx)
			if err != nil {
				return 0, err
			}
		}
		n, err = s.incoming.Read(b)
		if errors.Is(err, io.EOF) {
			s.incoming, err = nil, nil
		}
	}
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	rest := b
	if len(s.outgoing) > 0 {
		s.outgoing = append(s.outgoing, b...)
		rest = s.outgoing
	}
	for len(rest) > 0 {
		size, err := s.writeNext(rest)
		if err != nil {
			return 0, err
		}
		if size == 0 {
			break
		}
		rest, s.outgoing = rest[size:], nil
	}
	if s.outgoing == nil {
		s.outgoing = append(s.outgoing, rest...)
	}
	return len(b), nil
}

// writeNext sends the frame or the heart-beat that starts data, if it is whole.
func (s *socket) writeNext(data []byte) (size int, err error) {
	size = min(LineBreaks(data), 1)
	if size == 0 {
		_, size, _, err = s.splitter.Next(data)
		if size == 0 {
			return 0, err
		}
		size += min(LineBreaks(data[size:]), 1)
	}
	kind := websocket.MessageText
	if !utf8.Valid(data[:size]) { // as text, a browser would close the connection over it
		kind = websocket.MessageBinary
	}
	return size, s.ws.Write(s.ctx, kind, data[:size])
}

// CloseWrite follows the last frame, and says goodbye.
func (s *socket) CloseWrite() error { return s.ws.Close(websocket.StatusNormalClosure, "") }

func (s *socket) Close() error {
	s.cancel()
	return s.ws.CloseNow()
}

// ConnectionState is what Adopt asks for.
func (s *socket) ConnectionState() (state tls.ConnectionState) {
	if s.secure != nil {
		return *s.secure
	}
	return state
}
