package conformance_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestQuorumRefusesProperty(t *testing.T) {
	t.Parallel()
	for property, tc := range map[string]struct{ durable, autoDelete, exclusive bool }{
		"non-durable":     {},
		"auto-delete":     {durable: true, autoDelete: true},
		"exclusive-owner": {durable: true, exclusive: true},
	} {
		runRule(t, property, func(t *testing.T, ch *target.Chan) {
			name := target.Name(t)
			_, _ = ch.QueueDeclare(name, tc.durable, tc.autoDelete, tc.exclusive, false, quorumArgs(nil))
			expectPrecondition(ch, "invalid property '%s' for %s", property, describe(t, "queue", name))
		})
	}
	runRule(t, "server-named", func(_ *testing.T, ch *target.Chan) {
		_, _ = ch.QueueDeclare("", true, false, false, false, quorumArgs(nil))
		expectPrecondition(ch, "Cannot declare a server-named queue for type rabbit_quorum_queue")
	})
}

func TestQuorumRefusesOperation(t *testing.T) {
	t.Parallel()
	runRule(t, "global prefetch", func(t *testing.T, ch *target.Chan) {
		queue := ch.Queue(quorumArgs(nil))
		target.Must(t, ch.Qos(1, 0, true))
		_, _ = ch.Consume(queue, "", false, false, false, false, nil)
		ch.Conn.ExpectClose(amqp.NotImplemented, "NOT_IMPLEMENTED - "+describe(t, "queue", queue)+" does not support global qos")
	})
	for _, flag := range []string{"if-unused", "if-empty"} {
		runRule(t, flag, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(quorumArgs(nil))
			_, _ = ch.QueueDelete(queue, flag == "if-unused", flag == "if-empty", false)
			ch.Conn.ExpectClose(amqp.NotImplemented, "NOT_IMPLEMENTED - cannot delete "+describe(t, "queue", queue)+
				". queue.delete operations with "+flag+" flag set are not supported by quorum queues")
		})
	}
}

// requeueWays are the ways to give back a channel's only delivery.
var requeueWays = map[string]func(*target.Chan, amqp.Delivery) error{
	"nack":    func(_ *target.Chan, msg amqp.Delivery) error { return msg.Nack(false, true) },
	"reject":  func(_ *target.Chan, msg amqp.Delivery) error { return msg.Reject(true) },
	"recover": func(ch *target.Chan, _ amqp.Delivery) error { return ch.Recover(true) },
	"close":   func(ch *target.Chan, _ amqp.Delivery) error { return ch.Close() },
}

// checkDeliveryLimit checks how a queue of this kind counts and limits deliveries.
func checkDeliveryLimit(t *testing.T, kind amqp.Table) {
	for way, requeue := range requeueWays {
		for _, limit := range []int64{0, 2} {
			runRule(t, fmt.Sprint(way, " ", limit), func(t *testing.T, ch *target.Chan) {
				queue, dead := queueWithDeadLetters(ch, kind, amqp.Table{"x-delivery-limit": limit})
				ch.Fill(queue, "m")
				for count := range limit + 1 {
					holder := ch.Conn.Open()
					msg := holder.Take(queue, false)
					var want any
					if count > 0 {
						want = count
					}
					expectSame(t, "x-delivery-count", msg.Headers["x-delivery-count"], want)
					expectSame(t, "redelivered", msg.Redelivered, count > 0)
					target.Must(t, requeue(holder, msg))
				}
				expectDeadLetters(t, ch, dead, "delivery_limit", "m")
				expectQueued(t, ch, queue)
			})
		}
	}
}

func TestQuorumDeliveryLimit(t *testing.T) {
	t.Parallel()
	checkDeliveryLimit(t, quorumArgs(nil))
}

func TestDefaultDeliveryLimit(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args    amqp.Table
		limited bool
	}{
		"quorum allows 20 returns": {quorumArgs(nil), true},
		"negative lifts it":        {quorumArgs(amqp.Table{"x-delivery-limit": -1}), false},
		"classic has none":         {nil, false},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch, tc.args)
			ch.Fill(queue, "m")
			deliveries := ch.Subscribe(queue, false, nil)
			for range 21 {
				target.Must(t, target.Receive(t, deliveries).Reject(true))
			}
			if tc.limited {
				expectDeadLetters(t, ch, dead, "delivery_limit", "m")
				return
			}
			_, counted := expectDelivered(t, deliveries, "m")[0].Headers["x-delivery-count"]
			expectSame(t, "has x-delivery-count", counted, tc.args != nil)
		})
	}
}

func TestQuorumRequeueGoesBeforeFreshMessages(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(quorumArgs(nil))
	ch.Fill(queue, "a", "b")
	target.Must(t, ch.Take(queue, false).Reject(true))
	expectQueued(t, ch, queue, "a", "b")
}

func TestQuorumHasTwoPriorities(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(quorumArgs(nil))
	fillByPriority(ch, queue, "0", "4", "5", "9")
	expectQueued(t, ch, queue, "5", "9", "0", "4")
}

// A quorum queue may take a little more than its limit before it refuses.
func TestQuorumRejectPublish(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(quorumArgs(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}))
	ch.Fill(queue, "m", "m")
	kept := []string{"m", "m"}
	target.Eventually(t, "a nack", func() bool {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, textMessage("slack"))
		target.Must(t, err)
		if !target.Confirmed(t, confirm) {
			return true
		}
		kept = append(kept, "slack")
		return false
	})
	expectQueued(t, ch, queue, kept...)
}

func TestQuorumAtLeastOnceDeadLettering(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch, quorumArgs(amqp.Table{
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-message-ttl": 1,
	}))
	ch.Fill(queue, "a", "b")
	expectDeadLetters(t, ch, dead, "expired", "a", "b")
}

func TestQuorumKeepsDeliveryMode(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(quorumArgs(nil))
	for _, mode := range []uint8{0, amqp.Transient, amqp.Persistent} {
		ch.Send("", queue, amqp.Publishing{DeliveryMode: mode})
		expectSame(t, "delivery mode", ch.Take(queue, true).DeliveryMode, mode)
	}
}
