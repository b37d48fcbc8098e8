package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const onDefaultExchange = "ACCESS_REFUSED - operation not permitted on the default exchange"

type exchangeShape struct {
	kind                          string
	durable, autoDelete, internal bool
	args                          amqp.Table
}

func (s exchangeShape) declare(ch *target.Chan, name string) error {
	return ch.ExchangeDeclare(name, s.kind, s.durable, s.autoDelete, s.internal, false, s.args)
}

func findExchange(ch *target.Chan, name string) error {
	return ch.ExchangeDeclarePassive(name, "", false, false, false, false, nil)
}

func expectNoExchange(t *testing.T, name string) {
	t.Helper()
	ch := target.Open(t)
	if findExchange(ch, name) == nil {
		t.Fatalf("exchange %s exists", name)
	}
	ch.ExpectClose(404, notFoundText(t, "exchange", name))
}

func inequivalentText(t *testing.T, kind, name, arg, difference string) string {
	return "PRECONDITION_FAILED - inequivalent arg '" + arg + "' for " + describe(t, kind, name) + ": " + difference
}

func TestPredeclaredExchanges(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		target.Must(t, exchangeShape{kind: kind, durable: true}.declare(ch, name))
	}
	target.Must(t, exchangeShape{kind: "topic", durable: true, internal: true}.declare(ch, "amq.rabbitmq.trace"))
}

func TestExchangeRedeclare(t *testing.T) {
	t.Parallel()
	const nowTrue = "received 'true' but current is 'false'"
	original := exchangeShape{kind: "direct", args: amqp.Table{"note": "a"}}
	for _, tc := range []struct {
		name            string
		again           exchangeShape
		arg, difference string
	}{
		{"the same", original, "", ""},
		{"other arguments", exchangeShape{kind: "direct", args: amqp.Table{"note": "b", "x-note": int32(1)}}, "", ""},
		{"type first", exchangeShape{"fanout", true, true, true, nil}, "type", "received 'fanout' but current is 'direct'"},
		{"durable second", exchangeShape{"direct", true, true, true, nil}, "durable", nowTrue},
		{"auto_delete third", exchangeShape{"direct", false, true, true, nil}, "auto_delete", nowTrue},
		{"internal fourth", exchangeShape{"direct", false, false, true, nil}, "internal", nowTrue},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch, name := target.Open(t), target.Name(t)
			target.Must(t, original.declare(ch, name))
			queue := ch.Queue(nil)
			ch.Bind(queue, "k", name, nil)
			if err := tc.again.declare(ch, name); tc.arg == "" {
				target.Must(t, err)
			} else {
				ch.ExpectClose(406, inequivalentText(t, "exchange", name, tc.arg, tc.difference))
				ch = ch.Conn.Open()
			}
			target.Must(t, original.declare(ch, name))
			ch.Send(name, "k", textMessage("still bound"))
			expectReady(t, ch, queue, 1)
		})
	}
}

func TestPassiveExchangeDeclareComparesNothing(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	target.Must(t, ch.ExchangeDeclarePassive(ch.Exchange("direct", nil), "nonsense", false, true, true, false, nil))
}

