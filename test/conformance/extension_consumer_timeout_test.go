package conformance_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const coarseConsumerTimeout = "RabbitMQ checks timeouts once a minute and reads none from a consumer's arguments"

func TestConsumerTimeoutClosesTheChannel(t *testing.T) {
	t.Parallel()
	target.Differs(t, coarseConsumerTimeout)
	timeout := func(ms int) amqp.Table { return amqp.Table{"x-consumer-timeout": ms} }
	for name, tc := range map[string]struct {
		queue, consumer amqp.Table
		ms              int
	}{
		"queue":           {timeout(200), nil, 200},
		"quorum queue":    {quorumArgs(timeout(200)), nil, 200},
		"consumer":        {nil, timeout(200), 200},
		"consumer's own":  {timeout(600_000), timeout(200), 200},
		"one millisecond": {timeout(1), nil, 1},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, slow := ch.Queue(tc.queue), target.Open(t)
			slow.Subscribe(queue, false, tc.consumer)
			start := time.Now()
			ch.Fill(queue, "m")
			expectPrecondition(slow, "delivery acknowledgement on channel 1 timed out. Timeout value used: %d ms. "+
				"This timeout value can be configured, see consumers doc guide to learn more", tc.ms)
			expectWaited(t, start, time.Duration(tc.ms)*time.Millisecond)
			expectSame(t, "redelivered", expectQueued(t, ch, queue, "m")[0].Redelivered, true)
		})
	}
}

func TestConsumerTimeoutSparesSettledDeliveries(t *testing.T) {
	t.Parallel()
	target.Differs(t, coarseConsumerTimeout)
	ch := target.Open(t)
	args := amqp.Table{"x-consumer-timeout": 1000}
	acked, autoAcked, neglected := ch.Queue(args), ch.Queue(args), ch.Queue(args)
	manual, automatic := ch.Subscribe(acked, false, nil), ch.Subscribe(autoAcked, true, nil)
	ch.Fill(autoAcked, "m")
	ch.Fill(acked, "m")
	target.Must(t, target.Receive(t, manual).Ack(false))
	target.Receive(t, automatic)

	// The witness's delivery is the youngest, so the others were due first.
	witness := ch.Conn.Open()
	ch.Fill(neglected, "m")
	witness.Subscribe(neglected, false, nil)
	expectPreconditionNaming(t, witness, "timed out")
	expectSame(t, "consumers", ch.Inspect(acked).Consumers, 1)
}
