package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/remote"
)

const (
	// handOverRound is how long a successor is given before another may be chosen.
	handOverRound = 500 * time.Millisecond
	handOverPoll  = 2 * time.Millisecond
	// A queue serves nobody during its hand-over, so only so many are under way.
	handOversAtOnce = 256
)

// HandOver blocks until this node leads no group that another could lead, or until that has taken too long.
func (n *Node) HandOver() {
	if !n.joined.Load() {
		return
	}
	deadline, given := time.Now().Add(remote.Patience), map[uint32]int{}
	n.transfer(deadline, given, []handOver{{group: n.options.Definitions}})
	var all []handOver
	for _, r := range n.allReplicas() {
		if g := r.Group(); g != nil && n.successor(g.Status(), given) != 0 {
			all = append(all, handOver{g, r})
		}
	}
	for some := range slices.Chunk(all, handOversAtOnce) {
		began := time.Now()
		n.retire(some)
		deadline = deadline.Add(time.Since(began))
		n.transfer(deadline, given, some)
	}
	n.drain(n.allQueues()...)
}

// retireLateLeaders comes before the links end. A replica that was elected after HandOver would take that for the loss of the other nodes.
func (n *Node) retireLateLeaders() {
	for _, r := range n.allReplicas() {
		if g := r.Group(); g != nil && n.successor(g.Status(), nil) != 0 {
			r.Retire()
		}
	}
}

// retire blocks while leaders finish what they have begun. No copy may start after that, for its target may have retired too.
func (n *Node) retire(all []handOver) {
	var queues []*placed
	for _, h := range all {
		queues = append(queues, h.replica.queue)
	}
	n.drain(queues...)
	for _, h := range all {
		h.replica.Retire()
	}
	n.awaitReplicas(queues)
}

// handOver is a group that is to get another leader. The replica is nil for that of the definitions.
type handOver struct {
	group   *consensus.Group
	replica *replica
}

// transfer spreads groups over the other nodes, and counts how many each is given.
func (n *Node) transfer(deadline time.Time, given map[uint32]int, groups []handOver) {
	for len(groups) > 0 && time.Until(deadline) > 0 && n.tasks.Context().Err() == nil {
		groups = slices.DeleteFunc(groups, func(h handOver) bool {
			to := n.successor(h.group.Status(), given)
			if to != 0 {
				given[to.Node()]++
				h.group.Transfer(to)
			}
			return to == 0
		})
		for end := time.Now().Add(handOverRound); len(groups) > 0 && time.Until(end) > 0 && n.tasks.Sleep(handOverPoll, nil); {
			groups = slices.DeleteFunc(groups, n.ledElsewhere)
		}
	}
}

// ledElsewhere waits for a queue's new leader to be in use, so that it has the last outcomes of this node's clients.
func (n *Node) ledElsewhere(h handOver) bool {
	leader := h.group.Status().Leader.Node()
	if h.replica != nil && !h.replica.retired.Load() {
		leader = n.leader(h.replica.queue)
	}
	return leader != 0 && leader != n.self
}

// closeBehind is a lag, in entries, that a follower makes up at once.
const closeBehind = 64

// successor returns zero unless this node leads, and another voter is in reach and fit to lead.
func (n *Node) successor(status consensus.Status, given map[uint32]int) consensus.ReplicaID {
	fit := slices.DeleteFunc(status.Members.Voters, func(id consensus.ReplicaID) bool {
		return id.Node() == n.self || !n.Reachable(id.Node()) || slices.Contains(status.Absent, id) || slices.Contains(status.Damaged, id)
	})
	if status.Leader.Node() != n.self || len(fit) == 0 {
		return 0
	}
	return slices.MinFunc(fit, func(a, b consensus.ReplicaID) int {
		return cmp.Or(cmp.Compare(status.Lag[a]/closeBehind, status.Lag[b]/closeBehind), cmp.Compare(given[a.Node()], given[b.Node()]))
	})
}
