package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestChannelPrefetchReachesEveryQueue(t *testing.T) {
	t.Parallel()
	const queues, depth = 3, 50
	ch := target.Open(t)
	target.Must(t, ch.Qos(1, 0, true))
	merged := make(chan amqp.Delivery, queues*depth)
	for range queues {
		deliveries := ch.Subscribe(filledQueue(ch, depth), false, nil)
		go func() {
			for d := range deliveries {
				merged <- d
			}
		}()
	}
	served := map[string]int{}
	for range depth - 1 {
		d := target.Receive(t, merged)
		served[d.ConsumerTag]++
		target.Must(t, d.Ack(false))
	}
	if len(served) != queues {
		t.Errorf("deliveries by consumer: %v; want some for each of %d", served, queues)
	}
}

func TestFullChannelPrefetchHoldsBackAutoAckConsumers(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	target.Must(t, ch.Qos(1, 0, true))
	held := target.Receive(t, ch.Subscribe(filledQueue(ch, 1), false, nil))
	queue := filledQueue(ch, 2)
	deliveries := ch.Subscribe(queue, true, nil)
	expectReady(t, ch, queue, 2)
	target.Must(t, held.Ack(false))
	expectCredit(t, ch, queue, deliveries, 2, 0)
}
