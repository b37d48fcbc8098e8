package mesh

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// batchSize is the most that one system call of a link carries. TLS alone would make one for every 16 KiB.
const batchSize = 256 << 10

// conn is a connection to another node.
type conn struct {
	*tls.Conn
	socket *socket
	// version is the protocol version that the greetings agreed on.
	version uint32
	// closed, if set, is called at each Close.
	closed func()
}

// Close sends no TLS alert, which could block.
func (c *conn) Close() error {
	if c.closed != nil {
		c.closed()
	}
	return c.socket.Close()
}

// socket lies under TLS. Once it has buffers, it moves many records in each system call.
type socket struct {
	net.Conn
	in *bufio.Reader

	writing sync.Mutex // TLS also writes from its reader, to send an alert
	out     *bufio.Writer
}

// bufferSocket gives buffers to the socket under a connection. If there is none, the result has nothing to flush.
func bufferSocket(c net.Conn) *socket {
	secure, ok := c.(*conn)
	if !ok {
		return &socket{}
	}
	s := secure.socket
	s.in, s.out = bufio.NewReaderSize(s.Conn, batchSize), bufio.NewWriterSize(s.Conn, batchSize)
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if s.in == nil {
		return s.Conn.Read(p)
	}
	return s.in.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(p)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.out.Write(p)
}

func (s *socket) flush() error {
	if s.out == nil {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.out.Flush()
}
