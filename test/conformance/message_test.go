package conformance_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

const maxMessageSize = 128 << 20

// everyFieldType is sorted by key, because RabbitMQ sorts headers.
var everyFieldType = raw.Table(
	raw.Field("", 'S', raw.Long("empty key")),
	raw.Field("array", 'A', raw.Table(raw.Encode(byte('I'), int32(1)), raw.Encode(byte('V')), raw.Encode(byte('A'), raw.Table()))),
	raw.Field("bool", 't', true),
	raw.Field("bytes", 'x', raw.Long("\x00\xce\xff")),
	raw.Field("decimal", 'D', uint8(2), uint32(12345)),
	raw.Field("float32", 'f', float32(1.5)),
	raw.Field("float64", 'd', math.Pi),
	raw.Field("int16", 's', int16(math.MinInt16)),
	raw.Field("int32", 'I', int32(math.MinInt32)),
	raw.Field("int64", 'l', int64(math.MinInt64)),
	raw.Field("int8", 'b', int8(math.MinInt8)),
	raw.Field("string", 'S', raw.Long("é\xff")),
	raw.Field("table", 'F', raw.Table(raw.Field("inner", 'F', raw.Table()))),
	raw.Field("time", 'T', uint64(1<<40)),
	raw.Field("uint16", 'u', uint16(math.MaxUint16)),
	raw.Field("uint32", 'i', uint32(math.MaxUint32)),
	raw.Field("uint8", 'B', uint8(math.MaxUint8)),
	raw.Field("void", 'V'),
)

func TestPropertiesPassUnchanged(t *testing.T) {
	t.Parallel()
	inWireOrder := []struct {
		name  string
		value any
	}{
		{"content-type", "text/plain"}, {"content-encoding", ""}, {"headers", everyFieldType},
		{"delivery-mode", uint8(2)}, {"priority", uint8(200)}, {"correlation-id", "not UTF-8 \xff"},
		{"reply-to", "replies"}, {"expiration", "600000"}, {"message-id", strings.Repeat("m", 255)},
		{"timestamp", uint64(1_700_000_000)}, {"type", "order"}, {"user-id", "guest"},
		{"app-id", "shop"}, {"cluster-id", "east"},
	}
	cases := map[string][]byte{"none": raw.NoProperties}
	var allFlags uint16
	var allValues []any
	for i, property := range inWireOrder {
		flag := uint16(1) << (15 - i)
		cases[property.name] = raw.Encode(flag, property.value)
		allFlags, allValues = allFlags|flag, append(allValues, property.value)
	}
	cases["all"] = raw.Encode(allFlags, raw.Encode(allValues...))

	for name, sent := range cases {
		runParallel(t, name, func(t *testing.T) {
			queue, c := target.Open(t).Queue(nil), raw.Dial(t)
			expectSent := func(method raw.ID) {
				c.Expect(1, method)
				if got, body := c.ReadContent(); !bytes.Equal(got, sent) || body != "x" {
					t.Errorf("method %v has body %q and properties\n     %q\nwant %q", method, body, got, sent)
				}
			}
			content := raw.Encode(raw.Header(1, 1, sent), raw.Body(1, "x"))
			c.Send(raw.Publish(1, "", target.Name(t), raw.Mandatory), content)
			expectSent(raw.BasicReturn)
			c.Send(raw.Publish(1, "", queue, raw.None), content, raw.Get(1, queue))
			expectSent(raw.BasicGetOk)
			c.Call(raw.Consume(1, queue, "c", raw.NoAck), 1, raw.BasicConsumeOk)
			c.Send(raw.Publish(1, "", queue, raw.None), content)
			expectSent(raw.BasicDeliver)
		})
	}
}

