package conformance_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// listen consumes from a server-named queue on a new connection, bound by keys.
func listen(t *testing.T, exchange string, keys ...string) <-chan amqp.Delivery {
	ch := target.Open(t)
	queue, err := ch.QueueDeclare("", false, false, true, false, nil)
	target.Must(t, err)
	for _, key := range keys {
		ch.Bind(queue.Name, key, exchange, nil)
	}
	return ch.Subscribe(queue.Name, true, nil)
}

func TestPatternHelloWorld(t *testing.T) {
	t.Parallel()
	sender, receiver, queue := target.Open(t), target.Open(t), target.Name(t)
	target.Must(t, queueShape{}.declare(sender, queue))
	target.Must(t, sender.Publish("", queue, false, false, textMessage("Hello World!")))
	target.Must(t, sender.Conn.Close())
	target.Must(t, queueShape{}.declare(receiver, queue))
	target.ExpectBodies(t, target.ReceiveN(t, receiver.Subscribe(queue, true, nil), 1), "Hello World!")
}

func TestPatternWorkQueueWithFairDispatch(t *testing.T) {
	t.Parallel()
	ch, busy, quick := target.Open(t), target.Open(t), target.Open(t)
	queue := ch.Queue(nil)
	target.Must(t, busy.Qos(1, 0, false))
	target.Must(t, quick.Qos(1, 0, false))
	busyTasks, quickTasks := busy.Subscribe(queue, false, nil), quick.Subscribe(queue, false, nil)
	for _, task := range numerals(5) {
		ch.Send("", queue, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(task)})
	}
	expectMarked(t, target.ReceiveN(t, busyTasks, 1), "0")
	for _, want := range numerals(5)[1:] {
		task := target.ReceiveN(t, quickTasks, 1)
		expectMarked(t, task, want)
		target.Must(t, task[0].Ack(false))
	}
	target.Must(t, busy.Conn.Close())
	expectMarked(t, target.ReceiveN(t, quickTasks, 1), "0*")
}

func TestPatternSubscribers(t *testing.T) {
	t.Parallel()
	type subscriber struct{ keys, wants string }
	for _, tc := range []struct {
		kind, published string
		subscribers     []subscriber
	}{
		{"fanout", "a b", []subscriber{{"", "a b"}, {"", "a b"}}},
		{"direct", "info warning error", []subscriber{{"error", "error"}, {"info error", "info error"}}},
		{"topic", "kern.info cron.info kern.critical", []subscriber{
			{"kern.*", "kern.info kern.critical"}, {"*.critical", "kern.critical"}, {"#", "kern.info cron.info kern.critical"},
		}},
	} {
		runParallel(t, tc.kind, func(t *testing.T) {
			ch := target.Open(t)
			exchange := ch.Exchange(tc.kind, nil)
			var streams []<-chan amqp.Delivery
			for _, s := range tc.subscribers {
				streams = append(streams, listen(t, exchange, strings.Split(s.keys, " ")...))
			}
			for key := range strings.FieldsSeq(tc.published) {
				target.Must(t, ch.Publish(exchange, key, false, false, textMessage(key)))
			}
			for i, s := range tc.subscribers {
				want := strings.Fields(s.wants)
				target.ExpectBodies(t, target.ReceiveN(t, streams[i], len(want)), want...)
			}
		})
	}
}

func TestPatternRPC(t *testing.T) {
	t.Parallel()
	server, client := target.Open(t), target.Open(t)
	queue := server.Queue(nil)
	target.Must(t, server.Qos(1, 0, false))
	requests := server.Subscribe(queue, false, nil)
	callback, err := client.QueueDeclare("", false, false, true, false, nil)
	target.Must(t, err)
	replies := client.Subscribe(callback.Name, true, nil)
	for _, id := range numerals(20) {
		call := amqp.Publishing{CorrelationId: id, ReplyTo: callback.Name, Body: []byte("ping " + id)}
		target.Must(t, client.Publish("", queue, false, false, call))

		request := target.Receive(t, requests)
		answer := amqp.Publishing{CorrelationId: request.CorrelationId, Body: append(request.Body, " pong"...)}
		target.Must(t, server.Publish("", request.ReplyTo, false, false, answer))
		target.Must(t, request.Ack(false))

		if reply := target.Receive(t, replies); reply.CorrelationId != id || string(reply.Body) != "ping "+id+" pong" {
			t.Fatalf("call %s got %q under correlation id %q", id, reply.Body, reply.CorrelationId)
		}
	}
}

func TestConcurrentPublishersKeepTheirOwnOrder(t *testing.T) {
	t.Parallel()
	const publishers, each = 4, 1000
	ch := target.Open(t)
	queue := ch.Queue(nil)
	target.Must(t, ch.Qos(100, 0, false))
	deliveries := ch.Subscribe(queue, false, nil)
	var running sync.WaitGroup
	defer running.Wait()
	for p := range publishers {
		out := target.Open(t)
		running.Go(func() {
			for n := range each {
				msg := amqp.Publishing{DeliveryMode: uint8(1 + n%2), AppId: fmt.Sprint(p), Body: fmt.Append(nil, n)}
				if err := out.Publish("", queue, false, false, msg); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	next := map[string]int{}
	for range publishers * each {
		msg := target.Receive(t, deliveries)
		if string(msg.Body) != fmt.Sprint(next[msg.AppId]) {
			t.Fatalf("got %s from publisher %s, want %d", msg.Body, msg.AppId, next[msg.AppId])
		}
		next[msg.AppId]++
		target.Must(t, msg.Ack(false))
	}
}
