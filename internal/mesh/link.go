package mesh

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/tasks"
)

const (
	// MaxFrame is 1 GiB, and room for the headers around that.
	MaxFrame = 1<<30 + 1<<20
	// A frame is preceded by its length in four bytes.
	frameHead = 4
	// maxIdleBuffer is the largest buffer that a link keeps after a burst. It also bounds what is
	// allocated for a frame before the frame's bytes have arrived.
	maxIdleBuffer = 4 << 20
	// linger is how long a closed link goes on sending what it was given.
	linger = time.Second
)

// Link carries frames over a connection, in order. Frames sent while a write is under way share the next.
// One goroutine at a time may call Receive and Buffered.
type Link struct {
	conn   net.Conn
	socket *socket

	in          []byte
	next, limit int // in[next:limit] has yet to be returned

	wake    tasks.Signal
	ended   chan struct{}
	closed  atomic.Bool
	mu      sync.Mutex
	pending []byte
}

// NewLink takes over a connection.
func NewLink(c net.Conn) *Link {
	l := &Link{conn: c, socket: &socket{}, in: make([]byte, batchSize), wake: tasks.NewSignal(), ended: make(chan struct{})}
	if secure, ok := c.(*conn); ok {
		l.socket = secure.socket
		l.socket.in, l.socket.out = bufio.NewReaderSize(l.socket.Conn, batchSize), bufio.NewWriterSize(l.socket.Conn, batchSize)
	}
	go l.write()
	return l
}

// Send copies the parts into one frame. It never blocks, so the sender bounds what is in flight. On a link that has ended it does nothing.
func (l *Link) Send(parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxFrame {
		_ = l.Close() // later frames must not arrive without this one
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() {
		return
	}
	if len(l.pending) == 0 {
		l.wake.Notify()
	}
	l.pending = binary.BigEndian.AppendUint32(slices.Grow(l.pending, frameHead+size), uint32(size))
	for _, part := range parts {
		l.pending = append(l.pending, part...)
	}
}

// Backlog returns how many bytes wait behind the write that is under way.
func (l *Link) Backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.pending)
}

func (l *Link) write() {
	defer close(l.ended)
	defer func() { _ = l.conn.Close() }()
	var batch []byte
	for range l.wake {
		l.mu.Lock()
		batch, l.pending = l.pending, batch[:0]
		last := l.closed.Load()
		l.mu.Unlock()
		if len(batch) > 0 {
			if _, err := l.conn.Write(batch); err != nil || l.socket.flush() != nil {
				l.closed.Store(true)
				return
			}
		}
		if last {
			return
		}
		if cap(batch) > maxIdleBuffer {
			batch = nil
		}
	}
}

// Close ends Receive at once. What was sent before still goes out, if it can within a second.
func (l *Link) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	// These fail only if the connection is closed already.
	_ = l.conn.SetReadDeadline(time.Unix(1, 0))
	_ = l.conn.SetWriteDeadline(time.Now().Add(linger))
	l.wake.Notify()
	return nil
}

// Drain closes the link, and waits until the connection is closed too.
func (l *Link) Drain() {
	_ = l.Close() // it cannot fail
	<-l.ended
}

// Receive returns the next frame, which the caller then owns. An error closes the link.
func (l *Link) Receive() ([]byte, error) {
	frame, err := l.receive()
	if err != nil {
		_ = l.Close()
	}
	return frame, err
}

func (l *Link) receive() ([]byte, error) {
	for {
		size, whole := l.peek()
		switch {
		case whole:
			l.next += frameHead + size
			return bytes.Clone(l.in[l.next-size : l.next]), nil
		case size > MaxFrame:
			return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrame)
		case frameHead+size > len(l.in):
			return l.receiveLarge(size)
		}
		if err := l.fill(); err != nil {
			return nil, err
		}
	}
}

// peek returns the next frame's size, or 0 if even that has not arrived.
func (l *Link) peek() (size int, whole bool) {
	if l.limit-l.next < frameHead {
		return 0, false
	}
	size = int(binary.BigEndian.Uint32(l.in[l.next:]))
	return size, l.limit-l.next-frameHead >= size
}

func (l *Link) fill() error {
	if l.next > 0 {
		l.next, l.limit = 0, copy(l.in, l.in[l.next:l.limit])
	}
	n, err := l.conn.Read(l.in[l.limit:])
	l.limit += n
	if n > 0 {
		return nil // the next read repeats any error
	}
	return err
}

// receiveLarge grows the frame as its bytes arrive.
func (l *Link) receiveLarge(size int) ([]byte, error) {
	frame := append(make([]byte, 0, min(size, maxIdleBuffer)), l.in[l.next+frameHead:l.limit]...)
	l.next, l.limit = 0, 0
	for len(frame) < size {
		if len(frame) == cap(frame) {
			frame = append(make([]byte, 0, min(size, 8*len(frame))), frame...)
		}
		if _, err := io.ReadFull(l.conn, frame[len(frame):cap(frame)]); err != nil {
			return nil, err
		}
		frame = frame[:cap(frame)]
	}
	return frame, nil
}

// Buffered reports whether Receive would return a frame without waiting. It makes no system call.
func (l *Link) Buffered() bool {
	l.socket.nonBlocking = true
	defer func() { l.socket.nonBlocking = false }()
	for {
		size, whole := l.peek()
		if whole || l.socket.in == nil || frameHead+size > len(l.in) || l.fill() != nil {
			return whole
		}
	}
}
