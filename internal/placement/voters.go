package placement

import (
	"slices"
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/remote"
)

// A placement trails its Raft group. A replica that is neither joining nor leaving surely votes, one that
// is not listed surely does not, and the rest may. What is safe is judged by the worst of those cases.

// votes counts the voters on the chosen nodes, and all voters, in the case that is worst for those nodes.
func (p *placement) votes(chosen func(node uint32) bool) (theirs, all int) {
	for _, r := range p.Replicas {
		switch {
		case !chosen(r.Node) || p.replaced(r):
			all++
		case !r.Joining && !r.Leaving:
			all++
			theirs++
		}
	}
	return theirs, all
}

// safeWith reports whether the surviving replicas have every confirmed message. They do if each majority includes one of them.
func (p *placement) safeWith(survives func(node uint32) bool) bool {
	surviving, all := p.votes(survives)
	return surviving > 0 && 2*surviving >= all
}

func (p *placement) hasMajorityOn(works func(node uint32) bool) bool {
	working, all := p.votes(works)
	return 2*working > all
}

// goesOnWith reports whether the surviving replicas that run are sure to go on serving the queue, with every confirmed message.
func (p *placement) goesOnWith(survives, running func(node uint32) bool) bool {
	works := func(node uint32) bool { return survives(node) && running(node) }
	survivors := slices.DeleteFunc(slices.Clone(p.Replicas), func(r catalog.Replica) bool { return !survives(r.Node) })
	if len(survivors) == 1 { // it goes on alone once it is stranded
		return p.safeWith(works)
	}
	return p.hasMajorityOn(works)
}

// CriticalQueues returns those that have a replica here, and are not sure to have a majority if this node stops.
// That includes any whose leader does not answer. It blocks, and may be called on nil.
func (n *Node) CriticalQueues() (critical []*broker.Queue) {
	if n == nil {
		return nil
	}
	var reported sync.Map
	n.peers.FetchReports(func(report *remote.Report) { reported.Store(report.ID, report.Lags) })
	for _, q := range n.sortedQueues() {
		p, lags := q.placement.Load(), q.ownLags()
		if theirs, ok := reported.Load(q.ID()); ok && lags == nil {
			lags, _ = theirs.([]remote.Lag)
		}
		works := func(node uint32) bool {
			return node != n.self && n.Reachable(node) && slices.ContainsFunc(lags, func(lag remote.Lag) bool { return lag.Node == node })
		}
		held := p.instanceOn(n.self) != 0 || p.soleNode() == n.self && q.Type() == policy.Quorum
		// The transaction log needs what the definitions need, and two nodes could otherwise never be restarted in turn.
		if held && q.Name() != broker.TransactionLog && !p.hasMajorityOn(works) {
			critical = append(critical, q.Queue)
		}
	}
	return critical
}
