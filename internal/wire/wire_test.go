package wire

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

type sample struct {
	count uint64
	delta int64
	flag  bool
	body  []byte
	name  string
}

func (s sample) append(b []byte) []byte {
	b = AppendUint(b, 1, s.count)
	b = AppendInt(b, 2, s.delta)
	b = AppendBool(b, 3, s.flag)
	b = AppendBytes(b, 4, s.body)
	return AppendString(b, 500, s.name)
}

func parse(b []byte) (s sample, err error) {
	r := NewReader(b)
	for r.Next() {
		switch r.Field() {
		case 1:
			s.count = r.Uint()
		case 2:
			s.delta = r.Int()
		case 3:
			s.flag = r.Bool()
		case 4:
			s.body = r.Bytes()
		case 5:
			s.count = uint64(r.Uint32())
		case 500:
			s.name = r.String()
		}
	}
	return s, r.Err()
}

func TestFieldsSurviveAmongUnknownOnes(t *testing.T) {
	unknown := AppendString(AppendUint(nil, 20, 7), 21, "later")
	unknown = protowire.AppendFixed32(protowire.AppendTag(unknown, 22, protowire.Fixed32Type), 1)
	unknown = protowire.AppendFixed64(protowire.AppendTag(unknown, 23, protowire.Fixed64Type), 1)
	want := sample{math.MaxUint64, math.MinInt64, true, []byte("body"), "name"}
	got, err := parse(append(want.append(bytes.Clone(unknown)), unknown...))
	if err != nil || got.count != want.count || got.delta != want.delta || !got.flag || string(got.body) != "body" || got.name != "name" {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestZeroValuesAreLeftOut(t *testing.T) {
	if b := (sample{}).append(nil); len(b) != 0 {
		t.Fatalf("wrote %x", b)
	}
}

func TestMalformedInput(t *testing.T) {
	for name, b := range map[string][]byte{
		"field zero":          {0, 0},
		"cut tag":             {0x80},
		"cut varint":          {1 << 3, 0x80},
		"cut bytes":           {4<<3 | 2, 2, 'a'},
		"group":               {9<<3 | 3, 9<<3 | 4},
		"bytes for a number":  AppendString(nil, 1, "a"),
		"number for bytes":    AppendUint(nil, 4, 1),
		"too large for 32bit": AppendUint(nil, 5, 1<<32),
	} {
		got, err := parse(b)
		if !errors.Is(err, ErrMalformed) || got.count != 0 || got.body != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestNestedField(t *testing.T) {
	for _, size := range []int{0, 1, 127, 128, 1 << 21} {
		b, start := Begin(nil, 4)
		b = append(b, make([]byte, size)...)
		End(b, start)
		tail := AppendUint(nil, 1, 9)
		r := NewReader(append(b, tail...))
		if !r.Next() || len(r.Bytes()) != size || !bytes.Equal(r.Rest(), tail) {
			t.Errorf("a field of %d bytes was read as %d, %v", size, len(r.Bytes()), r.Err())
		}
	}
}

func TestNothingIsAllocated(t *testing.T) {
	s := sample{count: 1, delta: -1, flag: true, body: []byte("body")}
	buf := make([]byte, 0, 64)
	allocs := testing.AllocsPerRun(100, func() {
		if _, err := parse(s.append(buf)); err != nil {
			t.Fatal(err)
		}
	})
	if allocs != 0 {
		t.Fatalf("%v allocations", allocs)
	}
}
