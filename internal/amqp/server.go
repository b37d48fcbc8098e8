// Package amqp is the AMQP 0-9-1 front end: bytes in, broker calls out.
//
// Invariants:
//   - A connection and its channels are touched only on their event loop.
//   - What one read has published and acknowledged is committed as one batch,
//     before any other method takes effect and before the read ends.
//   - A client's mistake ends only its own channel or connection.
package amqp

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/version"
	"github.com/leveretmq/leveret/netio"
)

// Options configure a Server. Zero values get RabbitMQ's defaults.
type Options struct {
	Broker *broker.Broker
	// Loops is how many the engine has that calls Accept.
	Loops int
	// ClusterName, if set, is asked again whenever the parameter that holds the name has changed.
	ClusterName func() string
	// What connection.tune proposes. A negative Heartbeat proposes none.
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  time.Duration
	// Mechanisms are the SASL mechanisms to offer, of ANONYMOUS, PLAIN, AMQPLAIN and
	// EXTERNAL. Nil is all. EXTERNAL is offered only to a client with a verified certificate.
	Mechanisms []string
	// AllowsExternal, if set, is asked for each client with a certificate whether EXTERNAL is on offer now.
	AllowsExternal func() bool
	// LoginFromDN makes EXTERNAL take a certificate's distinguished name for the user, and not its common name.
	LoginFromDN bool
	// HandshakeTimeout bounds the time from connecting to connection.open.
	HandshakeTimeout time.Duration
	Logger           *slog.Logger
}

// Server makes AMQP connections of a netio engine's.
type Server struct {
	opts   Options
	offers atomic.Pointer[offers]
	loops  []loopState
	shared *front.Server
}

// loopState is the working memory that all connections of one loop share.
type loopState struct {
	publishing message.Publishing
	_          [64]byte // keeps loops off each other's cache lines
}

// NewServer returns a Server.
func NewServer(opts Options) *Server {
	opts.ChannelMax = cmp.Or(opts.ChannelMax, 2047)
	opts.FrameMax = cmp.Or(opts.FrameMax, 128<<10)
	opts.Heartbeat = min(max(cmp.Or(opts.Heartbeat, time.Minute), 0), math.MaxUint16*time.Second)
	if opts.Mechanisms == nil {
		opts.Mechanisms = auth.Mechanisms()
	}
	opts.HandshakeTimeout = cmp.Or(opts.HandshakeTimeout, 10*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &Server{opts: opts, loops: make([]loopState, opts.Loops), shared: front.NewServer(front.Options{
		Broker: opts.Broker, Loops: opts.Loops, Logger: opts.Logger,
		Noun: "a connection", UncleanClose: errors.New("the client closed the socket without connection.close"),
	})}
}

// serverProperties gives RabbitMQ's product and version, because clients choose their behaviour by them.
func serverProperties(clusterName string) frame.Table {
	var capabilities, properties frame.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = frame.AppendField(capabilities, name, frame.Bool(true))
	}
	properties = frame.AppendField(properties, "capabilities", frame.Nested(capabilities))
	for _, field := range [][2]string{
		{"cluster_name", clusterName},
		{"copyright", "Copyright (c) the Leveret authors"},
		{"information", "This is Leveret, which speaks as RabbitMQ does. It is not affiliated with RabbitMQ."},
		{"leveret_version", version.String()},
		{"platform", "Leveret on " + runtime.Version()},
		{"product", "RabbitMQ"},
		{"version", version.RabbitMQ},
	} {
		properties = frame.AppendField(properties, field[0], frame.String(field[1]))
	}
	return properties
}

// Accept is the function to give a netio listener.
func (s *Server) Accept(conn *netio.Conn) netio.Handler { return s.accept(conn, nil) }

// AcceptWith is Accept for a connection from inside the process, which needs no login.
func (s *Server) AcceptWith(admit front.Admit) func(*netio.Conn) netio.Handler {
	return func(conn *netio.Conn) netio.Handler { return s.accept(conn, admit) }
}

func (s *Server) accept(conn *netio.Conn, admit front.Admit) netio.Handler {
	c := &connection{server: s, loop: &s.loops[conn.Loop().Index()], frameMax: handshakeFrameMax}
	c.Admit = admit
	return c.Open(s.shared, conn, c, s.opts.HandshakeTimeout)
}

// Close must follow the stop of the engine.
func (s *Server) Close() { s.shared.Close() }
