package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

// In a cluster every node has a Queue for every queue. Where the messages are elsewhere, or are
// replicated, that is a stub: it routes and lists consumers, and the rest goes over a link to
// the node that serves the queue. A replica is a second, hidden Queue behind its node's stub.

const (
	// firstNode holds the queues that were declared before there was a cluster.
	firstNode = 1
	// patience is how long a request waits for a queue to have a leader, or for a node to catch up.
	patience = 3 * time.Second
	// retryPause is the time between tries of what no event announces.
	retryPause = 50 * time.Millisecond
)

// PeerLink carries frames to another node and back, in order.
type PeerLink interface {
	// Send copies the parts into one frame. It never blocks.
	Send(parts ...[]byte)
	// Receive returns a frame that the caller then owns.
	Receive() ([]byte, error)
	Close() error
}

// Cluster is what a broker needs of the cluster that its node belongs to.
type Cluster struct {
	Self        uint32
	Host        *consensus.Host
	Definitions *consensus.Group
	// Dial connects to a node's ServePeer.
	Dial func(node uint32) (PeerLink, error)
	// Reachable reports whether a node is up, with its broker running.
	Reachable func(node uint32) bool
	// Damaged records durably that this node's replicas are not to be trusted, and Repaired clears that. Suspect says that the record exists.
	Damaged  func() error
	Repaired func()
	Suspect  bool
	// Force has each of this node's replicas go on alone.
	Force bool
}

// cluster is a member's state. Its lock comes after all others.
type cluster struct {
	Cluster // set before joined is
	broker  *Broker
	self    uint32
	joined  atomic.Bool
	suspect atomic.Bool

	ctx   context.Context // ends at Leave
	leave context.CancelFunc
	work  sync.WaitGroup

	routes  routes
	figures figures
	// What tend and keep wait for.
	untended, unkept chan struct{}

	mu      sync.Mutex
	left    bool
	members []catalog.Member // never changed, only replaced
	queues  map[uint64]*Queue
	load    map[uint32]int     // queues and replicas, by node
	claims  map[uint64]*Client // owners of exclusive queues that have been proposed
	// progress is that of the definitions which have taken effect, and advanced is closed when it rises.
	progress  uint64
	advanced  chan struct{}
	downlinks map[*downlink]struct{}
	dialers   map[uint32]chan struct{}
	replicas  map[*replica]struct{}
	toKeep    []*replica
}

func (b *Broker) newCluster(self uint32) *cluster {
	c := &cluster{
		broker: b, self: self, untended: make(chan struct{}, 1), unkept: make(chan struct{}, 1),
		members: catalog.All[catalog.Member](b.catalog), progress: b.catalog.Progress(), advanced: make(chan struct{}),
		queues: map[uint64]*Queue{}, load: map[uint32]int{}, claims: map[uint64]*Client{},
		downlinks: map[*downlink]struct{}{}, dialers: map[uint32]chan struct{}{}, replicas: map[*replica]struct{}{},
	}
	c.ctx, c.leave = context.WithCancel(context.Background())
	c.routes.open(c)
	return c
}

// Clustered reports whether the broker is a member of a cluster. Calls that change definitions, or use a queue, may then block.
func (b *Broker) Clustered() bool { return b.cluster.Load() != nil }

// Join starts the broker's work in its cluster. On a lone broker, which may be serving clients, it founds one.
func (b *Broker) Join(with Cluster) error {
	if !b.store.Durable() {
		return errors.New("an ephemeral node cannot be part of a cluster")
	}
	if !b.Clustered() {
		if with.Self != firstNode {
			return fmt.Errorf("a lone broker cannot become node %d", with.Self)
		}
		if err := b.found(); err != nil {
			return err
		}
	}
	c := b.cluster.Load()
	c.Cluster = with
	if with.Suspect {
		c.suspect.Store(true)
	} else if c.suspect.Load() {
		if err := c.Damaged(); err != nil {
			return err
		}
	}
	c.prune()
	c.joined.Store(true)
	near, far := newPipe()
	c.spawn(func() { b.ServePeer(c.self, far) })
	c.spawn(func() { c.runUplink(c.self, near) })
	c.spawn(c.keep)
	c.spawn(c.tend)
	c.dialMembers()
	return nil
}

// found puts what is transient into the catalog too, for that is how other nodes will learn of it.
func (b *Broker) found() error {
	b.defining.Lock()
	defer b.defining.Unlock()
	c := b.newCluster(firstNode)
	var commands []catalog.Command
	for _, v := range b.vhostsNamed("") {
		v.mu.Lock()
		defer v.mu.Unlock()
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
			c.enter(q, c.placementOf(q.def))
			if !q.def.Durable {
				commands = append(commands, catalog.Put(q.definition()))
			}
		}
	}
	if err := b.define(commands...); err != nil {
		return err
	}
	b.cluster.Store(c)
	return nil
}

// Leave ends the broker's work in its cluster, ahead of Close.
func (b *Broker) Leave() {
	c := b.cluster.Load()
	if c == nil {
		return
	}
	c.mu.Lock()
	c.left = true
	c.mu.Unlock()
	b.Interrupt()
	c.leave()
	c.work.Wait()
}

// begin counts a piece of work that Leave waits for, unless that has been called.
func (c *cluster) begin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.left {
		c.work.Add(1)
	}
	return !c.left
}

func (c *cluster) spawn(work func()) {
	if c.begin() {
		go func() {
			defer c.work.Done()
			work()
		}()
	}
}

// pause reports false if the broker has left.
func (c *cluster) pause(d time.Duration, sooner <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-sooner:
	case <-c.ctx.Done():
	}
	return c.ctx.Err() == nil
}

func poke(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

func (c *cluster) reachable(node uint32) bool {
	return node == c.self || c.joined.Load() && c.Reachable(node)
}

func (c *cluster) allMembers() []catalog.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members
}

func (c *cluster) member(node uint32) (catalog.Member, bool) {
	members := c.allMembers()
	if i := slices.IndexFunc(members, func(m catalog.Member) bool { return m.ID == node }); i >= 0 {
		return members[i], true
	}
	return catalog.Member{}, false
}

func (c *cluster) forgotten(node uint32) bool {
	_, known := c.member(node)
	return !known && node != c.self
}

func (c *cluster) queue(id uint64) *Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queues[id]
}

// awaitProgress reports whether the definitions have come as far as another node's.
func (c *cluster) awaitProgress(progress uint64) bool {
	for deadline := time.Now().Add(patience); ; {
		c.mu.Lock()
		reached, advanced := c.progress >= progress, c.advanced
		c.mu.Unlock()
		if reached || time.Until(deadline) <= 0 || !c.pause(time.Until(deadline), advanced) {
			return reached
		}
	}
}
