package simcluster_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// withClassicQueue runs a test for a client on the node of the queue q, and for one on another.
func withClassicQueue(t *testing.T, test func(t *testing.T, c *simcluster.Cluster, client *simcluster.Node)) {
	for name, node := range map[string]int{"on the queue's node": 0, "on another": 1} {
		t.Run(name, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				declare(t, c.Nodes[0], "q", nil)
				test(t, c, c.Nodes[node])
			})
		})
	}
}

const mirrorPolicy = `{"pattern":"^q$","apply-to":"all","definition":{"ha-mode":"all"}}`

func replicateByPolicy(c *simcluster.Cluster) (leader *simcluster.Node) {
	c.Nodes[0].SetPolicy("ha", mirrorPolicy)
	return c.AwaitInSync("q", c.Nodes...)
}

func TestATransactionSettlesWhatItHeldBeforeItsQueueWasReplicated(t *testing.T) {
	withClassicQueue(t, func(t *testing.T, c *simcluster.Cluster, client *simcluster.Node) {
		c.Nodes[0].Open().Fill("q", "acked before", "acked after", "kept")
		ch := client.Open()
		target.Must(t, ch.Tx())
		before, after := ch.Take("q", false), ch.Take("q", false)
		target.Must(t, before.Ack(false))
		ch.Inspect("q") // so the ack has arrived
		leader := replicateByPolicy(c)
		target.Must(t, after.Ack(false))
		target.Must(t, ch.TxCommit())
		target.Must(t, ch.Close())
		target.ExpectBodies(t, leader.Open().Drain("q"), "kept")
	})
}

func TestAConsumerKeepsPersistentAndTransientMessagesWhenItsQueueIsReplicated(t *testing.T) {
	withClassicQueue(t, func(t *testing.T, c *simcluster.Cluster, client *simcluster.Node) {
		publisher := c.Nodes[2].Open()
		for i, body := range numerals(9) {
			publisher.Send("", "q", amqp.Publishing{Body: []byte(body), DeliveryMode: uint8(1 + i%2)})
		}
		ch := client.Open()
		target.Must(t, ch.Qos(4, 0, false))
		deliveries := ch.Subscribe("q", false, nil)
		got := target.ReceiveN(t, deliveries, 4)
		replicateByPolicy(c)
		if ready := publisher.Inspect("q").Messages; ready != 5 {
			t.Errorf("%d messages are ready", ready)
		}
		for i := 0; len(got) < 9; i++ {
			target.Must(t, got[i].Ack(false))
			got = append(got, target.Receive(t, deliveries))
		}
		target.ExpectBodies(t, got, numerals(9)...)
		for _, d := range got {
			if d.Redelivered {
				t.Errorf("%s is marked as redelivered", d.Body)
			}
		}
	})
}

func TestAConsumerThatDoesNotReadKeepsItsMessagesWhenItsQueueIsReplicated(t *testing.T) {
	withClassicQueue(t, func(t *testing.T, c *simcluster.Cluster, client *simcluster.Node) {
		const count = 200
		publisher := c.Nodes[2].Open()
		for range count {
			publisher.Send("", "q", persistent(strings.Repeat("x", 64<<10)))
		}
		socket, err := client.Dial(simcluster.AMQPPort)
		target.Must(t, err)
		defer func() { _ = socket.Close() }() // a simulated one cannot fail
		for _, frame := range [][]byte{
			[]byte(rawamqp.ProtocolHeader), rawamqp.StartOk("PLAIN", rawamqp.PlainGuest), rawamqp.TuneOk(rawamqp.Usual), rawamqp.OpenVhost("/"),
			rawamqp.OpenChannel(1), rawamqp.Method(1, rawamqp.BasicConsume, rawamqp.Ticket, "q", "stalled", rawamqp.None, rawamqp.Table()),
		} {
			_, err := socket.Write(frame)
			target.Must(t, err)
		}
		c.Advance(time.Second)
		if ready := publisher.Inspect("q").Messages; ready == 0 || ready == count {
			t.Fatalf("the consumer has not stalled: %d messages are ready", ready)
		}
		replicateByPolicy(c)
		c.Advance(time.Second)
		for _, d := range publisher.Drain("q") {
			if d.Redelivered {
				t.Fatal("a message was taken back from the consumer")
			}
		}
		if consumers := publisher.Inspect("q").Consumers; consumers != 1 {
			t.Errorf("the queue has %d consumers", consumers)
		}
	})
}

