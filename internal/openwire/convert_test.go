package openwire

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// roundTrip returns a function that takes a typical message from its frame to the broker's form, and on to a dispatch.
func roundTrip(tb testing.TB) func() {
	producer := codec.ID{Connection: []byte("ID:some-host-40123-1700000000000-1:1"), Session: 1, Value: 1}
	var c codec.Codec
	fields := c.AppendFields(nil, &codec.Message{
		Producer: producer, ID: codec.MessageID{Producer: producer, Sequence: 1234}, Destination: queue("orders"), ReplyTo: queue("replies"),
		Timestamp: 1700000000000, Expiration: 1700000060000, CorrelationID: []byte("42"),
		Content:    append(be.AppendUint32(nil, 1024), strings.Repeat("x", 1024)...),
		Properties: codec.Map(nil).With([]byte("region"), codec.Value{Tag: codec.TagString, Data: []byte("eu")}).With([]byte("n"), codec.Long(1)),
	})
	m, in, out := new(codec.Message), new(inbound), &outbound{maxBody: testMaxBody}
	var wire []byte
	return func() {
		if err := c.Decode(fields, m); err != nil {
			tb.Fatal(err)
		}
		p, err := in.convert(codec.TypeTextMessage, m, 1700000000000, testMaxBody)
		if err != nil || !out.convert(&p.Message, 1700000000000) {
			tb.Fatalf("the message did not come back as itself: %v", err)
		}
		wire = c.Append(wire[:0], codec.Header{Type: codec.TypeMessageDispatch}, &out.dispatch)
	}
}

func TestConversionDoesNotAllocate(t *testing.T) {
	if allocs := testing.AllocsPerRun(10, roundTrip(t)); allocs > 0 {
		t.Errorf("a message allocates %v times", allocs)
	}
}

func BenchmarkConversion(b *testing.B) {
	convert := roundTrip(b)
	for b.Loop() {
		convert()
	}
}

func TestTextGoesOutAsModifiedUTF8(t *testing.T) {
	const surrogates = "\xed\xa0\xbd\xed\xb0\x87"
	sized := func(text string) []byte { return append(be.AppendUint32(nil, uint32(len(text))), text...) }
	for _, tc := range []struct{ sent, stored, delivered string }{
		{"", "", ""}, {"plain é", "plain é", "plain é"}, {"\xc0\x80", "\x00", "\xc0\x80"}, {surrogates, "🐇", surrogates},
		{"🐇", "🐇", surrogates}, {"\xff", "\xff", "\ufffd"},
	} {
		in, out := new(inbound), &outbound{maxBody: testMaxBody}
		p, err := in.convert(codec.TypeTextMessage, &codec.Message{Content: sized(tc.sent)}, 0, testMaxBody)
		must(t, err)
		out.convert(&p.Message, 0)
		var c codec.Codec
		var got codec.MessageDispatch
		must(t, c.Decode(c.AppendFields(nil, &out.dispatch), &got))
		if string(p.Body) != tc.stored || string(got.Message.Content) != string(sized(tc.delivered)) {
			t.Errorf("%q is stored as %q, and comes back as %q", tc.sent, p.Body, got.Message.Content)
		}
	}
}

// The envelope is on disk, so every later version must read these bytes.
func TestStoredEnvelopeStaysReadable(t *testing.T) {
	fields, err := hex.DecodeString("000164010001710000016e00017b0100016300000000000000020000000000000001000000000000000300000000000000000000000000000001" +
		"0000000000000000050000000000000000000001" + strings.Repeat("00", 42))
	must(t, err)
	for _, kind := range []byte{0x1c, 0x9c} {
		annotations := frame.AppendField(nil, "jms", frame.Value{Kind: 'x', Data: append([]byte{kind}, fields...)})
		out := &outbound{maxBody: testMaxBody}
		own := out.convert(&message.Message{Format: 1, Annotations: annotations, Properties: []byte{0, 0}, Body: []byte("hi")}, 0)
		m := &out.dispatch.Message
		if !own || out.dispatch.Type != codec.TypeTextMessage || string(m.Content) != "hi" || !m.Sized || string(m.Destination.Name) != "q" ||
			string(new(idText).text(&m.ID)) != "c:1:2:3" || !m.Persistent || m.Priority != 5 {
			t.Errorf("an envelope of kind %#x gives type %d, %+v", kind, out.dispatch.Type, m)
		}
	}
}
