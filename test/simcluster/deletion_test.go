package simcluster_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

const mirrorAll = `{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"all"}}`

func mirror(replicas int) string {
	return fmt.Sprintf(`{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"exactly","ha-params":%d}}`, replicas)
}

// deleteLater deletes "q" in the background.
func deleteLater(ch *target.Chan, ifEmpty bool) <-chan error {
	deleted := make(chan error, 1)
	go func() {
		_, err := ch.QueueDelete("q", false, ifEmpty, false)
		deleted <- err
	}()
	return deleted
}

func awaitGone(t *testing.T, n *simcluster.Node) {
	t.Helper()
	target.Eventually(t, "the queue to go", func() bool { return n.Broker().Queue("/", "q") == nil })
}

// publishLate sends a message that reaches the node serving "q" only after the queue has been deleted. It reports whether that was confirmed.
func publishLate(t *testing.T, c *simcluster.Cluster, server *simcluster.Node, ifEmpty bool) bool {
	t.Helper()
	sender := c.Without(server)[1]
	publisher, deleter := sender.Open(), server.Open()
	target.Must(t, publisher.Confirm(false))
	c.CutOneWay(sender, server)
	confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, persistent("late"))
	target.Must(t, err)
	c.Advance(10 * time.Millisecond)
	deleted := deleteLater(deleter, ifEmpty) // the answer waits for the sender's node
	awaitGone(t, server)
	c.Heal()
	target.Must(t, <-deleted)
	return target.Confirmed(t, confirm)
}

func TestALateMessageIsRefusedOnlyIfItsQueueWasDeletedAsEmpty(t *testing.T) {
	for _, test := range []struct {
		kind    string
		ifEmpty bool
	}{{"classic", true}, {"classic", false}, {"mirrored", true}, {"mirrored", false}, {"quorum", false}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				server := c.Nodes[0]
				var arguments amqp.Table
				switch test.kind {
				case "mirrored":
					server.SetPolicy("ha", mirrorAll)
				case "quorum":
					arguments = quorum()
				}
				declare(t, server, "q", arguments)
				if test.kind != "classic" {
					server = c.AwaitInSync("q", c.Nodes...)
				}
				if confirmed := publishLate(t, c, server, test.ifEmpty); confirmed == test.ifEmpty {
					t.Errorf("confirmed is %v", confirmed)
				}
			})
		})
	}
}

func TestALateDirectReplyIsConfirmed(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		const replyTo = "amq.rabbitmq.reply-to"
		declare(t, c.Nodes[0], "requests", nil)
		requester, responder := c.Nodes[0].Open(), c.Nodes[1].Open()
		requester.Subscribe(replyTo, true, nil)
		requester.Send("", "requests", amqp.Publishing{ReplyTo: replyTo})
		target.Must(t, requester.Close())
		if request := responder.Drain("requests")[0]; !acked(t, responder, request.ReplyTo, "late") {
			t.Error("the reply was refused")
		}
	})
}

// The deleting client's node is cut off at each stage of the deletion in turn, and comes back after another has taken a message.
func TestADeletionAsEmptyThatOutlastsItsServerLosesNoMessage(t *testing.T) {
	for _, mirrored := range []bool{false, true} {
		for stage := range 24 {
			t.Run(fmt.Sprint(mirrored, stage), func(t *testing.T) {
				t.Parallel()
				simcluster.Run(t, func(t *testing.T) {
					c := simcluster.Start(t, 5, simcluster.Options{Seed: uint64(stage), MaxDelay: 2 * time.Millisecond})
					interruptDeletion(t, c, mirrored, time.Duration(stage)*time.Millisecond/2)
				})
			})
		}
	}
}

func interruptDeletion(t *testing.T, c *simcluster.Cluster, mirrored bool, after time.Duration) {
	server := c.Nodes[4] // which does not lead the definitions, and so restarts quickly
	declare(t, server, "q", nil)
	if mirrored {
		server.SetPolicy("ha", mirrorAll)
		server = c.AwaitInSync("q", c.Nodes...)
	}
	deleter, sender := c.Without(server)[1], c.Without(server)[2]
	publisher := sender.Open()
	returns := publisher.NotifyReturn(make(chan amqp.Return, 1))
	target.Must(t, publisher.Confirm(false))
	deleted := deleteLater(deleter.Open(), true)
	c.Advance(after)
	c.Partition(deleter)
	server.Kill()
	if !mirrored {
		server.Start()
	}
	c.Advance(300 * time.Millisecond)
	confirm, err := publisher.PublishWithDeferredConfirm("", "q", true, false, persistent("m"))
	target.Must(t, err)
	stored := target.Confirmed(t, confirm) && len(returns) == 0
	c.Heal()
	c.Advance(20 * time.Second)
	gone := sender.Broker().Queue("/", "q") == nil
	if gone && stored {
		t.Error("the message was confirmed, and the queue deleted as empty")
	}
	if err := <-deleted; err == nil && !gone {
		t.Error("the deletion succeeded, and the queue is still there")
	}
}

