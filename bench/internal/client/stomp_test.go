package client

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestSTOMPFramesSurviveAnySplit(t *testing.T) {
	const head = "01234\x00\n\n89abcdef"
	wire := "\nMESSAGE\nack:first\nack:repeated\ncontent-length:16\n\n" + head + "\x00\n" +
		"RECEIPT\nreceipt-id:m\n\n\x00" +
		"MESSAGE\ncontent-length:800000\nack:second\n\n" + strings.Repeat(head, 50_000) + "\x00" +
		"RECEIPT\nreceipt-id:m\n\n\x00RECEIPT\nreceipt-id:closed\n\n\x00"
	for _, source := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire))} {
		r := &stompReceiver{buffer: buffer{source: source}, KeepAckID: true}
		for i, want := range []struct {
			event           Event
			ackID           string
			size, confirmed uint64
		}{
			{Delivered, "first", 16, 0}, {Confirmed, "first", 16, 1},
			{Delivered, "second", 800_000, 1}, {Confirmed, "second", 800_000, 2}, {Closed, "second", 800_000, 2},
		} {
			event, err := next(r)
			if err != nil || event != want.event || string(r.ackID) != want.ackID || r.Message.Size != want.size ||
				r.Confirm.DeliveryTag != want.confirmed || string(r.Message.Head[:]) != head {
				t.Fatalf("frame %d: got %v, %v, %s, %+v", i, event, err, r.ackID, r.Arrival)
			}
		}
	}
}

func TestBadNewsOverSTOMPIsAnError(t *testing.T) {
	for want, wire := range map[string]string{
		"hung up":         "MESSAGE\ncontent-length:3\n\na",
		"not STOMP":       "HTTP/1.1 400 Bad Request\n\n",
		`"gone" "detail"`: "ERROR\nmessage:gone\n\ndetail\x00",
		"does not end":    "MESSAGE\ncontent-length:1\n\nab\x00",
		"invalid syntax":  "MESSAGE\ncontent-length:-1\n\n\x00",
		"too long":        "MESSAGE\n" + strings.Repeat("x", maxReadBuffer),
	} {
		if _, err := next(&stompReceiver{buffer: buffer{source: strings.NewReader(wire)}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
