// Package stomp is the STOMP 1.0 to 1.2 front end, over TCP and WebSocket, with
// RabbitMQ's destinations and headers. Messages are stored as AMQP's are.
//
// Invariants:
//   - A connection is touched only on its event loop.
//   - What one read has sent and acknowledged is committed as one batch,
//     before any other frame takes effect and before the read ends.
//   - Receipts and errors leave in the order of their frames, and a receipt only after the sync that covers it.
//   - Before login, anything but a good CONNECT ends the connection.
package stomp

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/netio"
)

// Options configure a Server.
type Options struct {
	Broker *broker.Broker
	Engine *netio.Engine
	// DefaultVHost is for a CONNECT with no host header. The default is "/".
	DefaultVHost string
	// DefaultUser and DefaultPassword stand in for what a CONNECT leaves out. Each is
	// guest by default, but there is no default user if the broker refuses anonymous clients.
	DefaultUser, DefaultPassword string
	// MaxMessageSize bounds a body. The default is the broker's.
	MaxMessageSize int
	// HandshakeTimeout bounds the time from connecting to CONNECT. The default is ten seconds.
	HandshakeTimeout time.Duration
	// Origins are patterns, as for path.Match, of the other sites whose pages may open a WebSocket.
	Origins []string
	Logger  *slog.Logger
}

// Server makes STOMP connections of a netio engine's.
type Server struct {
	opts   Options
	loops  []loopState
	shared *front.Server
}

// loopState is the working memory that all connections of one loop share.
type loopState struct {
	frame      Frame
	publishing message.Publishing
	delivered  frame.Properties
	headers    []byte
	properties []byte
	scratch    []byte
	_          [64]byte // keeps loops off each other's cache lines
}

// NewServer returns a Server.
func NewServer(opts Options) *Server {
	opts.DefaultVHost = cmp.Or(opts.DefaultVHost, "/")
	opts.MaxMessageSize = cmp.Or(opts.MaxMessageSize, broker.MaxMessageSize)
	opts.HandshakeTimeout = cmp.Or(opts.HandshakeTimeout, 10*time.Second)
	loops := opts.Engine.Loops()
	shared := front.NewServer(front.Options{Broker: opts.Broker, Loops: loops, Logger: opts.Logger, Noun: "a STOMP connection"})
	return &Server{opts: opts, loops: make([]loopState, loops), shared: shared}
}

// Accept is the function to give a netio listener.
func (s *Server) Accept(conn *netio.Conn) netio.Handler { return s.accept(conn, "STOMP") }

func (s *Server) accept(conn *netio.Conn, protocol string) netio.Handler {
	c := &connection{
		server: s, loop: &s.loops[conn.Loop().Index()], protocol: protocol,
		version: V12, splitter: Splitter{MaxHead: loginFrameMax, MaxBody: loginFrameMax},
	}
	c.replies.Open(&c.Conn, c.sendReply)
	c.dispatcher.Open(&c.Conn, c)
	return c.Open(s.shared, conn, c, s.opts.HandshakeTimeout)
}

// Close must follow the stop of the engine.
func (s *Server) Close() { s.shared.Close() }
