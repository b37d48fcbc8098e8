package frame

import (
	"encoding/binary"
	"iter"
	"math"
)

// The wire tags, as RabbitMQ reads them. The specification differs on 's' and 'l'.
const (
	kindBool      = 't'
	kindInt8      = 'b'
	kindUint8     = 'B'
	kindInt16     = 's'
	kindUint16    = 'u'
	kindInt32     = 'I'
	kindUint32    = 'i'
	kindInt64     = 'l'
	kindSpecInt64 = 'L' // the specification's tag, which py-amqp sends
	kindFloat     = 'f'
	kindDouble    = 'd'
	kindDecimal   = 'D'
	kindTimestamp = 'T'
	kindString    = 'S'
	kindBinary    = 'x'
	kindArray     = 'A'
	kindTable     = 'F'
	kindVoid      = 'V'
)

// prefixed is the width of a kind whose data follows a 32-bit length.
const prefixed = -1

// kinds describes each wire tag. An unknown tag has no name.
var kinds = [256]struct {
	name  string
	width int
}{
	kindBool:      {"bool", 1},
	kindInt8:      {"byte", 1},
	kindUint8:     {"unsignedbyte", 1},
	kindInt16:     {"short", 2},
	kindUint16:    {"unsignedshort", 2},
	kindInt32:     {"signedint", 4},
	kindUint32:    {"unsignedint", 4},
	kindInt64:     {"long", 8},
	kindSpecInt64: {"long", 8},
	kindFloat:     {"float", 4},
	kindDouble:    {"double", 8},
	kindDecimal:   {"decimal", 5},
	kindTimestamp: {"timestamp", 8},
	kindString:    {"longstr", prefixed},
	kindBinary:    {"binary", prefixed},
	kindArray:     {"array", prefixed},
	kindTable:     {"table", prefixed},
	kindVoid:      {"void", 0},
}

// Value is one value of a table or an array. An accessor reports false if the
// value is of another kind or Data has the wrong size.
type Value struct {
	Kind byte   // the wire tag, such as 'S'
	Data []byte // as on the wire, without a length prefix
}

// nextValue parses the value that starts b and reports its size, or 0 if it is
// malformed. It does not look inside a table or an array.
func nextValue(b []byte) (v Value, n int) {
	if len(b) == 0 || kinds[b[0]].name == "" {
		return Value{}, 0
	}
	width := kinds[b[0]].width
	start, end := uint64(1), uint64(1+width)
	if width == prefixed {
		if len(b) < 5 {
			return Value{}, 0
		}
		start, end = 5, 5+uint64(binary.BigEndian.Uint32(b[1:]))
	}
	if end > uint64(len(b)) {
		return Value{}, 0
	}
	return Value{Kind: b[0], Data: b[start:end:end]}, int(end)
}

func appendValue(dst []byte, v Value) []byte {
	dst = append(dst, v.Kind)
	if kinds[v.Kind].width == prefixed {
		return appendLongstr(dst, v.Data)
	}
	return append(dst, v.Data...)
}

// Int returns an integer of any width. A timestamp does not count as one.
func (v Value) Int() (int64, bool) {
	if len(v.Data) != kinds[v.Kind].width {
		return 0, false
	}
	switch v.Kind {
	case kindInt8:
		return int64(int8(v.Data[0])), true
	case kindUint8:
		return int64(v.Data[0]), true
	case kindInt16:
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case kindUint16:
		return int64(binary.BigEndian.Uint16(v.Data)), true
	case kindInt32:
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case kindUint32:
		return int64(binary.BigEndian.Uint32(v.Data)), true
	case kindInt64, kindSpecInt64:
		return int64(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	switch {
	case v.Kind == kindFloat && len(v.Data) == 4:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case v.Kind == kindDouble && len(v.Data) == 8:
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Timestamp returns a timestamp, in seconds since the Unix epoch.
func (v Value) Timestamp() (int64, bool) {
	if v.Kind != kindTimestamp || len(v.Data) != 8 {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(v.Data)), true
}

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	if v.Kind != kindBool || len(v.Data) != 1 {
		return false, false
	}
	return v.Data[0] != 0, true
}

// Text returns the bytes of a long string or a byte array. They borrow v.Data.
func (v Value) Text() ([]byte, bool) {
	if v.Kind != kindString && v.Kind != kindBinary {
		return nil, false
	}
	return v.Data, true
}

// Table returns a nested table, which borrows v.Data.
func (v Value) Table() (Table, bool) {
	if v.Kind != kindTable {
		return nil, false
	}
	return v.Data, true
}

// Items yields the elements of an array up to the first malformed one, and
// nothing for another kind. They borrow v.Data.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind != kindArray {
			return
		}
		for rest := v.Data; ; {
			item, n := nextValue(rest)
			if n == 0 || !yield(item) {
				return
			}
			rest = rest[n:]
		}
	}
}

// TypeName returns RabbitMQ's name for the kind, such as "longstr", or "" if
// the kind is unknown.
func (v Value) TypeName() string { return kinds[v.Kind].name }

// String returns a long string.
func String(s string) Value { return Value{kindString, []byte(s)} }

// Long returns a signed 64-bit integer.
func Long(n int64) Value { return word(kindInt64, uint64(n)) }

// Int32 returns a signed 32-bit integer.
func Int32(n int32) Value {
	return Value{kindInt32, binary.BigEndian.AppendUint32(make([]byte, 0, 4), uint32(n))}
}

// Bool returns a boolean.
func Bool(b bool) Value { return Value{kindBool, []byte{bit(b, 0)}} }

// Double returns a 64-bit floating-point number.
func Double(f float64) Value { return word(kindDouble, math.Float64bits(f)) }

// Timestamp returns a time, given in seconds since the Unix epoch.
func Timestamp(seconds int64) Value { return word(kindTimestamp, uint64(seconds)) }

// Nested returns a table as a value, which borrows t.
func Nested(t Table) Value { return Value{kindTable, t} }

// Array returns an array that holds copies of items.
func Array(items ...Value) Value { return ArrayIn(nil, items...) }

// ArrayIn is Array, built in an empty buffer.
func ArrayIn(data []byte, items ...Value) Value {
	for _, item := range items {
		data = appendValue(data, item)
	}
	return Value{kindArray, data}
}

// Void returns the value that stands for no value.
func Void() Value { return Value{Kind: kindVoid} }

func word(kind byte, bits uint64) Value {
	return Value{kind, binary.BigEndian.AppendUint64(make([]byte, 0, 8), bits)}
}
