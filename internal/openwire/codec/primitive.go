package codec

import (
	"iter"
	"math"
)

// MaxDepth is how deeply maps and lists may nest, counting the outermost map.
const MaxDepth = 32

// Tag says what a Value is.
type Tag uint8

// The tags.
const (
	TagNull Tag = iota
	TagBool
	TagByte
	TagChar
	TagShort
	TagInt
	TagLong
	TagDouble
	TagFloat
	TagString
	TagBytes
	TagMap
	TagList
	TagLongString
)

var widths = [...]int{TagNull: 0, TagBool: 1, TagByte: 1, TagChar: 2, TagShort: 2, TagInt: 4, TagLong: 8, TagDouble: 8, TagFloat: 4}

// Value is one value of a map or a list.
type Value struct {
	// Tag is never TagLongString: a string has TagString whatever its length.
	Tag Tag
	// Data is as on the wire, without a length. That of a map or a list starts with its count.
	Data []byte
}

// Long returns a 64-bit integer.
func Long(n int64) Value { return Value{TagLong, be.AppendUint64(nil, uint64(n))} }

// Bool returns a boolean.
func Bool(b bool) Value { return Value{TagBool, writer(nil).bool(b)} }

// Int returns an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.Tag {
	case TagByte:
		return int64(int8(v.Data[0])), true
	case TagShort:
		return int64(int16(be.Uint16(v.Data))), true
	case TagInt:
		return int64(int32(be.Uint32(v.Data))), true
	case TagLong:
		return int64(be.Uint64(v.Data)), true
	}
	return 0, false
}

// Map is a primitive map as encoded: a count, then names and values. nil is an empty one.
// Every method but Validate treats the first malformed entry as the end.
type Map []byte

// Validate checks every entry at every depth.
func (m Map) Validate() error {
	if len(m) > 0 && !reader(m).entries(TagMap, 1, nil).complete() {
		return ErrMalformed
	}
	return nil
}

// All yields each top-level name and value. They borrow the map.
func (m Map) All() iter.Seq2[[]byte, Value] { return Value{TagMap, m}.Entries() }

// Get returns the first value of a name.
func (m Map) Get(name string) (Value, bool) {
	for key, v := range m.All() {
		if string(key) == name {
			return v, true
		}
	}
	return Value{}, false
}

// Entries yields what a map or a list holds. A list's names are nil.
func (v Value) Entries() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) { reader(v.Data).entries(v.Tag, 1, yield) }
}

// entries reads a map or a list. Each entry takes at least a byte, so a false count ends with the input.
func (r reader) entries(container Tag, depth int, yield func([]byte, Value) bool) reader {
	if depth > MaxDepth {
		return nil
	}
	count, r := r.int32()
	for ; count > 0 && r != nil; count-- {
		var name []byte
		var v Value
		if container == TagMap {
			name, r = r.shortBytes()
		}
		v, r = r.value(depth)
		if r != nil && yield != nil && !yield(name, v) {
			break
		}
	}
	return r
}

func (r reader) value(depth int) (v Value, rest reader) {
	tag, r := r.uint8()
	v.Tag = Tag(tag)
	switch v.Tag {
	case TagString:
		v.Data, rest = r.shortBytes()
	case TagBytes, TagLongString:
		v.Data, rest = r.longBytes()
		if v.Tag == TagLongString {
			v.Tag = TagString
		}
	case TagMap, TagList:
		rest = r.entries(v.Tag, depth+1, nil)
		v.Data = r[:len(r)-len(rest)]
	default:
		if int(v.Tag) < len(widths) {
			v.Data, rest = r.take(widths[v.Tag])
		}
	}
	return v, rest
}

// With appends an entry, in place, and does not look for an earlier one of that name.
func (m Map) With(name []byte, v Value) Map {
	name = name[:min(len(name), math.MaxUint16)]
	return appendValue(append(be.AppendUint16(countOneMore(m), uint16(len(name))), name...), v)
}

// AppendItem appends a value, in place, to the Data of a list.
func AppendItem(list []byte, v Value) []byte { return appendValue(countOneMore(list), v) }

func countOneMore(container []byte) []byte {
	if len(container) == 0 {
		return append(container, 0, 0, 0, 1)
	}
	be.PutUint32(container, be.Uint32(container)+1)
	return container
}

func appendValue(dst []byte, v Value) []byte {
	switch {
	case v.Tag == TagString && len(v.Data) < math.MaxInt16/4: // where the client changes over
		dst = be.AppendUint16(append(dst, byte(TagString)), uint16(len(v.Data)))
	case v.Tag == TagString:
		dst = be.AppendUint32(append(dst, byte(TagLongString)), uint32(len(v.Data)))
	case v.Tag == TagBytes, (v.Tag == TagMap || v.Tag == TagList) && len(v.Data) == 0:
		dst = be.AppendUint32(append(dst, byte(v.Tag)), uint32(len(v.Data)))
	default:
		dst = append(dst, byte(v.Tag))
	}
	return append(dst, v.Data...)
}
