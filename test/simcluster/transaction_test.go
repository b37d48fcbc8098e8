package simcluster_test

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/remote"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

type noWaker struct{}

func (noWaker) Wake() {}

// openTransaction returns a session as a JMS client has it.
func openTransaction(t *testing.T, n *simcluster.Node) (*broker.Session, *broker.Worker) {
	client, err := n.Broker().Operator("/")
	target.Must(t, err)
	s, w := client.NewSession(noWaker{}), n.Broker().NewWorker()
	s.BeginTransactions()
	w.ReadClock()
	return s, w
}

func commit(t *testing.T, s *broker.Session) broker.Receipt {
	ended, err := s.EndTransaction()
	target.Must(t, err)
	return ended.AllOrNothing().Apply()
}

func TestACommitIsRefusedIfOneOfItsQueuesHasBeenDeleted(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		n, ch := c.Nodes[0], c.Nodes[0].Open()
		declare(t, n, "stays", nil)
		declare(t, n, "local", nil)
		declare(t, c.Nodes[1], "remote", nil)
		declare(t, n, "replicated", quorum())
		for _, goes := range []string{"local", "remote", "replicated"} {
			s, w := openTransaction(t, n)
			for _, queue := range []string{"stays", goes} {
				_, err := s.Publish(w, &message.Publishing{Message: message.Message{RoutingKey: []byte(queue), Properties: []byte{0, 0}}})
				target.Must(t, err)
			}
			_, err := ch.QueueDelete(goes, false, false, false)
			target.Must(t, err)
			if err := commit(t, s).Err; !errors.Is(err, broker.ErrCommitRefused) {
				t.Errorf("with a %s queue, the commit gives %v", goes, err)
			}
		}
		target.ExpectBodies(t, ch.Drain("stays"))
	})
}

func TestAQueueIsNotDeletedForBeingEmptyUnderAnotherNodesCommit(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[1], "empty", nil)
		declare(t, c.Nodes[2], "slow", nil)
		ch := c.Nodes[0].Open()
		queues := []string{"empty", "slow"}
		for _, queue := range queues {
			target.Must(t, ch.QueueBind(queue, queue, "amq.direct", false, nil))
		}
		committed := make(chan error, 1)
		commitToBoth := func(exchange string, allOrNothing bool) {
			s, w := openTransaction(t, c.Nodes[0])
			for _, queue := range queues {
				_, err := s.Publish(w, &message.Publishing{Message: message.Message{Exchange: []byte(exchange), RoutingKey: []byte(queue), Properties: []byte{0, 0}, Body: []byte("m")}})
				target.Must(t, err)
			}
			ended, err := s.EndTransaction()
			target.Must(t, err)
			if allOrNothing {
				ended = ended.AllOrNothing()
			}
			go func() { committed <- ended.Apply().Err }()
		}
		expectBoth := func() {
			target.Must(t, <-committed)
			for _, queue := range queues {
				target.ExpectBodies(t, ch.Drain(queue), "m")
			}
			c.Advance(time.Second)
		}
		commitToBoth("", true) // which creates the transaction log
		expectBoth()

		for _, exchange := range []string{"", "amq.direct"} {
			for _, allOrNothing := range []bool{true, false} {
				deleter := c.Nodes[1].Open()
				c.Nodes[2].Pause() // which keeps the commit waiting for its booking there
				time.AfterFunc(300*time.Millisecond, c.Nodes[2].Resume)
				commitToBoth(exchange, allOrNothing)
				c.Advance(50 * time.Millisecond)
				if _, err := deleter.QueueDelete("empty", false, true, false); err == nil {
					t.Fatalf("through %q, and with allOrNothing %v, the queue is deleted", exchange, allOrNothing)
				}
				expectBoth()
			}
		}
	})
}

func TestACommitKeepsItsAcksOnlyIfADeletedQueueWouldHaveDroppedItsMessages(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[2], "source", nil)
		for home := range c.Nodes {
			for _, ifEmpty := range []bool{true, false} {
				declare(t, c.Nodes[home], "goes", nil)
				ch := c.Nodes[0].Open()
				ch.Fill("source", "m")
				tx := c.Nodes[0].Open()
				target.Must(t, tx.Tx())
				taken, _, err := tx.Get("source", false)
				target.Must(t, errors.Join(err, taken.Ack(false), tx.PublishWithContext(t.Context(), "", "goes", false, false, persistent("m"))))
				_, err = tx.QueueDeclarePassive("goes", true, false, false, false, nil) // the publish has been routed by now
				target.Must(t, err)
				_, err = ch.QueueDelete("goes", false, ifEmpty, false)
				target.Must(t, err)

				err = tx.TxCommit()
				if refusal, _ := errors.AsType[*amqp.Error](err); (err != nil) != ifEmpty || ifEmpty && refusal.Code == amqp.InternalError {
					t.Errorf("on node %d, with if-empty %v, the commit gives %v", home, ifEmpty, err)
				}
				c.Advance(time.Second)
				if left := ch.Drain("source"); (len(left) == 1) != ifEmpty {
					t.Errorf("on node %d, with if-empty %v, the source keeps %d messages", home, ifEmpty, len(left))
				}
			}
		}
	})
}

const mirrorQ = `{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"all"}}`

