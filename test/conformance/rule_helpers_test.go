package conformance_test

import (
	"fmt"
	"maps"
	"reflect"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// runRule runs one case of a table in parallel with its siblings, on a
// connection of its own to the broker that they share.
func runRule(t *testing.T, name string, check func(t *testing.T, ch *target.Chan)) {
	t.Helper()
	runParallel(t, name, func(t *testing.T) { check(t, target.Open(t)) })
}

// onBothQueueTypes runs check for classic and for quorum queues. kind holds the
// argument that selects the type.
func onBothQueueTypes(t *testing.T, check func(t *testing.T, ch *target.Chan, kind amqp.Table)) {
	t.Helper()
	for _, kind := range []string{"classic", "quorum"} {
		runRule(t, kind, func(t *testing.T, ch *target.Chan) { check(t, ch, amqp.Table{"x-queue-type": kind}) })
	}
}

func mergeArgs(tables ...amqp.Table) amqp.Table {
	merged := amqp.Table{}
	for _, table := range tables {
		maps.Copy(merged, table)
	}
	return merged
}

func quorumArgs(args amqp.Table) amqp.Table {
	return mergeArgs(args, amqp.Table{"x-queue-type": "quorum"})
}

// deadLetterTo returns the arguments that send dead letters straight to queue.
func deadLetterTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

// queueWithDeadLetters declares a queue and another that takes its dead letters.
func queueWithDeadLetters(ch *target.Chan, args ...amqp.Table) (queue, dead string) {
	dead = ch.Queue(nil)
	return ch.Queue(mergeArgs(append(args, deadLetterTo(dead))...)), dead
}

// queueBoundTo declares a plain queue and binds it.
func queueBoundTo(ch *target.Chan, exchange, key string) string {
	queue := ch.Queue(nil)
	ch.Bind(queue, key, exchange, nil)
	return queue
}

func expectPrecondition(ch *target.Chan, format string, args ...any) {
	ch.ExpectClose(amqp.PreconditionFailed, "PRECONDITION_FAILED - "+fmt.Sprintf(format, args...))
}

// publishOutcome is what a publisher in confirm mode learns of a mandatory message.
type publishOutcome struct{ acked, returned bool }

var (
	outcomeTaken      = publishOutcome{acked: true}
	outcomeRefused    = publishOutcome{}
	outcomeUnroutable = publishOutcome{acked: true, returned: true}
)

// offerMessage publishes a mandatory message on a fresh channel. A return
// precedes its confirm, so none can be on its way once the confirm is in.
func offerMessage(t *testing.T, ch *target.Chan, exchange, key string, msg amqp.Publishing) publishOutcome {
	t.Helper()
	publisher := ch.Conn.Open()
	returns := publisher.NotifyReturn(make(chan amqp.Return, 1))
	target.Must(t, publisher.Confirm(false))
	confirm, err := publisher.PublishWithDeferredConfirm(exchange, key, true, false, msg)
	target.Must(t, err)
	outcome := publishOutcome{acked: target.Confirmed(t, confirm), returned: len(returns) > 0}
	target.Must(t, publisher.Close())
	return outcome
}

// expectQueued waits for exactly these bodies to be ready, and removes them.
func expectQueued(t *testing.T, ch *target.Chan, queue string, bodies ...string) []amqp.Delivery {
	t.Helper()
	ch.AwaitDepth(queue, len(bodies))
	msgs := ch.Drain(queue)
	target.ExpectBodies(t, msgs, bodies...)
	return msgs
}

// expectDelivered checks the bodies of a consumer's next deliveries.
func expectDelivered(t *testing.T, deliveries <-chan amqp.Delivery, bodies ...string) []amqp.Delivery {
	t.Helper()
	msgs := target.ReceiveN(t, deliveries, len(bodies))
	target.ExpectBodies(t, msgs, bodies...)
	return msgs
}

func expectSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// deathRecords returns the entries of a message's x-death header, newest first.
func deathRecords(t *testing.T, msg amqp.Delivery) []amqp.Table {
	t.Helper()
	entries, ok := msg.Headers["x-death"].([]any)
	if !ok || len(entries) == 0 {
		t.Fatalf("no x-death array in %v", msg.Headers)
	}
	records := make([]amqp.Table, len(entries))
	for i, entry := range entries {
		records[i], ok = entry.(amqp.Table)
		if !ok {
			t.Fatalf("x-death holds %#v, want a table", entry)
		}
	}
	return records
}

// expectDeadLetters checks a queue's bodies and why each last died.
func expectDeadLetters(t *testing.T, ch *target.Chan, dead, reason string, bodies ...string) {
	t.Helper()
	for _, msg := range expectQueued(t, ch, dead, bodies...) {
		expectSame[any](t, "reason", deathRecords(t, msg)[0]["reason"], reason)
	}
}
