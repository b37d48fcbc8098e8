package simcluster_test

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// beginMove has a transaction take the next message of one queue, and send it to others.
func beginMove(t *testing.T, ch *target.Chan, from string, to ...string) {
	d := ch.Take(from, false)
	target.Must(t, d.Ack(false))
	for _, queue := range to {
		target.Must(t, ch.Publish("", queue, false, false, amqp.Publishing{Body: d.Body, Headers: d.Headers, DeliveryMode: amqp.Persistent}))
	}
}

// interruptMove has the first of five nodes commit a move from the second's queue to the third's, while one of those is paused.
// Then it kills the client's node and cuts the power of the queues', and expects the queues to end with some bodies.
func interruptMove(t *testing.T, paused int, in, out []string) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 5, simcluster.Options{})
		declare(t, c.Nodes[1], "in", nil)
		declare(t, c.Nodes[2], "out", nil)
		observer, ch := c.Nodes[4].Open(), c.Nodes[0].Open()
		observer.Send("", "in", persistent("first"))
		observer.Send("", "in", persistent("second"))
		target.Must(t, ch.Tx())
		beginMove(t, ch, "in", "out")
		target.Must(t, ch.TxCommit())

		beginMove(t, ch, "in", "out")
		c.Nodes[1].Pause() // the commit books its room, and then waits for its ack to be prepared
		answer := make(chan error, 1)
		go func() { answer <- ch.TxCommit() }()
		c.Advance(20 * time.Millisecond)
		if paused != 1 {
			c.Nodes[paused].Pause()
			c.Nodes[1].Resume()
		}
		c.Advance(50 * time.Millisecond)
		c.Nodes[0].Kill()
		c.Nodes[paused].Resume()
		c.Advance(10 * time.Millisecond)
		for _, n := range c.Nodes[1:3] {
			n.LosePower()
			n.Start()
		}
		if target.Receive(t, answer) == nil {
			t.Error("the commit was answered")
		}
		c.AwaitRunning(c.Nodes[1:]...)
		c.Advance(5 * time.Second)
		target.ExpectBodies(t, observer.Drain("in"), in...)
		target.ExpectBodies(t, observer.Drain("out"), out...)
	})
}

func TestTheClusterFinishesACommitWhoseNodeIsLost(t *testing.T) {
	interruptMove(t, 2, nil, []string{"first", "second"})
}

func TestTheClusterUndoesACommitWhoseNodeIsLostBeforeItIsDecided(t *testing.T) {
	interruptMove(t, 1, []string{"second"}, []string{"first"})
}

func TestACommitOverTwoNodesCanPutAMessageBackInItsDeduplicatingQueue(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[1], "q", amqp.Table{"x-message-deduplication": true})
		declare(t, c.Nodes[2], "audit", nil)
		c.Nodes[0].Open().Send("", "q", keyed("m"))
		ch := c.Nodes[0].Open()
		target.Must(t, ch.Tx())
		beginMove(t, ch, "q", "q", "audit")
		target.Must(t, ch.TxCommit())
		observer := c.Nodes[0].Open()
		target.ExpectBodies(t, observer.Drain("q"), "m")
		target.ExpectBodies(t, observer.Drain("audit"), "m")
	})
}

func TestAFullQueueBehindADeduplicatingExchangeRefusesAWholeCommit(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[1], "limited", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		declare(t, c.Nodes[2], "audit", nil)
		ch := c.Nodes[0].Open()
		declareDeduplicating(t, ch, "once", amqp.Table{}, "limited")
		commitToBoth := func(body string) error {
			s, w := openTransaction(t, c.Nodes[0])
			for _, exchange := range []string{"once", ""} {
				m := message.Message{Exchange: []byte(exchange), RoutingKey: []byte("audit"), Properties: []byte{0, 0}, Body: []byte(body)}
				_, err := s.Publish(w, &message.Publishing{Message: m})
				target.Must(t, err)
			}
			return commit(t, s).Err
		}
		target.Must(t, commitToBoth("fits"))
		if err := commitToBoth("too many"); !errors.Is(err, broker.ErrCommitRefused) {
			t.Errorf("the second commit gives %v", err)
		}
		target.ExpectBodies(t, ch.Drain("limited"), "fits")
		target.ExpectBodies(t, ch.Drain("audit"), "fits")
	})
}

func TestACommitIsFinishedIfTheOriginalOfOneOfItsMessagesIsRefused(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		n, paused := c.Nodes[0], c.Nodes[2]
		declare(t, n, "in", nil)
		declare(t, n, "out", nil)
		declare(t, paused, "away", nil)
		observer, ch := n.Open(), n.Open()
		declareDeduplicating(t, observer, "once", amqp.Table{})
		target.Must(t, observer.ExchangeDeclare("onward", "direct", true, false, false, false, nil))
		target.Must(t, observer.ExchangeBind("onward", "", "once", false, nil))
		observer.Bind("out", "out", "onward", nil)
		observer.Bind("away", "away", "onward", nil)
		observer.Fill("in", "job")
		target.Must(t, ch.Tx())
		beginMove(t, ch, "in")
		for _, key := range []string{"k", "l"} {
			target.Must(t, ch.Publish("once", "out", false, false, keyed(key)))
		}

		paused.Pause()
		target.Must(t, n.Open().Publish("once", "away", false, false, keyed("k")))
		c.Advance(3 * time.Second)
		_ = ch.TxCommit() // which is decided, whatever its answer
		c.Advance(5 * time.Second)
		paused.Resume()
		target.ExpectBodies(t, observer.Drain("in"))
		target.ExpectBodies(t, observer.Drain("out"), "l", "k")
	})
}
