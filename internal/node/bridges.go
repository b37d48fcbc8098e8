package node

import (
	"net"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/bridge"
	"github.com/leveretmq/leveret/internal/broker"
)

// bridging is the shovels and federation links, and the front end by which they reach this broker.
type bridging struct {
	bridges *bridge.Manager
	amqp    *amqp.Server
}

// prepareBridges comes before the admin operations, which report on them.
func (n *Node) prepareBridges() error {
	n.bridges = bridge.New(bridge.Options{
		Broker: n.broker, ClusterName: n.clusterName, Owns: n.cluster.Owns, Logger: n.log,
		HasMajority: func() bool { return n.cluster.HasMajority() && !n.cluster.Forming() },
		Connect: func(admit func(string) (*broker.Client, error)) (net.Conn, error) {
			return n.engine.Connect(n.amqp.AcceptWith(admit))
		},
	})
	return nil
}

// refreshBridges lets them move between the nodes of a cluster.
func (n *Node) refreshBridges() {
	_ = n.enter(func() error { // a stopped app has none
		n.bridges.Refresh()
		return nil
	})
}

// startBridges is the last step of a start, so that they stop first, while the broker can still confirm.
func (n *Node) startBridges() error {
	n.frontEnd("amqp") // which no listener may have asked for
	n.bridges.Start()
	n.stops.add(func() error {
		n.bridges.Close()
		return nil
	})
	return nil
}
