package netio

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// Close stops input and has Closed called at the end of the turn. Output queued so
// far still reaches the peer, unless the peer reads nothing for five seconds.
func (c *Conn) Close() { c.close(nil) }

// Abort closes at the end of the turn and drops pending output, even after Close.
func (c *Conn) Abort() { c.abort(nil) }

func (c *Conn) close(err error) {
	if !c.closed {
		if c.framing != nil {
			c.framing.Finish()
		}
		c.closed, c.closeErr = true, err
		c.appending = false
		c.loop.timers.cancel(c, handlerTimer)
		c.settleLater()
	}
}

func (c *Conn) abort(err error) {
	c.close(err)
	c.aborted = true
	c.settleLater()
}

func (c *Conn) inputEnded(err error) {
	c.inputErr = err
	c.settleLater()
}

// peerError is Closed's argument when the peer or the network ended the connection.
func (c *Conn) peerError() error {
	for _, err := range [...]error{c.outputErr, c.inputErr} {
		hungUp := errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE)
		if err != nil && !hungUp {
			return err
		}
	}
	return io.EOF
}

// settleClose takes a closed connection as far as it can go in this turn. Closing
// a socket with unread input resets it, which destroys our last bytes. So we
// linger: drain the output, shut the write side, and discard input until EOF.
func (c *Conn) settleClose() {
	c.in.release(&c.loop.inputBuffers)
	if c.handler != nil {
		c.call(func(h Handler) { h.Closed(c.closeErr) })
		c.handler = nil
	}
	if c.secure != nil && c.out.empty() && !c.aborted {
		_ = c.secure.session.CloseWrite() // it says so only once, and fails only if it has sent an alert already
		c.flush()
	}
	pending, _ := c.unsent()
	if c.aborted || c.outputErr != nil || (pending == 0 && c.inputErr != nil) {
		c.destroy()
		return
	}
	if pending == 0 && !c.writeShut {
		c.writeShut = true
		_ = unix.Shutdown(c.fd, unix.SHUT_WR) // if the peer has gone, reading will tell
	}
	if !c.lingering {
		c.lingering = true
		c.progress.at = c.loop.timers.now()
		c.checkLingerLater()
	}
}

// lingerProgress is how far a closing connection had got when it was last looked at.
type lingerProgress struct {
	delivered int64
	at        instant // when delivered last changed
}

func (c *Conn) checkLingerLater() {
	delay := c.loop.engine.timeouts.linger / 10
	if c.loop.stopping {
		delay = 0
	}
	c.loop.timers.setAfter(c, deadlineTimer, delay)
}

// checkLinger ends a closing connection that has stalled. It asks the kernel, since
// a slow reader can take bytes for long before the socket is writable again.
func (c *Conn) checkLinger() {
	l := c.loop
	queued, err := unacknowledged(c.fd)
	now := l.timers.now()
	if delivered := int64(c.sendBytes.Load()) - int64(queued); delivered != c.progress.delivered {
		c.progress = lingerProgress{delivered: delivered, at: now}
	}
	switch {
	case err != nil || now-c.progress.at >= l.engine.timeouts.linger:
		c.Abort()
	case l.stopping && c.writeShut && queued == 0 && l.now.Sub(c.lastRead) >= timerTick:
		c.destroy() // a quiet peer that has everything need not delay Stop
	default:
		c.checkLingerLater()
	}
}

func (c *Conn) destroy() {
	c.destroyed = true
	c.feeder = nil
	c.dropOutput()
	if c.fd >= 0 {
		c.loop.poller.closeSocket(c)
		c.fd = -1
	}
	for kind := range timerKinds {
		c.loop.timers.cancel(c, kind)
	}
	delete(c.loop.conns, c)
	c.loop.load.Add(-1)
	c.loop.engine.release()
}
