package netio

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Framing is a layer between a connection's bytes and its handler, such as WebSocket's. It is called on the loop.
type Framing interface {
	// Unwrap returns the handler's part of some input, which it may overwrite. It may also send.
	// An error ends the input after that part, and is io.EOF if the peer has said goodbye.
	Unwrap(data []byte) ([]byte, error)
	// Finish may send the last output of a connection that is closing.
	Finish()
}

// SetFraming must be called before any input has come, which is within accept.
func (c *Conn) SetFraming(f Framing) { c.framing = f }

// takesInput reports whether the socket should be read. A held connection is read until it
// has some input waiting, which shows whether its peer has gone and left nothing.
func (c *Conn) takesInput() bool {
	switch {
	case c.inputErr != nil || c.destroyed:
		return false
	case c.closed:
		return true
	}
	return !c.backlogged && (!c.paused() || c.in.carry == nil)
}

// read reads once, if there is reason to.
func (c *Conn) read() {
	if !c.readable || !c.takesInput() {
		return
	}
	buffer := c.loop.poller.buffer
	room := buffer[maxRecordSize:]
	n, err := readSocket(c.fd, room)
	switch {
	case errors.Is(err, unix.EAGAIN):
		c.readable = false
	case err != nil:
		c.inputEnded(os.NewSyscallError("read", err))
	case n == 0:
		c.inputEnded(io.EOF)
	default:
		c.readable = n == len(room) || c.hungUp // a short read has emptied the socket
		c.loop.reader = c
		c.noteRead(n)
		c.decrypt(buffer, room[:n])
	}
	if c.readable {
		c.settleLater()
	}
}

// readLater gives a socket that has more input its next read once the loop has polled the others.
func (c *Conn) readLater() {
	if !c.unread && c.readable && c.takesInput() {
		c.unread = true
		c.loop.unread.add(c)
	}
}

func (c *Conn) continueInput() {
	c.unread = false
	c.loop.beginTurn()
	c.read()
	c.loop.endTurn()
}

func (c *Conn) noteRead(size int) {
	c.lastRead = c.loop.now
	c.recvBytes.Add(uint64(size))
	c.recvCount.Add(1)
}

// decrypt passes on what was read, by way of buffer if there is TLS.
func (c *Conn) decrypt(buffer, data []byte) {
	var err error
	if c.secure != nil && !c.closed {
		data, err = c.secure.open(buffer, data)
		c.settleLater() // the session may have answered
	}
	c.unwrap(data, err)
}

// unwrap passes on plain text, and then the error that has ended it, if any.
func (c *Conn) unwrap(data []byte, err error) {
	defer c.abortOnPanic()
	if c.framing != nil && !c.closed {
		var framingErr error
		data, framingErr = c.framing.Unwrap(data)
		err = cmp.Or(framingErr, err)
	}
	c.deliver(data)
	if err != nil {
		c.inputEnded(err)
	}
}
