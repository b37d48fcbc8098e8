package client

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/leveretmq/leveret/frame"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]Address{
		"amqp://host":                      {AMQP, "host:5672", false, "", "guest", "guest"},
		"amqps://host/":                    {AMQPS, "host:5671", true, "", "guest", "guest"},
		"amqp://u:p%2F%23@[::1]:1/%2Fa%40": {AMQP, "[::1]:1", false, "/a@", "u", "p/#"},
		"stomp://host":                     {STOMP, "host:61613", false, "", "guest", "guest"},
		"wss://u:p@host/ws":                {WebSocket, "host:15673", true, "ws", "u", "p"},
	} {
		if got, err := ParseURL(raw); got != want || err != nil {
			t.Errorf("%s: got %#v, %v", raw, got, err)
		}
	}
	for _, raw := range []string{
		"u:7777@host", "ftp://u:7777@host", "amqp://u:7777@", "amqp://u:7777%zz@host",
		"amqp://u:7777/x@host", "amqp://u:7777#x@host", "amqp://u:7777?x@host",
	} {
		if _, err := ParseURL(raw); err == nil || strings.Contains(err.Error(), "7777") {
			t.Errorf("%s: got %v, want an error without the password", raw, err)
		}
	}
}

func delivery(tag uint64, body []byte, frameMax uint32) []byte {
	wire := (&frame.BasicDeliver{ConsumerTag: "c", DeliveryTag: tag}).Append(nil, Channel)
	wire = frame.AppendHeader(wire, Channel, uint64(len(body)), []byte{0, 0})
	return frame.AppendBody(frame.AppendHeartbeat(wire), Channel, body, frameMax)
}

func TestDeliveriesSurviveAnySplit(t *testing.T) {
	const head = "0123456789abcdef"
	bodies := [][]byte{[]byte(head), []byte(head + "more"), bytes.Repeat([]byte(head), 50_000)}
	var wire []byte
	for i, frameMax := range []uint32{0, frame.Overhead + 5, maxFrameSize} {
		wire = append(wire, delivery(uint64(i+1), bodies[i], frameMax)...)
	}
	for _, source := range []io.Reader{bytes.NewReader(wire), iotest.HalfReader(bytes.NewReader(wire)), iotest.OneByteReader(bytes.NewReader(wire))} {
		r := receiver{buffer: buffer{source: source}}
		for i, body := range bodies {
			event, err := r.Next()
			if m := r.Message; event != Delivered || err != nil || m.Tag != uint64(i+1) || m.Size != uint64(len(body)) || string(m.Head[:]) != head {
				t.Fatalf("delivery %d: got %v, %v, %+v", i+1, event, err, m)
			}
		}
	}
}

func TestBadNewsIsAnError(t *testing.T) {
	deliver := (&frame.BasicDeliver{}).Append(nil, Channel)
	for want, wire := range map[string][]byte{
		"hung up":          deliver,
		"not AMQP":         []byte("HTTP/1.1 400 Bad Request\r\n"),
		"nacked":           (&frame.BasicNack{}).Append(nil, Channel),
		"unroutable":       (&frame.BasicReturn{}).Append(nil, Channel),
		"cancelled":        (&frame.BasicCancel{}).Append(nil, Channel),
		`404 "gone\x1b"`:   (&frame.ChannelClose{ReplyCode: frame.NotFound, ReplyText: "gone\x1b"}).Append(nil, Channel),
		"unexpected frame": frame.AppendBody(nil, Channel, []byte("x"), 0),
		"inside another":   bytes.Repeat(deliver, 2),
		"longer than":      frame.AppendBody(frame.AppendHeader(bytes.Clone(deliver), Channel, 1, []byte{0, 0}), Channel, []byte("xy"), 0),
	} {
		r := receiver{buffer: buffer{source: bytes.NewReader(wire)}}
		if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
