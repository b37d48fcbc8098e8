package simcluster_test

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// withThree runs a test on three nodes, in virtual time.
func withThree(t *testing.T, test func(*testing.T, *simcluster.Cluster)) {
	t.Parallel()
	simcluster.Run(t, func(t *testing.T) { test(t, simcluster.Start(t, 3, simcluster.Options{})) })
}

func declare(t *testing.T, n *simcluster.Node, name string, arguments amqp.Table) {
	t.Helper()
	_, err := n.Open().QueueDeclare(name, true, false, false, false, arguments)
	target.Must(t, err)
}

func quorum() amqp.Table { return amqp.Table{"x-queue-type": "quorum"} }

func numerals(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}
}

func acked(t *testing.T, ch *target.Chan, queue, body string) bool {
	t.Helper()
	target.Must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, persistent(body))
	target.Must(t, err)
	return target.Confirmed(t, confirm)
}

func TestAReplicatedQueueIsUsedThroughItsFollowers(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		followers := c.Without(c.AwaitInSync("q", c.Nodes...))
		consumer := followers[0].Open()
		deliveries := consumer.Subscribe("q", false, nil)
		followers[1].Open().Fill("q", numerals(500)...)
		got := target.ReceiveN(t, deliveries, 500)
		target.ExpectBodies(t, got, numerals(500)...)
		target.Must(t, got[498].Ack(true))
		target.Must(t, consumer.Close())
		ch := followers[1].Open()
		ch.AwaitDepth("q", 1)
		target.ExpectBodies(t, ch.Drain("q"), "499")
	})
}

func TestAClassicQueueIsReachedFromOtherNodesAndOutlastsItsProcess(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home, ch := c.Nodes[0], c.Nodes[1].Open()
		declare(t, home, "q", nil)
		for _, end := range []func(){home.Stop, home.Kill, home.LosePower} {
			ch.Send("", "q", persistent("kept"))
			end()
			c.AwaitRunning(c.Without(home)...)
			if acked(t, ch, "q", "refused") {
				t.Error("a message for a queue that is down was confirmed")
			}
			home.Start()
			c.AwaitRunning(c.Nodes...)
			target.ExpectBodies(t, c.Nodes[2].Open().Drain("q"), "kept")
		}
	})
}

func TestAPolicyReplicatesTheMessagesOfAClassicQueue(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", nil)
		c.Nodes[1].Open().Fill("q", numerals(100)...)
		c.Nodes[2].SetPolicy("ha", `{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"all"}}`)
		leader := c.AwaitInSync("q", c.Nodes...)
		leader.LosePower()
		next := c.AwaitLeader("q", c.Without(leader)...)
		target.ExpectBodies(t, next.Open().Drain("q"), numerals(100)...)
	})
}

func TestAMinorityRefusesWritesUntilThePartitionHeals(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		alone := c.AwaitInSync("q", c.Nodes...)
		ch, majority := alone.Open(), c.Without(alone)
		ch.Fill("q", "before")
		c.Partition(alone)
		if acked(t, ch, "q", "alone") {
			t.Error("a minority confirmed a message")
		}
		if _, err := alone.Open().QueueDeclare("new", true, false, false, false, nil); err == nil {
			t.Error("a minority declared a queue")
		}
		c.AwaitLeader("q", majority...).Open().Fill("q", "majority")
		c.Heal()
		c.AwaitInSync("q", c.Nodes...)
		ch.Fill("q", "healed")
		target.ExpectBodies(t, ch.Drain("q"), "before", "majority", "healed")
	})
}

func TestALeaderThatHearsButIsNotHeardIsReplaced(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		mute := c.AwaitInSync("q", c.Nodes...)
		for _, other := range c.Without(mute) {
			c.CutOneWay(mute, other)
		}
		c.AwaitLeader("q", c.Without(mute)...).Open().Fill("q", "meanwhile")
		c.Heal()
		c.AwaitInSync("q", c.Nodes...)
		target.ExpectBodies(t, mute.Open().Drain("q"), "meanwhile")
	})
}

func TestATTLOfAnHourPassesInVirtualTime(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[2], "dead", nil)
		declare(t, c.Nodes[0], "q", amqp.Table{
			"x-queue-type": "quorum", "x-message-ttl": time.Hour.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
		})
		ch := c.Nodes[1].Open()
		ch.Fill("q", "mortal")
		c.Advance(time.Hour - time.Second)
		if live, dead := ch.Inspect("q").Messages, ch.Inspect("dead").Messages; live != 1 || dead != 0 {
			t.Fatalf("a second early, %d messages are live and %d dead", live, dead)
		}
		c.Advance(2 * time.Second)
		target.ExpectBodies(t, ch.Drain("dead"), "mortal")
		target.ExpectBodies(t, ch.Drain("q"))
	})
}

// Deadlines are stored as wall time, so a step counts only from the next start.
func TestAStepOfTheWallClockDoesNotExpireMessages(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home, ch := c.Nodes[0], c.Nodes[1].Open()
		declare(t, home, "q", amqp.Table{"x-message-ttl": time.Minute.Milliseconds()})
		ch.Send("", "q", persistent("mortal"))
		home.StepClock(time.Hour)
		c.Advance(10 * time.Second)
		if n := ch.Inspect("q").Messages; n != 1 {
			t.Fatalf("after the step the queue has %d messages", n)
		}
		home.Stop()
		home.StepClock(time.Hour)
		target.ExpectBodies(t, home.Start().Open().Drain("q"))
	})
}

func TestAForgottenNodeIsResetAndJoinsAgain(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		first, gone := c.Nodes[0], c.Nodes[2]
		declare(t, first, "q", quorum())
		first.Open().Fill("q", "kept")
		gone.StopApp()
		c.AwaitRunning(c.Without(gone)...)
		_, err := first.Membership().Forget(t.Context(), gone.Name)
		target.Must(t, err)
		target.Eventually(t, "the node to learn that it is forgotten", gone.Membership().Forgotten)
		target.Must(t, gone.Membership().Reset(t.Context(), false))
		gone.Join(first)
		c.AwaitInSync("q", c.Nodes...)
		target.ExpectBodies(t, gone.Open().Drain("q"), "kept")
	})
}

func TestTheClusterAlsoRunsInRealTime(t *testing.T) {
	t.Parallel()
	c := simcluster.Start(t, 3, simcluster.Options{})
	declare(t, c.Nodes[0], "q", quorum())
	leader := c.AwaitInSync("q", c.Nodes...)
	leader.Open().Fill("q", "kept")
	leader.Kill()
	target.ExpectBodies(t, c.AwaitLeader("q", c.Without(leader)...).Open().Drain("q"), "kept")
}
