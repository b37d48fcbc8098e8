package conformance_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const directReplyQueue = "amq.rabbitmq.reply-to"

// requestDirectReply makes client a reply consumer tagged "replies" and returns
// the address that a server would see in its requests.
func requestDirectReply(t *testing.T, client *target.Chan) (address string, replies <-chan amqp.Delivery) {
	t.Helper()
	replies, err := client.Consume(directReplyQueue, "replies", true, false, false, false, nil)
	target.Must(t, err)
	requests := client.Queue(nil)
	client.Send("", requests, amqp.Publishing{ReplyTo: directReplyQueue})
	address = client.Conn.Open().Take(requests, true).ReplyTo
	if !strings.HasPrefix(address, directReplyQueue+".") {
		t.Fatalf("reply-to is %q, want a name below %s", address, directReplyQueue)
	}
	return address, replies
}

func TestDirectReplyReachesItsRequester(t *testing.T) {
	t.Parallel()
	server, client := target.Open(t), target.Open(t)
	target.Must(t, client.Qos(1, 0, false))
	address, replies := requestDirectReply(t, client)
	otherAddress, otherReplies := requestDirectReply(t, client.Conn.Open())

	server.Fill(otherAddress, "other")
	expectSame(t, "reply", offerMessage(t, server, "", address, amqp.Publishing{CorrelationId: "7", Body: []byte("a")}), outcomeTaken)
	server.Fill(address, "b")
	expectDelivered(t, otherReplies, "other")
	msg := expectDelivered(t, replies, "a", "b")[0]
	expectSame(t, "delivery",
		[]any{msg.ConsumerTag, msg.DeliveryTag, msg.Exchange, msg.RoutingKey, msg.CorrelationId},
		[]any{"replies", uint64(1), "", address, "7"})
}

func TestDirectReplyAddressLivesWithItsConsumer(t *testing.T) {
	t.Parallel()
	server, client := target.Open(t), target.Open(t)
	address, _ := requestDirectReply(t, client)
	for _, name := range []string{address, directReplyQueue} {
		state, err := server.QueueDeclare(name, false, false, false, false, nil)
		target.Must(t, err)
		expectSame(t, "declare", state, amqp.Queue{Name: name, Consumers: 1})
		expectSame(t, "passive declare", server.Inspect(name), state)
	}

	target.Must(t, client.Cancel("replies", false))
	server.Fill(address, "too late")
	renewed, replies := requestDirectReply(t, client)
	server.Fill(renewed, "in time")
	expectDelivered(t, replies, "in time")
	_, _ = server.QueueDeclare(address, false, false, false, false, nil)
	server.ExpectClose(amqp.NotFound, notFoundText(t, "queue", address))
}

func TestDirectReplyToMalformedAddressIsReturned(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	for _, address := range []string{directReplyQueue, directReplyQueue + ".junk"} {
		expectSame(t, address, offerMessage(t, ch, "", address, textMessage("m")), outcomeUnroutable)
	}
}

func TestDirectReplyErrors(t *testing.T) {
	t.Parallel()
	runRule(t, "manual ack", func(_ *testing.T, ch *target.Chan) {
		_, _ = ch.Consume(directReplyQueue, "", false, false, false, false, nil)
		expectPrecondition(ch, "reply consumer cannot acknowledge")
	})
	runRule(t, "second consumer", func(_ *testing.T, ch *target.Chan) {
		ch.Subscribe(directReplyQueue, true, nil)
		_, _ = ch.Consume(directReplyQueue, "", true, false, false, false, nil)
		expectPrecondition(ch, "reply consumer already set")
	})
	runRule(t, "consumer on another channel", func(t *testing.T, ch *target.Chan) {
		ch.Conn.Open().Subscribe(directReplyQueue, true, nil)
		target.Must(t, ch.Publish("", "nobody", false, false, amqp.Publishing{ReplyTo: directReplyQueue}))
		expectPrecondition(ch, "fast reply consumer does not exist")
	})
	runRule(t, "get", func(t *testing.T, ch *target.Chan) {
		_, _, _ = ch.Get(directReplyQueue, true)
		ch.ExpectClose(amqp.NotFound, notFoundText(t, "queue", directReplyQueue))
	})
}
