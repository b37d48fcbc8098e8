package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func bindExchange(t *testing.T, ch *target.Chan, source, key, destination string) {
	t.Helper()
	target.Must(t, ch.ExchangeBind(destination, key, source, false, nil))
}

func TestExchangeGraphDeliversOnce(t *testing.T) {
	t.Parallel()
	// Messages enter at exchange 0, and the queue is bound to exchange 3.
	for name, edges := range map[string][][2]int{
		"chain":   {{0, 1}, {1, 2}, {2, 3}},
		"diamond": {{0, 1}, {0, 2}, {1, 3}, {2, 3}},
		"cycle":   {{0, 1}, {1, 3}, {3, 0}},
		"self":    {{0, 0}, {0, 3}, {3, 3}},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			exchanges := []string{ch.Exchange("fanout", nil), ch.Exchange("topic", nil), ch.Exchange("direct", nil), ch.Exchange("direct", nil)}
			for _, edge := range edges {
				bindExchange(t, ch, exchanges[edge[0]], "k", exchanges[edge[1]])
			}
			queue := queueBoundTo(ch, exchanges[3], "k")
			expectSame(t, "matching key", offerMessage(t, ch, exchanges[0], "k", textMessage("m")), outcomeTaken)
			expectSame(t, "other key", offerMessage(t, ch, exchanges[0], "other", textMessage("x")), outcomeUnroutable)
			msg := expectQueued(t, ch, queue, "m")[0]
			expectSame(t, "exchange and key", []string{msg.Exchange, msg.RoutingKey}, []string{exchanges[0], "k"})
		})
	}
}

func TestExchangeBindingEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(ch *target.Chan, source, destination string) error{
		"unbind": func(ch *target.Chan, source, destination string) error {
			return ch.ExchangeUnbind(destination, "", source, false, nil)
		},
		"destination deleted": func(ch *target.Chan, _, destination string) error {
			return ch.ExchangeDelete(destination, false, false)
		},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			kept, autoDeleted := ch.Exchange("fanout", nil), target.Name(t)
			target.Must(t, ch.ExchangeDeclare(autoDeleted, "fanout", true, true, false, false, nil))
			for _, source := range []string{kept, autoDeleted} {
				destination := ch.Exchange("fanout", nil)
				bindExchange(t, ch, source, "", destination)
				target.Must(t, end(ch, source, destination))
				target.Must(t, ch.ExchangeDeclare(destination, "fanout", true, false, false, false, nil))
				queueBoundTo(ch, destination, "")
			}
			expectSame(t, "publish", offerMessage(t, ch, kept, "", textMessage("m")), outcomeUnroutable)
			_ = ch.ExchangeDeclarePassive(autoDeleted, "fanout", true, true, false, false, nil)
			ch.ExpectClose(amqp.NotFound, notFoundText(t, "exchange", autoDeleted))
		})
	}
}

func TestExchangeBindingErrors(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ source, destination, missing string }{
		"default source":      {"", "amq.direct", ""},
		"default destination": {"amq.direct", "", ""},
		"missing source":      {"no-source", "amq.direct", "no-source"},
		"missing destination": {"amq.direct", "no-destination", "no-destination"},
		"both missing":        {"no-source", "no-destination", "no-source"},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			_ = ch.ExchangeBind(tc.destination, "", tc.source, false, nil)
			if tc.missing == "" {
				ch.ExpectClose(amqp.AccessRefused, "ACCESS_REFUSED - operation not permitted on the default exchange")
				return
			}
			ch.ExpectClose(amqp.NotFound, notFoundText(t, "exchange", tc.missing))
		})
	}
}

func TestInternalExchangeIsReachedOnlyByBinding(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	front, inner := ch.Exchange("fanout", nil), target.Name(t)
	target.Must(t, ch.ExchangeDeclare(inner, "fanout", true, false, true, false, nil))
	bindExchange(t, ch, front, "", inner)
	queue := queueBoundTo(ch, inner, "")
	ch.Send(front, "", textMessage("m"))
	expectQueued(t, ch, queue, "m")
	target.Must(t, ch.Publish(inner, "", false, false, textMessage("x")))
	ch.ExpectClose(amqp.AccessRefused, "ACCESS_REFUSED - cannot publish to internal "+describe(t, "exchange", inner))
}
