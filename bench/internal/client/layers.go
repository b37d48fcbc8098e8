package client

import (
	"io"
	"net"
	"sync"
)

// layers is TLS, WebSocket or both. By themselves they make a system call for
// every record or few KiB, and the generator would be slower than a broker.
type layers struct {
	top   io.ReadWriter
	below *batchedConn
}

// Read returns all that one read of the socket brought, as far as p has room.
func (l *layers) Read(p []byte) (n int, err error) {
	for err == nil && n < len(p) && (n == 0 || len(l.below.in.unread()) > 0) {
		var more int
		more, err = l.top.Read(p[n:])
		n += more
	}
	return n, err
}

// Write makes one write to the socket.
func (l *layers) Write(p []byte) (int, error) {
	l.below.cork()
	n, err := l.top.Write(p)
	if err != nil {
		return n, err
	}
	return n, l.below.uncork()
}

// batchedConn reads ahead, and holds back writes while it is corked.
type batchedConn struct {
	net.Conn
	in buffer

	mu    sync.Mutex // a layer may write while it reads, as to answer a ping
	corks int
	out   []byte
}

func (c *batchedConn) Read(p []byte) (int, error) {
	if len(c.in.unread()) == 0 {
		if err := c.in.Fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.in.unread())
	c.in.start += n
	return n, nil
}

func (c *batchedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corks == 0 {
		return c.Conn.Write(p)
	}
	c.out = append(c.out, p...)
	return len(p), nil
}

func (c *batchedConn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corks++
}

func (c *batchedConn) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corks--
	_, err := c.Conn.Write(c.out)
	c.out = c.out[:0]
	return err
}
