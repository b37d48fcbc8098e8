package conformance_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func expiringMessage(body, expiration string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Expiration: expiration}
}

func TestShorterTTLWins(t *testing.T) {
	t.Parallel()
	const ttl = 50 * time.Millisecond
	for name, tc := range map[string]struct {
		args       amqp.Table
		expiration string
	}{
		"queue":           {amqp.Table{"x-message-ttl": 50}, ""},
		"message":         {nil, "50"},
		"queue shorter":   {amqp.Table{"x-message-ttl": 50}, "600000"},
		"message shorter": {amqp.Table{"x-message-ttl": 600_000}, "50"},
		"quorum queue":    {quorumArgs(amqp.Table{"x-message-ttl": 50}), ""},
		"quorum message":  {quorumArgs(nil), "50"},
		"priority queue":  {amqp.Table{"x-message-ttl": 50, "x-max-priority": 3}, ""},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch, tc.args)
			deliveries := ch.Subscribe(dead, true, nil)
			start := time.Now()
			for _, body := range []string{"a", "b", "c"} {
				ch.Send("", queue, expiringMessage(body, tc.expiration))
			}
			first := expectDelivered(t, deliveries, "a")[0]
			// Brokers keep time in whole milliseconds.
			if age := time.Since(start); age < ttl-time.Millisecond {
				t.Fatalf("expired after %v, want at least %v", age, ttl)
			}
			expectSame(t, "reason", deathRecords(t, first)[0]["reason"], "expired")
			expectDelivered(t, deliveries, "b", "c")
			expectQueued(t, ch, queue)
		})
	}
}

func TestTTLPast32Bits(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		queue := ch.Queue(mergeArgs(kind, amqp.Table{"x-message-ttl": int64(1 << 32)}))
		ch.Send("", queue, expiringMessage("m", "4294967296"))
		expectSame(t, "expiration", expectQueued(t, ch, queue, "m")[0].Expiration, "4294967296")
	})
}

func TestZeroTTLNeedsAReadyConsumer(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch, amqp.Table{"x-message-ttl": 0})
	expectSame(t, "publish", offerMessage(t, ch, "", queue, textMessage("no consumer")), outcomeTaken)
	target.ExpectBodies(t, ch.Drain(queue))
	target.Must(t, ch.Qos(1, 0, false))
	deliveries := ch.Subscribe(queue, false, nil)
	ch.Fill(queue, "delivered", "no credit")
	target.Must(t, expectDelivered(t, deliveries, "delivered")[0].Reject(true))
	expectDeadLetters(t, ch, dead, "expired", "no consumer", "no credit", "delivered")
}

func TestUnackedMessageExpiresOnlyOnRequeue(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch, amqp.Table{"x-message-ttl": 50})
	target.Must(t, ch.Qos(1, 0, false))
	deliveries := ch.Subscribe(queue, false, nil)
	ch.Fill(queue, "held", "witness")
	held := expectDelivered(t, deliveries, "held")[0]
	expectDeadLetters(t, ch, dead, "expired", "witness")
	// With a fresh deadline it would go back to the consumer instead.
	target.Must(t, held.Reject(true))
	expectDeadLetters(t, ch, dead, "expired", "held")
}

func TestInvalidExpiration(t *testing.T) {
	t.Parallel()
	for expiration, why := range map[string]string{
		"soon":         "no_integer",
		" 5":           "no_integer",
		"1.5":          `{leftover_string,".5"}`,
		"-1":           "{value_negative,-1}",
		"315360000001": "{value_too_large,315360000001}",
	} {
		runRule(t, expiration, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(nil)
			target.Must(t, ch.Publish("", queue, false, false, expiringMessage("m", expiration)))
			expectPrecondition(ch, "invalid expiration '%s': %s", expiration, why)
			expectQueued(t, ch.Conn.Open(), queue)
		})
	}
}
