// Package clustertest runs clusters of real processes, each on a loopback address of its own.
// A package that uses it calls process.Main from its TestMain. The nodes' logs are printed if a test fails.
package clustertest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

// Cluster is the nodes of one test, joined or not.
type Cluster struct {
	Nodes []*Node

	t          testing.TB
	subnet     string
	cookieFile string
	flags      []string
	// network is nil unless the nodes reach each other through relays.
	network *network
}

// Start returns a running cluster of n nodes, founded by the first. All get the flags.
func Start(t testing.TB, n int, flags ...string) *Cluster {
	t.Helper()
	return New(t, flags...).Grow(n)
}

// StartRelayed is Start for a cluster that can be partitioned. Its traffic passes through this process.
func StartRelayed(t testing.TB, n int, flags ...string) *Cluster {
	t.Helper()
	c := New(t, flags...)
	c.network = newNetwork(t)
	return c.Grow(n)
}

// New returns a cluster with no nodes. It skips the test where 127.0.0.1 is the only loopback address.
func New(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, flags: flags, subnet: fmt.Sprintf("127.%d.%d", 1+rand.IntN(250), rand.IntN(250)), cookieFile: filepath.Join(t.TempDir(), "cookie")}
	probe, err := net.Listen("tcp", c.subnet+".1:0")
	if err != nil {
		t.Skipf("needs all of 127.0.0.0/8: %v", err)
	}
	target.Must(t, probe.Close())
	target.Must(t, os.WriteFile(c.cookieFile, []byte("a cookie for tests\n"), 0o600))
	return c
}

// Add returns a new node that has not been started. Its flags come after the cluster's.
func (c *Cluster) Add(flags ...string) *Node {
	c.t.Helper()
	number := len(c.Nodes) + 1
	n := newNode(c.t, fmt.Sprintf("n%d", number), fmt.Sprintf("%s.%d", c.subnet, number))
	n.Flags = slices.Concat([]string{"--cookie-file", c.cookieFile}, c.flags, flags)
	if c.network != nil {
		n.Flags = append(n.Flags, "--cluster-address", c.network.relayTo(n))
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Grow starts n more nodes, joins them to the first, and waits until all see each other.
func (c *Cluster) Grow(n int) *Cluster {
	c.t.Helper()
	for range n {
		c.Add().Launch()
	}
	for _, node := range c.Nodes[len(c.Nodes)-n:] {
		node.AwaitReady()
		if node != c.Nodes[0] {
			node.Join(c.Nodes[0])
		}
	}
	AwaitRunning(c.Nodes...)
	return c
}

// AwaitRunning waits until each of the nodes sees just these as running.
func AwaitRunning(nodes ...*Node) {
	for _, n := range nodes {
		n.t.Helper()
		AwaitSight(n, nodes...)
	}
}

// AwaitSight waits until one node sees just these as running.
func AwaitSight(n *Node, nodes ...*Node) {
	n.t.Helper()
	n.AwaitStatus(fmt.Sprintf("%s to see %v running", n.Name, Names(nodes...)), func(s Status) bool { return slices.Equal(s.Running, Names(nodes...)) })
}

// Names returns the nodes' names, sorted.
func Names(nodes ...*Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return names
}

// Named returns the node of a name, such as a queue's leader.
func (c *Cluster) Named(name string) *Node {
	c.t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })
	if i < 0 {
		c.t.Fatalf("there is no node %q", name)
	}
	return c.Nodes[i]
}

// Without returns the other nodes.
func (c *Cluster) Without(nodes ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(nodes, n) })
}

// Cut holds all traffic between one node and each of the others, as a network that drops packets would. It needs StartRelayed.
func (c *Cluster) Cut(one *Node, others ...*Node) {
	for _, other := range others {
		c.CutOneWay(one, other)
		c.CutOneWay(other, one)
	}
}

// CutOneWay holds what one node sends to another.
func (c *Cluster) CutOneWay(from, to *Node) { c.network.cut(from.IP, to.IP) }

// Isolate cuts a node off from all the others. Clients still reach it.
func (c *Cluster) Isolate(n *Node) { c.Cut(n, c.Without(n)...) }

// Heal ends every cut. What was held arrives late.
func (c *Cluster) Heal() { c.network.heal() }