// The first replica inherits what the classic queue remembers, and would drop these messages as repeats.
func TestAClassicQueueDoesNotRememberMessagesThatItHasPassedToItsReplica(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home := c.Nodes[0]
		declare(t, home, "q", nil)
		declare(t, c.Nodes[1], "other", nil)
		ch := home.Open()
		target.Must(t, ch.Tx())
		for _, queue := range []string{"q", "other"} {
			target.Must(t, ch.Publish("", queue, false, false, persistent("m")))
		}
		ch.Inspect("q") // so the messages have been routed
		replicateByPolicy(c)
		target.Must(t, ch.TxCommit())
		home.Broker().Queue("/", "q").EachProducer(func(_ uint64, _ bool, progress broker.Progress) {
			t.Errorf("the classic queue has stored %+v", progress)
		})
		target.ExpectBodies(t, home.Open().Drain("q"), "m")
	})
}

func TestAQueueIsNotReplicatedWhileItsConsumersNodeIsPaused(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", nil)
		c.Nodes[0].Open().Fill("q", "held", "kept")
		ch := c.Nodes[2].Open()
		held := ch.Take("q", false)
		c.Nodes[2].Pause()
		time.AfterFunc(4*time.Second, c.Nodes[2].Resume)
		leader := replicateByPolicy(c)
		target.Must(t, held.Ack(false))
		target.Must(t, ch.Close())
		target.ExpectBodies(t, leader.Open().Drain("q"), "kept")
	})
}

func TestALetterThatWaitsForOneQueueIsNotRepeatedInAnotherWhenItsSourceIsReplicated(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home, away := c.Nodes[0], c.Nodes[2]
		declare(t, home, "q", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.fanout"})
		declare(t, home, "near", nil)
		declare(t, away, "far", nil)
		ch := home.Open()
		ch.Bind("near", "", "amq.fanout", nil)
		ch.Bind("far", "", "amq.fanout", nil)
		away.Stop()
		ch.Send("", "q", persistent("m"))
		ch.AwaitDepth("near", 1)
		home.SetPolicy("ha", mirrorPolicy)
		c.AwaitInSync("q", c.Without(away)...)
		away.Start()
		c.AwaitRunning(c.Nodes...)
		ch.AwaitDepth("far", 1)
		target.ExpectBodies(t, ch.Drain("near"), "m")
	})
}

func TestAnAckFromAHandOverThatLostItsPowerHitsNoNewMessage(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		home, away := c.Nodes[0], c.Nodes[1]
		declare(t, home, "q", nil)
		ch, other := away.Open(), c.Nodes[2].Open()
		other.Send("", "q", persistent("first"))
		target.ExpectBodies(t, other.Drain("q"), "first")
		c.Advance(time.Second)
		deliveries := ch.Subscribe("q", false, nil)
		home.HangDisk("messages")
		target.Must(t, home.Open().Publish("", "q", false, false, persistent("never synced")))
		held := target.Receive(t, deliveries)
		c.Nodes[2].SetPolicy("ha", mirrorPolicy)
		c.Advance(1200 * time.Millisecond)
		home.LosePower()
		home.ReleaseDisk()
		target.Must(t, held.Ack(false))
		c.Advance(10 * time.Millisecond)

		away.Pause() // so that its ack comes after the new messages
		home.Start()
		c.Advance(500 * time.Millisecond)
		other.Fill("q", "a", "b", "c")
		away.Resume()
		c.Advance(time.Second)
		_ = ch.Close() // the broker may have closed it already
		c.Advance(time.Second)
		survived := func(d amqp.Delivery) bool { return string(d.Body) == "never synced" } // as unsynced data may
		target.ExpectBodies(t, slices.DeleteFunc(other.Drain("q"), survived), "a", "b", "c")
	})
}