// noise returns an endless stream of bytes that depends only on the seed.
func noise(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

func noiseBytes(t *testing.T, size int) []byte {
	body := make([]byte, size)
	_, err := io.ReadFull(noise(byte(size)), body)
	target.Must(t, err)
	return body
}

func TestBodiesPassUnchanged(t *testing.T) {
	t.Parallel()
	full := int(raw.Usual.FrameMax) - raw.Overhead
	for _, mode := range []uint8{amqp.Transient, amqp.Persistent} {
		for _, size := range []int{0, 1, 4096, full - 1, full, full + 1, 2 * full, 5 << 20} {
			runParallel(t, fmt.Sprintf("mode %d size %d", mode, size), func(t *testing.T) {
				ch := target.Open(t)
				queue, body := ch.Queue(nil), noiseBytes(t, size)
				ch.Send("", queue, amqp.Publishing{DeliveryMode: mode, Body: body})
				got := ch.Take(queue, false)
				target.Must(t, got.Reject(true))
				again := target.Receive(t, ch.Subscribe(queue, true, nil))
				if !bytes.Equal(got.Body, body) || !bytes.Equal(again.Body, body) {
					t.Errorf("got %d and then %d bytes that differ from those sent", len(got.Body), len(again.Body))
				}
			})
		}
	}
}

// sendNoise publishes a persistent message of noise and returns its checksum.
func sendNoise(t *testing.T, c *raw.Conn, queue string, size int, frameMax uint32) uint32 {
	c.Send(raw.Publish(1, "", queue, raw.None), raw.Header(1, uint64(size), raw.Encode(uint16(1<<12), amqp.Persistent)))
	sum := crc32.NewIEEE()
	source := io.TeeReader(noise(1), sum)
	for part := make([]byte, frameMax-raw.Overhead); size > 0; size -= len(part) {
		part = part[:min(size, len(part))]
		_, err := io.ReadFull(source, part)
		target.Must(t, err)
		c.Send(raw.Frame(raw.TypeBody, 1, part))
	}
	return sum.Sum32()
}

func expectNoise(t *testing.T, c *raw.Conn, method raw.ID, want uint32) {
	t.Helper()
	c.Expect(1, method)
	sum := crc32.NewIEEE()
	c.CopyContent(sum)
	if sum.Sum32() != want {
		t.Errorf("the body after method %v differs from the one sent", method)
	}
}

// The raw client itself fails any frame over the reader's frame_max.
func TestBodyIsCutForTheReadersFrameMax(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ writer, reader uint32 }{
		{131072, 8192}, {8192, 131072}, {10_000, 9_999}, {131072, 4096}, {4096, 131072},
	} {
		runParallel(t, fmt.Sprintf("%d to %d", tc.writer, tc.reader), func(t *testing.T) {
			if min(tc.writer, tc.reader) < 8192 {
				target.Differs(t, "frame_max 4096 is accepted, as amqplib before 0.10.7 asks for it")
			}
			queue := target.Open(t).Queue(nil)
			writer := raw.Connect(t, target.URL(t)).Handshake(raw.Tuning{ChannelMax: 1, FrameMax: tc.writer})
			reader := raw.Connect(t, target.URL(t)).Handshake(raw.Tuning{ChannelMax: 1, FrameMax: tc.reader})
			reader.Call(raw.Consume(1, queue, "c", raw.NoAck), 1, raw.BasicConsumeOk)
			full := int(tc.reader) - raw.Overhead
			for _, size := range []int{full - 1, full, full + 1, 2 * full, 300_000} {
				expectNoise(t, reader, raw.BasicDeliver, sendNoise(t, writer, queue, size, tc.writer))
			}
			reader.Call(raw.Method(1, raw.BasicCancel, "c", false), 1, raw.BasicCancelOk)
			sum := sendNoise(t, reader, queue, 300_000, tc.reader)
			reader.Send(raw.Get(1, queue))
			expectNoise(t, reader, raw.BasicGetOk, sum)
		})
	}
}

func TestLargestMessages(t *testing.T) {
	t.Parallel()
	for _, size := range []int{16 << 20, maxMessageSize} {
		runParallel(t, fmt.Sprintf("%d MiB", size>>20), func(t *testing.T) {
			if size > 16<<20 {
				target.Differs(t, "messages may be 128 MiB, as in RabbitMQ 3.8 to 3.13")
			}
			queue, c := target.Open(t).Queue(nil), raw.Dial(t)
			c.Call(raw.Method(1, raw.ConfirmSelect, false), 1, raw.ConfirmSelectOk)
			sum := sendNoise(t, c, queue, size, raw.Usual.FrameMax)
			c.Expect(1, raw.BasicAck)
			c.Send(raw.Get(1, queue))
			expectNoise(t, c, raw.BasicGetOk, sum)
		})
	}
}

func TestMessageTooLargeIsRefusedAtItsHeader(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ reads the whole body first, and its limit is 16 MiB")
	for _, size := range []uint64{maxMessageSize + 1, 1 << 32, math.MaxUint64} {
		c := raw.Dial(t)
		c.Send(raw.Publish(1, "", "", raw.None), raw.Header(1, size, raw.NoProperties))
		c.ExpectClose(1, 406, fmt.Sprintf(
			"PRECONDITION_FAILED - message size %d is larger than configured max size %d", size, maxMessageSize), raw.BasicPublish)
		c.Send(raw.Body(1, "already on its way"))
		c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk)
	}
}
