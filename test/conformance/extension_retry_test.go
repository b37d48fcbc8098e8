package conformance_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const noRetryDelay = "RabbitMQ has no x-retry-delay"

// expectWaited checks that delay has passed since start, to the millisecond
// in which brokers keep time.
func expectWaited(t *testing.T, start time.Time, delay time.Duration) {
	t.Helper()
	if waited := time.Since(start); waited < delay-time.Millisecond {
		t.Fatalf("came after %v, want at least %v", waited, delay)
	}
}

func TestRetryDelayDoubles(t *testing.T) {
	t.Parallel()
	target.Differs(t, noRetryDelay)
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		queue := ch.Queue(mergeArgs(kind, amqp.Table{"x-retry-delay": 30, "x-retry-max-delay": 600_000}))
		ch.Fill(queue, "m")
		deliveries := ch.Subscribe(queue, false, nil)
		msg := target.Receive(t, deliveries)
		for _, delay := range []time.Duration{30, 60, 120, 240} {
			start := time.Now()
			target.Must(t, msg.Nack(false, true))
			msg = expectDelivered(t, deliveries, "m")[0]
			expectWaited(t, start, delay*time.Millisecond)
			expectSame(t, "redelivered", msg.Redelivered, true)
		}
	})
}

// Left to double, the delay would outlast the test's patience by the 16th
// retry, and overflow by the 64th.
func TestRetryDelayIsCapped(t *testing.T) {
	t.Parallel()
	target.Differs(t, noRetryDelay)
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-retry-delay": 1, "x-retry-max-delay": 4})
	ch.Fill(queue, "m")
	deliveries := ch.Subscribe(queue, false, nil)
	msg := target.Receive(t, deliveries)
	for retry := range 70 {
		start := time.Now()
		target.Must(t, msg.Reject(true))
		msg = target.Receive(t, deliveries)
		expectWaited(t, start, time.Millisecond<<min(retry, 2))
	}
}

func TestOthersFlowPastAWaitingRetry(t *testing.T) {
	t.Parallel()
	target.Differs(t, noRetryDelay)
	for _, way := range []string{"nack", "reject", "close"} {
		runRule(t, way, func(t *testing.T, ch *target.Chan) {
			queue, holder := ch.Queue(amqp.Table{"x-retry-delay": 600_000, "x-retry-max-delay": 600_000}), ch.Conn.Open()
			ch.Fill(queue, "waits", "a", "b")
			target.Must(t, requeueWays[way](holder, holder.Take(queue, false)))
			ch.AwaitDepth(queue, 3)
			target.ExpectBodies(t, ch.Drain(queue), "a", "b")
			deliveries := ch.Subscribe(queue, true, nil)
			ch.Fill(queue, "c")
			expectDelivered(t, deliveries, "c")
			expectSame(t, "ready", ch.Inspect(queue).Messages, 1)
			purged, err := ch.QueuePurge(queue, false)
			target.Must(t, err)
			expectSame(t, "purged", purged, 1)
		})
	}
}

func TestRetriesEnd(t *testing.T) {
	t.Parallel()
	target.Differs(t, noRetryDelay)
	for reason, tc := range map[string]struct {
		args       amqp.Table
		deliveries int
	}{
		"delivery_limit": {amqp.Table{"x-retry-delay": 5, "x-delivery-limit": 2}, 3},
		"expired":        {amqp.Table{"x-retry-delay": 600_000, "x-retry-max-delay": 600_000, "x-message-ttl": 100}, 1},
	} {
		runRule(t, reason, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch, tc.args)
			deliveries := ch.Subscribe(queue, false, nil)
			ch.Fill(queue, "m")
			for range tc.deliveries {
				target.Must(t, target.Receive(t, deliveries).Reject(true))
			}
			expectDeadLetters(t, ch, dead, reason, "m")
			expectQueued(t, ch, queue)
		})
	}
}
