package fuzz

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
)

type sendable interface {
	Append(dst []byte, channel uint16) []byte
}

// publishOf is a whole message, whose body is cut into frames of at most 4 KiB.
type publishOf struct {
	exchange, key string
	size          int
	headers       frame.Table
}

func (p publishOf) Append(dst []byte, channel uint16) []byte {
	properties := frame.Properties{Present: frame.HasDeliveryMode | frame.HasHeaders, DeliveryMode: 2, Headers: p.headers}
	dst = (&frame.BasicPublish{Exchange: []byte(p.exchange), RoutingKey: []byte(p.key), Mandatory: true}).Append(dst, channel)
	dst = frame.AppendHeader(dst, channel, uint64(p.size), properties.Append(nil))
	return frame.AppendBody(dst, channel, bytes.Repeat([]byte("m"), p.size), 4096)
}

func on(channel uint16, methods ...sendable) (stream []byte) {
	for _, m := range methods {
		stream = m.Append(stream, channel)
	}
	return stream
}

var login = append([]byte(frame.ProtocolHeader), on(0,
	frame.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"}, frame.ConnectionTuneOk{}, frame.ConnectionOpen{VirtualHost: "/"})...)

func conversations() [][]byte {
	deadLettering := frame.Table{}.With("x-dead-letter-exchange", frame.String("amq.fanout")).With("x-max-length", frame.Long(2)).
		With("x-message-ttl", frame.Long(5)).With("x-max-priority", frame.Long(3))
	retrying := frame.Table{}.With("x-queue-type", frame.String("quorum")).With("x-retry-delay", frame.Long(1))
	delayed := frame.Table{}.With("x-delayed-type", frame.String("topic"))
	headers := frame.Table{}.With("x-delay", frame.Long(1)).With("BCC", frame.Array(frame.String("q")))
	open, declare, small := frame.ChannelOpen{}, frame.QueueDeclare{Queue: "q", Durable: true}, publishOf{key: "q", size: 5}
	return [][]byte{
		on(1, open, declare, frame.ConfirmSelect{}, small, publishOf{key: "q", size: 5000}, publishOf{key: "nowhere"},
			frame.BasicGet{Queue: "q"}, frame.BasicAck{DeliveryTag: 1}, frame.QueuePurge{}, frame.QueueDelete{}, frame.ChannelClose{}),
		on(1, open, frame.QueueDeclare{Queue: "q", Durable: true, Arguments: retrying}, frame.TxSelect{}, small, small, frame.TxCommit{},
			frame.BasicGet{Queue: "q"}, frame.BasicNack{DeliveryTag: 1, Requeue: true}, frame.TxCommit{}, small, frame.TxRollback{}),
		slices.Concat(on(1, open, frame.QueueDeclare{Queue: "q", Arguments: deadLettering}, frame.QueueBind{Queue: "q", Exchange: "amq.fanout"}),
			on(2, open, frame.BasicQos{PrefetchCount: 1, Global: true}, frame.BasicConsume{Queue: "q", ConsumerTag: "c"}),
			on(1, small, small, small, small), on(2, frame.BasicRecover{Requeue: true}, frame.BasicCancel{ConsumerTag: "c"}, frame.BasicReject{DeliveryTag: 2})),
		on(1, open, declare, frame.ExchangeDeclare{Exchange: "x", Type: "x-delayed-message", Durable: true, Arguments: delayed},
			frame.ExchangeBind{Source: "x", Destination: "amq.topic", RoutingKey: "#"}, frame.QueueBind{Queue: "q", Exchange: "amq.topic", RoutingKey: "a.*"},
			publishOf{"x", "a.b", 3, headers}, frame.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true}, frame.ExchangeDelete{Exchange: "x"}),
		slices.Concat(frame.AppendHeartbeat(nil), on(1, open, frame.QueueDeclare{Exclusive: true}), on(0, frame.ConnectionClose{})),
	}
}

// FuzzConnection sends a new broker a stream in pieces. It must hang up once the
// stream has ended, serve the next client, stop cleanly, and start again.
func FuzzConnection(f *testing.F) {
	for i, stream := range conversations() {
		f.Add(true, stream, []byte{byte(40 * i), 255, 7})
	}
	f.Add(false, login, []byte{0})
	f.Fuzz(func(t *testing.T, loggedIn bool, stream, pieces []byte) {
		disk := simdisk.New(simdisk.Options{})
		options := rig.Options{Dirs: disk.Dir, SegmentSize: 16 << 10}
		r := rig.Start(t, options)
		if loggedIn {
			stream = slices.Concat(login, stream)
		}
		converse(t, r.Address, stream, pieces)
		reply := converse(t, r.Address, slices.Concat(login, on(0, frame.ConnectionClose{})), nil)
		if !bytes.HasSuffix(reply, on(0, frame.ConnectionCloseOk{})) {
			t.Fatalf("the next client got %q", reply)
		}
		watchdog := time.AfterFunc(hang, func() { panic("the broker does not stop") })
		defer watchdog.Stop()
		if err := errors.Join(r.Stop(), rig.Start(t, options).Stop()); err != nil {
			t.Fatal(err)
		}
	})
}

const hang = 30 * time.Second

func converse(t *testing.T, address string, stream, pieces []byte) []byte {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	socket := conn.(*net.TCPConn)
	defer func() { _ = socket.Close() }()
	if err := errors.Join(socket.SetDeadline(time.Now().Add(hang)), socket.SetLinger(0)); err != nil {
		t.Fatal(err)
	}
	go func() {
		for i := 0; len(stream) > 0; i++ {
			size := len(stream)
			if len(pieces) > 0 {
				size = min(size, 1+int(pieces[i%len(pieces)]))
			}
			if _, err := socket.Write(stream[:size]); err != nil {
				return // the broker has hung up, as it may
			}
			stream = stream[size:]
			runtime.Gosched()
		}
		_ = socket.CloseWrite()
	}()
	reply, err := io.ReadAll(socket)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the broker neither answers nor hangs up")
	}
	return reply
}
