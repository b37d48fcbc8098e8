package stress

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// socket counts what the kernel has taken from a client, and can make the client stop reading.
type socket struct {
	net.Conn
	written atomic.Int64
	deaf    sync.RWMutex
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.written.Add(int64(n))
	return n, err
}

func (s *socket) Read(p []byte) (int, error) {
	s.deaf.RLock()
	conn := s.Conn
	s.deaf.RUnlock()
	return conn.Read(p)
}

// config keeps the kernel's buffers small, so that they hide little.
func (s *socket) config() amqp.Config {
	return amqp.Config{Heartbeat: time.Hour, Dial: func(network, address string) (_ net.Conn, err error) {
		s.Conn, err = net.Dial(network, address)
		if err == nil {
			err = s.Conn.(*net.TCPConn).SetWriteBuffer(128 << 10)
		}
		return s, err
	}}
}

// stalledAt waits until the writing has stopped for a while, and returns how far it got.
func (s *socket) stalledAt(t *testing.T) (written int64) {
	since := time.Now()
	target.Eventually(t, "the publisher to stall", func() bool {
		if now := s.written.Load(); now != written {
			written, since = now, time.Now()
		}
		return time.Since(since) > 300*time.Millisecond
	})
	return written
}

func open(t *testing.T, url string) *target.Chan {
	t.Helper()
	return target.DialURL(t, url, amqp.Config{}).Open()
}

func declare(t *testing.T, ch *target.Chan, queue string, args amqp.Table) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, args)
	target.Must(t, err)
}

func body(id, size int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%15d;", id), size/16) }

func message(id, size int, mode uint8) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: mode, Body: body(id, size)}
}

// flood publishes on a connection of its own. done says whether the last message was confirmed.
func flood(t *testing.T, url, queue string, count, size int) (s *socket, alarms <-chan amqp.Blocking, done <-chan bool) {
	return floodWithPause(t, url, queue, count, size, func() {})
}

// floodWithPause calls pause after the first message.
func floodWithPause(t *testing.T, url, queue string, count, size int, pause func()) (s *socket, alarms <-chan amqp.Blocking, done <-chan bool) {
	s = new(socket)
	conn := target.DialURL(t, url, s.config())
	t.Cleanup(func() { _ = s.Close() }) // or a failed test would wait behind its own writes
	alarms = conn.NotifyBlocked(make(chan amqp.Blocking, 100))
	ch, result := conn.Open(), make(chan bool, 1)
	target.Must(t, ch.Confirm(false))
	go func() {
		var last *amqp.DeferredConfirmation
		var err error
		for id := 0; id < count && err == nil; id++ {
			last, err = ch.PublishWithDeferredConfirm("", queue, false, false, message(id, size, amqp.Persistent))
			if id == 0 {
				pause()
			}
		}
		result <- err == nil && last.Wait()
	}()
	return s, alarms, result
}

// consume acknowledges the messages with ids from zero to count, and no others.
func consume(t *testing.T, url, queue string, count, size int) {
	t.Helper()
	ch := open(t, url)
	deliveries := ch.Subscribe(queue, false, nil)
	for id := range count {
		d := target.Receive(t, deliveries)
		if !bytes.Equal(d.Body, body(id, size)) {
			t.Fatalf("%s: got %.16q, want message %d", queue, d.Body, id)
		}
		target.Must(t, d.Ack(false))
	}
	target.Must(t, ch.Close())
	open(t, url).AwaitDepth(queue, 0)
}
