package frame

import (
	"errors"
	"reflect"
	"testing"
)

const wireProperties = "\xff\xfc\x01a\x01b" + wireTable + "\x02\x09\x01c\x01d\x01e\x01f" + wireTag + "\x01g\x01h\x01i\x01j"

var allProperties = Properties{
	Present: 0xfffc, ContentType: []byte("a"), ContentEncoding: []byte("b"), Headers: smallTable,
	DeliveryMode: 2, Priority: 9, CorrelationID: []byte("c"), ReplyTo: []byte("d"), Expiration: []byte("e"),
	MessageID: []byte("f"), Timestamp: 1<<32 + 2, Type: []byte("g"), UserID: []byte("h"), AppID: []byte("i"), ClusterID: []byte("j"),
}

func TestPropertiesOnTheWire(t *testing.T) {
	if got := allProperties.Append(nil); string(got) != wireProperties {
		t.Errorf("encoded %q", got)
	}
	var p Properties
	padded := []byte(wireProperties + "\x00")
	for have := range len(padded) + 1 {
		err := p.Decode(padded[:have])
		if have != len(wireProperties) {
			if !errors.Is(err, ErrMalformed) {
				t.Errorf("Decode of %d bytes: %v", have, err)
			}
		} else if err != nil || !reflect.DeepEqual(p, allProperties) {
			t.Errorf("decoded %+v, %v", p, err)
		}
	}
}

// The fields follow Present in wire order, from the highest flag down.
func TestEachFlagSelectsOneProperty(t *testing.T) {
	for i := range 16 {
		p := allProperties
		p.Present = 0x8000 >> i
		want := Properties{Present: p.Present}
		if fields := reflect.ValueOf(&want).Elem(); i+1 < fields.NumField() {
			fields.Field(i + 1).Set(reflect.ValueOf(p).Field(i + 1))
		}
		if err := p.Decode(p.Append(nil)); err != nil || !reflect.DeepEqual(p, want) {
			t.Errorf("flag %#x: decoded %+v, %v", want.Present, p, err)
		}
	}
}

func TestPropertiesLeaveHeadersUnchecked(t *testing.T) {
	var p Properties
	if err := p.Decode([]byte("\x20\x00\x00\x00\x00\x01?")); err != nil || string(p.Headers) != "?" {
		t.Errorf("decoded %q, %v", p.Headers, err)
	}
}

func TestPropertiesAllocateNothing(t *testing.T) {
	wire, dst := []byte(wireProperties), make([]byte, 0, 256)
	allocs := testing.AllocsPerRun(10, func() {
		var p Properties
		if p.Decode(wire) != nil || p.Headers.Validate() != nil {
			t.Error("refused valid properties")
		}
		p.Headers.Get("k")
		p.Append(dst)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
