package placement

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/quorum"
	"github.com/leveretmq/leveret/internal/remote"
)

// replica is one that this node holds, and its quorum.Supervisor.
type replica struct {
	*quorum.Replica
	node     *Node
	queue    *placed
	instance uint32
	created  time.Time

	retired, damaged atomic.Bool
	// force asks for it to be started as its group's only voter, and filling says that it is taking over the queue's earlier messages.
	force, filling atomic.Bool
	missing        missing // reconcile's
}

func (r *replica) id() consensus.ReplicaID { return consensus.Replica(r.node.self, r.instance) }

func (n *Node) addReplica(q *placed, instance uint32) {
	r := &replica{node: n, queue: q, instance: instance, created: time.Now()}
	r.Replica = quorum.NewReplica(n.broker.Env(), q.Queue, instance, r)
	q.replica.Store(r)
	q.SetHosted(r.Replica)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.replicas[r] = struct{}{}
}

func (n *Node) retireReplica(q *placed) {
	if r := q.replica.Swap(nil); r != nil {
		q.SetHosted(nil)
		r.retired.Store(true)
		n.review(r)
	}
}

func (n *Node) allReplicas() []*replica {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.replicas))
}

func (r *replica) Leading(term uint64, consuming []queue.Origin) {
	r.node.peers.AnnounceLeader(r.queue.ID(), r.Replica, r.queue.placement.Load().founding(), term, consuming)
	r.node.unreconciled.Notify()
}

func (r *replica) Node() uint32 { return r.node.self }

func (r *replica) TimeOf(node uint32) (int64, uint32, bool) { return r.node.options.TimeOf(node) }

func (r *replica) Aligned() { r.node.unreconciled.Notify() }

// prune comes before any replica starts. It forgets the groups that have left this node, and decides how the others start.
func (n *Node) prune() {
	groups := map[uint64]bool{0: true}
	for _, r := range n.allReplicas() {
		groups[r.queue.ID()] = true
		r.force.Store(n.options.Force)
	}
	if n.suspect.Load() && !n.options.Force {
		n.Distrust()
	}
	n.options.Host.Prune(func(group uint64) bool { return groups[group] })
}

// review asks supervise to look at a replica.
func (n *Node) review(r *replica) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.toSupervise = append(n.toSupervise, r)
	n.unsupervised.Notify()
}

// supervise starts and stops this node's replicas, as their placements say.
func (n *Node) supervise() {
	n.tasks.Go(n.scrub)
	n.tasks.Go(n.probeDisk)
	for wait := time.Duration(0); n.tasks.Sleep(wait, n.unsupervised); {
		if !n.judgeReplicas() {
			wait = remote.RetryPause
			continue
		}
		n.mu.Lock()
		todo := n.toSupervise
		n.toSupervise = nil
		n.mu.Unlock()
		wait = time.Hour
		if err := n.superviseAll(todo); err != nil {
			n.log.Error("cannot start or stop replicas; will try again", "error", err)
			wait = time.Second
			n.mu.Lock()
			n.toSupervise = append(todo, n.toSupervise...)
			n.mu.Unlock()
		}
	}
	for _, r := range n.allReplicas() {
		r.Stop((*consensus.Group).Stop)
	}
}

func (n *Node) superviseAll(todo []*replica) error {
	// A replica that a crash took out of the catalog, or put back, would start again with its votes forgotten.
	if err := n.broker.SyncDefinitions(); err != nil {
		return err
	}
	if !n.suspect.Load() && slices.ContainsFunc(todo, func(r *replica) bool { return r.damaged.Load() && !r.retired.Load() }) {
		if err := n.options.Damaged(); err != nil {
			return err
		}
		n.suspect.Store(true)
	}
	for _, r := range todo {
		r.supervise()
	}
	if n.suspect.Load() && !n.unjudged.Load() && !slices.ContainsFunc(n.allReplicas(), func(r *replica) bool { return r.damaged.Load() }) {
		n.suspect.Store(false)
		n.options.Repaired()
		n.log.Info("the replicas that were not to be trusted have been replaced")
	}
	return nil
}

func (r *replica) supervise() {
	n := r.node
	switch {
	case r.filling.Load():
	case r.retired.Load():
		r.Stop((*consensus.Group).Drop)
		r.Destroy()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.replicas, r)
	case r.needsFill():
		r.filling.Store(true)
		n.tasks.Go(r.fill)
	default:
		r.start()
	}
}

func (r *replica) start() {
	p, force := r.queue.placement.Load(), r.force.Swap(false)
	if force {
		r.Stop((*consensus.Group).Stop)
		r.damaged.Store(false) // there is no better copy
	}
	if r.Group() == nil {
		options := consensus.GroupOptions{ID: r.queue.ID(), Self: r.id(), Filled: p.Converted, Force: force, Damaged: r.damaged.Load()}
		for _, founder := range p.Founders {
			options.Founders = append(options.Founders, replicaID(founder))
		}
		r.Start(r.node.options.Host, options)
	}
	if r.damaged.Load() {
		r.Group().SetDamaged()
		r.node.unreconciled.Notify()
	}
	wanted := consensus.Members{Version: p.version}
	for _, other := range p.staying() {
		wanted.Voters = append(wanted.Voters, replicaID(other))
	}
	r.makeWay(wanted.Voters)
	r.Group().Want(wanted)
}

// makeWay has a leader that is to lose its replica hand over at once. The group would
// see to that by itself, but would not wait for the dead letters that are under way.
func (r *replica) makeWay(staying []consensus.ReplicaID) {
	if slices.Contains(staying, r.id()) {
		return
	}
	n, status := r.node, r.Group().Status()
	status.Members.Voters = slices.DeleteFunc(status.Members.Voters, func(id consensus.ReplicaID) bool { return !slices.Contains(staying, id) })
	if to := n.successor(status, nil); to != 0 {
		n.drain(r.queue)
		r.Group().Transfer(to)
	}
}

func (n *Node) replicaOf(id uint64) *replica {
	if q := n.queue(id); q != nil {
		return q.replica.Load()
	}
	return nil
}

// TransferLeadership implements remote.Cluster.
func (n *Node) TransferLeadership(id uint64, to uint32) error {
	r := n.replicaOf(id)
	if r == nil {
		return queue.ErrNotServing
	}
	g := r.Group()
	if g == nil {
		return queue.ErrNotServing
	}
	n.drain(r.queue)
	g.Transfer(consensus.Replica(to, r.queue.placement.Load().instanceOn(to)))
	return nil
}
