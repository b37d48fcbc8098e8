package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const noSelectors = "RabbitMQ has no x-selector"

func sendSizes(ch *target.Chan, exchange, key string, sizes ...int) {
	for _, size := range sizes {
		ch.Send(exchange, key, amqp.Publishing{Headers: amqp.Table{"size": size}, Body: []byte{byte('0' + size)}})
	}
}

func TestConsumerSelectorLeavesTheRestInPlace(t *testing.T) {
	t.Parallel()
	target.Differs(t, noSelectors)
	ch := target.Open(t)
	queue := ch.Queue(nil)
	sendSizes(ch, "", queue, 1, 8, 5)
	large := ch.Subscribe(queue, true, amqp.Table{"x-selector": "size > 7"})
	small := ch.Subscribe(queue, true, amqp.Table{"x-selector": "size < 3"})
	sendSizes(ch, "", queue, 4, 9, 2)
	expectDelivered(t, large, "8", "9")
	expectDelivered(t, small, "1", "2")
	expectSame(t, "redelivered", expectQueued(t, ch, queue, "5", "4")[0].Redelivered, false)
}

func TestQueueSelectorAdmitsOnlyMatches(t *testing.T) {
	t.Parallel()
	target.Differs(t, noSelectors)
	ch := target.Open(t)
	exchange, even := ch.Exchange("fanout", nil), ch.Queue(amqp.Table{"x-selector": "size % 2 = 0"})
	ch.Bind(even, "", exchange, nil)
	all := queueBoundTo(ch, exchange, "")
	sendSizes(ch, exchange, "", 2, 1, 3, 4, 6, 7)
	expectQueued(t, ch, even, "2", "4", "6")
	expectQueued(t, ch, all, "2", "1", "3", "4", "6", "7")
}

func TestBadSelectorIsRefused(t *testing.T) {
	t.Parallel()
	target.Differs(t, noSelectors)
	for _, method := range []string{"declare", "consume"} {
		runRule(t, method, func(t *testing.T, ch *target.Chan) {
			queue, args := target.Name(t), amqp.Table{"x-selector": "size >"}
			if method == "declare" {
				_, _ = ch.QueueDeclare(queue, true, false, false, false, args)
			} else {
				queue = ch.Queue(nil)
				_, _ = ch.Consume(queue, "", true, false, false, false, args)
			}
			expectPrecondition(ch, `invalid arg 'x-selector' for queue '%s' in vhost '%s': "invalid selector at position 7: `+
				`expected a name, a literal or ( but found the end"`, queue, target.Vhost(t))
		})
	}
}