func TestExchangeRefusals(t *testing.T) {
	t.Parallel()
	direct := exchangeShape{kind: "direct", durable: true}
	remove := func(ch *target.Chan, name string) error { return ch.ExchangeDelete(name, false, false) }
	publish := func(ch *target.Chan, name string) error { return ch.Publish(name, "", false, false, textMessage("x")) }
	system := func(name string) string {
		return "ACCESS_REFUSED - deletion of system " + describe(t, "exchange", name) + " not allowed"
	}
	for _, tc := range []struct {
		name     string
		act      func(*target.Chan, string) error
		exchange string
		code     int
		text     string
	}{
		{"declare the default", direct.declare, "", 403, onDefaultExchange},
		{"find the default", findExchange, "", 403, onDefaultExchange},
		{"delete the default", remove, "", 403, onDefaultExchange},
		{"reserved prefix", direct.declare, "amq.mine", 403, "ACCESS_REFUSED - exchange name 'amq.mine' contains reserved prefix 'amq.*'"},
		{"change a predeclared one", direct.declare, "amq.topic", 406,
			inequivalentText(t, "exchange", "amq.topic", "type", "received 'direct' but current is 'topic'")},
		{"delete a predeclared one", remove, "amq.fanout", 403, system("amq.fanout")},
		{"delete a missing reserved one", remove, "amq.mine", 403, system("amq.mine")},
		{"unknown type before all else", exchangeShape{kind: "no-such-type"}.declare, "", 406,
			"PRECONDITION_FAILED - unknown exchange type 'no-such-type'"},
		{"find a missing one", findExchange, "amq.mine", 404, notFoundText(t, "exchange", "amq.mine")},
		{"publish to a missing one", publish, "no-such-exchange", 404, notFoundText(t, "exchange", "no-such-exchange")},
		{"publish to an internal one", publish, "amq.rabbitmq.trace", 403,
			"ACCESS_REFUSED - cannot publish to internal " + describe(t, "exchange", "amq.rabbitmq.trace")},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch := target.Open(t)
			_ = tc.act(ch, tc.exchange)
			ch.ExpectClose(tc.code, tc.text)
		})
	}
}

func TestExchangeDelete(t *testing.T) {
	t.Parallel()
	runParallel(t, "of a missing one succeeds", func(t *testing.T) {
		target.Must(t, target.Open(t).ExchangeDelete(target.Name(t), true, false))
	})
	runParallel(t, "if unused", func(t *testing.T) {
		ch := target.Open(t)
		exchange, queue := ch.Exchange("direct", nil), ch.Queue(nil)
		ch.Bind(queue, "k", exchange, nil)
		_ = ch.ExchangeDelete(exchange, true, false)
		ch.ExpectClose(406, "PRECONDITION_FAILED - "+describe(t, "exchange", exchange)+" in use")
		ch = ch.Conn.Open()
		target.Must(t, ch.QueueUnbind(queue, "k", exchange, nil))
		target.Must(t, ch.ExchangeDelete(exchange, true, false))
		expectNoExchange(t, exchange)
	})
	runParallel(t, "is seen by a channel that was publishing to it", func(t *testing.T) {
		admin, publisher := target.Open(t), target.Open(t)
		exchange, queue := admin.Exchange("fanout", nil), admin.Queue(nil)
		admin.Bind(queue, "", exchange, nil)
		publisher.Send(exchange, "", textMessage("bound"))

		target.Must(t, admin.ExchangeDelete(exchange, false, false))
		target.Must(t, exchangeShape{kind: "fanout", durable: true}.declare(admin, exchange))
		publisher.Send(exchange, "", textMessage("binding gone"))
		target.ExpectBodies(t, admin.Drain(queue), "bound")

		target.Must(t, admin.ExchangeDelete(exchange, false, false))
		target.Must(t, publisher.Publish(exchange, "", false, false, textMessage("exchange gone")))
		publisher.ExpectClose(404, notFoundText(t, "exchange", exchange))
	})
}

func TestAutoDeleteExchangeGoesWithItsLastBinding(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]func(ch *target.Chan, queue, exchange string) error{
		"unbind": func(ch *target.Chan, queue, exchange string) error { return ch.QueueUnbind(queue, "k", exchange, nil) },
		"queue delete": func(ch *target.Chan, queue, _ string) error {
			_, err := ch.QueueDelete(queue, false, false, false)
			return err
		},
	} {
		runParallel(t, name, func(t *testing.T) {
			ch, exchange := target.Open(t), target.Name(t)
			target.Must(t, exchangeShape{kind: "direct", autoDelete: true}.declare(ch, exchange))
			target.Must(t, release(ch, ch.Queue(nil), exchange))
			first, second := ch.Queue(nil), ch.Queue(nil)
			ch.Bind(first, "k", exchange, nil)
			ch.Bind(second, "k", exchange, nil)
			target.Must(t, release(ch, first, exchange))
			target.Must(t, findExchange(ch, exchange))
			target.Must(t, release(ch, second, exchange))
			expectNoExchange(t, exchange)
		})
	}
}
