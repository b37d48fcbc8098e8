package remote

import (
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/wire"
)

// discardedLimit is how many deleted queues are remembered at least.
const discardedLimit = 16 << 10

// discarded holds the ids of the latest queues that were deleted with all their messages, by this node or by a leader that said so.
// A late message for one of them is dropped, as on a lone node. For any other missing queue it is refused,
// because that may have been deleted for being empty. So forgetting an id costs a nack, and never a message.
type discarded struct {
	mu           sync.Mutex
	newer, older map[uint64]struct{}
}

func (d *discarded) add(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newer == nil || len(d.newer) == discardedLimit {
		d.older, d.newer = d.newer, map[uint64]struct{}{}
	}
	d.newer[id] = struct{}{}
}

func (d *discarded) has(id uint64) bool {
	if broker.IsReplyID(id) { // such a queue goes with its consumer, whatever it holds
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	_, newer := d.newer[id]
	_, older := d.older[id]
	return newer || older
}

// QueueRemoved must be told of a deleted queue before Cluster.Queue forgets it.
func (p *Peers) QueueRemoved(q *broker.Queue) {
	hosted := q.Hosted()
	if hosted != nil && !q.IsReply() && hosted.Base().Messages().DropsLateMessages() {
		p.discarded.add(q.ID())
	}
}

// isDiscarded reports whether the queue, which has been deleted, is known to drop late messages.
func (p *Proxy) isDiscarded() bool {
	return !p.queue.SupportsIfEmpty() || p.peers.discarded.has(p.queue.ID())
}

// askIfDiscarded is isDiscarded, but blocks for what the queue's node knows.
func (p *Proxy) askIfDiscarded() bool {
	if p.isDiscarded() {
		return true
	}
	var result flag
	to := p.peers.routes.find(p)
	if to.client == nil || to.ask(request{op: opIsDiscarded, queue: p.queue.ID()}, nil, &result) != nil {
		return p.goesWithItsNode()
	}
	if result.set {
		p.peers.discarded.add(p.queue.ID())
	}
	return result.set
}

// goesWithItsNode reports whether the loss of one node takes the queue's messages along in any case.
func (p *Proxy) goesWithItsNode() bool {
	def := p.queue.Definition()
	return p.home.Load() != 0 && (def.Exclusive || def.AutoDelete && !def.Durable)
}

func (c *call) isDiscarded() (wire.Record, error) {
	c.server.peers.cluster.AwaitDefinitions(c.progress)
	return &flag{c.server.peers.discarded.has(c.queue)}, nil
}
