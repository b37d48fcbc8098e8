package frame

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

// reader takes values off the front of a buffer. A read that fails yields zero
// and makes finish fail, so a decoder checks once, at its end.
type reader struct {
	buf []byte
	pos int
	err error
}

func (r *reader) octet() uint8 {
	if r.pos >= len(r.buf) {
		r.err = ErrMalformed
		return 0
	}
	r.pos++
	return r.buf[r.pos-1]
}

func (r *reader) short() uint16 {
	if len(r.buf)-r.pos < 2 {
		r.err = ErrMalformed
		return 0
	}
	r.pos += 2
	return binary.BigEndian.Uint16(r.buf[r.pos-2 : r.pos])
}

func (r *reader) long() uint32 {
	if len(r.buf)-r.pos < 4 {
		r.err = ErrMalformed
		return 0
	}
	r.pos += 4
	return binary.BigEndian.Uint32(r.buf[r.pos-4 : r.pos])
}

func (r *reader) longlong() uint64 {
	if len(r.buf)-r.pos < 8 {
		r.err = ErrMalformed
		return 0
	}
	r.pos += 8
	return binary.BigEndian.Uint64(r.buf[r.pos-8 : r.pos])
}

func (r *reader) take(n uint32) []byte {
	start := r.pos
	if uint64(n) > uint64(len(r.buf)-start) {
		r.err = ErrMalformed
		return nil
	}
	r.pos += int(n)
	return r.buf[start:r.pos:r.pos]
}

func (r *reader) shortstr() []byte { return r.take(uint32(r.octet())) }

func (r *reader) longstr() []byte { return r.take(r.long()) }

func (r *reader) table() Table {
	t := Table(r.longstr())
	if r.err == nil {
		r.err = t.Validate()
	}
	return t
}

// finish reports a failed read, or bytes left over.
func (r *reader) finish() error {
	if r.err == nil && r.pos != len(r.buf) {
		return ErrMalformed
	}
	return r.err
}

// reuse returns b as a string, without allocating if it equals old.
func reuse(old string, b []byte) string {
	if old == string(b) {
		return old
	}
	return string(b)
}

// bit returns the mask of the nth bit of an octet if set, and else 0.
func bit(set bool, n uint) byte {
	if set {
		return 1 << n
	}
	return 0
}

func appendShortstr[S string | []byte](dst []byte, s S) []byte {
	s = clip(s)
	return append(append(dst, byte(len(s))), s...)
}

// clip cuts s to the 255 bytes of a short string without splitting a character.
func clip[S string | []byte](s S) S {
	if len(s) <= math.MaxUint8 {
		return s
	}
	n := math.MaxUint8
	for n > math.MaxUint8-(utf8.UTFMax-1) && s[n]&0xC0 == 0x80 {
		n--
	}
	return s[:n]
}

func appendLongstr[S string | ~[]byte](dst []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}
