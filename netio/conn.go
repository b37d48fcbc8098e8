package netio

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

// Handler is a protocol's side of one connection. Its methods are called on the
// connection's loop and must not block. A panic in one aborts the connection.
type Handler interface {
	// Receive borrows data until it returns. It reports the bytes used and, if it
	// stopped for lack of bytes, how many it needs (counted from the first unused
	// one) before another call is useful. Unused bytes are offered again.
	Receive(data []byte) (used, need int)
	// Drained says that output that had been Congested has fallen below the mark.
	Drained()
	// OnTimer says that the time given to SetTimer has come.
	OnTimer()
	// Shutdown says that the engine is stopping: send the protocol's close, and call Close.
	Shutdown()
	// Closed is the last call. err is nil if we closed the connection, and io.EOF
	// if the peer closed or reset it.
	Closed(err error)
}

// Stats counts a connection's traffic, as of the end of its last turn.
type Stats struct {
	RecvBytes, RecvCount uint64 // bytes read, and reads
	SendBytes, SendCount uint64 // bytes written, and writes
	SendPending          uint64 // bytes committed or lent, and not yet written
}

// Conn is one connection. Loop, RemoteAddr, LocalAddr, TLS and Stats may be
// called from any goroutine; the other methods only on its loop. After it has
// closed they do nothing.
type Conn struct {
	loop          *Loop
	local, remote net.Addr
	secure        *transport // nil without TLS
	framing       Framing
	handler       Handler // nil once Closed has been called

	fd       int  // -1 when there is none
	readable bool // the socket may have input
	hungUp   bool // a short read does not show that it has no more
	blocked  bool // it has no room for output

	in         input
	readLimit  int // zero until a large read has been timed
	holds      int
	backlogged bool  // held by us, for output above backlogCap
	resuming   bool  // a task to deliver buffered input is in the mailbox
	inputErr   error // why no more input will come

	out        output
	appending  bool    // it is writable, has a back buffer, and will be settled
	congested  bool    // Drained has yet to be called
	shareUntil instant // when it will have had its share of this turn, or zero
	overtime   bool    // it has used up that share
	timedAt    int     // the pending output when the clock was last read
	window     peerWindow
	outputErr  error // why no more output can go

	unsettled, postponed, unread bool // is in the loop's list of that name

	closed    bool  // the handler is done with it; output may still be draining
	closeErr  error // for Closed
	aborted   bool
	lingering bool
	writeShut bool
	destroyed bool
	progress  lingerProgress

	timers              connTimers
	lastRead, lastWrite time.Time
	feeder              *Conn // the last other connection whose input gave this one output

	recvBytes, recvCount, sendBytes, sendCount, sendPending atomic.Uint64
}

func newConn(socket net.Conn) *Conn {
	return &Conn{fd: -1, local: socket.LocalAddr(), remote: socket.RemoteAddr()}
}

func (c *Conn) open(accept func(*Conn) Handler) {
	c.loop.conns[c] = struct{}{}
	c.lastRead, c.lastWrite = c.loop.now, c.loop.now
	defer c.abortOnPanic()
	c.handler = accept(c)
	if c.handler == nil {
		c.Close()
	}
}

// Loop returns the loop that serves c.
func (c *Conn) Loop() *Loop { return c.loop }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// LocalAddr returns our address.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// TLS returns the result of the handshake, or nil without TLS.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.secure == nil {
		return nil
	}
	return new(c.secure.session.ConnectionState())
}

// Stats returns the traffic so far.
func (c *Conn) Stats() Stats {
	return Stats{
		RecvBytes: c.recvBytes.Load(), RecvCount: c.recvCount.Load(),
		SendBytes: c.sendBytes.Load(), SendCount: c.sendCount.Load(),
		SendPending: c.sendPending.Load(),
	}
}

// LastRead returns when bytes for the handler last arrived, or when reading began or began again.
func (c *Conn) LastRead() time.Time { return c.lastRead }

// LastWrite returns when the socket last took bytes, or when it was opened.
func (c *Conn) LastWrite() time.Time { return c.lastWrite }

// SetTimer has OnTimer called once, at most about 50 ms after at. It replaces the
// previous time; the zero time only cancels it. Waking an idle process costs far
// more than a timer does, so round times that need no precision to whole seconds.
func (c *Conn) SetTimer(at time.Time) {
	if c.closed || at.IsZero() {
		c.loop.timers.cancel(c, handlerTimer)
		return
	}
	c.loop.timers.setAfter(c, handlerTimer, at.Sub(c.loop.now))
}

func (c *Conn) timerExpired(kind timerKind) {
	switch {
	case kind == handlerTimer:
		c.call(Handler.OnTimer)
	case c.lingering:
		c.checkLinger()
	case !c.closed: // the grace period has run out
		c.abort(c.peerError())
	}
}

func (c *Conn) call(method func(Handler)) {
	defer c.abortOnPanic()
	method(c.handler)
}

func (c *Conn) abortOnPanic() {
	if value := recover(); value != nil {
		c.abort(fmt.Errorf("netio: panic in handler: %v", value))
		c.loop.reportPanic(value, "panic in a connection's handler", "peer", c.remote)
	}
}

func (c *Conn) settleLater() {
	if !c.unsettled {
		c.unsettled = true
		c.loop.unsettled.add(c)
	}
}

// settle makes the socket agree with what happened during the turn. Conn's
// methods only record what is to be done, which is why they never re-enter the handler.
func (c *Conn) settle() {
	c.unsettled, c.appending = false, false
	if c.destroyed {
		return
	}
	if c.gathering() {
		c.postpone()
	} else if !c.aborted {
		c.flush()
	}
	if !c.closed {
		c.settleInput()
	}
	if c.closed {
		c.settleClose()
	}
	c.readLater()
}
