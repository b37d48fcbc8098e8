package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

const (
	// defaultReplicas is RabbitMQ's, for a quorum queue.
	defaultReplicas = 3
	// transactionLogReplicas lets transactions go on without any two nodes of five, as the definitions do.
	transactionLogReplicas = 5
)

// demand is how many replicas a queue should have, and which nodes may have them.
type demand struct {
	count int
	names []any // nil for any node
}

func demandOf(def catalog.Queue, kind policy.QueueType, applied *policy.Applied) demand {
	switch mode := applied.Text("ha-mode"); {
	case def.Name == broker.TransactionLog:
		return demand{count: transactionLogReplicas}
	case broker.IsHiddenQueue(def.Name):
		return demand{count: defaultReplicas}
	case !def.Durable || def.Exclusive:
	case kind == policy.Quorum:
		initial, _ := def.Arguments.Get("x-quorum-initial-group-size")
		declared, _ := initial.Int()
		return demand{count: int(min(cmp.Or(applied.Int("target-group-size"), declared, defaultReplicas), math.MaxInt32))}
	case mode == "all":
		return demand{count: math.MaxInt32}
	case mode == "exactly":
		return demand{count: int(min(max(applied.Int("ha-params"), 1), math.MaxInt32))}
	case mode == "nodes":
		if names, _ := applied.Definition["ha-params"].([]any); len(names) > 0 {
			return demand{len(names), names}
		}
	}
	return demand{count: 1}
}

// demand is an operator's number if the placement has one, and otherwise follows from arguments and policies.
func (q *placed) demand(p *placement) demand {
	if p.Size > 0 {
		return demand{count: p.Size}
	}
	return demandOf(q.Definition(), q.Type(), q.Policy())
}

func (d demand) allows(m catalog.Member) bool {
	return !m.Gateway && !m.Leaving && (d.names == nil || slices.Contains(d.names, any(m.Name)))
}

// candidates returns the nodes in reach that could take a queue, least loaded first.
func (n *Node) candidates(d demand) (nodes []uint32) {
	for _, m := range n.allMembers() {
		if d.allows(m) && n.Reachable(m.ID) {
			nodes = append(nodes, m.ID)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	slices.SortStableFunc(nodes, func(a, b uint32) int { return cmp.Compare(n.load[a], n.load[b]) })
	return nodes
}

// Place implements broker.Cluster. A new queue goes on this node first, unless it asks to be balanced or this node takes no queues.
func (n *Node) Place(def catalog.Queue, kind policy.QueueType, applied *policy.Applied) catalog.Placement {
	p := placement{Placement: catalog.Placement{VHost: def.VHost, Name: def.Name, Home: n.self}}
	d := demandOf(def, kind, applied)
	nodes, hidden := n.candidates(d), broker.IsHiddenQueue(def.Name)
	if hidden && len(nodes) == 0 {
		nodes = []uint32{n.self}
	}
	if def.Exclusive || len(nodes) == 0 {
		return p.Placement
	}
	if !balanced(def, applied) {
		first := n.self
		if !slices.Contains(nodes, first) { // always the same, so that a client's queues share a node
			first = slices.Sorted(slices.Values(nodes))[int(n.self)%len(nodes)]
		}
		nodes = slices.Insert(slices.DeleteFunc(nodes, func(node uint32) bool { return node == first }), 0, first)
	}
	nodes = nodes[:min(len(nodes), d.count)]
	p.Home = nodes[0]
	if len(nodes) == 1 && !hidden {
		return p.Placement
	}
	for i, node := range nodes {
		p.add(node)
		p.Replicas[i].Joining = false
	}
	p.Founders = p.Replicas
	return p.Placement
}

func balanced(def catalog.Queue, applied *policy.Applied) bool {
	for _, key := range [...]string{"queue-leader-locator", "queue-master-locator"} {
		argument, _ := def.Arguments.Get("x-" + key)
		if locator := cmp.Or(string(argument.Data), applied.Text(key)); locator != "" {
			return locator != "client-local"
		}
	}
	return false
}
