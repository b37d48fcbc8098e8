package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// expectCredit receives n deliveries and checks that ready messages stay behind.
func expectCredit(t *testing.T, ch *target.Chan, queue string, deliveries <-chan amqp.Delivery, n, ready int) {
	t.Helper()
	target.ReceiveN(t, deliveries, n)
	expectReady(t, ch, queue, ready)
}

func TestPrefetchIsReturnedByEverySettlement(t *testing.T) {
	t.Parallel()
	for scope, global := range map[string]bool{"consumer": false, "channel": true} {
		for _, tc := range []struct {
			name             string
			step             settlement
			delivered, ready int
		}{
			{"ack", ackOf(2, false), 1, 6},
			{"multiple ack", ackOf(2, true), 2, 5},
			{"reject", rejectOf(1, false), 1, 6},
			{"requeue", nackOf(3, true, true), 3, 7},
			{"recover", func(ch *target.Chan) error { return ch.Recover(true) }, 3, 7},
		} {
			runParallel(t, scope+" "+tc.name, func(t *testing.T) {
				ch := target.Open(t)
				queue := filledQueue(ch, 10)
				target.Must(t, ch.Qos(3, 0, global))
				deliveries := ch.Subscribe(queue, false, nil)
				expectCredit(t, ch, queue, deliveries, 3, 7)
				target.Must(t, tc.step(ch))
				expectCredit(t, ch, queue, deliveries, tc.delivered, tc.ready)
			})
		}
		runParallel(t, scope+" limit spares get and no-ack consumers", func(t *testing.T) {
			ch := target.Open(t)
			queue, other := filledQueue(ch, 10), filledQueue(ch, 5)
			target.Must(t, ch.Qos(1, 0, global))
			expectCredit(t, ch, other, ch.Subscribe(other, true, nil), 5, 0)
			ch.Take(queue, false)
			ch.Take(queue, false)
			expectCredit(t, ch, queue, ch.Subscribe(queue, false, nil), 1, 7)
		})
	}
}

func TestConsumerPrefetchIsFixedWhenItStarts(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 10)
	target.Must(t, ch.Qos(1, 0, false))
	first := ch.Subscribe(queue, false, nil)
	expectCredit(t, ch, queue, first, 1, 9)
	target.Must(t, ch.Qos(3, 0, false))
	expectCredit(t, ch, queue, ch.Subscribe(queue, false, nil), 3, 6)
	target.Must(t, ch.Ack(1, false))
	expectCredit(t, ch, queue, first, 1, 5)
	target.Must(t, ch.Qos(0, 0, false))
	expectCredit(t, ch, queue, ch.Subscribe(queue, false, nil), 5, 0)
}

func TestChannelPrefetchIsSharedAcrossQueues(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	short, long := filledQueue(ch, 2), filledQueue(ch, 10)
	target.Must(t, ch.Qos(3, 0, true))
	expectCredit(t, ch, short, ch.Subscribe(short, false, nil), 2, 0)
	deliveries := ch.Subscribe(long, false, nil)
	expectCredit(t, ch, long, deliveries, 1, 9)
	target.Must(t, ch.Ack(2, true)) // credit from one queue wakes the other
	expectCredit(t, ch, long, deliveries, 2, 7)

	sibling := ch.Conn.Open()
	expectCredit(t, sibling, long, sibling.Subscribe(long, false, nil), 7, 0)
}

func TestChannelPrefetchChangesAtOnce(t *testing.T) {
	t.Parallel()
	for name, global := range map[string]bool{"lifted by zero": true, "lifted by a consumer limit": false} {
		runParallel(t, name, func(t *testing.T) {
			ch := target.Open(t)
			queue := filledQueue(ch, 10)
			target.Must(t, ch.Qos(1, 0, true))
			deliveries := ch.Subscribe(queue, false, nil)
			expectCredit(t, ch, queue, deliveries, 1, 9)
			target.Must(t, ch.Qos(4, 0, true))
			expectCredit(t, ch, queue, deliveries, 3, 6)
			target.Must(t, ch.Qos(2, 0, true))
			target.Must(t, ch.Ack(3, true))
			expectCredit(t, ch, queue, deliveries, 1, 5)
			target.Must(t, ch.Qos(0, 0, global))
			expectCredit(t, ch, queue, deliveries, 5, 0)
		})
	}
}

func TestBothPrefetchLimitsHold(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 10)
	target.Must(t, ch.Qos(2, 0, false))
	target.Must(t, ch.Qos(3, 0, true))
	expectCredit(t, ch, queue, ch.Subscribe(queue, false, nil), 2, 8)
	expectCredit(t, ch, queue, ch.Subscribe(queue, false, nil), 1, 7)
}
