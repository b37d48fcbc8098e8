package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"sync"
)

// The first byte of a frame between two brokers. The node that has the client sends the first three.
const (
	frameRequest byte = iota + 1
	frameParcel
	frameVerdicts
	frameReply
	frameOutcome
	frameDeliveries
	frameLeader
)

var errMalformedFrame = errors.New("a malformed frame from another node")

// fields reads a frame or a log entry. After a failure it gives zeros.
type fields struct {
	rest   []byte
	failed bool
}

func (f *fields) more() bool { return len(f.rest) > 0 }

func (f *fields) fail() { f.rest, f.failed = nil, true }

func (f *fields) err() error {
	if f.failed {
		return errMalformedFrame
	}
	return nil
}

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

// upTo is number, which fails beyond a limit.
func (f *fields) upTo(limit uint64) uint64 {
	if n := f.number(); n <= limit {
		return n
	}
	f.fail()
	return 0
}

// bytes borrows a field that lies behind its length.
func (f *fields) bytes() []byte {
	size := f.number()
	if size > uint64(len(f.rest)) {
		f.fail()
		return nil
	}
	field := f.rest[:size]
	f.rest = f.rest[size:]
	return field
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func bit(set bool, value uint64) uint64 {
	if set {
		return value
	}
	return 0
}

// gobStream carries what is rare enough for reflection. Each type is described once for each link.
type gobStream struct {
	link PeerLink

	sending sync.Mutex
	out, in bytes.Buffer
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func (s *gobStream) open(link PeerLink) {
	s.link, s.encoder, s.decoder = link, gob.NewEncoder(&s.out), gob.NewDecoder(&s.in)
}

func (s *gobStream) send(kind byte, value any) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.out.WriteByte(kind)
	if s.encoder.Encode(value) != nil {
		_ = s.link.Close() // which fails whatever waits for it
	}
	s.link.Send(s.out.Bytes())
	s.out.Reset()
	if s.out.Cap() > fullBatch {
		s.out = bytes.Buffer{}
	}
}

// decode is for the link's one reader.
func (s *gobStream) decode(data []byte, value any) error {
	s.in = *bytes.NewBuffer(data)
	defer func() { s.in = bytes.Buffer{} }()
	return s.decoder.Decode(value)
}

// receiveAll gives each frame to handle, until either fails or the broker leaves. It closes the link.
func (c *cluster) receiveAll(node uint32, link PeerLink, handle func(kind byte, f *fields) error) {
	hangUp := func() { _ = link.Close() } // nothing is left to do about an error
	defer hangUp()
	defer context.AfterFunc(c.ctx, hangUp)()
	for {
		frame, err := link.Receive()
		if err != nil {
			return
		}
		err = errMalformedFrame
		if len(frame) > 0 {
			f := fields{rest: frame[1:]}
			err = cmp.Or(handle(frame[0], &f), f.err())
		}
		if err != nil {
			c.broker.log.Error("closing the link to a node", "node", c.nodeName(node), "error", err)
			return
		}
	}
}
