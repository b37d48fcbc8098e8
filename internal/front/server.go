// Package front is what every protocol's front end shares between netio and the broker.
//
// A front end embeds a Conn in its connection type, and implements Protocol: it parses and handles
// frames, writes a heartbeat and words a close. The Conn does the rest:
//
//	conn.go      the phases of a connection, reading, and closing
//	login.go     logging in, entering a vhost and being listed
//	takeover.go  one connection for each client id
//	batch.go     committing what a read has published, large messages, and waiting for a slow disk
//	alarm.go     holding publishers while memory or disk is short
//	confirms.go  answering publishes in order once they are durable, with syncs.go and replies.go
//	dispatch.go  deliveries, turns among consumers, and consumer timeouts
//	timer.go     heartbeats and deadlines
//	jobs.go      work that blocks, which runs off the loop
//	suspend.go   commands that wait for other nodes
//	websocket.go a WebSocket as the connection's socket, with websocket_frames.go
//
// Invariants:
//   - A Conn is used only on its event loop, and calls back only there.
//   - A loop's connections share one broker.Worker, so a batch is committed before the loop serves another connection.
//   - Whatever one connection waits for holds up no other.
//   - What a connection holds in the broker is not released while a job of its own may be using it.
package front

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
)

// Options configure a Server.
type Options struct {
	Broker *broker.Broker
	// Loops is how many the engine has.
	Loops  int
	Logger *slog.Logger
	// Noun is what the log calls a connection, such as "a STOMP connection".
	Noun string
	// UncleanClose is logged when a client closes its socket with no goodbye. Leave it nil if the protocol allows that.
	UncleanClose error
}

// Server is what the connections of one protocol share.
type Server struct {
	opts    Options
	workers []*broker.Worker // by loop
	jobs    sync.WaitGroup

	mu     sync.Mutex
	conns  map[*Conn]struct{} // until they are released
	claims map[string]*claim  // by client id
}

// NewServer returns a Server.
func NewServer(opts Options) *Server {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Server{opts: opts, conns: map[*Conn]struct{}{}, claims: map[string]*claim{}}
	for range opts.Loops {
		s.workers = append(s.workers, opts.Broker.NewWorker())
	}
	return s
}

// Close must follow the stop of the engine. It releases the connections that were still waiting for a job.
func (s *Server) Close() {
	s.jobs.Wait()
	for c := range s.conns {
		c.abandonCommand()
		c.release()
	}
}

func (s *Server) add(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
}

func (s *Server) remove(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}
