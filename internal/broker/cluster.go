package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

// ErrUnreachable refuses a message for a queue that no node in reach serves.
var ErrUnreachable = amqperr.Outagef(frame.ResourceError, "the node that serves the queue is out of reach")

// ErrDeletedUnderWay refuses a message for another node's queue, which may have been deleted for being empty.
var ErrDeletedUnderWay = amqperr.Outagef(frame.ResourceError, "the queue was deleted before the message reached it")

// Cluster is what a broker needs of the cluster that its node belongs to. Package placement implements it.
// Only Agree, AwaitHome, AwaitDefinitions, CatchUp, IsCommitting, RefreshStats and Leave may block.
type Cluster interface {
	Absences

	// Self returns this node's id.
	Self() uint32
	// Attach comes first. The broker may not have loaded its definitions yet.
	Attach(b *Broker)
	// Leave ends the cluster's work on the broker. It may be called again.
	Leave()

	// Agree has the cluster decide what an attempt proposes, and Apply it. The attempt sees every change that has returned on
	// any node, and is repeated if another overtakes it, or if it returns queue.ErrDeleting. Agree returns once every node in reach has the change.
	Agree(attempt Attempt) error
	// AgreeEventually goes on with an attempt in the background until it has succeeded.
	AgreeEventually(attempt Attempt)
	// Place chooses the nodes of a new queue.
	Place(def catalog.Queue, kind policy.QueueType, applied *policy.Applied) catalog.Placement

	// These tell of a change as it takes effect, under the locks of its vhosts. The cluster answers with Queue.SetBackend.
	MembersChanged()
	QueueAdded(q *Queue)
	QueuePlaced(q *Queue, p catalog.Placement)
	// These follow, with no lock held.
	QueueRemoved(q *Queue)
	Applied(policiesChanged bool)

	// ReplyBackend returns the way to a direct reply-to queue on another node, or nil if there is no such node.
	ReplyBackend(q *Queue, node uint32) Backend
	// Queue returns the queue of an id, or nil.
	Queue(id uint64) *Queue
	// AwaitDefinitions waits for a while, and reports whether this node's definitions have come as far as another's catalog.Progress.
	AwaitDefinitions(progress uint64) bool
	// CatchUp waits until this node has every change to the definitions that has been decided. It needs a majority.
	CatchUp() error
	// IsCommitting reports whether a transaction's node may still be at work on it.
	IsCommitting(t queue.Transaction) bool
	// RefreshStats asks other nodes about the queues that they serve.
	RefreshStats()
	// Locate says where a queue is.
	Locate(q *Queue) Location
}

// Cluster returns that of which the broker is a member, or nil.
func (b *Broker) Cluster() Cluster {
	if c := b.cluster.Load(); c != nil {
		return *c
	}
	return nil
}

// Clustered reports whether the broker is a member of a cluster. Calls that change definitions, or use a queue, may then block.
func (b *Broker) Clustered() bool { return b.cluster.Load() != nil }

// Env returns what the broker gives its queues.
func (b *Broker) Env() *queue.Env { return &b.env }

// Found makes a lone broker, which may be serving clients, the first member of a cluster.
// It puts what is transient into the catalog too, for that is how other nodes will learn of it.
func (b *Broker) Found(c Cluster) error {
	b.defining.Lock()
	defer b.defining.Unlock()
	c.Attach(b)
	var commands []catalog.Command
	for _, v := range b.vhostsNamed("") {
		v.mu.Lock()
		defer v.mu.Unlock()
		commands = v.appendTransient(commands)
		for _, q := range v.queues {
			c.QueueAdded(q)
		}
		for _, x := range v.exchanges {
			if q := x.hiddenQueue(); q != nil {
				c.QueueAdded(q)
			}
		}
	}
	if err := b.record(commands); err != nil {
		return amqperr.Storage(err)
	}
	b.cluster.Store(&c)
	return nil
}

// appendTransient needs mu.
func (v *VHost) appendTransient(commands []catalog.Command) []catalog.Command {
	for _, x := range v.exchanges {
		if !x.def.Durable {
			commands = append(commands, catalog.Put(x.def))
		}
		for link := range x.outbound {
			if def, durable := link.definition(); !durable {
				commands = append(commands, catalog.Put(def))
			}
		}
	}
	for _, q := range v.queues {
		if !q.def.Durable {
			commands = append(commands, catalog.Put(q.Definition()))
		}
	}
	return commands
}

// ProposePlacement is an Attempt at the placement that plan returns, unless that is nil.
func (q *Queue) ProposePlacement(plan func() (*catalog.Placement, error)) (Proposal, error) {
	return q.vhost.propose(func(c *change) error {
		if !q.listed() && q.vhost.hiddenQueue(q.def.Name) != q {
			return q.Resource().NotFound()
		}
		p, err := plan()
		if p != nil && q.Hidden() { // so that the proposal fails if the exchange is deleted first
			c.put(q.holder().def, true)
		}
		if p != nil {
			c.put(*p, true)
		}
		return err
	})
}

// RefreshStats blocks while it asks other nodes about the queues that they serve, unless it has just done so.
func (b *Broker) RefreshStats() {
	if c := b.Cluster(); c != nil {
		c.RefreshStats()
	}
}

// RandomID makes a queue id of random bits. The nodes of a cluster choose them with no need to agree.
func RandomID(bits uint64) uint64 { return 1<<61 | bits&(1<<61-1) }

// newQueueID keeps the top bit for queues that do not outlast their node.
func (b *Broker) newQueueID(durable bool) uint64 {
	const transient = 1 << 63
	switch {
	case b.Clustered() && durable:
		return RandomID(b.opts.Random())
	case b.Clustered():
		return transient | RandomID(b.opts.Random())
	case durable:
		return b.catalog.NextID()
	}
	return transient | b.transientIDs.Add(1)
}

// Blocker lets a client's calls wait without holding up the goroutine that makes them.
type Blocker interface {
	// Block returns once job has run, perhaps on another goroutine.
	Block(job func())
}

// SetBlocker must come before the client's other calls.
func (c *Client) SetBlocker(b Blocker) { c.blocker = b }

func (c *Client) block(job func()) {
	if c.blocker == nil {
		job()
	} else {
		c.blocker.Block(job)
	}
}