func TestASealedQueueIsDeletedAfterARestart(t *testing.T) {
	for name, end := range map[string]func(*simcluster.Node){"stop": (*simcluster.Node).Stop, "power": (*simcluster.Node).LosePower} {
		t.Run(name, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				declare(t, c.Nodes[0], "q", nil)
				c.Nodes[0].SetPolicy("ha", mirrorAll)
				c.AwaitInSync("q", c.Nodes...)
				c.Nodes[0].SetPolicy("ha", mirror(1))
				c.Advance(10 * time.Second)
				only := c.AwaitLeader("q", c.Nodes...)
				c.Partition(only)
				c.Advance(10 * time.Second)
				messages := only.Broker().Queue("/", "q").Hosted().Base().Messages()
				_, err := messages.BeginDeletion(queue.Condition{IfEmpty: true}) // as if the cut had come just after the deletion's checks
				target.Must(t, errors.Join(err, messages.Barrier()))
				end(only)
				c.Heal()
				awaitGone(t, only.Start())
			})
		})
	}
}

func TestAMessageThatWaitsForALeaderIsRefusedWhenItsQueueIsDeleted(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", nil)
		c.Nodes[0].SetPolicy("ha", mirror(2))
		c.Advance(10 * time.Second)
		server := c.AwaitLeader("q", c.Nodes...)
		sender := c.Without(server)[0]
		publisher := sender.Open()
		target.Must(t, publisher.Confirm(false))
		server.Kill()
		deleted := deleteLater(sender.Open(), false)
		c.Advance(2 * time.Second) // the deletion waits 3 s for a count, and a message as long for a leader
		confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, persistent("m"))
		target.Must(t, err)
		target.Must(t, <-deleted)
		if target.Confirmed(t, confirm) {
			t.Error("it was confirmed, though this node cannot know why the queue went")
		}
	})
}

func TestAnEmptyMirroredQueueIsDeletedAtOnceFromAnyNode(t *testing.T) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) {
		c := simcluster.Start(t, 3, simcluster.Options{MaxDelay: 3 * time.Millisecond})
		c.Nodes[0].SetPolicy("ha", mirrorAll)
		channels := []*target.Chan{c.Nodes[0].Open(), c.Nodes[1].Open(), c.Nodes[2].Open()}
		for i := range 270 {
			declare(t, c.Nodes[i%3], "q", nil)
			c.Advance([]time.Duration{0, 30 * time.Millisecond, time.Second}[i/9%3])
			began := time.Now()
			err := <-deleteLater(channels[i/3%3], true)
			if took := time.Since(began); err != nil || took > time.Second {
				t.Fatalf("deletion %d gives %v after %v of simulated time", i, err, took)
			}
		}
	})
}

func TestADelayedMessageThatMissesItsOnlyQueueGoesToTheAlternateExchange(t *testing.T) {
	for _, through := range []string{"direct", deduplicating} {
		t.Run(through, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				ch := c.Nodes[0].Open()
				declare(t, c.Nodes[1], "q", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
				declare(t, c.Nodes[2], "spare", nil)
				declareExchange(t, ch, "others", "fanout", nil, "spare")
				declareExchange(t, ch, "next", through, amqp.Table{"alternate-exchange": "others", "x-cache-size": 10}, "q")
				declareDelayed(t, ch)
				target.Must(t, ch.ExchangeBind("next", "q", "later", false, nil))
				c.Advance(2 * time.Second)
				ch.Fill("q", "first")
				m := keyed("delayed")
				m.Headers["x-delay"] = 10
				ch.Send("later", "q", m)
				c.Advance(time.Second)
				target.Must(t, <-deleteLater(ch, false))
				c.Advance(3 * time.Second)
				target.ExpectBodies(t, ch.Drain("spare"), "delayed")
			})
		})
	}
}
