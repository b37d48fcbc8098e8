package simcluster

// This is the only file that uses the API of the broker and of the front ends.

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/stomp"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netio"
	"github.com/leveretmq/leveret/test/internal/target"
)

// drainTimeout is how long clients get, at a stop, to take their last bytes.
const drainTimeout = 2 * time.Second

// app is a broker with its front ends.
type app struct {
	member    *cluster.Cluster
	broker    *broker.Broker
	engine    *netio.MemoryEngine
	servers   map[uint16]server
	listeners []net.Listener
	running   sync.WaitGroup
}

type server interface {
	Accept(*netio.Conn) netio.Handler
	Close()
}

func startApp(p *process) (*app, error) {
	ctx, cancel := context.WithTimeout(context.Background(), target.Patience)
	defer cancel()
	n, size := p.node, p.node.cluster.segmentSize()
	b, err := p.member.OpenBroker(ctx, broker.Options{
		Store:    store.Options{Dir: n.Disk.Dir("messages"), Scratch: n.Disk.Dir("scratch"), SegmentSize: size, ScratchSize: size},
		NodeName: n.Name, Logger: p.log, Now: clock.Now, Stepped: n.stepped.Load, Random: n.cluster.random,
	})
	if err != nil {
		return nil, err
	}
	engine := netio.StartInMemory(netio.Options{Logger: p.log, OnPanic: func(cause any) { n.cluster.t.Errorf("%s panicked: %v", n, cause) }})
	a := &app{member: p.member, broker: b, engine: engine, servers: map[uint16]server{
		AMQPPort:     amqp.NewServer(amqp.Options{Broker: b, Loops: engine.Loops(), Logger: p.log}),
		STOMPPort:    stomp.NewServer(stomp.Options{Broker: b, Engine: engine.Engine, Logger: p.log}),
		OpenWirePort: openwire.NewServer(openwire.Options{Broker: b, Loops: engine.Loops(), Name: n.Name, VHost: "/", Logger: p.log}),
	}}
	a.running.Go(b.Run)
	p.member.SetRunning(true)
	for port, s := range a.servers {
		listener, err := p.host.Listen(port)
		if err != nil {
			return nil, errors.Join(err, a.stop())
		}
		a.listeners = append(a.listeners, listener)
		a.running.Go(func() { engine.Serve(listener, s.Accept) })
	}
	return a, nil
}

func (a *app) stop() error {
	a.member.SetRunning(false)
	for _, listener := range a.listeners {
		_ = listener.Close() // a simulated one cannot fail
	}
	a.broker.Interrupt()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	_ = a.engine.Stop(ctx) // its only error says that slow clients were cut off
	for _, s := range a.servers {
		s.Close()
	}
	a.running.Wait()
	return a.member.CloseBroker()
}

// Broker returns the running node's broker, for what no client can do or see.
func (n *Node) Broker() *broker.Broker { return n.process.app.broker }

// Definitions returns the running node's catalog.
func (n *Node) Definitions() *catalog.Catalog { return n.Broker().Catalog() }

// SetPolicy defines a policy in the default vhost, from the JSON that the HTTP API takes.
func (n *Node) SetPolicy(name, policy string) {
	n.cluster.t.Helper()
	target.Must(n.cluster.t, n.Broker().Define(catalog.Parameter{VHost: "/", Component: "policy", Name: name, Value: []byte(policy)}))
}

// Placement is where a queue is, as one node sees it.
type Placement struct {
	// Leader serves the queue. It is nil if there is none, or it cannot be reached.
	Leader *Node
	// InSync are the replicas that are online and have all that the leader has.
	InSync []*Node
}

// Placement describes a queue of the default vhost. Only its leader knows at once which replicas are behind.
func (n *Node) Placement(queue string) (p Placement) {
	q := n.Broker().Queue("/", queue)
	if q == nil {
		return p
	}
	info := q.Info()
	if !info.Down {
		p.Leader = n.named(n.Membership().NameOf(info.Node))
	}
	for _, m := range info.Members {
		if m.Online && !m.Joining && m.Lag == 0 {
			p.InSync = append(p.InSync, n.named(n.Membership().NameOf(m.Node)))
		}
	}
	return p
}

// Replicas returns the nodes that hold a queue, which this one serves.
func (n *Node) Replicas(queue string) (nodes []*Node) {
	for _, m := range n.Broker().Queue("/", queue).Info().Members {
		nodes = append(nodes, n.named(n.Membership().NameOf(m.Node)))
	}
	if nodes == nil {
		return []*Node{n}
	}
	return nodes
}

// Contents is one node's copy of a queue.
type Contents struct {
	queue.Depth
	Messages []queue.Listed
}

// Contents reads this node's own copy of a queue, even if it is a follower's. It is empty if the node has none.
func (n *Node) Contents(name string) (c Contents) {
	n.cluster.t.Helper()
	hosted := n.Broker().Queue("/", name).Hosted()
	if hosted == nil {
		return c
	}
	messages := hosted.Base().Messages()
	c.Depth = messages.Depth()
	for after := (message.ID{}); ; after = c.Messages[len(c.Messages)-1].ID {
		page, more, err := messages.Browse(after, 1000, -1)
		target.Must(n.cluster.t, err)
		c.Messages = append(c.Messages, page...)
		if !more {
			return c
		}
	}
}
