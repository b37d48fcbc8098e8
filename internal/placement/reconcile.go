package placement

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

const (
	// surveyPause keeps a stream of events from making one survey follow another.
	surveyPause = 100 * time.Millisecond
	// replaceMissingAfter is how long a replica may be missing from its group before it is replaced.
	replaceMissingAfter = 10 * time.Second
	changesAtOnce       = 64
)

// reconciler surveys all queues, again and again.
type reconciler struct {
	*Node
	// absences has the members that are out of reach.
	absences map[uint32]absence
	// lowest says that no node in reach has a lower id, so that this one clears up after those that have gone.
	lowest bool
	// unfinished asks for another survey, whether or not anything happens.
	unfinished bool
	changes    sync.WaitGroup
	slots      chan struct{}
}

// missing is since when a group has lacked a replica that its placement lists.
type missing struct {
	id    consensus.ReplicaID
	since time.Time
}

// reconcile moves placements toward what members and policies ask for. Each queue is its leader's, or its home's, to change.
func (n *Node) reconcile() {
	c := &reconciler{Node: n, slots: make(chan struct{}, changesAtOnce)}
	for wait := time.Duration(0); n.tasks.Sleep(wait, n.unreconciled); {
		began := time.Now()
		c.survey()
		wait = time.Hour
		if c.unfinished {
			wait = time.Second / 2
		}
		n.tasks.Sleep(min(surveyPause+4*time.Since(began), time.Second), nil)
	}
}

func (c *reconciler) survey() {
	majority := c.hasMajority()
	c.unfinished = !majority
	c.noteAbsences(majority)
	if majority {
		c.reconcileAbsences()
	}
	allAnswer := sync.OnceValue(c.allAnswer)
	for _, q := range c.allQueues() {
		p, r := q.placement.Load(), q.replica.Load()
		if c.endedWithHome(q, p) { // its node may be back by the time that it is deleted
			q.MarkAbandoned()
		}
		switch {
		case !majority:
		case q.Hidden() && c.reconcileHidden(q, p):
		case c.lowest && c.abandon(q, p):
		case r != nil:
			c.reconcileReplica(r)
		case p.soleNode() == c.self && c.wantsReplicas(q, p):
			c.unfinished = true
			if allAnswer() {
				c.edit(q, func(p *placement) {
					if c.wantsReplicas(q, p) {
						p.replicate()
					}
				})
			}
		}
	}
	c.changes.Wait()
}

// change makes an attempt beside others, and then calls done, which may be nil, if it has changed something.
func (c *reconciler) change(attempt broker.Attempt, done func()) {
	c.unfinished = true
	c.slots <- struct{}{}
	c.changes.Go(func() {
		defer func() { <-c.slots }()
		if !c.hasMajority() {
			return
		}
		changed, err := c.submit(attempt)
		if err != nil {
			c.log.Debug("cannot reconcile yet", "error", err)
		}
		if changed && done != nil {
			done()
		}
	})
}

func (c *reconciler) changeIfNeeded(attempt broker.Attempt) {
	if proposal, _ := attempt(); proposal != nil {
		c.change(attempt, nil)
	}
}

func (c *reconciler) edit(q *placed, edit func(p *placement)) {
	checked := func(p *placement) error {
		edit(p)
		return nil
	}
	if _, changed, _ := q.placement.Load().edited(checked); changed {
		c.change(func() (broker.Proposal, error) { return q.propose(checked) }, nil)
	}
}

func (c *reconciler) reconcileReplica(r *replica) {
	g := r.Group()
	if g == nil {
		return
	}
	p, status := r.queue.placement.Load(), g.Status()
	c.unfinished = c.unfinished || r.damaged.Load() || len(status.Damaged) > 0
	if status.Barred {
		c.edit(r.queue, func(p *placement) { c.renewDamaged(p, r) })
	} else if c.stranded(r, p, status.Members) {
		c.log.Warn("the queue's other replicas are gone for good, so this one goes on alone", "queue", r.queue.String(),
			"may_lack_confirmed_messages", !p.safeWith(func(node uint32) bool { return node == c.self }))
		r.force.Store(true)
		c.review(r)
	} else if status.Leader == r.id() {
		rejected := cmp.Or(c.rejected(r, p, status.Members), c.replaceable(p, status))
		c.unfinished = c.unfinished || !status.Settled || slices.ContainsFunc(p.Replicas, func(other catalog.Replica) bool {
			return (other.Joining || other.Leaving) && c.Reachable(other.Node)
		})
		c.edit(r.queue, func(next *placement) {
			if next.version == p.version { // or status may be older than it
				c.reshape(r, next, status, rejected)
			}
		})
	}
}

