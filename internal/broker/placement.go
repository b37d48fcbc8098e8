package broker

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
)

// defaultReplicas is RabbitMQ's, for a quorum queue.
const defaultReplicas = 3

// placement says which nodes hold a queue. It is never changed, only replaced.
type placement struct {
	catalog.Placement
	// version is the progress of the definitions when this node learned of it.
	version uint64
}

// clusterID makes a queue id of random bits. Nodes choose them with no need to agree.
func clusterID(bits uint64) uint64 { return 1<<61 | bits&(1<<61-1) }

// newQueueID keeps the top bit for queues that do not outlast their node.
func (v *VHost) newQueueID(durable bool) uint64 {
	switch b := v.broker; {
	case b.Clustered():
		return bit(!durable, 1<<63) | clusterID(rand.Uint64())
	case durable:
		return b.catalog.NextID()
	default:
		return 1<<63 | b.transientIDs.Add(1)
	}
}

func (p *placement) nodes() (nodes []uint32) {
	if len(p.Replicas) == 0 {
		return []uint32{p.Home}
	}
	for _, r := range p.Replicas {
		nodes = append(nodes, r.Node)
	}
	return nodes
}

// instanceOn returns that of a node's latest replica, or zero.
func (p *placement) instanceOn(node uint32) (instance uint32) {
	for _, r := range p.Replicas {
		if r.Node == node {
			instance = max(instance, r.Instance)
		}
	}
	return instance
}

func (p *placement) add(node uint32) {
	p.LastInstance++
	p.Replicas = append(p.Replicas, catalog.Replica{Node: node, Instance: p.LastInstance, Joining: true})
}

func (c *cluster) placementOf(def catalog.Queue) catalog.Placement {
	key := catalog.Placement{VHost: def.VHost, Name: def.Name, Home: firstNode}
	if p, placed := catalog.Get(c.broker.catalog, key); placed {
		return p
	}
	return key
}

