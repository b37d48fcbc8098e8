package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestBindingIdentity(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"direct", "fanout", "topic", "headers"} {
		runParallel(t, kind, func(t *testing.T) {
			ch := target.Open(t)
			exchange, queue := ch.Exchange(kind, nil), ch.Queue(nil)
			args := amqp.Table{"a": "1", "b": "2", "c": "3"}
			send := func(body string) { ch.Send(exchange, "k", amqp.Publishing{Headers: args, Body: []byte(body)}) }

			send("before any binding")
			ch.Bind(queue, "k", exchange, args)
			ch.Bind(queue, "k", exchange, args)
			ch.Bind(queue, "k", exchange, nil)
			send("one copy")
			target.Must(t, ch.QueueUnbind(queue, "k", exchange, nil))
			target.Must(t, ch.QueueUnbind(queue, "other key", exchange, args))
			send("one binding left")
			target.Must(t, ch.QueueUnbind(queue, "k", exchange, args))
			send("after the last")
			target.ExpectBodies(t, ch.Drain(queue), "one copy", "one binding left")
		})
	}
}

func TestOverlappingPatternsDeliverOnce(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, queue := ch.Exchange("topic", nil), ch.Queue(nil)
	for _, pattern := range []string{"#", "a.*", "#.b", "a.b"} {
		ch.Bind(queue, pattern, exchange, nil)
	}
	ch.Send(exchange, "a.b", textMessage("once"))
	target.ExpectBodies(t, ch.Drain(queue), "once")
}

func TestDeletedQueueLosesItsBindings(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, queue := ch.Exchange("direct", nil), ch.Queue(nil)
	ch.Bind(queue, "k", exchange, nil)
	ch.Send(exchange, "k", textMessage("old, bound"))
	ch.Fill(queue, "old, by name")
	_, err := ch.QueueDelete(queue, false, false, false)
	target.Must(t, err)
	target.Must(t, queueShape{durable: true}.declare(ch, queue))
	ch.Fill(queue, "new, by name")
	ch.Send(exchange, "k", textMessage("new, unbound"))
	target.ExpectBodies(t, ch.Drain(queue), "new, by name")
}

func TestBindRefusals(t *testing.T) {
	t.Parallel()
	const gone = "no-such-thing"
	queue := target.Open(t).Queue(nil)
	for _, tc := range []struct {
		name, queue, exchange string
		args                  amqp.Table
		code                  int
		text                  string
	}{
		{"default exchange", gone, "", nil, 403, onDefaultExchange},
		{"missing exchange", queue, gone, nil, 404, notFoundText(t, "exchange", gone)},
		{"missing queue", gone, "amq.direct", nil, 404, notFoundText(t, "queue", gone)},
		{"both missing", gone, gone, nil, 404, notFoundText(t, "exchange", gone)},
		{"x-match value", queue, "amq.headers", amqp.Table{"x-match": "some"}, 406,
			`PRECONDITION_FAILED - Invalid x-match field value <<"some">>; expected all, any, all-with-x, or any-with-x`},
		{"x-match type", queue, "amq.headers", amqp.Table{"x-match": int32(1)}, 406,
			"PRECONDITION_FAILED - Invalid x-match field type signedint (value 1); expected longstr"},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch := target.Open(t)
			_ = ch.QueueBind(tc.queue, "k", tc.exchange, false, tc.args)
			ch.ExpectClose(tc.code, tc.text)
		})
	}
}

func TestUnbindRefusesOnlyTheDefaultExchange(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, gone := ch.Queue(nil), target.Name(t)
	target.Must(t, ch.QueueUnbind(queue, "never bound", "amq.direct", nil))
	target.Must(t, ch.QueueUnbind(queue, "k", gone, nil))
	target.Must(t, ch.QueueUnbind(gone, "k", "amq.direct", nil))
	_ = ch.QueueUnbind(queue, queue, "", nil)
	ch.ExpectClose(403, onDefaultExchange)
}
