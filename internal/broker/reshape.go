package broker

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

// The methods here are an operator's. They block.

var errLone = amqperr.Preconditionf("this node is not part of a cluster")

// QueuesOn lists, as vhost/name, the queues that only a node holds, and those of which it holds one replica among several.
func (b *Broker) QueuesOn(node uint32) (sole, replicas []string) {
	for _, q := range b.Queues("") {
		name, p := q.def.VHost+"/"+q.def.Name, q.placement.Load()
		if p == nil || slices.Equal(slices.Compact(p.nodes()), []uint32{node}) {
			sole = append(sole, name)
		} else if p.instanceOn(node) != 0 {
			replicas = append(replicas, name)
		}
	}
	return sole, replicas
}

func (b *Broker) editReplicas(vhost, queue string, edit func(c *cluster, q *Queue, p *placement) error) error {
	c := b.cluster.Load()
	if c == nil {
		return errLone
	}
	return b.agree(func() error {
		q := b.Queue(vhost, queue)
		if q == nil {
			return amqperr.Queue(vhost, queue).NotFound()
		}
		return q.replace(func(p *placement) error {
			if !q.quorum && len(p.Replicas) == 0 {
				return amqperr.Preconditionf("%s is not replicated: it is no quorum queue, and has no ha-mode policy", q)
			}
			p.convert()
			err := edit(c, q, p)
			p.Size = len(p.staying())
			return err
		})
	})
}

func (p *placement) staying() []catalog.Replica {
	return slices.DeleteFunc(slices.Clone(p.Replicas), func(r catalog.Replica) bool { return r.Leaving })
}

// AddReplica gives a queue a replica on a node. From then on the queue keeps that many, whatever its policy says.
func (b *Broker) AddReplica(vhost, queue string, node uint32) error {
	return b.editReplicas(vhost, queue, func(c *cluster, q *Queue, p *placement) error {
		switch {
		case p.instanceOn(node) != 0 && !slices.ContainsFunc(p.staying(), func(r catalog.Replica) bool { return r.Node == node }):
			return &amqperr.Error{Code: frame.ResourceError, Text: "the node's last replica of the queue is still being removed", Cause: errAgain}
		case p.instanceOn(node) != 0:
			return amqperr.Preconditionf("%s has a replica on %s already", q, c.nodeName(node))
		case !slices.Contains(c.candidates(wish{}), node):
			return amqperr.Preconditionf("%s is not running, or takes no queues", c.nodeName(node))
		}
		p.add(node)
		return nil
	})
}

// RemoveReplica undoes AddReplica.
func (b *Broker) RemoveReplica(vhost, queue string, node uint32) error {
	return b.editReplicas(vhost, queue, func(c *cluster, q *Queue, p *placement) error {
		if !p.dismiss(node) {
			return amqperr.Errorf(frame.NotFound, "%s has no replica on %s", q, c.nodeName(node))
		}
		if len(p.staying()) == 0 {
			return amqperr.Preconditionf("cannot remove the last replica of %s", q)
		}
		return nil
	})
}

func (p *placement) dismiss(node uint32) (found bool) {
	for i := range p.Replicas {
		if r := &p.Replicas[i]; r.Node == node && !r.Leaving {
			r.Leaving, found = true, true
		}
	}
	return found
}

// Rebalance moves replicas, and then leaders, from nodes that have many to nodes that have few. It returns how many moves it began.
func (b *Broker) Rebalance() (moved int, err error) {
	c := b.cluster.Load()
	if c == nil {
		return 0, nil
	}
	queues := slices.DeleteFunc(slices.Clone(b.Queues("")), func(q *Queue) bool { return len(q.placement.Load().Replicas) == 0 })
	replicas, leaders := map[uint32]int{}, map[uint32]int{}
	for _, q := range queues {
		for _, r := range q.placement.Load().staying() {
			replicas[r.Node]++
		}
		if link := c.routes.find(q); link != nil {
			leaders[link.node]++
		}
	}
	for _, q := range queues {
		shifted, err := c.shiftReplica(q, replicas)
		if !shifted && err == nil {
			shifted, err = c.shiftLeader(q, leaders)
		}
		if err != nil {
			return moved, err
		}
		moved += int(bit(shifted, 1))
	}
	return moved, nil
}

// evener picks the move that evens out counts most, and counts it as made. It reports false if none helps.
func evener(counts map[uint32]int, sources, targets []uint32) (from, to uint32, ok bool) {
	if len(sources) == 0 || len(targets) == 0 {
		return 0, 0, false
	}
	byCount := func(a, b uint32) int { return counts[a] - counts[b] }
	from, to = slices.MaxFunc(sources, byCount), slices.MinFunc(targets, byCount)
	ok = byCount(from, to) > 1
	if ok {
		counts[from]--
		counts[to]++
	}
	return from, to, ok
}

func (c *cluster) shiftReplica(q *Queue, counts map[uint32]int) (bool, error) {
	p := q.placement.Load()
	from, to, ok := evener(counts, p.nodes(), slices.DeleteFunc(c.candidates(q.wish(p)), func(node uint32) bool { return p.instanceOn(node) != 0 }))
	if !ok {
		return false, nil
	}
	return c.submit(func() error {
		return q.replace(func(p *placement) error {
			if p.instanceOn(to) == 0 && p.dismiss(from) {
				p.add(to)
			}
			return nil
		})
	})
}

func (c *cluster) shiftLeader(q *Queue, counts map[uint32]int) (bool, error) {
	link := c.routes.find(q)
	if link == nil {
		return false, nil
	}
	var fit []uint32
	for _, r := range q.placement.Load().staying() {
		if !r.Joining && c.reachable(r.Node) {
			fit = append(fit, r.Node)
		}
	}
	_, to, ok := evener(counts, []uint32{link.node}, fit)
	if !ok {
		return false, nil
	}
	_, err := q.ask(&request{Op: opHandOver, Node: to})
	for deadline := time.Now().Add(patience); err == nil && time.Until(deadline) > 0 && c.pause(time.Millisecond, nil); {
		link = c.routes.find(q)
		if link != nil && link.node == to {
			break
		}
	}
	return true, err
}

func (r *replica) handOverTo(node uint32) error {
	if r == nil {
		return errMoved
	}
	g := r.group.Load()
	if g == nil {
		return errMoved
	}
	g.Transfer(consensus.Replica(node, r.stub.placement.Load().instanceOn(node)))
	return nil
}
