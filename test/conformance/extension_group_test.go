package conformance_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const noGroups = "RabbitMQ has no message groups"

// sendGrouped puts each body in the group named by its first letter.
func sendGrouped(ch *target.Chan, queue string, bodies ...string) {
	for _, body := range bodies {
		ch.Send("", queue, amqp.Publishing{Headers: amqp.Table{"x-group-id": body[:1]}, Body: []byte(body)})
	}
}

func TestGroupStaysWithItsConsumer(t *testing.T) {
	t.Parallel()
	target.Differs(t, noGroups)
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		queue := ch.Queue(kind)
		first, second := ch.Subscribe(queue, true, nil), ch.Subscribe(queue, true, nil)
		sendGrouped(ch, queue, "a1", "b1", "b2", "a2", "a3", "b3")
		expectDelivered(t, first, "a1", "a2", "a3")
		expectDelivered(t, second, "b1", "b2", "b3")
	})
}

func TestOthersFlowPastABusyGroup(t *testing.T) {
	t.Parallel()
	target.Differs(t, noGroups)
	ch := target.Open(t)
	queue := ch.Queue(nil)
	target.Must(t, ch.Qos(1, 0, false))
	sendGrouped(ch, queue, "a1", "a2", "b1")
	ch.Fill(queue, "plain")
	slow, quick := ch.Subscribe(queue, false, nil), ch.Subscribe(queue, true, nil)
	expectDelivered(t, quick, "b1", "plain")
	target.Must(t, expectDelivered(t, slow, "a1")[0].Ack(false))
	expectDelivered(t, slow, "a2")
}

func TestGroupMovesInOrderWhenItsConsumerLeaves(t *testing.T) {
	t.Parallel()
	target.Differs(t, noGroups)
	for _, way := range []string{"close", "cancel"} {
		runRule(t, way, func(t *testing.T, ch *target.Chan) {
			queue, owner := ch.Queue(nil), ch.Conn.Open()
			target.Must(t, owner.Qos(1, 0, false))
			sendGrouped(ch, queue, "a1", "a2")
			held := expectDelivered(t, owner.Subscribe(queue, false, nil), "a1")[0]
			successor := ch.Subscribe(queue, true, nil)
			if way == "close" {
				target.Must(t, owner.Close())
				expectDelivered(t, successor, "a1", "a2")
				return
			}
			// A cancelled consumer may still be at work on what it holds.
			target.Must(t, owner.Cancel(held.ConsumerTag, false))
			ch.Fill(queue, "plain")
			expectDelivered(t, successor, "plain")
			target.Must(t, held.Ack(false))
			expectDelivered(t, successor, "a2")
		})
	}
}

func TestGroupsKeepTheirOrderAmongParallelConsumers(t *testing.T) {
	t.Parallel()
	target.Differs(t, noGroups)
	const groups, each, consumers = 20, 100, 4
	ch := target.Open(t)
	queue, arrivals := ch.Queue(nil), make(chan amqp.Delivery, groups*each)
	for range consumers {
		worker := target.Open(t)
		target.Must(t, worker.Qos(3, 0, false))
		deliveries := worker.Subscribe(queue, false, nil)
		go func() {
			for msg := range deliveries {
				arrivals <- msg
				_ = msg.Ack(false) // a failure shows as a missing message
			}
		}()
	}
	for i := range groups * each {
		target.Must(t, ch.Publish("", queue, false, false, amqp.Publishing{
			Headers: amqp.Table{"x-group-id": i % groups}, Body: []byte(strconv.Itoa(i / groups)),
		}))
	}
	next, working := map[any]int{}, map[string]bool{}
	for _, msg := range target.ReceiveN(t, arrivals, groups*each) {
		group := msg.Headers["x-group-id"]
		expectSame(t, "place in group", string(msg.Body), strconv.Itoa(next[group]))
		next[group]++
		working[msg.ConsumerTag] = true
	}
	expectSame(t, "consumers at work", len(working), consumers)
}
