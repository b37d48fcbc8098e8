package mesh

import (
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
	pending [][]byte // frames, each with its length
	backlog int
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
	if l.closed.Load() {
		return
	}
	frame := buffers.Append(binary.BigEndian.AppendUint32(buffers.Get(frameHead+size), uint32(size)), parts...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, frame)
	l.backlog += len(frame)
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
	var frames [][]byte
	for range l.wake {
		l.mu.Lock()
		frames, l.pending, l.backlog = l.pending, frames[:0], 0
		last := l.closed.Load()
		l.mu.Unlock()
		if l.writeAll(frames) != nil || last {
			l.closed.Store(true)
			return
		}
		clear(frames)
	}
}

func (l *Link) writeAll(frames [][]byte) error {
	for _, frame := range frames {
		if _, err := l.conn.Write(frame); err != nil {
			return err
		}
		buffers.Put(frame)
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
