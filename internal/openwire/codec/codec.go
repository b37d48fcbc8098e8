// Package codec reads and writes OpenWire version 12 in its loose encoding,
// without the object cache or stack traces. It does no I/O.
//
// Invariants:
//   - Each layout is written once, as a walk that either reads or writes.
//   - Decoding allocates nothing: strings and bytes borrow the input, and nil is Java's null.
//   - No object may hold another of its own type, so nesting is bounded by the layouts.
package codec

import (
	"encoding/binary"
	"errors"
	"math"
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
	buf     []byte
	at      int // how much of buf has been read; moving buf itself would cost a write barrier for each field
	writing bool
	failed  bool
}

// FrameSize returns the size, prefix included, of the frame that starts data, which holds at least the prefix.
func FrameSize(data []byte) int { return PrefixSize + int(be.Uint32(data)) }

// Split parses the header of a whole frame, and returns the fields after it.
func Split(frame []byte) (h Header, fields []byte, err error) {
	c := Codec{buf: frame[PrefixSize:]}
	c.header(&h)
	if c.failed {
		return h, nil, ErrMalformed
	}
	return h, c.buf[c.at:], nil
}

// Decode fills a command from its fields, which it then borrows.
func (c *Codec) Decode(fields []byte, command Command) error {
	*c = Codec{buf: fields}
	command.walk(c)
	failed := !c.complete()
	if c.buf = nil; failed {
		return ErrMalformed
	}
	return nil
}

// AppendFields appends what Decode reads. It cuts strings to 65,535 bytes.
func (c *Codec) AppendFields(dst []byte, command Command) []byte {
	*c = Codec{buf: dst, writing: true}
	command.walk(c)
	dst, c.buf = c.buf, nil
	return dst
}

// Append appends a whole frame.
func (c *Codec) Append(dst []byte, h Header, command Command) []byte {
	start := len(dst)
	*c = Codec{buf: append(dst, 0, 0, 0, 0), writing: true}
	c.header(&h)
	dst = c.AppendFields(c.buf, command)
	be.PutUint32(dst[start:], uint32(len(dst)-start-PrefixSize))
	return dst
}

func (c *Codec) header(h *Header) {
	if c.uint8((*uint8)(&h.Type)); h.Type != TypeWireFormatInfo {
		c.int32(&h.ID)
		c.bool(&h.ResponseRequired)
	}
}

func (c *Codec) fail() { c.at, c.failed = len(c.buf), true }

// complete reports whether the input has been read exactly.
func (c *Codec) complete() bool { return !c.failed && c.at == len(c.buf) }

// take returns nil, and fails the walk, if there are not n bytes.
func (c *Codec) take(n int) []byte {
	if uint(n) > uint(len(c.buf)-c.at) {
		c.fail()
		return nil
	}
	c.at += n
	return c.buf[c.at-n : c.at : c.at]
}

func (c *Codec) uint8(v *uint8) {
	if c.writing {
		c.buf = append(c.buf, *v)
	} else if c.at < len(c.buf) {
		*v = c.buf[c.at]
		c.at++
	} else {
		*v, c.failed = 0, true
	}
}

func (c *Codec) bool(v *bool) { *v = c.present(*v) }

// present walks the byte that says whether a field is there.
func (c *Codec) present(is bool) bool {
	var b uint8
	if is {
		b = 1
	}
	c.uint8(&b)
	return b != 0
}

func (c *Codec) length16(n int) int {
	if c.writing {
		c.buf = be.AppendUint16(c.buf, uint16(n))
		return n
	}
	if b := c.take(2); b != nil {
		return int(be.Uint16(b))
	}
	return 0
}

func (c *Codec) int32(v *int32) {
	if c.writing {
		c.buf = be.AppendUint32(c.buf, uint32(*v))
	} else if b := c.take(4); b != nil {
		*v = int32(be.Uint32(b))
	}
}

func (c *Codec) int64(v *int64) {
	if c.writing {
		c.buf = be.AppendUint64(c.buf, uint64(*v))
	} else if b := c.take(8); b != nil {
		*v = int64(be.Uint64(b))
	}
}

func (c *Codec) raw(v *[]byte, n int) {
	if c.writing {
		c.buf = append(c.buf, (*v)[:n]...)
	} else {
		*v = c.take(n)
	}
}

// text walks a string, which is in modified UTF-8.
func (c *Codec) text(v *[]byte) {
	if c.present(*v != nil) {
		c.raw(v, c.length16(min(len(*v), math.MaxUint16)))
	} else {
		*v = nil
	}
}

func (c *Codec) bytes(v *[]byte) {
	if !c.present(*v != nil) {
		*v = nil
		return
	}
	n := int32(len(*v))
	c.int32(&n)
	c.raw(v, int(n))
}

// object walks the start of a field that is null or of one type, and reports whether it is there.
func (c *Codec) object(is bool, want Type) bool {
	got := want
	if !c.anyObject(is, &got) {
		return false
	}
	if got != want {
		c.fail()
	}
	return !c.failed
}

func (c *Codec) anyObject(is bool, t *Type) bool {
	if !c.present(is) {
		return false
	}
	c.uint8((*uint8)(t))
	return true
}

// The skip methods walk fields that mean nothing here: they write a zero or a null, and forget what they read.

func (c *Codec) skip(n int) {
	if c.writing {
		c.buf = append(c.buf, make([]byte, n)...)
	} else {
		c.take(n)
	}
}

func (c *Codec) skipText() {
	var text []byte
	c.text(&text)
}

// skipArray walks an array of objects of one type, such as the path of brokers that a command has crossed.
func (c *Codec) skipArray(of Type) {
	if !c.present(false) {
		return
	}
	for n := c.length16(0); n > 0 && !c.failed; n-- {
		var id ID
		c.id(&id, of)
	}
}

// null walks a field that only brokers of a network fill. It could nest anything, so it must be absent.
func (c *Codec) null() {
	if c.present(false) {
		c.fail()
	}
}
