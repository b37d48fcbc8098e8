package simcluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

// publishThroughFault strikes while publishes are under way, and returns those that were confirmed.
func publishThroughFault(t *testing.T, n *simcluster.Node, label string, fault func()) (confirmed []string) {
	const count = 200
	ch := n.Open()
	target.Must(t, ch.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	for i := range count {
		confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, persistent(fmt.Sprint(label, i)))
		target.Must(t, err)
		confirms = append(confirms, confirm)
		time.Sleep(time.Millisecond) // spreads the publishes over many batches
	}
	if !target.Confirmed(t, confirms[count/2]) {
		t.Fatal("a publish was refused before the fault")
	}
	fault()
	for i, confirm := range confirms {
		if target.Confirmed(t, confirm) {
			confirmed = append(confirmed, fmt.Sprint(label, i))
		}
	}
	return confirmed
}

// survivors empties the queue and returns its confirmed messages. It may hold others that were under way.
func survivors(t *testing.T, c *simcluster.Cluster, confirmed []string) []string {
	ch := c.AwaitInSync("q", c.Nodes...).Open()
	count := ch.Inspect("q").Messages
	stored := target.Bodies(target.ReceiveN(t, ch.Subscribe("q", true, nil), count))
	return slices.DeleteFunc(stored, func(body string) bool { return !slices.Contains(confirmed, body) })
}

func TestLeadersThatLosePowerLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simcluster.Run(t, func(t *testing.T) {
				c := simcluster.Start(t, 3, simcluster.Options{Seed: seed, MaxDelay: 2 * time.Millisecond})
				declare(t, c.Nodes[0], "q", quorum())
				var confirmed []string
				for round := range 3 {
					leader := c.AwaitInSync("q", c.Nodes...)
					confirmed = append(confirmed, publishThroughFault(t, c.Without(leader)[0], fmt.Sprint(round, "-"), leader.LosePower)...)
					c.AwaitLeader("q", c.Without(leader)...)
					leader.Start()
				}
				if got := survivors(t, c, confirmed); !slices.Equal(got, confirmed) {
					t.Errorf("of %q, these are left: %q", confirmed, got)
				}
			})
		})
	}
}

func TestAllNodesLosingPowerLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simcluster.Run(t, func(t *testing.T) {
				c := simcluster.Start(t, 3, simcluster.Options{Seed: seed, Disk: simdisk.Options{BlockSize: 512}})
				declare(t, c.Nodes[0], "q", quorum())
				c.AwaitInSync("q", c.Nodes...).Open().Fill("q", numerals(300)...)
				for _, n := range c.Nodes {
					n.LosePower()
				}
				for _, n := range c.Nodes {
					n.Start()
				}
				if got := survivors(t, c, numerals(300)); !slices.Equal(got, numerals(300)) {
					t.Errorf("of 300 messages, these are left: %q", got)
				}
			})
		})
	}
}