// beginSending opens a transaction that sends one message to each of some queues.
func beginSending(t *testing.T, n *simcluster.Node, queues ...string) *target.Chan {
	ch := n.Open()
	target.Must(t, ch.Tx())
	for _, queue := range queues {
		target.Must(t, ch.Publish("", queue, false, false, persistent("m")))
	}
	_, err := ch.QueueDeclarePassive(queues[0], true, false, false, false, nil) // they have been routed by now
	target.Must(t, err)
	return ch
}

func TestACommitIsUndoneIfANewLeaderDeletesItsQueueForBeingEmpty(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		n := c.Nodes[0]
		n.SetPolicy("mirror", mirrorQ)
		declare(t, c.Nodes[1], "q", nil)
		declare(t, c.Nodes[2], "slow", nil)
		c.Advance(3 * time.Second)
		target.Must(t, beginSending(t, n, "q", "slow").TxCommit()) // which creates the transaction log
		target.ExpectBodies(t, n.Open().Drain("q"), "m")
		target.ExpectBodies(t, n.Open().Drain("slow"), "m")

		tx, deleter, committed := beginSending(t, n, "q", "slow"), c.Nodes[1].Open(), make(chan error, 1)
		c.Nodes[2].Pause()
		go func() { committed <- tx.TxCommit() }()
		c.Advance(50 * time.Millisecond)
		target.Must(t, n.Broker().Queue("/", "q").Backend().(*remote.Proxy).TransferLeadership(n.Broker().Cluster().Self()))
		c.Advance(400 * time.Millisecond)
		time.AfterFunc(400*time.Millisecond, c.Nodes[2].Resume)
		_, err := deleter.QueueDelete("q", false, true, false)
		target.Must(t, err)
		if err := <-committed; !isPreconditionFailure(err) {
			t.Errorf("the commit gives %v", err)
		}
		c.Advance(time.Second)
		target.ExpectBodies(t, n.Open().Drain("slow"))
	})
}

func TestACommitDoesNotWaitForALeaderToRecover(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		n := c.Nodes[0]
		n.SetPolicy("mirror", mirrorQ)
		declare(t, c.Nodes[1], "q", nil)
		declare(t, c.Nodes[2], "other", nil)
		c.Nodes[1].Open().Subscribe("q", true, nil)
		c.Advance(3 * time.Second)
		target.Must(t, beginSending(t, n, "other", "q").TxCommit())
		c.Nodes[1].Pause()
		defer c.Nodes[1].Resume()
		c.Advance(3 * time.Second)
		began := time.Now()
		target.Must(t, beginSending(t, n, "other", "q").TxCommit())
		if took := time.Since(began); took > time.Second {
			t.Errorf("the commit takes %v of simulated time", took)
		}
	})
}

func TestACommitLeavesOutASubscriberThatHasGoneWithItsNode(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[2], "stays", nil)
		_, err := c.Nodes[1].Open().QueueDeclare("subscriber", false, true, true, false, nil)
		target.Must(t, err)
		tx := beginSending(t, c.Nodes[0], "stays", "subscriber")
		c.Nodes[1].Stop()
		c.Advance(2 * time.Second)
		target.Must(t, tx.TxCommit())
		target.ExpectBodies(t, c.Nodes[0].Open().Drain("stays"), "m")
	})
}

func TestACommitOfAnotherNodesAcksNeedsNoSyncHere(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home := c.Nodes[0]
		declare(t, home, "q", nil)
		home.Open().Send("", "q", persistent("m"))
		s, w := openTransaction(t, c.Nodes[1])
		var tag uint64
		_, err := s.Get(w, "q", false, func(d *broker.Delivery, _ int) { tag = d.Tag })
		target.Must(t, errors.Join(err, s.Settle(w, tag, false, broker.Ack)))
		if receipt := commit(t, s); receipt.Err != nil || receipt.At != 0 {
			t.Errorf("the commit gives %+v", receipt)
		}
		if info := home.Broker().Queue("/", "q").Info(); info.Ready+info.Unacked != 0 {
			t.Errorf("the queue is left with %+v", info.QueueStats)
		}
	})
}

func TestAFullQueueRefusesAWholeCommitOverAnyNodes(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		limited := amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}
		queues := []string{"classic 1", "classic 2", "quorum 1", "quorum 2"}
		for i, name := range queues {
			declare(t, c.Nodes[1+i%2], name, []amqp.Table{limited, quorumWith(limited)}[i/2])
		}
		ch := c.Nodes[0].Open()
		commitToAll := func() error {
			s, w := openTransaction(t, c.Nodes[0])
			for _, queue := range queues {
				_, err := s.Publish(w, &message.Publishing{Message: message.Message{RoutingKey: []byte(queue), Properties: []byte{0, 0}, Body: []byte("all")}})
				target.Must(t, err)
			}
			return commit(t, s).Err
		}
		for _, full := range queues {
			ch.Fill(full, "alone")
			if err := commitToAll(); !errors.Is(err, broker.ErrCommitRefused) {
				t.Errorf("with %s full, the commit gives %v", full, err)
			}
			target.ExpectBodies(t, ch.Drain(full), "alone")
		}
		target.Must(t, commitToAll())
		for _, queue := range queues {
			target.ExpectBodies(t, ch.Drain(queue), "all")
		}
	})
}
