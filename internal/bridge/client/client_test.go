package client

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/spec"
)

var greeting = slices.Concat(frame.ConnectionStart{Mechanisms: "PLAIN"}.Append(nil, 0), frame.ConnectionTune{FrameMax: 4096}.Append(nil, 0),
	frame.ConnectionOpenOk{}.Append(nil, 0), frame.ChannelOpenOk{}.Append(nil, channel))

// hearing opens a connection to a peer that says script, so many bytes at a time, and then nothing.
func hearing(t *testing.T, script []byte, step int) (*Conn, error) {
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	go func() {
		for part := range slices.Chunk(script, step) {
			_, _ = theirs.Write(part)
		}
	}()
	a, _ := spec.ParseAddress("amqp://peer", "/")
	return Open(t.Context(), ours, a, "test")
}

func header(size uint64) []byte {
	return frame.AppendHeader((&frame.BasicDeliver{DeliveryTag: size}).Append(nil, channel), channel, size, []byte{0, 0})
}

func TestMessagesArriveWholeHoweverTheyAreSplit(t *testing.T) {
	script, sizes := greeting, []int{0, 1, 4088, 4089, 20_000, 3}
	for _, size := range sizes {
		script = frame.AppendBody(slices.Concat(script, header(uint64(size))), channel, bytes.Repeat([]byte{byte(size)}, size), 4096)
	}
	for _, step := range []int{1, 7, 4096, len(script)} {
		synctest.Test(t, func(t *testing.T) {
			c, err := hearing(t, script, step)
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			var got []Message
			for len(got) < len(sizes) {
				got = append(got, <-c.Deliveries...)
			}
			for i, size := range sizes {
				if got[i].Tag != uint64(size) || !bytes.Equal(got[i].Body, bytes.Repeat([]byte{byte(size)}, size)) {
					t.Errorf("in steps of %d, message %d has tag %d and %d bytes", step, i, got[i].Tag, len(got[i].Body))
				}
			}
		})
	}
}

func TestABadPeerEndsTheConnection(t *testing.T) {
	after := func(frames ...[]byte) []byte { return slices.Concat(greeting, slices.Concat(frames...)) }
	ack, ok := frame.BasicAck{DeliveryTag: 1}.Append(nil, channel), frame.BasicQosOk{}.Append(nil, channel)
	for _, c := range []struct {
		script []byte
		want   string
	}{
		{nil, "no answer came in time"},
		{greeting, "no answer came in time"},
		{[]byte("HTTP/1.1 400 Bad Request\r\n"), "waiting for AMQP 0-9-1"},
		{frame.ConnectionStart{Mechanisms: "OTHER"}.Append(nil, 0), "no login by PLAIN"},
		{after(header(maxBody + 1)), "over the limit"},
		{after(header(1), frame.AppendBody(nil, channel, []byte("12"), 0)), "out of turn"},
		{after(header(1), ack), "out of turn"},
		{after(ok, ok), "nothing had asked for"},
		{after((&frame.BasicReturn{}).Append(nil, channel), ack), "returned"},
		{after(frame.ChannelClose{ReplyCode: 404, ReplyText: "gone"}.Append(nil, channel)), "404 gone"},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, err := hearing(t, c.script, 1<<20)
			if err == nil {
				<-conn.Done()
				err = conn.Err()
				if len(conn.TakeConfirms()) > 0 {
					t.Errorf("%s: a confirm was believed", c.want)
				}
				conn.Close()
			}
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %q, want %q", err, c.want)
			}
		})
	}
}
