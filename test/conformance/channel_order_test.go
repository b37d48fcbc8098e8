package conformance_test

import (
	"cmp"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestConsumersOfOneChannelGetTheQueuesOrder(t *testing.T) {
	t.Parallel()
	const depth = 20
	holder, ch := target.Open(t), target.Open(t)
	queue := filledQueue(holder, depth)
	want := target.Bodies(target.ReceiveN(t, holder.Subscribe(queue, false, nil), depth))
	first, second := ch.Subscribe(queue, true, nil), ch.Subscribe(queue, true, nil)
	target.Must(t, holder.Close())
	got := append(target.ReceiveN(t, first, depth/2), target.ReceiveN(t, second, depth/2)...)
	slices.SortFunc(got, func(a, b amqp.Delivery) int { return cmp.Compare(a.DeliveryTag, b.DeliveryTag) })
	target.ExpectBodies(t, got, want...)
}
