package conformance_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

// RabbitMQ follows these prefixes with Erlang terms, which no client reads.
func TestMalformedFrames(t *testing.T) {
	t.Parallel()
	prefixes := map[uint16]string{501: "FRAME_ERROR - ", 505: "UNEXPECTED_FRAME - "}
	for _, tc := range []struct {
		name   string
		frames []byte
		code   uint16
		cause  raw.ID
	}{
		{"announced over frame_max", raw.Encode(raw.TypeBody, uint16(1), raw.Usual.FrameMax+1), 501, 0},
		{"announced as 4 GiB", raw.Encode(raw.TypeMethod, uint16(1), uint32(1<<32-1)), 501, 0},
		{"wrong end marker", raw.Encode(raw.TypeHeartbeat, uint16(0), uint32(0), uint8(0)), 501, 0},
		{"unknown type", raw.Frame(9, 1, "abc"), 501, 0},
		{"unknown type on channel 0", raw.Frame(0, 0), 501, 0},
		{"method without an id", raw.Frame(raw.TypeMethod, 1, uint8(0)), 501, 0},
		{"arguments cut short", raw.Method(1, raw.BasicQos, uint8(0)), 501, raw.BasicQos},
		{"bytes after the arguments", raw.Method(1, raw.BasicQos, uint64(0)), 501, raw.BasicQos},
		{"table longer than its frame", raw.Method(1, raw.QueueDeclare, raw.Ticket, "q", raw.Passive, uint32(1<<31)), 501, raw.QueueDeclare},
		{"content header cut short", raw.Encode(raw.Publish(1, "", "", raw.None), raw.Frame(raw.TypeHeader, 1, uint16(60))), 501, 0},
		{"heartbeat on a channel", raw.Frame(raw.TypeHeartbeat, 1), 505, 0},
		{"content header on channel 0", raw.Header(0, 0, raw.NoProperties), 505, 0},
		{"body on channel 0", raw.Body(0, "x"), 505, 0},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			bystander, c := raw.Dial(t), raw.Dial(t)
			c.Send(tc.frames)
			got := c.ReadClose(0)
			if got.Code != tc.code || got.Cause != tc.cause || !strings.HasPrefix(got.Text, prefixes[tc.code]) {
				t.Errorf("closed with %+v, want %d %q for method %v", got, tc.code, prefixes[tc.code], tc.cause)
			}
			_ = c.TrySend(raw.Method(0, raw.ConnectionCloseOk))
			c.ExpectHangUp()
			bystander.Sync(1)
		})
	}
}

func TestContentFramesOutOfOrder(t *testing.T) {
	t.Parallel()
	const (
		wantMethod = "expected method frame, got non method frame instead"
		wantHeader = "expected content header for class 60, got non content header frame instead"
		wantBody   = "expected content body, got non content body frame instead"
	)
	header := raw.Header(1, 2, raw.NoProperties)
	for _, tc := range []struct {
		name   string
		cause  raw.ID // basic.publish is sent ahead of frames when it is the cause
		frames []byte
		text   string
	}{
		{"header alone", 0, header, wantMethod},
		{"body alone", 0, raw.Body(1, "x"), wantMethod},
		{"method for a header", raw.BasicPublish, raw.Qos(1), wantHeader},
		{"body for a header", raw.BasicPublish, raw.Body(1, "x"), wantHeader},
		{"second header", raw.BasicPublish, raw.Encode(header, header), wantBody},
		{"body short of its size", raw.BasicPublish, raw.Encode(header, raw.Body(1, "x"), raw.Qos(1)), wantBody},
		{"header of another class", raw.BasicPublish, raw.Frame(raw.TypeHeader, 1, uint16(50), uint16(0), uint64(0), raw.NoProperties),
			"expected content header for class 60, got one for class 50 instead"},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch, c := target.Open(t), raw.Dial(t)
			queue := ch.Queue(nil)
			if tc.cause == raw.BasicPublish {
				c.Send(raw.Publish(1, "", queue, raw.None))
			}
			c.Send(tc.frames)
			c.ExpectClose(0, 505, "UNEXPECTED_FRAME - "+tc.text, tc.cause)
			expectReady(t, ch, queue, 0)
		})
	}
}

// nestedFields returns the fields of a table that is depth levels deep, itself
// included. kind is 'F' to nest tables or 'A' to nest arrays.
func nestedFields(kind byte, depth int) []byte {
	value := raw.Table()
	for range depth - 2 {
		if kind == 'F' {
			value = raw.Table(raw.Field("n", kind, value))
		} else {
			value = raw.Table(raw.Encode(kind, value))
		}
	}
	return raw.Field("n", kind, value)
}

