package catalog

import (
	"encoding/binary"
	"math/bits"
	"strings"
)

// fields is a sequence of values, each behind its length.
type fields []byte

func (f fields) text(s string) fields { return append(binary.AppendUvarint(f, uint64(len(s))), s...) }

func (f fields) bytes(b []byte) fields { return append(binary.AppendUvarint(f, uint64(len(b))), b...) }

func (f fields) number(n uint64) fields {
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], n)
	return f.bytes(word[bits.LeadingZeros64(n)/8:])
}

func (f fields) flag(set bool) fields {
	if set {
		return f.number(1)
	}
	return f.number(0)
}

func (f fields) list(items []string) fields {
	var nested fields
	for _, item := range items {
		nested = nested.text(item)
	}
	return f.bytes(nested)
}

// cutField splits off the first field. If that is malformed, all results are zero.
func cutField[S ~string | ~[]byte](s S) (field, rest S, ok bool) {
	if len(s) > 0 && s[0] < 0x80 && int(s[0]) < len(s) { // most lengths take one byte
		return s[1 : 1+s[0]], s[1+s[0]:], true
	}
	length, n := binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	if n <= 0 || length > uint64(len(s)-n) {
		return field, rest, false
	}
	end := n + int(length)
	return s[n:end], s[end:], true
}

// fieldReader takes values off the front of encoded fields. Past the end it
// yields zero values, which is how a definition gains a field.
type fieldReader string

func (r *fieldReader) text() string {
	field, rest, _ := cutField(*r)
	*r = rest
	return string(field)
}

func (r *fieldReader) bytes() []byte { return append([]byte(nil), r.text()...) }

func (r *fieldReader) number() (n uint64) {
	for _, b := range []byte(r.text()) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *fieldReader) flag() bool { return r.number() != 0 }

func (r *fieldReader) list() (items []string) {
	for nested := fieldReader(r.text()); nested != ""; {
		items = append(items, nested.text())
	}
	return items
}

// compareFields orders two sequences by their first field that differs, or else as bytes.
func compareFields(a, b string) int {
	for x, y := fieldReader(a), fieldReader(b); x != "" || y != ""; {
		if order := strings.Compare(x.text(), y.text()); order != 0 {
			return order
		}
	}
	return strings.Compare(a, b)
}
