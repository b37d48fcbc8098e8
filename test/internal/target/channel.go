package target

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Queue declares a durable queue under a fresh name.
func (c *Chan) Queue(args amqp.Table) string {
	c.t.Helper()
	name := Name(c.t)
	_, err := c.QueueDeclare(name, true, false, false, false, args)
	Must(c.t, err)
	return name
}

// Exchange declares a durable exchange under a fresh name.
func (c *Chan) Exchange(kind string, args amqp.Table) string {
	c.t.Helper()
	name := Name(c.t)
	Must(c.t, c.ExchangeDeclare(name, kind, true, false, false, false, args))
	return name
}

// Bind binds a queue to an exchange.
func (c *Chan) Bind(queue, key, exchange string, args amqp.Table) {
	c.t.Helper()
	Must(c.t, c.QueueBind(queue, key, exchange, false, args))
}

// Send publishes one message and waits for its confirm, after which it is in
// its queues. It puts the channel in confirm mode.
func (c *Chan) Send(exchange, key string, msg amqp.Publishing) {
	c.t.Helper()
	c.await(c.publish(exchange, key, msg))
}

// Fill publishes each body to a queue, in order, and waits for the confirms.
// It puts the channel in confirm mode.
func (c *Chan) Fill(queue string, bodies ...string) {
	c.t.Helper()
	pending := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		pending[i] = c.publish("", queue, amqp.Publishing{Body: []byte(body)})
	}
	for _, confirm := range pending {
		c.await(confirm)
	}
}

func (c *Chan) publish(exchange, key string, msg amqp.Publishing) *amqp.DeferredConfirmation {
	c.t.Helper()
	if !c.confirming {
		Must(c.t, c.Confirm(false))
		c.confirming = true
	}
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, msg)
	Must(c.t, err)
	return confirm
}

func (c *Chan) await(confirm *amqp.DeferredConfirmation) {
	c.t.Helper()
	if Confirmed(c.t, confirm) {
		return
	}
	if c.IsClosed() {
		c.t.Fatalf("publish %d closed the channel: %v", confirm.DeliveryTag, <-c.closed)
	}
	c.t.Fatalf("publish %d was nacked", confirm.DeliveryTag)
}

// Confirmed waits for the outcome of a publish and reports whether it is an ack.
func Confirmed(t testing.TB, confirm *amqp.DeferredConfirmation) bool {
	t.Helper()
	acked := make(chan bool, 1)
	go func() { acked <- confirm.Wait() }()
	return Receive(t, acked)
}

// Take gets one message, waiting for the queue to have one.
func (c *Chan) Take(queue string, autoAck bool) (msg amqp.Delivery) {
	c.t.Helper()
	Eventually(c.t, "a message in "+queue, func() (ok bool) {
		var err error
		msg, ok, err = c.Get(queue, autoAck)
		Must(c.t, err)
		return ok
	})
	return msg
}

// Drain gets and settles messages until the queue is empty.
func (c *Chan) Drain(queue string) (msgs []amqp.Delivery) {
	c.t.Helper()
	for {
		msg, ok, err := c.Get(queue, true)
		Must(c.t, err)
		if !ok {
			return msgs
		}
		msgs = append(msgs, msg)
	}
}

// Subscribe starts a consumer with a generated tag.
func (c *Chan) Subscribe(queue string, autoAck bool, args amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, "", autoAck, false, false, false, args)
	Must(c.t, err)
	return deliveries
}

// Recover sends basic.recover, which amqp091-go deprecates but Spring AMQP uses.
func (c *Chan) Recover(requeue bool) error {
	return c.Channel.Recover(requeue) //nolint:staticcheck // the method itself is under test
}

// Inspect returns a queue's counts of ready messages and of consumers.
func (c *Chan) Inspect(queue string) amqp.Queue {
	c.t.Helper()
	state, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	Must(c.t, err)
	return state
}

// AwaitDepth waits until the queue holds exactly n ready messages.
func (c *Chan) AwaitDepth(queue string, n int) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("%d ready messages in %s", n, queue), func() bool {
		return c.Inspect(queue).Messages == n
	})
}

// ReceiveN returns the next n values from c.
func ReceiveN[T any](t testing.TB, c <-chan T, n int) []T {
	t.Helper()
	values := make([]T, n)
	for i := range values {
		values[i] = Receive(t, c)
	}
	return values
}

// Bodies returns the body of each message.
func Bodies(msgs []amqp.Delivery) []string {
	bodies := make([]string, len(msgs))
	for i, msg := range msgs {
		bodies[i] = string(msg.Body)
	}
	return bodies
}

// ExpectBodies checks that msgs have exactly these bodies, in order.
func ExpectBodies(t testing.TB, msgs []amqp.Delivery, want ...string) {
	t.Helper()
	if got := Bodies(msgs); !slices.Equal(got, want) {
		t.Fatalf("got bodies %q, want %q", got, want)
	}
}