func TestBadInputGetsASpecificRefusal(t *testing.T) {
	t.Parallel()
	const (
		crashes   = "RabbitMQ drops the connection or reports an internal error"
		unlimited = "RabbitMQ does not limit nesting"
		waits     = "RabbitMQ waits for the next frame before it refuses"
	)
	withProperties := func(properties []byte) []byte { return raw.Header(1, 0, properties) }
	withHeaders := func(fields []byte) []byte { return withProperties(raw.Headers(raw.Table(fields))) }
	for _, tc := range []struct {
		name    string
		frames  []byte
		differs string
	}{
		{"unknown method", raw.Method(1, 60<<16|999), crashes},
		{"unknown class", raw.Method(1, 99<<16|10), crashes},
		{"unknown method on channel 0", raw.Method(0, 10<<16|99), crashes},
		{"unknown field type in arguments", raw.Declare(1, "", raw.Exclusive, raw.Field("k", '?')), crashes},
		{"arguments 65 deep", raw.Declare(1, "", raw.Exclusive, nestedFields('F', 65)), unlimited},
		{"no property flags", withProperties(nil), crashes},
		{"property cut short", withProperties([]byte("\x80\x00\x05a")), crashes},
		{"bytes after the properties", withProperties([]byte("\x00\x00a")), crashes},
		{"unknown field type in headers", withHeaders(raw.Field("k", '?')), crashes},
		{"header longer than its table", withHeaders(raw.Field("k", 'S', uint32(1<<31))), crashes},
		{"header tables 65 deep", withHeaders(nestedFields('F', 65)), unlimited},
		{"header arrays 2000 deep", withHeaders(nestedFields('A', 2000)), unlimited},
		{"body over its size", raw.Encode(raw.Header(1, 2, raw.NoProperties), raw.Body(1, "abc")), waits},
		{"second body frame over the size", raw.Encode(raw.Header(1, 3, raw.NoProperties), raw.Body(1, "ab"), raw.Body(1, "cd")), waits},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			target.Differs(t, tc.differs)
			ch, c := target.Open(t), raw.Dial(t)
			queue := ch.Queue(nil)
			if tc.frames[0] == raw.TypeHeader {
				c.Send(raw.Publish(1, "", queue, raw.None))
			}
			c.Send(tc.frames)
			got := c.ReadClose(0)
			if !slices.Contains([]uint16{501, 502, 503, 505, 540}, got.Code) || !strings.Contains(got.Text, " - ") {
				t.Errorf("closed with %+v, want a protocol error with its reason", got)
			}
			expectReady(t, ch, queue, 0)
		})
	}
}

func TestTablesMayNest64Deep(t *testing.T) {
	t.Parallel()
	for _, kind := range []byte("FA") {
		c, queue := raw.Dial(t), target.Name(t)
		fields := nestedFields(kind, 64)
		sent := raw.Headers(raw.Table(fields))
		c.Call(raw.Declare(1, queue, raw.Exclusive, fields), 1, raw.QueueDeclareOk)
		c.Send(raw.Publish(1, "", queue, raw.None), raw.Header(1, 0, sent))
		c.Call(raw.Get(1, queue), 1, raw.BasicGetOk)
		if got, _ := c.ReadContent(); !bytes.Equal(got, sent) {
			t.Errorf("properties %q, want %q", got, sent)
		}
	}
}

func TestUnusualFramingIsAccepted(t *testing.T) {
	t.Parallel()
	full := strings.Repeat("f", int(raw.Usual.FrameMax))
	header := raw.Header(1, 2, raw.NoProperties)
	for _, tc := range []struct {
		name    string
		content []byte
		body    string
	}{
		{"empty body frames", raw.Encode(header, raw.Body(1, ""), raw.Body(1, "a"), raw.Body(1, ""), raw.Body(1, "b")), "ab"},
		{"heartbeats within content", raw.Encode(raw.Heartbeat(), header, raw.Body(1, "a"), raw.Heartbeat(), raw.Body(1, "b")), "ab"},
		// Some clients forget that frame_max covers the frame's own 8 bytes.
		{"payload of frame_max", raw.Content(1, full), full},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch, c := target.Open(t), raw.Dial(t)
			queue := ch.Queue(nil)
			c.Send(raw.Publish(1, "", queue, raw.None), tc.content)
			c.Sync(1)
			if got := ch.Take(queue, true).Body; string(got) != tc.body {
				t.Errorf("got %d bytes %.20q, want %d bytes %.20q", len(got), got, len(tc.body), tc.body)
			}
		})
	}
}

func TestChannelsMayInterleaveContent(t *testing.T) {
	t.Parallel()
	ch, c := target.Open(t), raw.Dial(t)
	first, second := ch.Queue(nil), ch.Queue(nil)
	c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk)
	c.Send(raw.Publish(1, "", first, raw.None), raw.Publish(2, "", second, raw.None),
		raw.Header(2, 4, raw.NoProperties), raw.Header(1, 4, raw.NoProperties), raw.Body(1, "11"), raw.Body(2, "22"))
	c.Call(raw.OpenChannel(3), 3, raw.ChannelOpenOk)
	c.Send(raw.Body(2, "bb"), raw.Body(1, "aa"))
	for queue, want := range map[string]string{first: "11aa", second: "22bb"} {
		if got := ch.Take(queue, true).Body; string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPublisherThatHangsUpMidMessageStoresNothing(t *testing.T) {
	t.Parallel()
	part := raw.Body(1, strings.Repeat("p", 100_000))
	for name, content := range map[string][]byte{
		"after the method":       nil,
		"after the header":       raw.Header(1, 1, raw.NoProperties),
		"between body frames":    raw.Encode(raw.Header(1, 3_000_000, raw.NoProperties), bytes.Repeat(part, 29)),
		"before the last marker": raw.Encode(raw.Header(1, 100_000, raw.NoProperties), part[:len(part)-1]),
	} {
		runParallel(t, name, func(t *testing.T) {
			ch, c := target.Open(t), raw.Dial(t)
			queue, witness := ch.Queue(nil), target.Name(t)
			c.Send(raw.Message(1, queue, "whole"))
			c.Call(raw.Declare(1, witness, raw.Exclusive), 1, raw.QueueDeclareOk)
			c.Send(raw.Publish(1, "", queue, raw.None), content)
			c.HangUp()
			awaitQueueGone(t, witness)
			ch.Fill(queue, "next")
			target.ExpectBodies(t, ch.Drain(queue), "whole", "next")
		})
	}
}
