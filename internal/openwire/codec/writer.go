package codec

import "math"

// writer is the output so far. Its methods append what those of reader read.
type writer []byte

func (w writer) uint8(v uint8) writer { return append(w, v) }

func (w writer) bool(v bool) writer {
	var b uint8
	if v {
		b = 1
	}
	return append(w, b)
}

func (w writer) int32(v int32) writer { return be.AppendUint32(w, uint32(v)) }

func (w writer) int64(v int64) writer { return be.AppendUint64(w, uint64(v)) }

// zeros stands for fields that mean nothing here: each is zero, false or null.
func (w writer) zeros(n int) writer { return append(w, make([]byte, n)...) }

func (w writer) null() writer { return append(w, 0) }

// text cuts a string to 65,535 bytes.
func (w writer) text(v []byte) writer {
	if v == nil {
		return w.null()
	}
	n := min(len(v), math.MaxUint16)
	return append(append(w, 1, byte(n>>8), byte(n)), v[:n]...)
}

func (w writer) bytes(v []byte) writer {
	if v == nil {
		return w.null()
	}
	return append(w.bool(true).int32(int32(len(v))), v...)
}

// sizedBytes is bytes for a value that gets its own length in front.
func (w writer) sizedBytes(v []byte) writer {
	return append(w.bool(true).int32(int32(4+len(v))).int32(int32(len(v))), v...)
}

func (w writer) object(t Type) writer { return append(w, 1, byte(t)) }
