package stress

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/test/internal/target"
)

// A message counts with the records that enqueue it, so a wide fan-out reaches the limit with little memory.
func TestOpenTransactionLimit(t *testing.T) {
	const queues = 1000
	r := rig.Start(t, rig.Options{})
	ch := open(t, r.URL)
	for i := range queues {
		_, err := ch.QueueDeclare(fmt.Sprint(i), false, false, false, true, nil)
		target.Must(t, err)
		target.Must(t, ch.QueueBind(fmt.Sprint(i), "", "amq.fanout", true, nil))
	}
	target.Must(t, ch.Tx())
	for range broker.MaxUncommitted / queues / 64 {
		if ch.Publish("amq.fanout", "", false, false, amqp.Publishing{}) != nil {
			break
		}
	}
	ch.ExpectClose(406, "PRECONDITION_FAILED - open transactions hold more than the limit of 536870912 bytes for one connection")
	next := ch.Conn.Open()
	target.Must(t, next.Tx())
	target.Must(t, next.Publish("", "0", false, false, amqp.Publishing{}))
	target.Must(t, next.TxCommit())
	next.AwaitDepth("0", 1)
}

func TestLongestNamesSurviveARestart(t *testing.T) {
	name, options := strings.Repeat("n", 255), rig.Options{Dirs: rig.In(t, t.TempDir())}
	r := rig.Start(t, options)
	ch := open(t, r.URL)
	declare(t, ch, name, nil)
	target.Must(t, ch.ExchangeDeclare(name, "direct", true, false, false, false, nil))
	target.Must(t, ch.QueueBind(name, name, name, false, nil))
	ch.Send(name, name, message(0, 16, amqp.Persistent))
	target.Must(t, r.Stop())
	if d := open(t, rig.Start(t, options).URL).Take(name, true); d.Exchange != name || d.RoutingKey != name {
		t.Fatalf("got exchange %q and key %q", d.Exchange, d.RoutingKey)
	}
}
