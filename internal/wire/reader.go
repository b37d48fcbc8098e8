// Package wire reads and writes the numbered fields that nodes send each other. The encoding is
// protobuf's, without generated code, so that a message is decoded in place.
//
// Invariants:
//   - A reader passes over the fields that its caller does not ask for, so a later version may add some.
//   - A zero value is left out, so an absent field and a zero one mean the same.
//   - Only Reader.String and a Codec, which is for rare messages, allocate.
package wire

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed reports bytes that are not a sequence of fields, or a field of an unexpected type.
var ErrMalformed = errors.New("wire: malformed message")

// Field is the number of a field. Numbers start at 1, and those below 16 take one byte.
type Field = protowire.Number

// Reader walks the fields of one message. After an error, Next reports false and values are zero.
//
//	r := wire.NewReader(b)
//	for r.Next() {
//		switch r.Field() {
//		case 1:
//			id = r.Uint()
//		case 2:
//			body = r.Bytes()
//		}
//	}
//	return r.Err()
type Reader struct {
	rest   []byte
	bytes  []byte
	number uint64
	field  Field
	kind   protowire.Type
	failed bool
}

// NewReader returns a reader that borrows b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Next moves to the next field, and reports whether there is one.
func (r *Reader) Next() bool {
	if len(r.rest) == 0 {
		return false
	}
	field, kind, n := protowire.ConsumeTag(r.rest)
	if n < 0 {
		r.Fail()
		return false
	}
	value := r.rest[n:]
	switch kind {
	case protowire.VarintType:
		r.number, n = protowire.ConsumeVarint(value)
	case protowire.BytesType:
		r.bytes, n = protowire.ConsumeBytes(value)
	case protowire.Fixed32Type, protowire.Fixed64Type:
		n = protowire.ConsumeFieldValue(field, kind, value)
	default: // Groups are obsolete, and would let the sender choose how deep we recurse.
		n = -1
	}
	if n < 0 {
		r.Fail()
		return false
	}
	r.field, r.kind, r.rest = field, kind, value[n:]
	return true
}

// Field returns the number of the current field.
func (r *Reader) Field() Field { return r.field }

// Uint returns the current field as written by AppendUint.
func (r *Reader) Uint() uint64 {
	if r.kind != protowire.VarintType {
		r.Fail()
	}
	return r.number
}

// Uint32 is like Uint, and fails if the value does not fit.
func (r *Reader) Uint32() uint32 {
	if r.Uint() > math.MaxUint32 {
		r.Fail()
	}
	return uint32(r.number)
}

// Int returns the current field as written by AppendInt.
func (r *Reader) Int() int64 { return protowire.DecodeZigZag(r.Uint()) }

// Bool returns the current field as written by AppendBool.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Bytes returns the current field's bytes, which borrow the reader's input.
func (r *Reader) Bytes() []byte {
	if r.kind != protowire.BytesType {
		r.Fail()
	}
	return r.bytes[:len(r.bytes):len(r.bytes)]
}

// String returns a copy of the current field's bytes.
func (r *Reader) String() string { return string(r.Bytes()) }

// Rest returns the input that follows the current field.
func (r *Reader) Rest() []byte { return r.rest }

// Fail marks the message as malformed. A caller uses it for a value that is out of range.
func (r *Reader) Fail() { *r = Reader{failed: true} }

// Err returns ErrMalformed if anything read so far was malformed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}