// enter needs VHost.mu. It makes a queue known by its id, and a stub if it is placed elsewhere.
func (c *cluster) enter(q *Queue, p catalog.Placement) {
	c.place(q, p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues[q.def.ID] = q
}

// place needs VHost.mu.
func (c *cluster) place(q *Queue, def catalog.Placement) {
	p := &placement{def, c.broker.catalog.Progress()}
	c.weigh(q.placement.Swap(p), -1)
	c.weigh(p, 1)
	if (len(p.Replicas) > 0 || p.Home != c.self) && !q.away.Load() {
		q.Lock()
		q.away.Store(true)
		q.depose()
		q.Unlock()
	}
	r, instance := q.behind.Load(), p.instanceOn(c.self)
	if r != nil && r.instance != instance {
		c.retire(q)
		r = nil
	}
	if r == nil && instance != 0 {
		r = c.newReplica(q, instance)
		q.behind.Store(r)
	}
	if r != nil {
		c.entrust(r)
		poke(c.untended)
	}
}

func (c *cluster) weigh(p *placement, sign int) {
	if p == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range p.nodes() {
		c.load[node] += sign
	}
}

func (c *cluster) retire(stub *Queue) {
	if r := stub.behind.Swap(nil); r != nil {
		r.retired.Store(true)
		c.entrust(r)
	}
}

// exit follows the deletion of a queue that the vhost listed.
func (c *cluster) exit(q *Queue) {
	c.mu.Lock()
	delete(c.queues, q.def.ID)
	c.mu.Unlock()
	c.weigh(q.placement.Load(), -1)
	c.retire(q)
	c.routes.forget(q)
}

// welcome needs VHost.mu. It gives a queue that the cluster has just created to its owner, if it has one here.
func (c *cluster) welcome(q *Queue) {
	c.mu.Lock()
	owner := c.claims[q.def.ID]
	c.mu.Unlock()
	if owner != nil {
		owner.own(q)
	} else if q.def.Exclusive { // whoever declared it has given up
		q.vhost.discardQueue(q, nil)
	}
	q.touch()
}

// claim says who owns an exclusive queue that is about to be proposed or, with nil, that nobody waits for it.
func (c *cluster) claim(queue uint64, owner *Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims[queue] = owner
	if owner == nil {
		delete(c.claims, queue)
	}
}

// wish is how many replicas a queue should have, and which nodes may have them.
type wish struct {
	count int
	names []any // nil for any node
}

func wishOf(def catalog.Queue, quorum bool, policy *Applied) wish {
	definition := policy.public().Definition
	switch mode, params := definition["ha-mode"], definition["ha-params"]; {
	case !def.Durable || def.Exclusive:
	case quorum:
		initial, _ := def.Arguments.Get("x-quorum-initial-group-size")
		declared, _ := initial.Int()
		target, _ := jsonInt(definition["target-group-size"])
		return wish{count: int(min(cmp.Or(target, declared, defaultReplicas), math.MaxInt32))}
	case mode == "all":
		return wish{count: math.MaxInt32}
	case mode == "exactly":
		count, _ := jsonInt(params)
		return wish{count: int(min(max(count, 1), math.MaxInt32))}
	case mode == "nodes":
		if names, _ := params.([]any); len(names) > 0 {
			return wish{len(names), names}
		}
	}
	return wish{count: 1}
}

func (w wish) allows(m catalog.Member) bool {
	return !m.Gateway && !m.Leaving && (w.names == nil || slices.Contains(w.names, any(m.Name)))
}

// candidates returns the nodes in reach that could take a queue, least loaded first.
func (c *cluster) candidates(w wish) (nodes []uint32) {
	for _, m := range c.allMembers() {
		if w.allows(m) && c.reachable(m.ID) {
			nodes = append(nodes, m.ID)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortStableFunc(nodes, func(a, b uint32) int { return cmp.Compare(c.load[a], c.load[b]) })
	return nodes
}

// defineQueue returns the commands that create a queue.
func (v *VHost) defineQueue(def catalog.Queue, r *rules, s *settings) []catalog.Command {
	c := v.broker.cluster.Load()
	if c != nil {
		return []catalog.Command{catalog.Put(def), catalog.Put(c.choose(def, r.quorum, s))}
	}
	if def.Durable {
		return []catalog.Command{catalog.Put(def)}
	}
	return nil
}

// choose places a new queue: on this node first, unless it asks to be balanced or this node takes no queues.
func (c *cluster) choose(def catalog.Queue, quorum bool, s *settings) catalog.Placement {
	p := placement{Placement: catalog.Placement{VHost: def.VHost, Name: def.Name, Home: c.self}}
	policy := s.choose(func(p *policy) bool { return p.coversQueue(def.Name, quorum) })
	w := wishOf(def, quorum, policy)
	nodes := c.candidates(w)
	if def.Exclusive || len(nodes) == 0 {
		return p.Placement
	}
	if !balanced(def, policy) {
		first := c.self
		if !slices.Contains(nodes, first) { // always the same, so that a client's queues share a node
			first = slices.Sorted(slices.Values(nodes))[int(c.self)%len(nodes)]
		}
		nodes = slices.Insert(slices.DeleteFunc(nodes, func(node uint32) bool { return node == first }), 0, first)
	}
	p.Home, nodes = nodes[0], nodes[:min(len(nodes), w.count)]
	if len(nodes) > 1 {
		for _, node := range nodes {
			p.add(node)
			p.Replicas[len(p.Replicas)-1].Joining = false
		}
		p.Founders = p.Replicas
	}
	return p.Placement
}

func balanced(def catalog.Queue, policy *Applied) bool {
	for _, key := range [...]string{"queue-leader-locator", "queue-master-locator"} {
		argument, _ := def.Arguments.Get("x-" + key)
		set, _ := policy.public().Definition[key].(string)
		if locator := cmp.Or(string(argument.Data), set); locator != "" {
			return locator != "client-local"
		}
	}
	return false
}

// replace is an attempt at changing a queue's placement. edit gets a copy of the present one.
func (q *Queue) replace(edit func(p *placement) error) error {
	v := q.vhost
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.queues[q.def.Name] != q {
		return q.name().NotFound()
	}
	p, changed, err := q.placement.Load().edited(edit)
	if err != nil || !changed {
		return err
	}
	return v.broker.define(catalog.Put(p.Placement))
}

func (p *placement) edited(edit func(p *placement) error) (next placement, changed bool, err error) {
	next = *p
	next.Replicas = slices.Clone(p.Replicas)
	err = edit(&next)
	return next, next.Size != p.Size || !slices.Equal(next.Replicas, p.Replicas), err
}

// convert makes a queue that lives on one node replicated, with that node as its only replica so far.
func (p *placement) convert() {
	if len(p.Replicas) == 0 {
		p.LastInstance++
		p.Replicas, p.Converted = []catalog.Replica{{Node: p.Home, Instance: p.LastInstance}}, true
		p.Founders = slices.Clone(p.Replicas)
	}
}
