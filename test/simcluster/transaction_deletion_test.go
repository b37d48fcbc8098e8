package simcluster_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// beginMoving opens a transaction that acknowledges a message of "source", and sends one to "goes" and one to "stays".
func beginMoving(t *testing.T, n *simcluster.Node) *target.Chan {
	n.Open().Fill("source", "m")
	tx := beginSending(t, n, "goes", "stays")
	taken, _, err := tx.Get("source", false)
	target.Must(t, errors.Join(err, taken.Ack(false)))
	return tx
}

func isPreconditionFailure(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == amqp.PreconditionFailed
}

func TestACommitAfterADeletionForBeingEmptyEndsAlikeOnAnyNodes(t *testing.T) {
	for layout := range 27 {
		source, goes, stays := layout%3, layout/3%3, layout/9
		t.Run(fmt.Sprint(source, goes, stays), func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				declare(t, c.Nodes[source], "source", nil)
				declare(t, c.Nodes[stays], "stays", nil)
				ch := c.Nodes[0].Open()
				for _, autoDelete := range []bool{false, true} {
					_, err := c.Nodes[goes].Open().QueueDeclare("goes", false, autoDelete, false, false, nil)
					target.Must(t, err)
					tx := beginMoving(t, c.Nodes[0])
					whole, w := openTransaction(t, c.Nodes[0])
					for _, queue := range []string{"goes", "stays"} {
						_, err := whole.Publish(w, &message.Publishing{Message: message.Message{RoutingKey: []byte(queue), Properties: []byte{0, 0}}})
						target.Must(t, err)
					}
					_, err = ch.QueueDelete("goes", false, true, false)
					target.Must(t, err)

					if err := commit(t, whole).Err; !errors.Is(err, broker.ErrCommitRefused) {
						t.Errorf("with auto-delete %v, a JMS commit gives %v", autoDelete, err)
					}
					if err := tx.TxCommit(); !isPreconditionFailure(err) {
						t.Fatalf("with auto-delete %v, an AMQP commit gives %v", autoDelete, err)
					}
					c.Advance(time.Second)
					target.ExpectBodies(t, ch.Drain("source"), "m")
					target.ExpectBodies(t, ch.Drain("stays"), "m")
				}
			})
		})
	}
}

func TestACommitThatRacesADeletionBlamesNoNode(t *testing.T) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 3, simcluster.Options{MaxDelay: time.Millisecond})
		declare(t, c.Nodes[0], "source", nil)
		declare(t, c.Nodes[2], "stays", nil)
		ch := c.Nodes[0].Open()
		for _, replicated := range []bool{false, true} {
			if replicated {
				c.Nodes[0].SetPolicy("mirror", `{"pattern":"^goes$","apply-to":"all","definition":{"ha-mode":"all"}}`)
			}
			for lead := time.Duration(0); lead < 4*time.Millisecond; lead += 100 * time.Microsecond {
				declare(t, c.Nodes[1], "goes", nil)
				c.Advance(time.Second)
				tx, deleter := beginMoving(t, c.Nodes[0]), c.Nodes[1].Open()
				go func() { _, _ = deleter.QueueDelete("goes", false, true, false) }() // either may win
				c.Advance(lead)
				err := tx.TxCommit()
				if err != nil && !isPreconditionFailure(err) {
					t.Fatalf("with replicated %v and a lead of %v, the commit gives %v", replicated, lead, err)
				}
				c.Advance(time.Second)
				if err == nil {
					target.ExpectBodies(t, ch.Drain("goes"), "m")
				} else {
					target.ExpectBodies(t, ch.Drain("source"), "m")
				}
				target.ExpectBodies(t, ch.Drain("stays"), "m")
			}
		}
	})
}

func TestACommitMissesADeletedQueueBehindADeduplicatingExchange(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		n, ch := c.Nodes[0], c.Nodes[0].Open()
		declare(t, n, "source", nil)
		declareDeduplicating(t, ch, "once", nil)
		for round := range 8 {
			home, ifEmpty, acks := c.Nodes[round%2], round&2 != 0, round&4 != 0
			declare(t, home, "goes", nil)
			ch.Bind("goes", "", "once", nil)
			c.Advance(2 * time.Second)
			tx := n.Open()
			target.Must(t, tx.Tx())
			if acks {
				ch.Fill("source", "m")
				beginMove(t, tx, "source")
			}
			target.Must(t, tx.Publish("once", "", false, false, keyed(fmt.Sprint(round))))
			tx.Inspect("source") // it has been routed by now
			_, err := ch.QueueDelete("goes", false, ifEmpty, false)
			target.Must(t, err)

			if err := tx.TxCommit(); ifEmpty && !isPreconditionFailure(err) || !ifEmpty && err != nil {
				t.Errorf("on %v, with if-empty %v and acks %v, the commit gives %v", home, ifEmpty, acks, err)
			}
			c.Advance(time.Second)
			if left := ch.Drain("source"); (len(left) == 1) != (ifEmpty && acks) {
				t.Errorf("on %v, with if-empty %v, the source keeps %d messages", home, ifEmpty, len(left))
			}
		}
	})
}

func TestACommitThatRacesAPlainDeletionOfAMirroredQueueIsNotLeftInDoubt(t *testing.T) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 3, simcluster.Options{MaxDelay: time.Millisecond})
		c.Nodes[0].SetPolicy("mirror", mirrorQ)
		declare(t, c.Nodes[2], "stays", nil)
		for lead := time.Duration(0); lead < 8*time.Millisecond; lead += 100 * time.Microsecond {
			declare(t, c.Nodes[1], "q", nil)
			c.Advance(time.Second)
			tx, committed := beginSending(t, c.Nodes[0], "q", "stays"), make(chan error, 1)
			deleted := deleteLater(c.Nodes[1].Open(), false)
			time.AfterFunc(lead, func() { committed <- tx.TxCommit() })
			if err := errors.Join(<-deleted, <-committed); err != nil && !isPreconditionFailure(err) {
				t.Fatalf("with a lead of %v: %v", lead, err)
			}
		}
	})
}
