package frame

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

type method interface {
	Decode(args []byte) error
	Append(dst []byte, channel uint16) []byte
}

const (
	wireTable = "\x00\x00\x00\x03\x01kV"
	wireTag   = "\x00\x00\x00\x01\x00\x00\x00\x02"
	deliverID = 1<<32 + 2
)

var smallTable = Table("\x01kV")

// wireMethods pins each shape of field to its bytes. Package fuzz round-trips
// every method.
var wireMethods = []struct {
	id    MethodID
	value method
	args  string
}{
	{10<<16 | 10, &ConnectionStart{0, 9, smallTable, "PLAIN", "en"}, "\x00\x09" + wireTable + "\x00\x00\x00\x05PLAIN\x00\x00\x00\x02en"},
	{10<<16 | 30, &ConnectionTune{ChannelMax: 1, FrameMax: 2, Heartbeat: 3}, "\x00\x01\x00\x00\x00\x02\x00\x03"},
	{10<<16 | 40, &ConnectionOpen{VirtualHost: "/"}, "\x01/\x00\x00"},
	{20<<16 | 11, &ChannelOpenOk{}, "\x00\x00\x00\x00"},
	{20<<16 | 40, &ChannelClose{NotFound, "no", IDQueueBind}, "\x01\x94\x02no\x00\x32\x00\x14"},
	{40<<16 | 10, &ExchangeDeclare{Exchange: "x", Type: "t", Durable: true, Internal: true, Arguments: smallTable}, "\x00\x00\x01x\x01t\x0a" + wireTable},
	{40<<16 | 51, &ExchangeUnbindOk{}, ""},
	{50<<16 | 10, &QueueDeclare{Queue: "q", Exclusive: true, NoWait: true, Arguments: smallTable}, "\x00\x00\x01q\x14" + wireTable},
	{50<<16 | 50, &QueueUnbind{Queue: "q", Exchange: "x", RoutingKey: "k", Arguments: smallTable}, "\x00\x00\x01q\x01x\x01k" + wireTable},
	{60<<16 | 40, &BasicPublish{Exchange: []byte("x"), RoutingKey: []byte("k"), Mandatory: true}, "\x00\x00\x01x\x01k\x01"},
	{60<<16 | 50, &BasicReturn{NoRoute, "no", []byte("x"), []byte("k")}, "\x01\x38\x02no\x01x\x01k"},
	{60<<16 | 60, &BasicDeliver{"tag", deliverID, true, []byte("x"), []byte("k")}, "\x03tag" + wireTag + "\x01\x01x\x01k"},
	{60<<16 | 71, &BasicGetOk{deliverID, false, []byte("x"), []byte("k"), 3}, wireTag + "\x00\x01x\x01k\x00\x00\x00\x03"},
	{60<<16 | 120, &BasicNack{DeliveryTag: deliverID, Requeue: true}, wireTag + "\x02"},
}

func TestMethodsOnTheWire(t *testing.T) {
	for _, tc := range wireMethods {
		t.Run(tc.id.String(), func(t *testing.T) {
			wire := tc.value.Append([]byte("earlier"), 0x0102)[len("earlier"):]
			f, n, err := Next(wire, 0)
			if n != len(wire) || f.Type != TypeMethod || f.Channel != 0x0102 {
				t.Fatalf("Next(%q) = %+v, %d, %v", wire, f, n, err)
			}
			if id, args, err := SplitMethod(f.Payload); id != tc.id || string(args) != tc.args {
				t.Errorf("encoded %v %q (%v), want %q", id, args, err, tc.args)
			}
			got := reflect.New(reflect.TypeOf(tc.value).Elem()).Interface().(method)
			if err := got.Decode([]byte(tc.args)); err != nil || !reflect.DeepEqual(got, tc.value) {
				t.Errorf("decoded %+v (%v), want %+v", got, err, tc.value)
			}
			padded := []byte(tc.args + "\x00")
			for have := range len(padded) + 1 {
				if err := got.Decode(padded[:have]); have != len(tc.args) && !errors.Is(err, ErrMalformed) {
					t.Errorf("Decode of %d bytes out of %d: %v", have, len(tc.args), err)
				}
			}
		})
	}
}

func TestDecodeSkipsReservedFields(t *testing.T) {
	var m ConnectionOpen
	if err := m.Decode([]byte("\x01/\x03old\x01")); err != nil || m.VirtualHost != "/" {
		t.Errorf("decoded %+v, %v", m, err)
	}
}

func TestDecodeValidatesTables(t *testing.T) {
	for args, want := range map[string]error{"\x01k?": ErrMalformed, string(nestedTable(MaxTableDepth + 1)): ErrTooDeep} {
		wire := QueueDeclare{Arguments: Table(args)}.Append(nil, 1)
		if err := new(QueueDeclare).Decode(wire[prefixSize+4 : len(wire)-1]); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestShortStringsAreCutBetweenCharacters(t *testing.T) {
	pad := func(n int) string { return strings.Repeat("a", n) }
	for text, want := range map[string]int{
		pad(255): 255, pad(256): 255, pad(253) + "éa": 255, pad(254) + "é": 254,
		pad(251) + "🐇a": 255, pad(252) + "🐇": 252, strings.Repeat("\x80", 300): 252,
	} {
		wire := ConnectionBlocked{Reason: text}.Append(nil, 0)
		var got ConnectionBlocked
		if err := got.Decode(wire[prefixSize+4 : len(wire)-1]); err != nil || got.Reason != text[:want] {
			t.Errorf("%d bytes became %d (%v), want %d", len(text), len(got.Reason), err, want)
		}
	}
}

func TestMethodID(t *testing.T) {
	if IDBasicGetOk != 60<<16|71 {
		t.Errorf("basic.get-ok is %#x", uint32(IDBasicGetOk))
	}
	for id, want := range map[MethodID]string{IDBasicGetOk: "basic.get_ok", IDConnectionUpdateSecretOk: "connection.update_secret_ok", 7<<16 | 9: "7.9"} {
		if id.String() != want {
			t.Errorf("got %v, want %s", id, want)
		}
	}
	if _, _, err := SplitMethod([]byte{0, 60, 0}); !errors.Is(err, ErrMalformed) {
		t.Errorf("SplitMethod of 3 bytes: %v", err)
	}
}

func TestMessageMethodsAllocateNothing(t *testing.T) {
	dst := make([]byte, 0, 256)
	for _, tc := range wireMethods {
		if tc.id>>16 != classBasic {
			continue
		}
		m, args := reflect.New(reflect.TypeOf(tc.value).Elem()).Interface().(method), []byte(tc.args)
		if allocs := testing.AllocsPerRun(10, func() { _ = m.Decode(args); m.Append(dst, 1) }); allocs != 0 {
			t.Errorf("%v: %v allocations", tc.id, allocs)
		}
	}
}
