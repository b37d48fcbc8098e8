package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/store"
)

// entrust asks the keeper to look at a replica.
func (c *cluster) entrust(r *replica) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.toKeep = append(c.toKeep, r)
	poke(c.unkept)
}

func (c *cluster) allReplicas() []*replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.replicas))
}

// noticeDamage distrusts every replica if recovery finds damage, which may have been in any of them.
func (c *cluster) noticeDamage(store.Damage) {
	if !c.joined.Load() {
		c.suspect.Store(true)
	}
}

// prune comes before any replica starts. It forgets the groups that have left this node, and decides how the others start.
func (c *cluster) prune() {
	groups := map[uint64]bool{0: true}
	for _, r := range c.allReplicas() {
		groups[r.queue.def.ID] = true
		if c.Force || c.suspect.Load() && !r.hasPeers() {
			r.force.Store(true)
		} else if c.suspect.Load() {
			r.damaged.Store(true)
		}
	}
	c.Host.Prune(func(group uint64) bool { return groups[group] })
}

// keep is the keeper: it starts and stops this node's replicas, as their placements say.
func (c *cluster) keep() {
	b := c.broker
	for wait := time.Duration(0); c.pause(wait, c.unkept); {
		c.mu.Lock()
		todo := c.toKeep
		c.toKeep = nil
		c.mu.Unlock()
		// A replica that a crash took out of the catalog, or put back, would start again with its votes forgotten.
		err := b.SyncDefinitions()
		if err == nil && !c.suspect.Load() && slices.ContainsFunc(todo, func(r *replica) bool { return r.damaged.Load() && !r.retired.Load() }) {
			err = c.Damaged()
			c.suspect.Store(err == nil)
		}
		wait = time.Hour
		if err != nil {
			b.log.Error("cannot start or stop replicas; will try again", "error", err)
			c.mu.Lock()
			c.toKeep, wait = append(todo, c.toKeep...), time.Second
			c.mu.Unlock()
			continue
		}
		for _, r := range todo {
			r.reconcile()
		}
		if c.suspect.Load() && !slices.ContainsFunc(c.allReplicas(), func(r *replica) bool { return r.damaged.Load() }) {
			c.suspect.Store(false)
			c.Repaired()
			b.log.Info("the replicas that were not to be trusted have been replaced")
		}
	}
	for _, r := range c.allReplicas() {
		r.stop((*consensus.Group).Stop)
	}
}

func (r *replica) reconcile() {
	c := r.cluster
	switch {
	case r.filling.Load():
	case r.retired.Load():
		r.stop((*consensus.Group).Drop)
		r.queue.destroy()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.replicas, r)
	case r.damaged.Load():
		c.broker.log.Warn("this node's replica is not to be trusted, and will be replaced once the others are in reach", "queue", r.queue.String())
		r.stop((*consensus.Group).Stop)
		poke(c.untended)
	case r.stub.holdsMessages():
		r.filling.Store(true)
		c.spawn(r.fill)
	default:
		r.start()
	}
}

func (r *replica) stop(how func(*consensus.Group)) {
	if g := r.group.Swap(nil); g != nil {
		how(g)
		r.Lead(0)
	}
}

func (r *replica) start() {
	p, force := r.stub.placement.Load(), r.force.Swap(false)
	if force {
		r.stop((*consensus.Group).Stop)
	}
	if r.group.Load() == nil {
		options := consensus.GroupOptions{ID: r.queue.def.ID, Self: r.id(), Filled: p.Converted, Force: force, Machine: r}
		for _, founder := range p.Founders {
			options.Founders = append(options.Founders, replicaID(founder))
		}
		r.group.Store(r.cluster.Host.Start(options))
		r.queue.Lock()
		r.propose()
		r.queue.Unlock()
	}
	wanted := consensus.Members{Version: p.version}
	for _, other := range p.Replicas {
		if !other.Leaving {
			wanted.Voters = append(wanted.Voters, replicaID(other))
		}
	}
	r.group.Load().Want(wanted)
}
