package mesh

import (
	"bufio"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/tasks"
)

// linger is how long a closed link goes on sending what it was given.
const linger = time.Second

// Link carries frames over a connection, in order. Frames sent while a write is under way share the next.
// One goroutine at a time may call Receive.
type Link struct {
	conn   net.Conn
	socket *socket
	frames frameReader

	wake    tasks.Signal
	ended   chan struct{}
	closed  atomic.Bool
	mu      sync.Mutex
	pending []outgoing
	backlog int
}

// outgoing is a frame that waits to be written.
type outgoing struct {
	parts [][]byte
	sent  func()
}

// NewLink takes over a connection.
func NewLink(c net.Conn) *Link {
	l := &Link{conn: c, socket: bufferSocket(c), frames: newFrameReader(c), wake: tasks.NewSignal(), ended: make(chan struct{})}
	go l.write()
	return l
}

// Send borrows the parts of one frame until it calls sent, which it may never do if the link ends.
// It never blocks, so the sender bounds what is in flight.
func (l *Link) Send(parts [][]byte, sent func()) {
	size := buffers.Size(parts)
	if size > MaxFrame {
		_ = l.Close() // later frames must not arrive without this one
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() {
		return
	}
	l.pending = append(l.pending, outgoing{parts, sent})
	l.backlog += frameHead + size
	l.wake.Notify()
}

// Backlog returns how many bytes wait behind the write that is under way.
func (l *Link) Backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlog
}

func (l *Link) write() {
	defer close(l.ended)
	defer func() { _ = l.conn.Close() }()
	records := bufio.NewWriterSize(l.conn, smallFrames) // or each small part would be a TLS record
	var frames []outgoing
	for range l.wake {
		l.mu.Lock()
		frames, l.pending = l.pending, frames[:0]
		l.backlog = 0
		last := l.closed.Load()
		l.mu.Unlock()
		if l.writeAll(records, frames) != nil || last {
			l.closed.Store(true)
			return
		}
		clear(frames)
	}
}

func (l *Link) writeAll(records *bufio.Writer, frames []outgoing) error {
	for _, frame := range frames {
		// Flush repeats any error of these writes.
		_, _ = records.Write(binary.BigEndian.AppendUint32(records.AvailableBuffer(), uint32(buffers.Size(frame.parts))))
		for _, part := range frame.parts {
			_, _ = records.Write(part)
		}
		frame.sent()
	}
	if err := records.Flush(); err != nil {
		return err
	}
	return l.socket.flush()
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
