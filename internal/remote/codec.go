package remote

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/wire"
)

// record is a message that is rare enough to list its fields once, for both writing and reading.
type record interface{ fields(c *codec) }

// codec appends each field that it is shown or, if it has a reader, fills in the one at which that stands.
type codec struct {
	out []byte
	in  *wire.Reader
}

// encode appends a record, which may be nil.
func encode(b []byte, r record) []byte {
	if r == nil {
		return b
	}
	c := codec{out: b}
	r.fields(&c)
	return c.out
}

func encodeFrame(kind frameKind, r record) []byte { return encode([]byte{byte(kind)}, r) }

// decode fills in a record, which borrows b.
func decode(b []byte, fields func(*codec)) error {
	in := wire.NewReader(b)
	c := codec{in: &in}
	for in.Next() {
		fields(&c)
	}
	return in.Err()
}

func (c *codec) writes() bool                { return c.in == nil }
func (c *codec) reads(field wire.Field) bool { return c.in != nil && c.in.Field() == field }

// number carries a negative value as protobuf's int64 does.
func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64](c *codec, field wire.Field, v *T) {
	if c.writes() {
		c.out = wire.AppendUint(c.out, field, uint64(*v))
	} else if c.reads(field) {
		n := c.in.Uint()
		*v = T(n)
		if uint64(*v) != n {
			c.in.Fail()
		}
	}
}

func (c *codec) bool(field wire.Field, v *bool) {
	if c.writes() {
		c.out = wire.AppendBool(c.out, field, *v)
	} else if c.reads(field) {
		*v = c.in.Bool()
	}
}

func (c *codec) string(field wire.Field, v *string) {
	if c.writes() {
		c.out = wire.AppendString(c.out, field, *v)
	} else if c.reads(field) {
		*v = c.in.String()
	}
}

func (c *codec) bytes(field wire.Field, v *[]byte) {
	if c.writes() {
		c.out = wire.AppendBytes(c.out, field, *v)
	} else if c.reads(field) {
		*v = c.in.Bytes()
	}
}

func (c *codec) message(field wire.Field, m *message.Message) {
	if c.writes() {
		c.out = appendMessage(c.out, field, m)
	} else if c.reads(field) && !m.Decode(c.in.Bytes()) {
		c.in.Fail()
	}
}

func (c *codec) nested(field wire.Field, fields func(*codec)) {
	if c.writes() {
		var start int
		c.out, start = wire.Begin(c.out, field)
		fields(c)
		wire.End(c.out, start)
	} else if c.reads(field) && decode(c.in.Bytes(), fields) != nil {
		c.in.Fail()
	}
}

func repeated[T any](c *codec, field wire.Field, list *[]T, fields func(*T, *codec)) {
	first := 0
	if !c.writes() {
		if !c.reads(field) {
			return
		}
		first = len(*list)
		*list = append(*list, *new(T))
	}
	for i := first; i < len(*list); i++ {
		c.nested(field, func(c *codec) { fields(&(*list)[i], c) })
	}
}
