package netio

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

const (
	recordHeaderSize = 5
	// maxRecordSize is the most plain text in one TLS record.
	maxRecordSize = 16 << 10
	// sealBytes is how much output is encrypted for one write. A stalled connection holds no more in that form.
	sealBytes = 256 << 10
)

// errNoInput is a temporary error, after which a tls.Conn takes up a record where it left off.
var errNoInput = os.ErrDeadlineExceeded

// TLSListener is like tls.NewListener, but Engine.Adopt can take its connections.
func TLSListener(inner net.Listener, config *tls.Config) net.Listener {
	return tls.NewListener(transportListener{inner}, config)
}

type transportListener struct{ net.Listener }

func (l transportListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newTransport(socket), nil
}

// transport lies beneath a tls.Conn. It is the socket during the handshake, and memory once a loop has the connection.
type transport struct {
	net.Conn
	source io.Reader // the socket, or input

	header     [recordHeaderSize]byte
	headerSize int
	recordLeft int

	session *tls.Conn
	owner   *Conn
	input   memoryInput
	sealed  output // records that have yet to be written
}

func newTransport(socket net.Conn) *transport { return &transport{Conn: socket, source: socket} }

// moveTo returns the socket, which the transport has no more use for.
func (t *transport) moveTo(c *Conn, session *tls.Conn) net.Conn {
	socket := t.Conn
	t.Conn, t.source, t.session, t.owner = nil, &t.input, session, c
	return socket
}

// Read never goes past the end of a record. Otherwise each tls.Conn would keep a buffer of several records for life.
func (t *transport) Read(b []byte) (int, error) {
	if t.recordLeft > 0 {
		n, err := t.source.Read(b[:min(len(b), t.recordLeft)])
		t.recordLeft -= n
		return n, err
	}
	n, err := t.source.Read(b[:min(len(b), recordHeaderSize-t.headerSize)])
	t.headerSize += copy(t.header[t.headerSize:], b[:n])
	if t.headerSize == recordHeaderSize {
		t.headerSize, t.recordLeft = 0, int(binary.BigEndian.Uint16(t.header[3:]))
	}
	return n, err
}

func (t *transport) Write(records []byte) (int, error) {
	c := t.owner
	if c == nil {
		return t.Conn.Write(records)
	}
	if c.outputErr == nil {
		t.sealed.append(&c.loop.outputBuffers, records)
		c.checkBacklog() // a peer can ask for records, such as key updates, and never read them
	}
	return len(records), nil
}

// SetWriteDeadline is the only other method that a tls.Conn calls on a loop.
func (t *transport) SetWriteDeadline(deadline time.Time) error {
	if t.owner != nil {
		return nil
	}
	return t.Conn.SetWriteDeadline(deadline)
}

type memoryInput struct{ bytes.Reader }

func (m *memoryInput) Read(b []byte) (int, error) {
	if m.Len() == 0 {
		return 0, errNoInput
	}
	return m.Reader.Read(b)
}

// open decrypts records into plain, and returns the part that it has filled. The records may lie in plain itself,
// if they start maxRecordSize in: that leaves room for the record that the last read left unfinished.
func (t *transport) open(plain, records []byte) ([]byte, error) {
	t.input.Reset(records)
	size := 0
	for {
		n, err := t.session.Read(plain[size:])
		size += n
		if errors.Is(err, errNoInput) {
			err = nil
		}
		if err != nil || t.input.Len() == 0 {
			return plain[:size], err
		}
	}
}

// writeSealed encrypts output only as fast as the socket takes it, so that loans stay uncopied meanwhile.
func (c *Conn) writeSealed() {
	defer c.abortOnPanic() // lent bytes may be gone
	l, t := c.loop, c.secure
	for range maxWriteBytes / sealBytes {
		if t.sealed.empty() {
			slices, size := c.out.gather(l.gathered, sealBytes)
			for _, plain := range slices {
				_, err := t.session.Write(plain)
				if err != nil {
					c.failOutput(err)
					return
				}
			}
			l.gathered = recycle(slices)
			c.out.advance(size, &l.outputBuffers, &l.endedLoans)
		}
		if t.sealed.empty() || !c.write(&t.sealed) {
			return
		}
	}
}
