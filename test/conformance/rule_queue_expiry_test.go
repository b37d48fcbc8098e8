package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// awaitQueueExpiry waits for a queue to go, calling meanwhile between looks.
// It looks by publishing, because a passive declare would renew the queue.
func awaitQueueExpiry(t *testing.T, ch *target.Chan, queue string, meanwhile func()) {
	t.Helper()
	target.Eventually(t, queue+" to expire", func() bool {
		meanwhile()
		return offerMessage(t, ch, "", queue, textMessage("still there?")).returned
	})
}

func TestUnusedQueueExpiresWithoutDeadLetters(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch, amqp.Table{"x-expires": 200})
	awaitQueueExpiry(t, ch, queue, func() {})
	expectQueued(t, ch, dead)
	_, _ = ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	ch.ExpectClose(amqp.NotFound, notFoundText(t, "queue", queue))
}

// The uses share one wait: each queue must outlive a witness that is younger
// and has a longer lease, and then expire once left alone.
func TestUseRenewsQueue(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	args := amqp.Table{"x-expires": 1500}
	consumed := ch.Queue(args)
	consumer := ch.Conn.Open()
	consumer.Subscribe(consumed, true, nil)
	declared, inspected, polled := ch.Queue(args), ch.Queue(args), ch.Queue(args)
	ch.Fill(declared, "m")

	awaitQueueExpiry(t, ch, ch.Queue(amqp.Table{"x-expires": 1700}), func() {
		state, err := ch.QueueDeclare(declared, true, false, false, false, args)
		target.Must(t, err)
		expectSame(t, "messages in the redeclared queue", state.Messages, 1)
		ch.Inspect(inspected)
		ch.Drain(polled)
	})
	expectSame(t, "consumers", ch.Inspect(consumed).Consumers, 1)

	target.Must(t, consumer.Close())
	for _, queue := range []string{consumed, declared, inspected, polled} {
		awaitQueueExpiry(t, ch, queue, func() {})
	}
}
