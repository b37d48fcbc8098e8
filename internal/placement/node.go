// Package placement makes a broker a member of its cluster. It has changes to the definitions decided, chooses
// the nodes of each queue, and gives each queue its backend here: the local one, a remote.Proxy, and perhaps a quorum.Replica.
//
// Invariants:
//   - A queue that is replicated is reached through its Proxy on every node, the leader's included.
//   - A placement is changed only by the queue's leader or home node, or by an operator.
//   - A replica starts or stops only once the definition that asks for it is durable.
package placement

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/remote"
	"github.com/leveretmq/leveret/internal/tasks"
)

// firstNode holds the queues that were declared before there was a cluster.
const firstNode = 1

// Options are what a Node needs of the cluster that it joins.
type Options struct {
	Self        uint32
	Host        *consensus.Host
	Definitions *consensus.Group
	// Dial connects to a node's Serve.
	Dial func(node uint32) (remote.Link, error)
	// Reachable reports whether a node is up, with its broker running.
	Reachable func(node uint32) bool
	// Ended reports whether a node is known to have no clients: its broker is stopped, or its process is gone. A silent one may have some.
	Ended func(node uint32) bool
	// TimeOf returns the time and the run of another node's broker, if those are known.
	TimeOf func(node uint32) (now int64, run uint32, known bool)
	// Damaged records durably that this node's replicas are not to be trusted, and Repaired clears that. Suspect says that the record exists.
	Damaged  func() error
	Repaired func()
	Suspect  bool
	// Force has each of this node's replicas go on alone.
	Force bool
}

// Node is a broker's broker.Cluster. Its lock comes after all others.
type Node struct {
	self    uint32
	broker  *broker.Broker
	log     *slog.Logger
	tasks   *tasks.Group
	peers   *remote.Peers
	options Options // set before joined is
	joined  atomic.Bool
	awake   awake
	// suspect says that Options.Damaged has been recorded, and unjudged that it has yet to be passed on to every replica.
	suspect, unjudged atomic.Bool

	// What reconcile and supervise wait for.
	unreconciled, unsupervised tasks.Signal

	refreshing sync.Mutex // one RefreshStats at a time
	refreshed  time.Time

	mu          sync.Mutex
	members     []catalog.Member // never changed, only replaced
	queues      map[uint64]*placed
	load        map[uint32]int // queues and replicas, by node
	replicas    map[*replica]struct{}
	toSupervise []*replica
	// progress is that of the definitions which have taken effect, and advanced is closed when it rises.
	progress uint64
	advanced chan struct{}
}

func newNode(self uint32) *Node {
	return &Node{
		self: self, tasks: tasks.NewGroup(), unreconciled: tasks.NewSignal(), unsupervised: tasks.NewSignal(), advanced: make(chan struct{}),
		queues: map[uint64]*placed{}, load: map[uint32]int{}, replicas: map[*replica]struct{}{},
	}
}

// Open is broker.Open for the member with an id, or with zero for a lone node. A member's broker waits for Join.
func Open(opts broker.Options, self uint32) (*broker.Broker, error) {
	if self != 0 {
		n := newNode(self)
		opts.Cluster, opts.Store.Damaged = n, n.noticeDamage
	}
	return broker.Open(opts)
}

// Of returns a broker's Node, or nil if it is alone.
func Of(b *broker.Broker) *Node {
	n, _ := b.Cluster().(*Node)
	return n
}

// Join starts a broker's work in its cluster. A lone broker, which may be serving clients, founds one.
func Join(b *broker.Broker, options Options) error {
	if !b.Env().Store.Durable() {
		return errors.New("an ephemeral node cannot be part of a cluster")
	}
	if !b.Clustered() {
		if options.Self != firstNode {
			return fmt.Errorf("a lone broker cannot become node %d", options.Self)
		}
		if err := b.Found(newNode(firstNode)); err != nil {
			return err
		}
	}
	n := Of(b)
	n.options = options
	if options.Suspect {
		n.suspect.Store(true)
	} else if n.suspect.Load() {
		if err := options.Damaged(); err != nil {
			return err
		}
	}
	n.prune()
	n.joined.Store(true)
	n.peers.Connect(n.self)
	n.tasks.Go(n.peers.Recover)
	n.tasks.Go(n.supervise)
	n.tasks.Go(n.watchForPauses)
	n.tasks.Go(n.reconcile)
	n.connectMembers()
	return nil
}

// Attach implements broker.Cluster.
func (n *Node) Attach(b *broker.Broker) {
	n.broker, n.log = b, b.Env().Log
	n.peers = remote.NewPeers(b, n, n.tasks)
	n.members, n.progress = catalog.All[catalog.Member](b.Catalog()), b.Catalog().Progress()
}

// Leave implements broker.Cluster.
func (n *Node) Leave() {
	n.awaitAnswers()
	n.retireLateLeaders()
	n.tasks.Stop()
}

// Serve serves another node's link until that ends.
func (n *Node) Serve(from uint32, link remote.Link) {
	if n.joined.Load() {
		n.peers.Serve(from, link)
	} else {
		_ = link.Close() // the other node will dial again
	}
}

// IsCommitting implements broker.Cluster.
func (n *Node) IsCommitting(t queue.Transaction) bool {
	return !n.joined.Load() || n.peers.IsCommitting(t)
}

// PeerChanged says that what Options.Reachable reports of a node may have changed. On nil it does nothing.
func (n *Node) PeerChanged(node uint32) {
	if n != nil {
		n.peers.NodeChanged(node)
		n.unreconciled.Notify()
	}
}
