package simcluster_test

import (
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/mesh"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestAClusterIsUpgradedOneNodeAtATime(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		declare(t, c.Nodes[0], "q", quorum())
		var sent []string
		for i, upgraded := range c.Nodes {
			c.AwaitInSync("q", c.Nodes...)
			upgraded.Stop()
			c.AwaitLeader("q", c.Without(upgraded)...).Open().Fill("q", "without "+upgraded.Name)
			upgraded.Versions = mesh.Versions{Lowest: mesh.Version, Highest: mesh.Version + 1}
			upgraded.Start()
			c.AwaitRunning(c.Nodes...)
			upgraded.Open().Fill("q", "through "+upgraded.Name)
			sent = append(sent, "without "+upgraded.Name, "through "+upgraded.Name)
			for _, n := range c.Nodes {
				raised := n.Membership().ProtocolVersion() > mesh.Version
				if raised != (i == len(c.Nodes)-1) {
					t.Errorf("after %d upgrades, %s takes the cluster's version to be %d", i+1, n, n.Membership().ProtocolVersion())
				}
			}
		}
		target.ExpectBodies(t, c.Nodes[0].Open().Drain("q"), sent...)
	})
}

func TestANodeWithNoVersionInCommonCannotJoin(t *testing.T) {
	withThree(t, func(t *testing.T, c *simcluster.Cluster) {
		late := c.Add()
		late.Versions = mesh.Versions{Lowest: 90, Highest: 91}
		late.Start().StopApp()
		_, err := late.Membership().Join(t.Context(), c.Nodes[0].Name, false)
		if err == nil || !strings.Contains(err.Error(), "of the cluster protocol, and this one versions 90 to 91") {
			t.Errorf("joining gave %v", err)
		}
		if members := c.Nodes[0].Membership().Members(); len(members) != 3 {
			t.Errorf("the members are %v", members)
		}
	})
}
