// Package crash_test kills, stops and restarts the leveret binary, and checks
// what its data directory kept. A killed process leaves the page cache intact,
// so these tests say nothing of power loss.
package crash_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestMain(m *testing.M) { process.Main(m) }

// store publishes each body as a persistent message and waits for its confirm.
func store(ch *target.Chan, exchange, key string, bodies ...string) {
	for _, body := range bodies {
		ch.Send(exchange, key, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
	}
}

func declareQueue(t *testing.T, ch *target.Chan, name string) {
	t.Helper()
	_, err := ch.QueueDeclare(name, true, false, false, false, nil)
	target.Must(t, err)
}

func expectNoQueue(b *process.Broker, name string) {
	ch := b.Open()
	_, _ = ch.QueueDeclarePassive(name, false, false, false, false, nil)
	ch.ExpectClose(404, "NOT_FOUND - no queue '"+name+"' in vhost '/'")
}

func expectNoExchange(b *process.Broker, name string) {
	ch := b.Open()
	_ = ch.ExchangeDeclarePassive(name, "", false, false, false, false, nil)
	ch.ExpectClose(404, "NOT_FOUND - no exchange '"+name+"' in vhost '/'")
}
