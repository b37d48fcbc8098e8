package simcluster_test

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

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
	deleted := make(chan error, 1)
	go func() { // the answer waits for the sender's node
		_, err := deleter.QueueDelete("q", false, ifEmpty, false)
		deleted <- err
	}()
	target.Eventually(t, "the queue to go", func() bool { return server.Broker().Queue("/", "q") == nil })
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
					server.SetPolicy("ha", `{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"all"}}`)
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
