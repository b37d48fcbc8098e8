package conformance_test

import (
	"maps"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const (
	deduplication       = "x-message-deduplication"
	deduplicationPlugin = "RabbitMQ needs a plugin for deduplication"
)

func keyedMessage(body string, key any) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-deduplication-header": key}}
}

func TestQueueRefusesDuplicates(t *testing.T) {
	t.Parallel()
	target.Differs(t, deduplicationPlugin)
	ch := target.Open(t)
	queue, plain := ch.Queue(amqp.Table{deduplication: true}), ch.Queue(amqp.Table{deduplication: false})
	for _, step := range []struct {
		msg  amqp.Publishing
		want publishOutcome
	}{
		{keyedMessage("a", "one"), outcomeTaken},
		{keyedMessage("b", "one"), outcomeRefused},
		{keyedMessage("c", 2), outcomeTaken},
		{keyedMessage("d", 2), outcomeRefused},
		{textMessage("e"), outcomeTaken},
		{textMessage("e"), outcomeTaken},
	} {
		expectSame(t, "publish of "+string(step.msg.Body), offerMessage(t, ch, "", queue, step.msg), step.want)
		ch.Send("", plain, step.msg)
	}
	expectQueued(t, ch, queue, "a", "c", "e", "e")
	expectQueued(t, ch, plain, "a", "b", "c", "d", "e", "e")
}

func TestDeduplicationKeyLivesWithItsMessage(t *testing.T) {
	t.Parallel()
	target.Differs(t, deduplicationPlugin)
	for name, tc := range map[string]struct {
		args amqp.Table
		act  func(ch *target.Chan, queue string) error
		want publishOutcome
	}{
		"unacked":  {nil, func(ch *target.Chan, q string) error { ch.Take(q, false); return nil }, outcomeRefused},
		"requeued": {nil, func(ch *target.Chan, q string) error { return ch.Take(q, false).Reject(true) }, outcomeRefused},
		"acked":    {nil, func(ch *target.Chan, q string) error { return ch.Take(q, false).Ack(false) }, outcomeTaken},
		"no-ack":   {nil, func(ch *target.Chan, q string) error { ch.Take(q, true); return nil }, outcomeTaken},
		"rejected": {nil, func(ch *target.Chan, q string) error { return ch.Take(q, false).Reject(false) }, outcomeTaken},
		"purged":   {nil, func(ch *target.Chan, q string) error { _, err := ch.QueuePurge(q, false); return err }, outcomeTaken},
		"expired":  {amqp.Table{"x-message-ttl": 1}, func(ch *target.Chan, q string) error { ch.AwaitDepth(q, 0); return nil }, outcomeTaken},
		"dropped":  {amqp.Table{"x-max-length": 1}, func(ch *target.Chan, q string) error { ch.Fill(q, "next"); return nil }, outcomeTaken},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(mergeArgs(tc.args, amqp.Table{deduplication: true}))
			ch.Send("", queue, keyedMessage("first", "k"))
			target.Must(t, tc.act(ch, queue))
			ch.Inspect(queue) // its reply follows the settlement
			expectSame(t, "second publish", offerMessage(t, ch, "", queue, keyedMessage("second", "k")), tc.want)
		})
	}
}

func TestExchangeDropsDuplicates(t *testing.T) {
	t.Parallel()
	target.Differs(t, deduplicationPlugin)
	ch := target.Open(t)
	exchange := ch.Exchange(deduplication, amqp.Table{"x-cache-size": 10})
	first, second := queueBoundTo(ch, exchange, "x"), queueBoundTo(ch, exchange, "y")
	ch.Send(exchange, "any", keyedMessage("a", "k"))
	expectQueued(t, ch, first, "a")
	expectQueued(t, ch, second, "a")
	expectSame(t, "duplicate", offerMessage(t, ch, exchange, "any", keyedMessage("b", "k")), outcomeUnroutable)
	ch.Send(exchange, "any", textMessage("c"))
	ch.Send(exchange, "any", textMessage("c"))
	expectQueued(t, ch, first, "c", "c")
}

func TestExchangeForgetsKeys(t *testing.T) {
	t.Parallel()
	target.Differs(t, deduplicationPlugin)
	for name, tc := range map[string]struct {
		args, headers amqp.Table
		otherKeys     int
		kept          time.Duration
	}{
		"exchange ttl": {args: amqp.Table{"x-cache-size": 10, "x-cache-ttl": 100}, kept: 100 * time.Millisecond},
		"message ttl":  {args: amqp.Table{"x-cache-size": 10, "x-cache-ttl": 600_000}, headers: amqp.Table{"x-cache-ttl": 100}, kept: 100 * time.Millisecond},
		"cache full":   {args: amqp.Table{"x-cache-size": "1"}, otherKeys: 1},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			exchange := ch.Exchange(deduplication, tc.args)
			queueBoundTo(ch, exchange, "")
			msg := keyedMessage("m", "k")
			maps.Copy(msg.Headers, tc.headers)
			start := time.Now()
			ch.Send(exchange, "", msg)
			for key := range tc.otherKeys {
				ch.Send(exchange, "", keyedMessage("other", key))
			}
			target.Eventually(t, "the key to be forgotten", func() bool { return offerMessage(t, ch, exchange, "", msg) == outcomeTaken })
			expectWaited(t, start, tc.kept)
		})
	}
}

func TestDeduplicationExchangeErrors(t *testing.T) {
	t.Parallel()
	target.Differs(t, deduplicationPlugin)
	const badSize = "Missing or invalid argument, 'x-cache-size' must be an integer greater than 0"
	for name, tc := range map[string]struct {
		args amqp.Table
		text string
	}{
		"no size":     {nil, badSize},
		"zero size":   {amqp.Table{"x-cache-size": 0}, badSize},
		"zero ttl":    {amqp.Table{"x-cache-size": 1, "x-cache-ttl": 0}, "Invalid argument, 'x-cache-ttl' must be an integer greater than 0"},
		"persistence": {amqp.Table{"x-cache-size": 1, "x-cache-persistence": "z"}, "Invalid argument, 'x-cache-persistence' must be either 'disk' or 'memory'"},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			_ = ch.ExchangeDeclare(target.Name(t), deduplication, true, false, false, false, tc.args)
			expectPrecondition(ch, "%s", tc.text)
		})
	}
}
