package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestConsumerPriority(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		queue := ch.Queue(kind)
		target.Must(t, ch.Qos(2, 0, false))
		low := ch.Subscribe(queue, false, amqp.Table{"x-priority": -1})
		high := ch.Subscribe(queue, false, amqp.Table{"x-priority": 10})
		plain := ch.Subscribe(queue, false, nil)
		ch.Fill(queue, "a", "b", "c", "d", "e")
		held := expectDelivered(t, high, "a", "b")
		expectDelivered(t, plain, "c", "d")
		expectDelivered(t, low, "e")

		target.Must(t, held[0].Ack(false))
		ch.Fill(queue, "f")
		expectDelivered(t, high, "f")
	})
}

func TestEqualConsumerPrioritiesTakeTurns(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(nil)
	ch.Subscribe(queue, true, nil)
	first := ch.Subscribe(queue, true, amqp.Table{"x-priority": int8(5)})
	second := ch.Subscribe(queue, true, amqp.Table{"x-priority": int64(5)})
	ch.Fill(queue, "a", "b", "c", "d")
	expectDelivered(t, first, "a", "c")
	expectDelivered(t, second, "b", "d")
}
