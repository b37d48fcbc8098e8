package stress

import (
	"fmt"
	"io"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestUnreadRepliesStopTheInput(t *testing.T) {
	const gets, size, limit = 400, 200 << 10, 8 << 20
	r := rig.Start(t, rig.Options{SegmentSize: 4 << 20})
	s := new(socket)
	ch := target.DialURL(t, r.URL, s.config()).Open()
	greedy := r.Connections("")[0]
	declare(t, ch, "q", nil)
	declare(t, ch, "done", nil)
	ch.Send("", "q", message(0, size, amqp.Transient))
	ch.AwaitDepth("q", 1)
	s.deaf.Lock()
	defer s.deaf.Unlock()
	defer func() { _ = s.Close() }() // the client library must not see replies that it did not ask for

	var requests []byte
	for range gets {
		requests = frame.BasicRecoverAsync{Requeue: true}.Append(frame.BasicGet{Queue: "q"}.Append(requests, 1), 1)
	}
	requests = frame.AppendHeader((&frame.BasicPublish{RoutingKey: []byte("done")}).Append(requests, 1), 1, 0, []byte{0, 0})
	_, err := s.Write(requests)
	target.Must(t, err)
	var pending uint64
	target.Eventually(t, "replies to pile up", func() bool {
		pending = greedy.Info().SendPending
		return pending > limit/4
	})
	if pending > limit+2*size {
		t.Fatalf("%d bytes wait for a client that does not read", pending)
	}
	go func() { _, _ = io.Copy(io.Discard, s.Conn) }() // until the socket closes
	open(t, r.URL).AwaitDepth("done", 1)
}

func TestStalledDiskHoldsStompSenders(t *testing.T) {
	const senders, count, size, segmentSize = 48, 8, 64 << 10, 6 << 20
	disk := simdisk.New(simdisk.Options{})
	r := rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: segmentSize})
	ch := open(t, r.URL)
	declare(t, ch, "durable", nil)
	declare(t, ch, "scratch", nil)
	send := func(size int) []byte {
		return fmt.Appendf(nil, "SEND\ndestination:/amq/queue/durable\npersistent:true\n\n%s\x00", body(0, size))
	}
	var sockets [senders]socket
	for i := range sockets {
		s := &sockets[i]
		_, err := s.config().Dial("tcp", r.STOMPAddress)
		target.Must(t, err)
		t.Cleanup(func() { _ = s.Close() }) // ends its writes if the test fails
		_, err = s.Write(append([]byte("CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\x00"), send(16)...))
		target.Must(t, err)
	}
	ch.AwaitDepth("durable", senders)
	moving := make(chan struct{})
	resume := sync.OnceFunc(func() { close(moving) })
	defer resume()
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync || call.Op == simdisk.OpSyncDir {
			<-moving
		}
		return nil
	})
	large := send(size)
	for i := range sockets {
		go func() {
			for range count {
				_, _ = sockets[i].Write(large) // a failure shows in the queue's depth
			}
		}()
	}
	target.Eventually(t, "the disk to fall behind", func() bool { return r.Backpressure() != nil })
	sockets[senders-1].stalledAt(t)
	for id := range 20 { // on the same event loop
		ch.Send("", "scratch", message(id, 256, amqp.Transient))
	}
	consume(t, r.URL, "scratch", 20, 256)
	resume()
	ch.AwaitDepth("durable", senders*(count+1))
}
