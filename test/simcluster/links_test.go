package simcluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestAConsumerOfAnotherNodesQueueOutlastsTroubleOnItsLink(t *testing.T) {
	pause := func(c *simcluster.Cluster, n *simcluster.Node) {
		n.Pause()
		c.Advance(5 * time.Second)
		n.Resume()
	}
	for name, trouble := range map[string]func(c *simcluster.Cluster, home, other *simcluster.Node){
		"its node pauses":         func(c *simcluster.Cluster, _, other *simcluster.Node) { pause(c, other) },
		"the queue's node pauses": func(c *simcluster.Cluster, home, _ *simcluster.Node) { pause(c, home) },
		"connections are reset":   (*simcluster.Cluster).BreakConnections,
		"a short partition": func(c *simcluster.Cluster, _, other *simcluster.Node) {
			c.Partition(other)
			c.Advance(8 * time.Second)
			c.Heal()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				home, other := c.Nodes[0], c.Nodes[1]
				declare(t, home, "q", nil)
				ch := other.Open()
				deliveries := ch.Subscribe("q", false, nil)
				ch.Fill("q", "held")
				held := target.Receive(t, deliveries)
				trouble(c, home, other)
				target.Must(t, held.Ack(false))
				c.AwaitRunning(c.Nodes...)
				ch.Fill("q", "next")
				target.ExpectBodies(t, target.ReceiveN(t, deliveries, 1), "next")
				target.Must(t, ch.Close())
				atHome := home.Open()
				requeued := atHome.Take("q", true) // the close does not wait for the queue's node
				target.ExpectBodies(t, append(atHome.Drain("q"), requeued), "next")
			})
		})
	}
}

func TestClientsOnEveryNodeWorkThroughOneCutLink(t *testing.T) {
	for name, cut := range map[string]func(c *simcluster.Cluster, leader, other *simcluster.Node){
		"from the leader": (*simcluster.Cluster).CutOneWay,
		"to the leader":   func(c *simcluster.Cluster, leader, other *simcluster.Node) { c.CutOneWay(other, leader) },
		"both ways": func(c *simcluster.Cluster, leader, other *simcluster.Node) {
			c.CutOneWay(leader, other)
			c.CutOneWay(other, leader)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				declare(t, c.Nodes[0], "replicated", quorum())
				leader := c.AwaitInSync("replicated", c.Nodes...)
				other := c.Without(leader)[0]
				declare(t, leader, "classic", nil)
				consumer := other.Open()
				deliveries := consumer.Subscribe("classic", true, nil)
				work := func(phase string) {
					for _, n := range c.Nodes {
						ch := n.Open()
						ch.Fill("classic", phase)
						target.ExpectBodies(t, target.ReceiveN(t, deliveries, 1), phase)
						ch.Fill("replicated", phase)
						target.ExpectBodies(t, consumer.Drain("replicated"), phase)
						declare(t, n, phase+n.Name, nil)
					}
				}
				cut(c, leader, other)
				work("just cut")
				c.Advance(2 * time.Minute)
				work("long cut")
				c.AwaitInSync("replicated", c.Nodes...)
				c.Heal()
				c.Advance(5 * time.Second)
				work("healed")
				if log := c.Log(); strings.Contains(log, "a node is down") || strings.Count(log, "reached directly again") != 2 {
					t.Error("a node counted as down, or the relay is still in use")
				}
			})
		})
	}
}
