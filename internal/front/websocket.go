package front

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/coder/websocket"

	"github.com/leveretmq/leveret/internal/proxied"
	"github.com/leveretmq/leveret/netio"
)

// WebSocket describes a protocol's use of WebSocket.
type WebSocket struct {
	Engine       *netio.Engine
	Subprotocols []string
	// Origins are patterns, as for path.Match, of the other sites whose pages may connect.
	Origins []string
	// Split returns the size of the message to send from the start of some output, or 0 if it is not whole yet.
	Split func(output []byte) (size int, text bool, err error)
	// Accept opens the front end's connection, as for a listener.
	Accept func(*netio.Conn) netio.Handler
}

// Upgrade turns a request into a connection. It refuses a page from another site, unless Origins has that.
func (o WebSocket) Upgrade(w http.ResponseWriter, r *http.Request) {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: o.Subprotocols, OriginPatterns: o.Origins})
	if err != nil {
		return // Accept has answered
	}
	ctx, cancel := context.WithCancel(context.Background())
	stream := &socket{Conn: websocket.NetConn(ctx, ws, websocket.MessageText), ws: ws, ctx: ctx, cancel: cancel, secure: r.TLS, split: o.Split}
	_ = o.Engine.Adopt(stream, func(conn *netio.Conn) netio.Handler { // on failure it closes the socket, which is all there is to do
		h := o.Accept(conn).(*handler)
		h.Loopback = h.Loopback && !proxied.Request(r) && namesLoopback(r.Host)
		return h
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
// its addresses, it takes text and binary alike, and writes the messages that split finds.
type socket struct {
	net.Conn
	ws     *websocket.Conn
	ctx    context.Context
	cancel context.CancelFunc
	secure *tls.ConnectionState

	incoming io.Reader
	outgoing []byte // the start of a message
	split    func([]byte) (size int, text bool, err error)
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

// writeNext sends the message that starts data, if it is whole.
func (s *socket) writeNext(data []byte) (int, error) {
	size, text, err := s.split(data)
	if size == 0 {
		return 0, err
	}
	kind := websocket.MessageBinary
	if text {
		kind = websocket.MessageText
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
