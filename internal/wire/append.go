package wire

import "google.golang.org/protobuf/encoding/protowire"

// AppendUint appends v as a varint, unless it is zero.
func AppendUint(b []byte, field Field, v uint64) []byte {
	if v == 0 {
		return b
	}
	b = protowire.AppendTag(b, field, protowire.VarintType)
	return protowire.AppendVarint(b, v)
}

// AppendInt appends v as protobuf's sint64, which keeps small negative numbers short, unless it is zero.
func AppendInt(b []byte, field Field, v int64) []byte {
	return AppendUint(b, field, protowire.EncodeZigZag(v))
}

// AppendBool appends v, unless it is false.
func AppendBool(b []byte, field Field, v bool) []byte {
	return AppendUint(b, field, protowire.EncodeBool(v))
}

// AppendBytes appends v, unless it is empty.
func AppendBytes(b []byte, field Field, v []byte) []byte {
	if len(v) == 0 {
		return b
	}
	return append(AppendLength(b, field, len(v)), v...)
}

// AppendString appends v, unless it is empty.
func AppendString(b []byte, field Field, v string) []byte {
	if len(v) == 0 {
		return b
	}
	return append(AppendLength(b, field, len(v)), v...)
}

// AppendLength begins a field of n bytes, which the caller appends next. It writes the field even
// if n is zero, so it also suits a nested message or an element of a list.
func AppendLength(b []byte, field Field, n int) []byte {
	b = protowire.AppendTag(b, field, protowire.BytesType)
	return protowire.AppendVarint(b, uint64(n))
}

// AppendPrefixed appends a field whose length and contents another function appends.
func AppendPrefixed(b []byte, field Field, appendTo func([]byte) []byte) []byte {
	return appendTo(protowire.AppendTag(b, field, protowire.BytesType))
}

// lengthWidth is the room that Begin leaves for a length. It holds any length below 32 GiB.
const lengthWidth = 5

// Begin begins a field whose length is not known yet. The caller appends its contents and then
// passes start to End.
func Begin(b []byte, field Field) (_ []byte, start int) {
	b = protowire.AppendTag(b, field, protowire.BytesType)
	b = append(b, make([]byte, lengthWidth)...)
	return b, len(b)
}

// End fills in the length of the field that began at start. It pads the varint, which protobuf
// allows, so that the contents need not move.
func End(b []byte, start int) {
	n := uint64(len(b) - start)
	for i := start - lengthWidth; i < start-1; i++ {
		b[i] = byte(n) | 0x80
		n >>= 7
	}
	b[start-1] = byte(n)
}
