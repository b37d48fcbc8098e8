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
	"net"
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
	roster front.Roster
}

// loopState is the working memory that all connections of one loop share.
type loopState struct {
	worker     *broker.Worker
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
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Server{opts: opts, loops: make([]loopState, opts.Engine.Loops())}
	for i := range s.loops {
		s.loops[i].worker = opts.Broker.NewWorker()
	}
	return s
}

// Accept is the function to give a netio listener.
func (s *Server) Accept(conn *netio.Conn) netio.Handler { return s.accept(conn) }

func (s *Server) accept(conn *netio.Conn) *connection {
	peer, _ := conn.RemoteAddr().(*net.TCPAddr)
	c := &connection{
		server: s, net: conn, loop: &s.loops[conn.Loop().Index()], protocol: "STOMP", local: peer != nil && peer.IP.IsLoopback(),
		version: V12, splitter: Splitter{MaxHead: loginFrameMax, MaxBody: loginFrameMax},
	}
	c.gate.Open(conn, &s.roster, c)
	c.answers.Open(s.opts.Broker, conn.Loop(), c.sendAnswer)
	conn.SetAlarm(conn.Loop().Now().Add(s.opts.HandshakeTimeout))
	return c
}

// Close must follow the stop of the engine.
func (s *Server) Close() { s.roster.Close() }
