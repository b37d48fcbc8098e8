package placement

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/remote"
)

// placed is a queue, and what this node has of it.
type placed struct {
	*broker.Queue
	placement atomic.Pointer[placement]
	proxy     atomic.Pointer[remote.Proxy] // nil while this node is its only one
	replica   atomic.Pointer[replica]
	moving    atomic.Bool // its leftovers are being moved
}

func (n *Node) queue(id uint64) *placed {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.queues[id]
}

// Queue implements remote.Cluster.
func (n *Node) Queue(id uint64) *broker.Queue {
	if q := n.queue(id); q != nil {
		return q.Queue
	}
	return nil
}

// allQueues leaves out those of direct reply-to.
func (n *Node) allQueues() (all []*placed) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, q := range n.queues {
		if !q.IsReply() {
			all = append(all, q)
		}
	}
	return all
}

// QueueAdded implements broker.Cluster.
func (n *Node) QueueAdded(added *broker.Queue) {
	p := catalog.Placement{VHost: added.VHost(), Name: added.Name(), Home: firstNode}
	if added.IsReply() || added.Hidden() {
		p.Home = n.self
	}
	if stored, ok := catalog.Get(n.broker.Catalog(), p); ok {
		p = stored
	}
	q := &placed{Queue: added}
	n.place(q, p)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queues[q.ID()] = q
}

// QueuePlaced implements broker.Cluster.
func (n *Node) QueuePlaced(q *broker.Queue, p catalog.Placement) { n.place(n.queue(q.ID()), p) }

// place gives a queue the backends that a placement asks of this node.
func (n *Node) place(q *placed, def catalog.Placement) {
	p := &placement{def, n.broker.Catalog().Progress()}
	before := q.placement.Swap(p)
	n.weigh(before, -1)
	n.weigh(p, 1)
	if proxy := q.proxy.Load(); proxy != nil {
		proxy.SetHome(p.soleNode())
	} else if p.soleNode() != n.self {
		proxy = n.peers.NewProxy(q.Queue, p.soleNode())
		q.proxy.Store(proxy)
		if before != nil && !q.Hidden() && p.instanceOn(n.self) != 0 {
			q.HandOver(proxy)
		} else {
			q.SetBackend(proxy)
		}
	}
	if q.Hidden() {
		n.unreconciled.Notify()
	}
	instance := p.instanceOn(n.self)
	if r := q.replica.Load(); r != nil && r.instance != instance {
		n.retireReplica(q)
	}
	if instance == 0 {
		return
	}
	if q.replica.Load() == nil {
		n.addReplica(q, instance)
	}
	n.review(q.replica.Load())
	n.unreconciled.Notify()
}

func (n *Node) weigh(p *placement, sign int) {
	if p == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range p.nodes() {
		n.load[node] += sign
	}
}

// QueueRemoved implements broker.Cluster.
func (n *Node) QueueRemoved(removed *broker.Queue) {
	q := n.queue(removed.ID())
	if q == nil || q.Queue != removed { // it is a reply queue from before there was a cluster
		return
	}
	n.peers.QueueRemoved(removed)
	n.mu.Lock()
	delete(n.queues, q.ID())
	n.mu.Unlock()
	n.weigh(q.placement.Load(), -1)
	n.retireReplica(q)
}

// ReplyBackend implements broker.Cluster.
func (n *Node) ReplyBackend(q *broker.Queue, node uint32) broker.Backend {
	if node == n.self || n.Forgotten(node) {
		return nil
	}
	return n.peers.NewProxy(q, node)
}

// leader returns the node in reach that serves a queue, or zero.
func (n *Node) leader(q *placed) uint32 {
	if proxy := q.proxy.Load(); proxy != nil {
		return proxy.Node()
	}
	return n.self
}
