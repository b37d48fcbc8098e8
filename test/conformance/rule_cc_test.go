package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestCCAndBCCAddRoutingKeys(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"default", "direct", "topic"} {
		runRule(t, kind, func(t *testing.T, ch *target.Chan) {
			to, cc, bcc, other := ch.Queue(nil), ch.Queue(nil), ch.Queue(nil), ch.Queue(nil)
			exchange := ""
			if kind != "default" {
				exchange = ch.Exchange(kind, nil)
				for _, queue := range []string{to, cc, bcc, other} {
					ch.Bind(queue, queue, exchange, nil)
				}
			}
			copies := []any{cc, to, cc, int32(7), "nobody"}
			ch.Send(exchange, to, amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"CC": copies, "BCC": []any{bcc}}})
			for _, queue := range []string{to, cc, bcc} {
				msg := expectQueued(t, ch, queue, "m")[0]
				expectSame(t, "routing key", msg.RoutingKey, to)
				expectSame(t, "headers", msg.Headers, amqp.Table{"CC": copies})
			}
			expectQueued(t, ch, other)
		})
	}
}

func TestBCCSatisfiesMandatory(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	msg := amqp.Publishing{Headers: amqp.Table{"BCC": []any{ch.Queue(nil)}}}
	expectSame(t, "publish", offerMessage(t, ch, "", "nobody", msg), outcomeTaken)
}

func TestReturnOmitsBCC(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	target.Must(t, ch.Publish("", "nobody", true, false, amqp.Publishing{Headers: amqp.Table{"CC": []any{"no-cc"}, "BCC": []any{"no-bcc"}}}))
	expectSame(t, "headers", target.Receive(t, returns).Headers, amqp.Table{"CC": []any{"no-cc"}})
}

func TestCCMustBeAnArray(t *testing.T) {
	t.Parallel()
	for _, header := range []string{"CC", "BCC"} {
		runRule(t, header, func(t *testing.T, ch *target.Chan) {
			target.Must(t, ch.Publish("", "nobody", false, false, amqp.Publishing{Headers: amqp.Table{header: "k"}}))
			expectPrecondition(ch, "invalid message: {unacceptable_type_in_header,%q,longstr}", header)
		})
	}
}
