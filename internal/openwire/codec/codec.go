// Package codec reads and writes OpenWire version 12 in its loose encoding,
// without the object cache or stack traces. It does no I/O.
//
// Invariants:
//   - A layout is written once, as a walk that either reads or writes. Those that come
//     with every message have a read and a write instead, which keep their place in registers.
//   - Decoding allocates nothing: strings and bytes borrow the input, and nil is Java's null.
//   - No object may hold another of its own type, so nesting is bounded by the layouts.
package codec

import (
	"encoding/binary"
	"errors"
)

// Version is the protocol version that this package speaks.
const Version = 12

// PrefixSize is the size of the length that starts a frame.
const PrefixSize = 4

// ErrMalformed reports bytes that do not follow the layout of their type.
var ErrMalformed = errors.New("malformed OpenWire data")

var be = binary.BigEndian

// Header is what every command but WireFormatInfo starts with.
type Header struct {
	Type             Type
	ID               int32
	ResponseRequired bool
}

// Command is the fields that follow a Header.
type Command interface{ walk(c *Codec) }

// Codec is the state of one walk. The zero value is ready, and can be used again.
type Codec struct {
	in      reader
	out     writer
	writing bool
}

// FrameSize returns the size, prefix included, of the frame that starts data, which holds at least the prefix.
func FrameSize(data []byte) int { return PrefixSize + int(be.Uint32(data)) }

// Split parses the header of a whole frame, and returns the fields after it.
func Split(frame []byte) (h Header, fields []byte, err error) {
	t, r := reader(frame[PrefixSize:]).uint8()
	h.Type = Type(t)
	if h.Type != TypeWireFormatInfo {
		h.ID, r = r.int32()
		h.ResponseRequired, r = r.bool()
	}
	if r == nil {
		return h, nil, ErrMalformed
	}
	return h, r, nil
}

// Decode fills a command from its fields, which it then borrows.
func (c *Codec) Decode(fields []byte, command Command) error {
	c.in, c.writing = fields, false
	if fields == nil {
		c.in = reader{}
	}
	command.walk(c)
	complete := c.in.complete()
	c.in = nil
	if !complete {
		return ErrMalformed
	}
	return nil
}

// AppendFields appends what Decode reads. It cuts strings to 65,535 bytes.
func (c *Codec) AppendFields(dst []byte, command Command) []byte {
	c.out, c.writing = dst, true
	command.walk(c)
	dst, c.out = c.out, nil
	return dst
}

// Append appends a whole frame.
func (c *Codec) Append(dst []byte, h Header, command Command) []byte {
	start, w := len(dst), writer(dst).zeros(PrefixSize).uint8(uint8(h.Type))
	if h.Type != TypeWireFormatInfo {
		w = w.int32(h.ID).bool(h.ResponseRequired)
	}
	dst = c.AppendFields(w, command)
	be.PutUint32(dst[start:], uint32(len(dst)-start-PrefixSize))
	return dst
}

// field walks a value of a simple type.
func field[T any](c *Codec, v *T, read func(reader) (T, reader), write func(writer, T) writer) {
	if c.writing {
		c.out = write(c.out, *v)
	} else {
		*v, c.in = read(c.in)
	}
}

func (c *Codec) uint8(v *uint8)  { field(c, v, reader.uint8, writer.uint8) }
func (c *Codec) bool(v *bool)    { field(c, v, reader.bool, writer.bool) }
func (c *Codec) int32(v *int32)  { field(c, v, reader.int32, writer.int32) }
func (c *Codec) int64(v *int64)  { field(c, v, reader.int64, writer.int64) }
func (c *Codec) text(v *[]byte)  { field(c, v, reader.text, writer.text) }
func (c *Codec) bytes(v *[]byte) { field(c, v, reader.bytes, writer.bytes) }

// layout is what has a read and a write of its own.
type layout interface {
	read(reader) reader
	write(writer) writer
}

func (c *Codec) layout(v layout) {
	if c.writing {
		c.out = v.write(c.out)
	} else {
		c.in = v.read(c.in)
	}
}

func (c *Codec) id(id *ID, t Type) {
	if c.writing {
		c.out = id.write(c.out, t)
	} else {
		c.in = id.read(c.in, t)
	}
}

// The skip methods walk fields that mean nothing here: they write a zero or a null, and forget what they read.

func (c *Codec) skip(n int) {
	if c.writing {
		c.out = c.out.zeros(n)
	} else {
		c.in = c.in.skip(n)
	}
}

func (c *Codec) skipText() {
	if c.writing {
		c.out = c.out.null()
	} else {
		_, c.in = c.in.text()
	}
}

func (c *Codec) skipIDs(of Type) {
	if c.writing {
		c.out = c.out.null()
	} else {
		c.in = c.in.skipIDs(of)
	}
}

// null walks a field that only brokers of a network fill. It could nest anything, so it must be absent.
func (c *Codec) null() {
	if !c.writing && !c.in.null() {
		c.in = nil
	}
	c.skip(1)
}