// renewDamaged gives up a replica whose Raft state is lost, but only while the others can stand in for it.
func (c *reconciler) renewDamaged(p *placement, r *replica) {
	established := 0
	for _, other := range p.Replicas {
		switch {
		case other.Node == c.self || c.Forgotten(other.Node):
		case p.instanceOn(other.Node) != other.Instance || !other.Joining && !c.Reachable(other.Node):
			return
		case !other.Joining:
			established++
		}
	}
	if established > 0 && p.instanceOn(c.self) == r.instance {
		p.renew(r.id())
	}
}

// stranded reports whether a replica needs votes that can never come: every other voter has been forgotten or replaced.
func (c *reconciler) stranded(r *replica, p *placement, members consensus.Members) bool {
	if len(members.Voters) < 2 || !slices.Contains(members.Voters, r.id()) {
		return false
	}
	dead := func(id consensus.ReplicaID) bool {
		return c.Forgotten(id.Node()) || p.instanceOn(id.Node()) > id.Instance()
	}
	for _, voter := range members.Voters {
		if voter != r.id() && !dead(voter) {
			return false
		}
	}
	// Any other live replica may have become a voter without this one's knowing, except a dead voter's successor.
	return !slices.ContainsFunc(p.Replicas, func(other catalog.Replica) bool {
		successor := slices.ContainsFunc(members.Voters, func(voter consensus.ReplicaID) bool { return voter.Node() == other.Node })
		return !successor && !dead(replicaID(other))
	})
}

func belongs(id consensus.ReplicaID, m consensus.Members) bool {
	return slices.Contains(m.Voters, id) || slices.Contains(m.Learners, id)
}

// rejected returns a replica that its group will not take, as after force_boot, or zero.
func (c *reconciler) rejected(r *replica, p *placement, members consensus.Members) consensus.ReplicaID {
	i := slices.IndexFunc(p.Replicas, func(other catalog.Replica) bool {
		return !other.Leaving && !belongs(replicaID(other), members) && c.Reachable(other.Node)
	})
	if i < 0 {
		r.missing = missing{}
		return 0
	}
	other := p.Replicas[i]
	c.unfinished = true
	if r.missing.id != replicaID(other) {
		r.missing = missing{replicaID(other), time.Now()}
	}
	if other.Joining && time.Since(r.missing.since) < replaceMissingAfter {
		return 0
	}
	return r.missing.id
}

// reshape is the leader's: it records what the group has done, and then asks for the replicas that the queue should have.
func (c *reconciler) reshape(r *replica, p *placement, status consensus.Status, rejected consensus.ReplicaID) {
	if rejected != 0 {
		p.renew(rejected)
	}
	if status.Settled { // until then, the earlier voters may have messages that the present ones lack
		p.record(status.Members)
	}
	d := r.queue.demand(p)
	var staying []*catalog.Replica
	var unwanted []int
	for i := range p.Replicas {
		other := &p.Replicas[i]
		if m, known := c.member(other.Node); !other.Leaving && known && d.allows(m) {
			staying = append(staying, other)
		} else if !other.Leaving {
			unwanted = append(unwanted, i)
		}
	}
	// A surplus goes from the end: the leader stays, and then those that are up to date.
	worth := func(other *catalog.Replica) int {
		return weightIf(other.Node == c.self, 4) | weightIf(!other.Joining, 2) | weightIf(c.Reachable(other.Node), 1)
	}
	slices.SortStableFunc(staying, func(a, b *catalog.Replica) int { return cmp.Compare(worth(b), worth(a)) })
	for _, other := range staying[min(d.count, len(staying)):] {
		other.Leaving = true
	}
	count := len(staying)
	if count < d.count {
		for _, node := range c.takers(d) {
			if count < d.count && p.instanceOn(node) == 0 {
				p.add(node)
				count++
			}
		}
	}
	for _, i := range unwanted {
		p.Replicas[i].Leaving = count > 0 || c.Forgotten(p.Replicas[i].Node)
	}
}

func weightIf(holds bool, weight int) int {
	if holds {
		return weight
	}
	return 0
}
