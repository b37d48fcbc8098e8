// Package example_test shows a test of a program's own messaging code. Copy it into any module.
package example_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/leverettest"
)

// publish is the code under test. It tries again when the broker refuses a message.
func publish(ch *amqp.Channel, queue, body string) error {
	for range 5 {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(body)})
		if err != nil || confirm.Wait() {
			return err
		}
	}
	return errors.New("refused five times")
}

func TestPublishOutlastsRefusals(t *testing.T) {
	t.Parallel()
	broker := leverettest.Start(t)
	ch := open(t, broker.AMQPURL, "orders")

	broker.Inject(leverettest.Fault{Kind: "nack", Queue: "orders", Count: 3})
	if err := publish(ch, "orders", "one pot of tea"); err != nil {
		t.Fatal(err)
	}

	got, _, err := ch.Get("orders", true)
	if err != nil || string(got.Body) != "one pot of tea" || got.MessageCount != 0 {
		t.Errorf("got %q and %d more, %v", got.Body, got.MessageCount, err)
	}
}

// open returns a channel with confirms, and declares a queue.
func open(t *testing.T, url, queue string) *amqp.Channel {
	conn, err := amqp.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	if err != nil {
		t.Fatal(err)
	}
	_, err = ch.QueueDeclare(queue, true, false, false, false, nil)
	if err := errors.Join(err, ch.Confirm(false)); err != nil {
		t.Fatal(err)
	}
	return ch
}
