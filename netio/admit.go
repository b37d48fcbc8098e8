package netio

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
)

var errForeignTLS = errors.New("netio: a TLS connection that is not from TLSListener")

// pipeAddress names both ends of a connection from within the process.
type pipeAddress struct{}

func (pipeAddress) Network() string { return "pipe" }
func (pipeAddress) String() string  { return "pipe" }

// Adopt serves a TCP connection, or one from a TLSListener, of which its last owner has read unread and not used it.
// accept is called later, on a loop. The engine owns socket from now on, and closes it on error too.
func (e *Engine) Adopt(socket net.Conn, unread []byte, accept func(*Conn) Handler) error {
	return e.adopt(newConn(socket), socket, unread, accept)
}

// Connect returns the client's end of a new connection from within the process.
func (e *Engine) Connect(accept func(*Conn) Handler) (net.Conn, error) {
	client, served, err := socketPair()
	if err != nil {
		return nil, err
	}
	err = e.adopt(&Conn{local: pipeAddress{}, remote: pipeAddress{}}, served, nil, accept)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return client, nil
}

func (e *Engine) adopt(c *Conn, socket net.Conn, unread []byte, accept func(*Conn) Handler) error {
	err := e.reserve()
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	return e.admit(c, socket, unread, accept)
}

// admit puts socket on the loop with the fewest connections, as c. It follows reserve, and closes socket.
func (e *Engine) admit(c *Conn, socket net.Conn, unread []byte, accept func(*Conn) Handler) error {
	err := c.take(socket)
	if err != nil {
		e.cancelReservation()
		return err
	}
	e.mu.Lock()
	c.loop = slices.MinFunc(e.loops, func(a, b *Loop) int { return int(a.load.Load() - b.load.Load()) })
	c.loop.load.Add(1)
	e.mu.Unlock()

	c.loop.Post(TaskFunc(func() {
		defer e.admitting.Done()
		c.open(accept)
		c.startReading(unread)
	}))
	return nil
}

// take gives c the descriptor and the TLS session of socket, and closes socket.
func (c *Conn) take(socket net.Conn) (err error) {
	if session, ok := socket.(*tls.Conn); ok {
		c.secure, ok = session.NetConn().(*transport)
		if !ok {
			return errors.Join(errForeignTLS, socket.Close())
		}
		socket = c.secure.moveTo(c, session)
	}
	c.fd, err = detach(socket)
	return err
}

func (c *Conn) startReading(unread []byte) {
	poller := c.loop.poller
	err := poller.watch(c)
	if err != nil {
		c.abort(err)
	}
	c.passOnPlain(unread, nil)
	if c.inputErr == nil {
		c.passOn(poller.buffer, nil) // the session may hold the rest of a record
	}
}
