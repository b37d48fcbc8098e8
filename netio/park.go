package netio

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// gnet cannot pause reading. So a connection is parked: we keep a duplicate of its
// descriptor, gnet closes the original, and later the socket is enrolled anew.

// attach makes s the connection's descriptor.
func (c *Conn) attach(s polledSocket) {
	c.closeDescriptor()
	c.polled, c.fd = s, s.Fd()
	s.SetContext(c)
}

func (c *Conn) closeDescriptor() {
	if c.polled != nil {
		closePolled(c.polled)
	} else if c.ownsFD {
		_ = unix.Close(c.fd)
	}
	c.polled, c.fd, c.ownsFD = nil, -1, false
}

// park stops reading. It reports false if no descriptor is free.
func (c *Conn) park() bool {
	fd, err := duplicate(c.fd)
	if err != nil {
		return false
	}
	c.closeDescriptor()
	c.fd, c.ownsFD = fd, true
	return true
}

// keepDuplicate runs as gnet is about to close a descriptor whose input has
// ended. A connection with input to deliver or output to drain keeps a duplicate.
func (c *Conn) keepDuplicate() {
	if c.destroyed || c.park() {
		return
	}
	c.fd = -1
	c.loop.Post(TaskFunc(func() {
		c.failOutput(c.inputErr)
		c.settleLater()
	}))
}

// unpark starts reading again if c is parked.
func (c *Conn) unpark() {
	if c.polled != nil || c.unparking || c.inputErr != nil {
		return
	}
	file, err := duplicateFile(c.fd)
	c.unparking = true
	if err != nil {
		c.loop.Post(TaskFunc(c.readUnpolled))
		return
	}
	c.loop.engine.helpers.Go(func() {
		socket, err := fileConn(file)
		if err == nil {
			err = c.loop.enroll(socket, c.unparked)
		}
		if err != nil {
			c.loop.Post(TaskFunc(c.readUnpolled))
		}
	})
}

func (c *Conn) unparked(s polledSocket) {
	c.unparking = false
	if c.destroyed {
		closePolled(s)
		return
	}
	c.attach(s)
}

// readUnpolled reads once from a socket that could not be enrolled, because
// descriptors have run out or the peer has reset it. Settling then tries again.
func (c *Conn) readUnpolled() {
	c.unparking = false
	if c.destroyed || (c.paused() && !c.closed) {
		return
	}
	pool := &c.loop.inputBuffers
	scratch := pool.get()
	defer pool.put(scratch)
	if cap(scratch.B) < readBufferSize {
		scratch.B = make([]byte, readBufferSize)
	}
	switch n, err := unix.Read(c.fd, scratch.B[:readBufferSize]); {
	case n > 0:
		c.received(scratch.B[:n])
		c.settleLater()
	case err == nil:
		c.inputEnded(io.EOF)
	case err == unix.EAGAIN || err == unix.EINTR:
		c.loop.timers.setAfter(c, retryTimer, 0)
	default:
		c.inputEnded(os.NewSyscallError("read", err))
	}
}
