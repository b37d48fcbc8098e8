package netio

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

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
	readAhead := 1
	if c.framing != nil { // it has pings to answer
		readAhead = heldFramedInput
	}
	return !c.backlogged && (!c.paused() || len(c.in.bytes()) < readAhead)
}

// read reads once, if there is reason to.
func (c *Conn) read() {
	if !c.readable || !c.takesInput() {
		return
	}
	buffer := c.loop.poller.buffer
	room := buffer[maxRecordSize:][:c.readSize()]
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
		c.passOn(buffer, room[:n])
		if n >= minReadSize {
			c.timeRead(n, time.Since(c.loop.now))
		}
	}
	if c.readable {
		c.settleLater()
	}
}

// readSize is as much as possible for a connection that has the loop to itself, since each read
// and write costs a wake-up of a peer. Otherwise it is what can be handled in about readShare.
func (c *Conn) readSize() int {
	l := c.loop
	now := l.timers.now()
	if l.lastReader != c.fd {
		l.lastReader, l.sharedUntil = c.fd, now+sharedFor
	}
	if now >= l.sharedUntil || c.readLimit == 0 {
		return readBufferSize
	}
	return c.readLimit
}

// timeRead notes how long a read has taken to handle. The writes that follow do not count, as smaller reads would only make them more.
func (c *Conn) timeRead(size int, took time.Duration) {
	fitting := int(readShare * time.Duration(size) / max(took, 1))
	c.readLimit = min(max(fitting, minReadSize), readBufferSize)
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
	c.recvBytes.Add(uint64(size))
	c.recvCount.Add(1)
}

// passOn takes what was read through TLS and the framing to the handler. TLS decrypts into buffer.
func (c *Conn) passOn(buffer, data []byte) {
	var err error
	if c.secure != nil && !c.closed {
		data, err = c.secure.open(buffer, data)
		c.settleLater() // the session may have answered
	}
	c.passOnPlain(data, err)
}

// passOnPlain is passOn after TLS. err, if any, ends the input after data.
func (c *Conn) passOnPlain(data []byte, err error) {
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
