package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

var singleActiveArgs = amqp.Table{"x-single-active-consumer": true}

func TestSingleActiveConsumerFailsOver(t *testing.T) {
	t.Parallel()
	for name, leave := range consumerEndings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
				queue, holder := ch.Queue(mergeArgs(kind, singleActiveArgs)), ch.Conn.Open()
				first, err := holder.Consume(queue, "first", false, false, false, false, nil)
				target.Must(t, err)
				second := ch.Subscribe(queue, true, nil)
				ch.Subscribe(queue, true, nil)
				ch.Fill(queue, "a", "b", "c")
				target.Must(t, expectDelivered(t, first, "a", "b", "c")[2].Ack(true))
				holder.Fill(queue, "fence behind the ack")
				target.Must(t, target.Receive(t, first).Ack(false))
				target.Must(t, leave(holder))
				ch.Fill(queue, "d", "e")
				expectDelivered(t, second, "d", "e")
			})
		})
	}
}

func TestSingleActiveConsumerKeepsItsTurnWithoutCredit(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		queue, holder := ch.Queue(mergeArgs(kind, singleActiveArgs)), ch.Conn.Open()
		target.Must(t, holder.Qos(1, 0, false))
		first := holder.Subscribe(queue, false, nil)
		second := ch.Subscribe(queue, true, nil)
		ch.Fill(queue, "a", "b", "c")
		expectDelivered(t, first, "a")
		ch.AwaitDepth(queue, 2)
		target.Must(t, holder.Close())
		expectSame(t, "redelivered", expectDelivered(t, second, "a", "b", "c")[0].Redelivered, true)
	})
}

func TestSingleActiveConsumerPriorityPicksTheSuccessor(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, holder := ch.Queue(singleActiveArgs), ch.Conn.Open()
	first := holder.Subscribe(queue, true, nil)
	ch.Subscribe(queue, true, nil)
	preferred := ch.Subscribe(queue, true, amqp.Table{"x-priority": 5})
	expectSame(t, "consumers", ch.Inspect(queue).Consumers, 3)
	ch.Fill(queue, "a")
	expectDelivered(t, first, "a")
	target.Must(t, holder.Close())
	ch.Fill(queue, "b")
	expectDelivered(t, preferred, "b")
}

func TestSingleActiveConsumerRefusals(t *testing.T) {
	t.Parallel()
	runRule(t, "exclusive", func(t *testing.T, ch *target.Chan) {
		queue := ch.Queue(singleActiveArgs)
		_, _ = ch.Consume(queue, "", true, true, false, false, nil)
		ch.ExpectClose(amqp.AccessRefused, "ACCESS_REFUSED - "+describe(t, "queue", queue)+" in exclusive use")
	})
	runRule(t, "get from quorum", func(t *testing.T, ch *target.Chan) {
		queue := ch.Queue(quorumArgs(singleActiveArgs))
		_, _, _ = ch.Get(queue, true)
		ch.ExpectClose(amqp.ResourceLocked, "RESOURCE_LOCKED - cannot obtain access to locked "+describe(t, "queue", queue)+
			`. basic.get operations are not supported by <<"quorum">> queues with single active consumer`)
	})
}
