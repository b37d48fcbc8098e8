package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/stomp"
)

var stompConversations = []string{
	"SUBSCRIBE\ndestination:/queue/q\nid:1\nack:client\nprefetch-count:1\nselector:k LIKE 'v%'\n\n\x00\n" +
		"SEND\r\ndestination:/queue/q\r\nk:v\\c\r\npersistent:true\r\nx-group-id:g\r\nreceipt:1\r\ncontent-length:3\r\n\r\na\x00b\x00" +
		"NACK\nid:T_1@@session@@1\n\n\x00UNSUBSCRIBE\nid:1\n\n\x00DISCONNECT\nreceipt:2\n\n\x00",
	"BEGIN\ntransaction:t\n\n\x00SEND\ndestination:q\ntransaction:t\nreply-to:/temp-queue/r\nexpiration:1\nreceipt:1\n\nm\x00" +
		"COMMIT\ntransaction:t\n\n\x00BEGIN\ntransaction:t\n\n\x00SEND\ndestination:/amq/queue/q\ntransaction:t\n\n\x00",
	"SUBSCRIBE\ndestination:/topic/a.*\nid:d\ndurable:true\nx-max-length:1\nreceipt:1\n\n\x00SEND\ndestination:/topic/a.%2F\npriority:1\n\n\x00" +
		"UNSUBSCRIBE\nid:d\ndurable:true\n\n\x00SUBSCRIBE\ndestination:/exchange/missing/k\n\n\x00",
}

// stompFrames parses a stream that arrives step bytes at a time. It checks that headers survive being written again.
func stompFrames(t *testing.T, stream []byte, step int) (frames []string) {
	splitter := stomp.Splitter{MaxHead: 256, MaxBody: 64}
	for used, have := 0, 0; ; {
		used += stomp.LineBreaks(stream[used:])
		have = min(max(have, used+1), len(stream))
		head, size, need, err := splitter.Next(stream[used:have])
		var f, again stomp.Frame
		if err == nil && size > 0 {
			err = f.Decode(stream[used:used+size], head, stomp.V12)
		}
		switch {
		case err != nil:
			return append(frames, err.Error())
		case size == 0 && used+need > len(stream):
			return frames
		case size == 0:
			have = max(have+step, used+need)
			continue
		}
		written := []byte("A\n")
		for _, h := range f.Headers {
			written = stomp.AppendHeader(written, stomp.V12, h.Name, h.Value)
		}
		if err := again.Decode(append(written, '\n', 0), len(written)+1, stomp.V12); err != nil || fmt.Sprint(again.Headers) != fmt.Sprint(f.Headers) {
			t.Fatalf("%q came back as %q: %v", f.Headers, again.Headers, err)
		}
		frames, used = append(frames, fmt.Sprintf("%q", f)), used+size
	}
}

func FuzzSTOMPFrames(f *testing.F) {
	for i, stream := range stompConversations {
		f.Add([]byte(stream), uint8(7*i))
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		if whole, split := stompFrames(t, stream, len(stream)), stompFrames(t, stream, int(step)); !slices.Equal(whole, split) {
			t.Fatalf("whole it is %s, and in pieces %s", whole, split)
		}
	})
}

// FuzzSTOMPConnection asks of STOMP what FuzzConnection does of AMQP.
func FuzzSTOMPConnection(f *testing.F) {
	const connect = "CONNECT\naccept-version:1.2\n\n\x00"
	for i, stream := range stompConversations {
		f.Add([]byte(connect+stream), []byte{byte(100 * i), 255})
	}
	f.Fuzz(func(t *testing.T, stream, pieces []byte) {
		options := rig.Options{Dirs: simdisk.New(simdisk.Options{}).Dir, SegmentSize: 16 << 10}
		r := rig.Start(t, options)
		converse(t, r.STOMPAddress, stream, pieces)
		if reply := converse(t, r.STOMPAddress, []byte(connect+"DISCONNECT\nreceipt:bye\n\n\x00"), nil); !bytes.Contains(reply, []byte("receipt-id:bye")) {
			t.Fatalf("the next client got %q", reply)
		}
		watchdog := time.AfterFunc(hang, func() { panic("the broker does not stop") })
		defer watchdog.Stop()
		if err := errors.Join(r.Stop(), rig.Start(t, options).Stop()); err != nil {
			t.Fatal(err)
		}
	})
}
