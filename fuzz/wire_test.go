package fuzz

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/leveretmq/leveret/internal/wire"
)

// numberFields encodes the numbers as fields 1, 2 and so on.
func numberFields(numbers ...uint64) (b []byte) {
	for i, n := range numbers {
		b = wire.AppendUint(b, wire.Field(i+1), n)
	}
	return b
}

// FuzzWireFields checks that the reader finds the fields that protobuf's own code does, and fails where that does.
func FuzzWireFields(f *testing.F) {
	nested, start := wire.Begin(numberFields(1, 1<<63), 3)
	nested = wire.AppendString(nested, 1000, "text")
	wire.End(nested, start)
	f.Add(nested)
	f.Add(slices.Concat([]byte{1<<3 | 5}, make([]byte, 4), []byte{2<<3 | 1}, make([]byte, 8)))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := wire.NewReader(data)
		for len(data) > 0 {
			field, kind, n := protowire.ConsumeField(data)
			if n < 0 || kind == protowire.StartGroupType {
				if r.Next() || r.Err() == nil {
					t.Fatalf("%x was accepted", data)
				}
				return
			}
			if !r.Next() || r.Field() != field || !bytes.Equal(r.Rest(), data[n:]) {
				t.Fatalf("%x was read as field %d, %v", data, r.Field(), r.Err())
			}
			if kind == protowire.BytesType && !bytes.HasSuffix(data[:n], r.Bytes()) {
				t.Fatalf("%x has the bytes %x", data[:n], r.Bytes())
			}
			data = data[n:]
		}
		if r.Next() || r.Err() != nil {
			t.Fatalf("the end gave %v", r.Err())
		}
	})
}
