// Package openwire is the front end for ActiveMQ's JMS clients: bytes in, broker calls out.
//
// Invariants:
//   - A connection and its consumers are touched only on their event loop, or by a job that it awaits.
//   - What one read has sent and acknowledged is committed as one batch, before any other command takes effect.
//   - A message is stored with AMQP properties. What only JMS needs is in its annotations.
//   - An exception that goes out has a class from a fixed list, for old clients construct any class that is named.
package openwire

import (
	"cmp"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/netio"
)

// Limits on what a client may send.
const (
	// loginFrameSize bounds what a client can make us buffer before its login.
	loginFrameSize = 32 << 10
	// envelopeRoom is what a frame may hold beyond the largest body.
	envelopeRoom = 1 << 20
	// maxObjects bounds each of a connection's consumers, producers, transactions and temporary destinations.
	maxObjects = 16 << 10

	negotiationTimeout = 10 * time.Second
	// loginTimeout is long because a client connects at once, and logs in only when the program first uses it.
	loginTimeout = 10 * time.Minute
	// goodbyeTimeout is how long a client has to close its socket after ShutdownInfo. If we close first, it logs a failure and may reconnect.
	goodbyeTimeout = time.Second
	// maxInactivity is the longest silence that we offer to bear.
	maxInactivity = 30 * time.Second
)

// Options configure a Server.
type Options struct {
	Broker *broker.Broker
	// Loops is how many the engine has that calls Accept.
	Loops int
	// Name is the broker's name, as clients see it.
	Name string
	// VHost is where every client works, for OpenWire cannot name one. The default is "/".
	VHost string
	// MaxMessageSize bounds a body, also once it is inflated. The default is the broker's.
	MaxMessageSize int
	Logger         *slog.Logger
}

// Server makes OpenWire connections of a netio engine's.
type Server struct {
	opts Options
	// greeting is our WireFormatInfo.
	greeting []byte
	// id differs from run to run. It is part of the ids that we give to messages.
	id     string
	loops  []loopState
	shared *front.Server

	temporaries temporaries
	advised     atomic.Int64 // numbers the advisory messages
}

// loopState is the working memory that all connections of one loop share.
type loopState struct {
	sender
	codec    codec.Codec
	ack      codec.MessageAck
	response codec.Response
	outbound outbound
	places   []int       // in a window, of an acknowledgement's messages
	touched  []*consumer // whose windows have changed in this batch
	_        [64]byte    // keeps loops off each other's cache lines
}

// NewServer returns a Server.
func NewServer(opts Options) *Server {
	opts.VHost = cmp.Or(opts.VHost, "/")
	opts.MaxMessageSize = cmp.Or(opts.MaxMessageSize, broker.MaxMessageSize)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Server{opts: opts, id: broker.UniqueName("ID:leveret-"), loops: make([]loopState, opts.Loops)}
	s.shared = front.NewServer(front.Options{
		Broker: opts.Broker, Loops: opts.Loops, Logger: opts.Logger,
		Noun: "an OpenWire connection", UncleanClose: errors.New("the client closed the socket without closing its connection"),
	})
	for i := range s.loops {
		s.loops[i].outbound.maxBody = opts.MaxMessageSize
	}
	s.greeting = s.wireFormat()
	return s
}

// wireFormat encodes our WireFormatInfo. An option is on only if both sides offer it,
// so leaving out tight encoding, the cache and stack traces declines them.
// The cache is unsafe: a send that fails in the client takes a slot unknown to us, and so can send the next message to the wrong queue.
func (s *Server) wireFormat() []byte {
	offer := codec.Map(nil).
		With([]byte(noDelayOption), codec.Bool(true)).
		With([]byte(inactivityOption), codec.Long(maxInactivity.Milliseconds())).
		With([]byte(initialDelayOption), codec.Long(negotiationTimeout.Milliseconds())).
		With([]byte("MaxFrameSize"), codec.Long(int64(s.maxFrameSize())))
	return new(codec.Codec).Append(nil, codec.Header{Type: codec.TypeWireFormatInfo},
		&codec.WireFormatInfo{Version: codec.Version, Options: offer})
}

func (s *Server) maxFrameSize() int { return s.opts.MaxMessageSize + envelopeRoom }

// Accept is the function to give a netio listener.
func (s *Server) Accept(conn *netio.Conn) netio.Handler {
	c := &connection{server: s, loop: &s.loops[conn.Loop().Index()], opened: conn.Loop().Now()}
	handler := c.Open(s.shared, conn, c, negotiationTimeout)
	c.replies.Open(&c.Conn, c.sendReply)
	c.advisories.open(c)
	c.Write(s.greeting)
	return handler
}

// Close must follow the stop of the engine.
func (s *Server) Close() { s.shared.Close() }
