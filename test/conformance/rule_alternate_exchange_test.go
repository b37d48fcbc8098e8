package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func alternateArgs(exchange string) amqp.Table { return amqp.Table{"alternate-exchange": exchange} }

func TestAlternateExchangeChain(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	first := target.Name(t)
	third := ch.Exchange("topic", alternateArgs(first)) // closes a cycle
	second := ch.Exchange("direct", alternateArgs(third))
	target.Must(t, ch.ExchangeDeclare(first, "direct", true, false, false, false, alternateArgs(second)))
	queues := map[string]string{
		"one": queueBoundTo(ch, first, "one"), "two": queueBoundTo(ch, second, "two"), "three": queueBoundTo(ch, third, "three"),
	}
	ch.Bind(queues["three"], "one", third, nil)
	for key := range queues {
		expectSame(t, key, offerMessage(t, ch, first, key, textMessage(key)), outcomeTaken)
	}
	expectSame(t, "no match anywhere", offerMessage(t, ch, first, "four", textMessage("x")), outcomeUnroutable)
	for key, queue := range queues {
		msg := expectQueued(t, ch, queue, key)[0]
		expectSame(t, "exchange and key", []string{msg.Exchange, msg.RoutingKey}, []string{first, key})
	}
}

func TestAlternateExchangeThatRoutesNowhere(t *testing.T) {
	t.Parallel()
	for name, alternate := range map[string]string{"missing": "no-such-exchange", "default": ""} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			exchange := ch.Exchange("direct", alternateArgs(alternate))
			expectSame(t, "publish", offerMessage(t, ch, exchange, ch.Queue(nil), textMessage("m")), outcomeUnroutable)
		})
	}
}

func TestAlternateExchangeLooksAtItsOwnBindings(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	alternate := ch.Exchange("fanout", nil)
	caught := queueBoundTo(ch, alternate, "")

	deadEnd := ch.Exchange("fanout", alternateArgs(alternate))
	bindExchange(t, ch, deadEnd, "", ch.Exchange("fanout", nil))
	expectSame(t, "binding that ends in no queue", offerMessage(t, ch, deadEnd, "", textMessage("x")), outcomeUnroutable)

	front := ch.Exchange("fanout", nil)
	direct := queueBoundTo(ch, front, "")
	bindExchange(t, ch, front, "", ch.Exchange("fanout", alternateArgs(alternate)))
	ch.Send(front, "", textMessage("m"))
	expectQueued(t, ch, direct, "m")
	expectQueued(t, ch, caught, "m")
}

func TestAlternateExchangeArgument(t *testing.T) {
	t.Parallel()
	runRule(t, "type", func(t *testing.T, ch *target.Chan) {
		name := target.Name(t)
		_ = ch.ExchangeDeclare(name, "direct", true, false, false, false, amqp.Table{"alternate-exchange": int32(1)})
		expectPrecondition(ch, "invalid type 'signedint' for arg 'alternate-exchange' in %s", describe(t, "exchange", name))
	})
	runRule(t, "redeclare", func(t *testing.T, ch *target.Chan) {
		name := ch.Exchange("direct", alternateArgs("a"))
		target.Must(t, ch.ExchangeDeclare(name, "direct", true, false, false, false, amqp.Table{"alternate-exchange": "a", "other": 1}))
		_ = ch.ExchangeDeclare(name, "direct", true, false, false, false, nil)
		expectPrecondition(ch, "inequivalent arg 'alternate-exchange' for %s: received none but current is the value 'a' of type 'longstr'",
			describe(t, "exchange", name))
	})
}
