package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestExclusiveConsumerConflicts(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ first, second bool }{
		"exclusive then shared":    {true, false},
		"shared then exclusive":    {false, true},
		"exclusive then exclusive": {true, true},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(nil)
			deliveries, err := ch.Consume(queue, "", true, tc.first, false, false, nil)
			target.Must(t, err)
			rival := ch.Conn.Open()
			_, _ = rival.Consume(queue, "", true, tc.second, false, false, nil)
			rival.ExpectClose(amqp.AccessRefused, "ACCESS_REFUSED - "+describe(t, "queue", queue)+" in exclusive use")
			ch.Fill(queue, "a", "b")
			expectDelivered(t, deliveries, "a", "b")
		})
	}
}

// consumerEndings are the ways in which the consumer tagged "first" can leave.
var consumerEndings = map[string]func(*target.Chan) error{
	"cancel": func(ch *target.Chan) error { return ch.Cancel("first", false) },
	"close":  (*target.Chan).Close,
}

func TestExclusiveConsumerLeaves(t *testing.T) {
	t.Parallel()
	for name, leave := range consumerEndings {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, holder := ch.Queue(nil), ch.Conn.Open()
			_, err := holder.Consume(queue, "first", true, true, false, false, nil)
			target.Must(t, err)
			target.ExpectBodies(t, ch.Drain(queue)) // basic.get is not locked out
			target.Must(t, leave(holder))
			deliveries, err := ch.Consume(queue, "", true, true, false, false, nil)
			target.Must(t, err)
			ch.Fill(queue, "m")
			expectDelivered(t, deliveries, "m")
		})
	}
}
