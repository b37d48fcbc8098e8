package mesh

import (
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/tasks"
)

// linger is how long a closed link goes on sending what it was given.
const linger = time.Second

// Link carries frames over a connection, in order. Frames sent while a write is under way share the next.
// One goroutine at a time may call Receive and Buffered.
type Link struct {
	conn   net.Conn
	socket *socket
	frames frameReader

	wake    tasks.Signal
	ended   chan struct{}
	closed  atomic.Bool
	mu      sync.Mutex
	pending []byte
}

// NewLink takes over a connection.
func NewLink(c net.Conn) *Link {
	l := &Link{conn: c, socket: bufferSocket(c), frames: newFrameReader(c), wake: tasks.NewSignal(), ended: make(chan struct{})}
	go l.write()
	return l
}

// Send copies the parts into one frame. It never blocks, so the sender bounds what is in flight. On a link that has ended it does nothing.
func (l *Link) Send(parts ...[]byte) {
	size := buffers.Size(parts)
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
	frame, err := l.frames.read()
	if err != nil {
		_ = l.Close()
	}
	return frame, err
}

// Buffered reports whether Receive would return a frame without waiting. It makes no system call.
func (l *Link) Buffered() bool {
	l.socket.nonBlocking = true
	defer func() { l.socket.nonBlocking = false }()
	for {
		size, whole := l.frames.peek()
		if whole || l.socket.in == nil || frameHead+size > len(l.frames.in) || l.frames.fill() != nil {
			return whole
		}
	}
}
