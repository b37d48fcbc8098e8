package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestClassicDeliveryLimit(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ refuses x-delivery-limit on classic queues")
	checkDeliveryLimit(t, nil)
}

func TestDeliveryLimitWithoutDeadLetterExchangeDrops(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ refuses x-delivery-limit on classic queues")
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-delivery-limit": 1})
	ch.Fill(queue, "poison", "next")
	target.Must(t, ch.Qos(1, 0, false))
	deliveries := ch.Subscribe(queue, false, nil)
	for range 2 {
		target.Must(t, expectDelivered(t, deliveries, "poison")[0].Reject(true))
	}
	expectDelivered(t, deliveries, "next")
}
