// Package remote lets a node's clients use the queues that other nodes serve. It knows nothing of Raft.
//
// On the client's node a Proxy is the queue's broker.Backend, and talks through a client. On the serving node a server
// does what is asked, with a broker.ProxySession for each of the client's sessions. docs/cluster-protocol.md has the frames.
//
// Invariants:
//   - Messages for one queue keep their order, also while they wait for it to have a leader.
//   - A delivery stays unacknowledged where it is served until its outcome has come, so losing a link loses no message.
//   - A message for a replicated queue is kept until a leader has answered, and is stored once however often it is sent.
//   - A node knows what its clients hold of a replicated queue, and a new leader delivers nothing until it has heard that or given the node up.
package remote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/tasks"
	"github.com/leveretmq/leveret/internal/wire"
)

const (
	// Patience is how long a request waits for a queue to have a leader, or for a node to catch up.
	Patience = 3 * time.Second
	// Lease is how long a node may count as down before its links end, and what its clients hold is taken back.
	Lease = 10 * time.Second
	// RetryPause is the time between tries of what no event announces.
	RetryPause = 50 * time.Millisecond
)

// Link carries frames to another node and back, in order.
type Link interface {
	// Send copies the parts into one frame. It never blocks.
	Send(parts ...[]byte)
	// Receive returns a frame that the caller then owns, and may give to buffers.Put.
	Receive() ([]byte, error)
	Close() error
}

// Cluster is what Peers need to know of their node's cluster.
type Cluster interface {
	Self() uint32
	NodeName(node uint32) string
	// Reachable reports whether a node is up, with its broker running, and Forgotten whether it is no member.
	Reachable(node uint32) bool
	Forgotten(node uint32) bool
	// Ended reports whether a node surely has no clients, which is not so of one that is only silent.
	Ended(node uint32) bool
	// Dial connects to a node's Serve.
	Dial(node uint32) (Link, error)

	// AwaitDefinitions blocks for a while, and reports whether this node's definitions have come as far as another's catalog.Progress.
	AwaitDefinitions(progress uint64) bool
	// Queue returns the queue of an id, or nil.
	Queue(id uint64) *broker.Queue
	// AwaitFirstLeader blocks briefly if a queue that this node has served is just becoming replicated.
	AwaitFirstLeader(id uint64)
	TransferLeadership(id uint64, to uint32) error
	// Reports describes the queues that this node serves.
	Reports() []Report
}

// Peers is a node's links to the brokers of its cluster, its own included.
type Peers struct {
	broker  *broker.Broker
	cluster Cluster
	tasks   *tasks.Group
	routes  routes

	discarded discarded
	unsent    unsent
	// lastID numbers transactions and ranks.
	lastID          atomic.Uint64
	recoveryChanged tasks.Signal
	// unanswered counts the publish frames that have been taken, and have no answer yet. None is taken once closing is set.
	unanswered atomic.Int64
	closing    atomic.Bool

	mu      sync.Mutex
	dialers map[uint32]tasks.Signal
	servers map[*server]struct{}
	absent  map[uint32]absence
	// leading has the queues that this node leads, and recovering those of them that do not serve yet.
	leading    map[uint64]leader
	recovering map[uint64]*recovery
}

// NewPeers returns Peers with no link. Their work ends with the group.
func NewPeers(b *broker.Broker, cluster Cluster, group *tasks.Group) *Peers {
	p := &Peers{
		broker: b, cluster: cluster, tasks: group, recoveryChanged: tasks.NewSignal(),
		dialers: map[uint32]tasks.Signal{}, servers: map[*server]struct{}{}, absent: map[uint32]absence{},
		leading: map[uint64]leader{}, recovering: map[uint64]*recovery{},
	}
	p.routes.open(p)
	return p
}

// Connect keeps a link to a node for as long as that is a member. It may be called again.
//
// A node reaches the replicas that it leads over a link to itself. So they have one kind of client, which can follow a leader elsewhere.
func (p *Peers) Connect(node uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dialers[node] != nil {
		return
	}
	changed := tasks.NewSignal()
	p.dialers[node] = changed
	if node != p.cluster.Self() {
		p.tasks.Go(func() { p.dial(node, changed) })
		return
	}
	near, far := newPipe()
	p.tasks.Go(func() { p.Serve(node, far) })
	p.tasks.Go(func() { p.runClient(node, near) })
}

func (p *Peers) dial(node uint32, changed tasks.Signal) {
	for wait := time.Duration(0); p.tasks.Sleep(wait, changed) && !p.cluster.Forgotten(node); {
		if !p.cluster.Reachable(node) {
			wait = time.Second
			continue
		}
		wait = RetryPause
		if link, err := p.cluster.Dial(node); err == nil {
			p.runClient(node, link)
		}
	}
}

// NodeChanged says that what Reachable or Ended reports of a node may have changed.
func (p *Peers) NodeChanged(node uint32) {
	p.routes.nodeChanged(node)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observe(node)
	p.dialers[node].Notify()
	p.recoveryChanged.Notify()
}

// SpreadDefinitions blocks until every node in reach has all the definitions that this one has.
func (p *Peers) SpreadDefinitions() {
	p.poll(func(c path) {
		if c.node != p.cluster.Self() {
			_ = c.ask(request{op: opCatchUp}, nil, nil) // a node that fails catches up later
		}
	})
}

// FetchReports blocks while it asks every node in reach for its Reports. Several goroutines may call got at once, also after it has returned.
func (p *Peers) FetchReports(got func(*Report)) {
	p.poll(func(c path) {
		var result reportsResult
		_ = c.ask(request{op: opReports}, nil, &result) // a node that fails has nothing to report
		for i := range result.reports {
			got(&result.reports[i])
		}
	})
}

// receiveAll gives each frame to handle, which owns it from then on, until either fails or the node stops. It closes the link.
func (p *Peers) receiveAll(node uint32, link Link, handle func(frame []byte) error) {
	hangUp := func() { _ = link.Close() } // nothing is left to do about an error
	defer hangUp()
	defer context.AfterFunc(p.tasks.Context(), hangUp)()
	for {
		data, err := link.Receive()
		if err != nil {
			return
		}
		err = wire.ErrMalformed
		if len(data) > 0 {
			err = handle(data)
		}
		if err != nil {
			p.broker.Env().Log.Error("closing the link to a node", "node", p.cluster.NodeName(node), "error", err)
			return
		}
	}
}
