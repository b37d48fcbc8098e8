package codec

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

func unhex(t *testing.T, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The two ids hold their numbers in opposite orders.
func TestLayouts(t *testing.T) {
	id := ID{Connection: []byte("c"), Session: 1, Value: 2}
	for _, tc := range []struct {
		header  Header
		command Command
		wire    string
	}{
		{Header{TypeProducerAck, 7, false}, &ProducerAck{id, 1024},
			"00000020 13 00000007 00  01 7b 01 0001 63 0000000000000002 0000000000000001  00000400"},
		{Header{TypeRemoveInfo, 8, true}, &RemoveInfo{TypeConsumerID, id, -2},
			"00000024 0c 00000008 01  01 7a 01 0001 63 0000000000000001 0000000000000002  fffffffffffffffe"},
		{Header{Type: TypeWireFormatInfo}, &WireFormatInfo{12, Map(nil).With([]byte("k"), Long(3))},
			"00000022 01 4163746976654d51 0000000c  01 00000010 00000001 0001 6b 06 0000000000000003"},
	} {
		var c Codec
		wire := unhex(t, tc.wire)
		if got := c.Append(nil, tc.header, tc.command); !bytes.Equal(got, wire) {
			t.Errorf("%T is written as\n%x, want\n%x", tc.command, got, wire)
		}
		h, fields, err := Split(wire)
		got := New(h.Type)
		if err != nil || h != tc.header || c.Decode(fields, got) != nil || !reflect.DeepEqual(got, tc.command) {
			t.Errorf("%T is read as %+v %+v, %v", tc.command, h, got, err)
		}
	}
}

func fullMessage() *Message {
	producer := ID{Connection: []byte("c"), Session: 1, Value: 2}
	return &Message{
		Producer: producer, Destination: Destination{TypeQueue, []byte("q")},
		Transaction: TransactionID{TypeLocalTransactionID, 3, ID{Connection: []byte("c")}},
		ID:          MessageID{[]byte("text"), producer, 4, 5}, Group: []byte("g"), GroupSequence: -1, CorrelationID: []byte{},
		Persistent: true, Expiration: 6, Priority: 7, ReplyTo: Destination{TypeTempTopic, []byte("r")}, Timestamp: 8,
		JMSType: []byte("t"), Content: []byte("body"), Properties: Map(nil).With([]byte("n"), Long(9)),
		Advisory: DestinationInfo{Destination: Destination{TypeTempQueue, []byte("a")}, Remove: true}, Compressed: true, Redeliveries: 10,
	}
}

func TestDecodeTakesOnlyAWholeCommand(t *testing.T) {
	var c Codec
	var got Message
	fields := c.AppendFields(nil, fullMessage())
	for n := range len(fields) {
		if c.Decode(fields[:n], &got) == nil {
			t.Fatalf("the first %d of %d bytes were accepted", n, len(fields))
		}
	}
	if c.Decode(append(fields, 0), &got) == nil {
		t.Error("a byte after the end was accepted")
	}
	if err := c.Decode(fields, &got); err != nil || !reflect.DeepEqual(&got, fullMessage()) {
		t.Errorf("got %+v, %v", got, err)
	}
	if allocs := testing.AllocsPerRun(10, func() { _ = c.Decode(fields, &got) }); allocs > 0 {
		t.Errorf("decoding allocates %v times", allocs)
	}
	if err := c.Decode(c.AppendFields(nil, new(Message)), &got); err != nil || !reflect.DeepEqual(got, Message{}) {
		t.Errorf("an empty message decoded over a full one gives %+v, %v", got, err)
	}
}

func TestMapValidate(t *testing.T) {
	nested := func(depth int) (m Map) {
		for range depth - 1 {
			m = Map(nil).With([]byte("k"), Value{TagMap, m})
		}
		return m
	}
	for name, tc := range map[string]struct {
		m  Map
		ok bool
	}{
		"null":            {nil, true},
		"deepest":         {nested(MaxDepth), true},
		"too deep":        {nested(MaxDepth + 1), false},
		"false count":     {unhex(t, "7fffffff 0001 6b 00"), false},
		"false length":    {unhex(t, "00000001 0001 6b 0a 7fffffff"), false},
		"negative length": {unhex(t, "00000001 0001 6b 0d ffffffff"), false},
		"unknown tag":     {unhex(t, "00000001 0001 6b 0e"), false},
		"left over":       {unhex(t, "00000000 00"), false},
	} {
		if err := tc.m.Validate(); (err == nil) != tc.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStringsOfAnyLength(t *testing.T) {
	for _, size := range []int{0, 8190, 8191, 70000} {
		text := bytes.Repeat([]byte("x"), size)
		v, _ := Map(nil).With([]byte("first"), Value{TagString, text}).With([]byte("k"), Value{TagString, text}).Get("k")
		if v.Tag != TagString || !bytes.Equal(v.Data, text) {
			t.Errorf("a string of %d bytes came back as tag %d with %d", size, v.Tag, len(v.Data))
		}
	}
}

func TestTextIsCheckedAtEveryPlace(t *testing.T) {
	const size = 2*32 + 8 + 3 // every stride of isASCII
	for at := range size {
		for _, bad := range []byte{0, 0x80, 0xff} {
			text := bytes.Repeat([]byte("x"), size)
			text[at] = bad
			if ValidText(text) {
				t.Errorf("%#x at %d passes for valid", bad, at)
			}
		}
	}
}

func TestText(t *testing.T) {
	for _, tc := range []struct{ utf8, modified string }{
		{"", ""},
		{"plain text, é€ and \ud7ff", "plain text, é€ and \ud7ff"},
		{"1234567\x00", "1234567\xc0\x80"},
		{"\x00", "\xc0\x80"},
		{"a🐇", "a\xed\xa0\xbd\xed\xb0\x87"},
		{"lone \xed\xa0\xbd", "lone \xed\xa0\xbd"},
	} {
		if got := ToModified([]byte(tc.utf8)); string(got) != tc.modified {
			t.Errorf("ToModified(%q) = %q", tc.utf8, got)
		}
		if got := ToUTF8([]byte(tc.modified)); string(got) != tc.utf8 || !ValidText([]byte(tc.modified)) {
			t.Errorf("ToUTF8(%q) = %q, or it is not valid", tc.modified, got)
		}
	}
	for _, bad := range []string{"\xff", "cut \xe2\x82", "🐇"} {
		if ValidText([]byte(bad)) || !ValidText(ToModified([]byte(bad))) {
			t.Errorf("%q passes for valid, or is not made so", bad)
		}
	}
}
