package placement

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/remote"
)

// handOverPatience is how long a queue that becomes replicated waits for its consumers to follow. It takes messages meanwhile only from other nodes.
const handOverPatience = time.Second

// needsFill reports whether the queue's Original has anything that the replica must take over before it starts.
func (r *replica) needsFill() bool {
	source := r.queue.Original().Messages()
	return !r.queue.Hidden() && (source.HandingOver() || source.Len() > 0)
}

// fill moves the consumers and the messages that the queue had before it was replicated to its first replica, which starts only then.
func (r *replica) fill() {
	n, source := r.node, r.queue.Original().Messages()
	var consuming []queue.Origin
	if source.HandingOver() {
		n.peers.SpreadDefinitions() // so that no transaction still counts on this node to commit for the queue
		n.pollUntil(time.Now().Add(handOverPatience), source.HandedOver)
		n.drain(r.queue)
		consuming = n.peers.Origins()
	}
	f := r.BeginFill(r.queue.Queue, consuming)
	for done := false; !done && !r.retired.Load() && n.tasks.Context().Err() == nil; {
		var err error
		done, err = f.Step()
		if err != nil {
			n.log.Error("cannot copy messages into a replica; will try again", "queue", r.queue.String(), "error", err)
			n.tasks.Sleep(time.Second, nil)
		}
	}
	for n.broker.Sync() != nil {
		if !n.tasks.Sleep(time.Second, nil) {
			break
		}
	}
	r.filling.Store(false)
	n.review(r)
}

// AwaitFirstLeader implements remote.Cluster. It keeps the publishers of a queue that is becoming replicated from being refused.
func (n *Node) AwaitFirstLeader(id uint64) {
	r := n.replicaOf(id)
	if r == nil {
		return
	}
	if p := r.queue.placement.Load(); !p.Converted || p.Home != n.self {
		return
	}
	n.pollUntil(r.created.Add(remote.Patience), r.HasLed)
}

func (c *reconciler) wantsReplicas(q *placed, p *placement) bool {
	d := q.demand(p)
	return d.count > 1 && slices.ContainsFunc(c.takers(d), func(node uint32) bool { return node != c.self })
}

// allAnswer blocks, and reports whether every node that may have clients can be told of a hand-over.
func (c *reconciler) allAnswer() bool {
	c.peers.SpreadDefinitions() // a node that has just been paused is not silent yet
	return !slices.ContainsFunc(c.allMembers(), func(m catalog.Member) bool {
		return !c.Reachable(m.ID) && !c.hasEnded(m.ID) && !c.downFor(m.ID, remote.Lease)
	})
}
