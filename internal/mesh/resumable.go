package mesh

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/tasks"
)

// ackInterval is how many bytes may arrive before they are acknowledged in a chunk of their own.
const ackInterval = 256 << 10

// ResumableLink carries frames to another node and back, in order and once each, over one connection
// after another. Each direction is a stream of bytes, which the sender keeps until they are acknowledged.
// One goroutine at a time may call Receive.
type ResumableLink struct {
	peer  *peer
	id    uint64
	lease time.Duration
	// ctx ends with the link, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc
	// offers brings the acceptor each new connection. It is nil for the dialler.
	offers chan *carrier
	// served is closed when the acceptor's handler has returned.
	served chan struct{}

	frames frameReader
	// reading has a value while Receive reads from a connection.
	reading chan struct{}
	wake    tasks.Signal // for the writer
	closed  atomic.Bool  // changes under mu

	mu sync.Mutex
	// changed is signalled when carrier, closed or ctx has changed.
	changed sync.Cond
	carrier *carrier // nil between connections
	out     sendBuffer
	// acknowledged is how much the other end has of out. Of its stream we have received, and have told it reported.
	acknowledged, received, reported uint64
	closedByPeer                     bool
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (p *peer) newLink(id uint64, lease time.Duration) *ResumableLink {
	l := &ResumableLink{peer: p, id: id, lease: lease, reading: make(chan struct{}, 1), wake: tasks.NewSignal()}
	l.ctx, l.end = context.WithCancelCause(p.ctx)
	l.changed.L = &l.mu
	l.frames = newFrameReader(readerFunc(func(p []byte) (int, error) {
		l.reading <- struct{}{}
		defer func() { <-l.reading }()
		return l.read(p, false)
	}))
	return l
}

// Send copies the parts into one frame. It never blocks, so the sender bounds what is in flight. On a link that has ended it does nothing.
func (l *ResumableLink) Send(parts ...[]byte) {
	size := buffers.Size(parts)
	if size > MaxFrame {
		_ = l.Close() // later frames must not arrive without this one
	}
	var head [frameHead]byte
	binary.BigEndian.PutUint32(head[:], uint32(size))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed.Load() || l.ctx.Err() != nil {
		return
	}
	l.out.append(head[:])
	for _, part := range parts {
		l.out.append(part)
	}
	l.wake.Notify()
}

// Receive returns the next frame, which the caller then owns. It waits while the link has no connection. An error closes the link.
func (l *ResumableLink) Receive() ([]byte, error) {
	if l.closed.Load() {
		return nil, net.ErrClosed
	}
	frame, err := l.frames.read()
	if err != nil {
		_ = l.Close()
	}
	return frame, err
}

// Close ends Receive at once. What was sent before still goes out, over a later connection if need be.
func (l *ResumableLink) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil || l.closed.Swap(true) {
		return nil
	}
	interrupted := l.carrier
	if interrupted != nil {
		_ = interrupted.conn.SetReadDeadline(time.Unix(1, 0)) // fails only if the read will
	}
	l.changed.Broadcast()
	l.wake.Notify()
	go l.discardInput(interrupted)
	return nil
}

// discardInput reads in place of Receive, until the other end answers that it has everything.
func (l *ResumableLink) discardInput(interrupted *carrier) {
	l.reading <- struct{}{}
	<-l.reading
	if interrupted != nil {
		_ = interrupted.conn.SetReadDeadline(time.Time{})
	}
	scratch := make([]byte, 16<<10)
	for {
		if _, err := l.read(scratch, true); err != nil {
			return
		}
	}
}

// read returns the next bytes of the other end's stream, whichever connection brings them.
func (l *ResumableLink) read(p []byte, afterClose bool) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		switch {
		case l.closed.Load() && !afterClose:
			return 0, net.ErrClosed
		case l.closedByPeer:
			return 0, errClosedByPeer
		case l.ctx.Err() != nil:
			return 0, context.Cause(l.ctx)
		case l.carrier == nil:
			l.changed.Wait()
			continue
		}
		c := l.carrier
		l.mu.Unlock()
		n, err := c.read(p)
		l.mu.Lock()
		if c != l.carrier {
			continue // these bytes have not been counted, so they will come again
		}
		l.noteRead(n, err)
		if n > 0 {
			return n, nil
		}
	}
}

// noteRead takes in the outcome of a read from the present carrier. It needs mu.
func (l *ResumableLink) noteRead(n int, err error) {
	l.received += uint64(n)
	l.acknowledged = max(l.acknowledged, l.carrier.acknowledged)
	switch {
	case errors.Is(err, errClosedByPeer):
		l.closedByPeer = true
	case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		l.detach()
	}
	if l.closedByPeer || l.received >= l.reported+ackInterval || l.acknowledged >= l.out.start+ackInterval {
		l.wake.Notify()
	}
}

// detach gives up the present connection, if there is one. It needs mu.
func (l *ResumableLink) detach() {
	if l.carrier != nil {
		l.carrier.hangUp()
		l.carrier = nil
		l.changed.Broadcast()
	}
}

// write sends what the other end lacks, until the connection fails or both ends have closed the link.
// Frames sent while a write is under way share the next.
func (l *ResumableLink) write(c *carrier) {
	var pieces [][]byte
	for sent, saidEnd := c.hello.received, false; c.ctx.Err() == nil; {
		l.mu.Lock()
		l.out.release(min(l.acknowledged, sent))
		pieces = l.out.gather(pieces[:0], sent, maxChunk)
		received, closed, closedByPeer := l.received, l.closed.Load(), l.closedByPeer
		due := len(pieces) > 0 || received >= l.reported+ackInterval
		if due {
			l.reported = received
		}
		l.mu.Unlock()

		var err error
		switch {
		case closedByPeer && saidEnd:
			return
		case !saidEnd && (closedByPeer || closed && len(pieces) == 0):
			err = c.sendChunk(endOfLink, received, nil)
			saidEnd = true
		case !saidEnd && due:
			size := buffers.Size(pieces)
			err = c.sendChunk(uint32(size), received, pieces)
			sent += uint64(size)
			clear(pieces)
		default:
			select {
			case <-l.wake:
			case <-c.ctx.Done():
			}
		}
		if err != nil {
			return
		}
	}
}
