package cluster_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

// work acknowledges a message of one queue, and publishes a result to another.
func work(t *testing.T, tx *target.Chan, in, out string) {
	t.Helper()
	target.Must(t, tx.Take(in, false).Ack(false))
	target.Must(t, tx.PublishWithContext(t.Context(), "", out, false, false, persistent("result")))
}

func TestACommitThatLosesItsOutputsMajorityLeavesItsInputOrItsOutput(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			c := clustertest.StartRelayed(t, 3)
			leader, follower, client := c.Nodes[0], c.Nodes[1], c.Nodes[2]
			ch := leader.Open()
			declareKind(t, ch, "in", kind)
			_, err := ch.QueueDeclare("out", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 2})
			target.Must(t, err)
			awaitReplicas(t, leader, "out", leader, follower)
			ch.Fill("in", "first", "second")

			tx := client.Open()
			target.Must(t, tx.Tx())
			work(t, tx, "in", "out")
			target.Must(t, tx.TxCommit())
			target.ExpectBodies(t, ch.Drain("out"), "result")

			work(t, tx, "in", "out")
			c.Isolate(follower)
			if tx.TxCommit() == nil {
				t.Fatal("a transaction committed without a majority")
			}
			c.Heal()
			awaitReplicas(t, leader, "out", leader, follower)
			left := func() int { return ch.Inspect("in").Messages + ch.Inspect("out").Messages }
			target.Eventually(t, "the commit to be finished or undone", func() bool { return left() > 0 })
			if count := left(); count != 1 {
				t.Errorf("the two queues have %d messages", count)
			}
		})
	}
}

func TestATransactionInOneQueueCommitsAfterAChangeOfLeader(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	first := c.Nodes[0]
	ch, tx := first.Open(), c.Nodes[1].Open()
	declareKind(t, ch, "q", "quorum")
	ch.Fill("q", "job")
	target.Must(t, tx.Tx())
	work(t, tx, "q", "q")

	first.Ctl("delete_member", "q", first.Name)
	awaitReplicas(t, first, "q", c.Without(first)...)
	target.Must(t, tx.TxCommit())
	target.Must(t, tx.Close())
	target.ExpectBodies(t, ch.Drain("q"), "result")
}
