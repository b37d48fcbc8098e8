package mesh

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/leveretmq/leveret/internal/buffers"
)

const (
	// MaxFrame is 1 GiB, and room for the headers around that.
	MaxFrame = 1<<30 + 1<<20
	// A frame is preceded by its length in four bytes.
	frameHead = 4
	// smallFrames is the buffer for frames that share a TLS record. A larger frame is read straight into a slice of its own.
	smallFrames = 16 << 10
	// maxUnread bounds what is allocated for a frame before its bytes have arrived.
	maxUnread = 4 << 20
)

// frameReader cuts a stream into frames.
type frameReader struct {
	source      io.Reader
	in          []byte
	next, limit int // in[next:limit] has yet to be returned
}

func newFrameReader(source io.Reader) frameReader {
	return frameReader{source: source, in: make([]byte, smallFrames)}
}

func (r *frameReader) read() ([]byte, error) {
	for {
		size, whole := r.peek()
		switch {
		case whole:
			r.next += frameHead + size
			return buffers.Join(r.in[r.next-size : r.next]), nil
		case size > MaxFrame:
			return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrame)
		case frameHead+size > len(r.in):
			return r.readLarge(size)
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// peek returns the next frame's size, or 0 if even that has not arrived.
func (r *frameReader) peek() (size int, whole bool) {
	if r.limit-r.next < frameHead {
		return 0, false
	}
	size = int(binary.BigEndian.Uint32(r.in[r.next:]))
	return size, r.limit-r.next-frameHead >= size
}

func (r *frameReader) fill() error {
	if r.next > 0 {
		r.next, r.limit = 0, copy(r.in, r.in[r.next:r.limit])
	}
	n, err := r.source.Read(r.in[r.limit:])
	r.limit += n
	if n > 0 {
		return nil // the next read repeats any error
	}
	return err
}

// readLarge grows the frame as its bytes arrive.
func (r *frameReader) readLarge(size int) ([]byte, error) {
	frame := append(buffers.Get(min(size, maxUnread)), r.in[r.next+frameHead:r.limit]...)
	r.next, r.limit = 0, 0
	for len(frame) < size {
		if len(frame) == cap(frame) {
			frame = append(make([]byte, 0, min(size, 8*len(frame))), frame...)
		}
		end := min(size, cap(frame))
		if _, err := io.ReadFull(r.source, frame[len(frame):end]); err != nil {
			return nil, err
		}
		frame = frame[:end]
	}
	return frame, nil
}
