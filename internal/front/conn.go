package front

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/netio"
)

// Protocol is a front end's own part of a connection.
type Protocol interface {
	// Parse handles the frames of one read for as long as Conn.Reading is true.
	// It borrows data, and its results are those of netio.Handler.Receive.
	Parse(data []byte) (used, need int)
	// BatchDone follows each commit. An error means that nothing was stored, which the batch's Confirms are told too.
	BatchDone(err error)
	// SendHeartbeat writes whatever tells the client that we are alive.
	SendHeartbeat()
	// CloseWith tells the client why we end the connection, as far as the protocol can, and ends it.
	// The reason is ErrShutdown, ErrHandshakeTimeout, ErrTakenOver or another *amqperr.Error.
	CloseWith(reason error)
	// Release closes the sessions. It is called once for each Connect that succeeded, before the Client is closed.
	Release()
}

// Reasons for Protocol.CloseWith.
var (
	ErrShutdown         = amqperr.Errorf(frame.ConnectionForced, "broker forced connection closure with reason 'shutdown'")
	ErrHandshakeTimeout = errors.New("the handshake was not finished in time")
	ErrTakenOver        = errors.New("another connection has taken over the client's id")
)

type phase uint8

const (
	handshaking phase = iota // until Register, and again after Logout
	running
	ending // it is done with the broker, but the protocol may have last words to exchange
	closed
)

// Conn is one client's connection. It must not be copied after Open.
type Conn struct {
	Net    *netio.Conn
	Broker *broker.Broker
	// Worker is the loop's. It has the loop's time whenever the Conn calls the front end.
	Worker *broker.Worker
	// Client is set from Connect until the connection is released.
	Client *broker.Client
	// Loopback says that the client is on this machine. A front end that knows better clears it before the login.
	Loopback bool
	// Admit, if set, stands in for the login of a connection from inside the process.
	Admit Admit

	server   *Server
	protocol Protocol
	phase    phase
	web      *webFrames // nil unless it is a WebSocket

	principal   auth.Principal
	cancelLogin context.CancelFunc
	claim       *claim
	registered  bool

	holds, jobs int
	command     *command // a suspendable one, until it has returned

	uncommitted bool           // the batch needs a commit even if the Worker is idle
	storing     bool           // the last batch went to the durable log
	blockedBy   *broker.Alarms // while a resource alarm holds the input
	syncs       syncs

	stalled []*Dispatcher // whose deliveries wait for the socket, in the order of their turns
	watched []*Dispatcher // with a consumer timeout running

	heartbeat Heartbeat
	deadline  time.Time // of the handshake, the credentials or the last words, as the phase says
}

// Open starts a connection, which has a limited time to reach Register. The result is for the netio listener.
func (c *Conn) Open(s *Server, net *netio.Conn, protocol Protocol, handshakeTimeout time.Duration) netio.Handler {
	c.Net, c.server, c.protocol = net, s, protocol
	c.Broker, c.Worker = s.opts.Broker, s.workers[net.Loop().Index()]
	c.Loopback = auth.IsLoopback(net.RemoteAddr())
	c.SetDeadline(handshakeTimeout)
	s.add(c)
	return (*handler)(c)
}

// Running reports whether the client has been registered, and has not ended or logged out since.
func (c *Conn) Running() bool { return c.phase == running }

// Ended reports whether End, Close or Abort has been called, or the socket has closed.
func (c *Conn) Ended() bool { return c.phase >= ending }

// Reading reports whether Parse may take another frame. It is false under a Hold, after Close, and while
// too much output is waiting, since one read of small requests could otherwise ask for gigabytes.
func (c *Conn) Reading() bool { return c.Net.Reading() }

// Now returns the time at which the loop's turn began.
func (c *Conn) Now() time.Time { return c.Net.Loop().Now() }

// Write queues a copy of some bytes.
func (c *Conn) Write(b []byte) { c.Net.Commit(append(c.Net.Buffer(), b...)) }

// Send queues one frame of a protocol that may run over WebSocket, where each is a message. out is Net.Buffer with the frame appended.
func (c *Conn) Send(out []byte) { c.SendDelivery(out, nil, "") }

// SendDelivery is Send for a frame that goes on with the body of d, if there is one, and then with some ASCII text.
func (c *Conn) SendDelivery(out []byte, d *broker.Delivery, tail string) {
	var body []byte
	if d != nil {
		body = d.Body
	}
	if c.web != nil {
		out = c.web.wrap(out, body, tail)
	}
	if len(body) <= LendAbove {
		out = append(out, body...)
	} else {
		c.Net.Commit(out)
		c.Net.Lend(body, d.Keep())
		out = c.Net.Buffer()
	}
	c.Net.Commit(append(out, tail...))
}

func (c *Conn) setWorkerTime() { c.Worker.SetTime(clock.At(c.Now())) }

// post runs a step of the connection on its loop. Any goroutine may call it.
func (c *Conn) post(step func()) {
	c.Net.Loop().Post(netio.TaskFunc(func() {
		c.setWorkerTime()
		step()
	}))
}

// End commits the batch and releases what the connection holds in the broker: now, or
// once its awaited jobs are over. The socket stays open for last words. It may be called again.
func (c *Conn) End() {
	if c.phase < ending {
		c.phase = ending
		c.deadline = time.Time{}
		c.setTimer()
	}
	c.Commit()
	if c.cancelLogin != nil {
		c.cancelLogin()
	}
	c.stopWatchingAlarms()
	if c.jobs == 0 {
		c.release()
		c.server.remove(c)
	}
}

// Close closes the socket after the output so far. End follows by itself.
func (c *Conn) Close() {
	c.phase = closed
	c.Net.Close()
}

// Abort is Close without the output that is still waiting.
func (c *Conn) Abort() {
	c.phase = closed
	c.Net.Abort()
}

// LogClose says why the connection is being closed. The cause of a refusal goes only here, and never to the client.
func (c *Conn) LogClose(err error) {
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok && refusal.Cause != nil {
		err = fmt.Errorf("%w: %w", err, refusal.Cause)
	}
	opts := &c.server.opts
	opts.Logger.Warn("closing "+opts.Noun, "peer", c.Net.RemoteAddr(), "user", c.User(), "error", err.Error())
}

// handler is a Conn as netio sees it.
type handler Conn

func (h *handler) Receive(data []byte) (used, need int) {
	c := (*Conn)(h)
	if c.awaitDisk() {
		return 0, 0
	}
	c.setWorkerTime()
	c.Worker.Lend(data)
	defer c.Worker.Lend(nil)
	defer c.Commit() // also after a panic, for the Worker goes on to serve others
	return c.protocol.Parse(data)
}

func (h *handler) Drained() { (*Conn)(h).resumeStalled() }

func (h *handler) OnTimer() { (*Conn)(h).onTimer() }

func (h *handler) Shutdown() {
	c := (*Conn)(h)
	c.setWorkerTime()
	c.protocol.CloseWith(ErrShutdown)
}

func (h *handler) Closed(err error) {
	c := (*Conn)(h)
	if errors.Is(err, io.EOF) {
		err = c.server.opts.UncleanClose
	}
	if c.phase == running && err != nil {
		c.LogClose(err)
	}
	c.phase = closed
	c.End()
}
