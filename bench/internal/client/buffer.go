package client

import (
	"errors"
	"io"
)

// A read buffer starts small, for idle connections, and grows when filled.
const (
	minReadBuffer = 1 << 10
	maxReadBuffer = 512 << 10
)

var errHungUp = errors.New("the broker hung up")

// buffer holds what has been read and not yet used.
type buffer struct {
	source     io.Reader
	buf        []byte
	start, end int
}

func (b *buffer) unread() []byte { return b.buf[b.start:b.end] }

// Fill reads the socket once. Call it only after Poll has returned NeedMore.
func (b *buffer) Fill() error {
	if b.end == len(b.buf) && len(b.buf) < maxReadBuffer {
		b.buf = append(b.buf, make([]byte, max(minReadBuffer, len(b.buf)))...)
	}
	if b.start > 0 {
		b.end = copy(b.buf, b.unread())
		b.start = 0
	}
	if b.end == len(b.buf) {
		return errors.New("a frame is too long")
	}
	n, err := b.source.Read(b.buf[b.end:])
	b.end += n
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF):
		return errHungUp
	}
	return err
}
