package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

const (
	// tendRest keeps a stream of events from making one survey follow another.
	tendRest = 100 * time.Millisecond
	// absence is how long a node is out of reach before its transient queues are deleted.
	absence = 5 * time.Second
	// misfitAfter is how long a replica may be missing from its group before it is replaced.
	misfitAfter = 10 * time.Second
	tendAtOnce  = 64
)

// tending is one survey of all queues.
type tending struct {
	*cluster
	// downSince has the members that are out of reach. It outlasts the survey.
	downSince map[uint32]time.Time
	// senior says that no node in reach has a lower id, so that this one clears up after those that have gone.
	senior bool
	// unfinished asks for another survey, whether or not anything happens.
	unfinished bool
	changes    sync.WaitGroup
	slots      chan struct{}
}

// misfit is since when a group has lacked a replica that its placement lists.
type misfit struct {
	id    consensus.ReplicaID
	since time.Time
}

// tend moves placements toward what members and policies ask for. Each queue is its leader's, or its home's, to change.
func (c *cluster) tend() {
	t := &tending{cluster: c, downSince: map[uint32]time.Time{}, slots: make(chan struct{}, tendAtOnce)}
	for wait := time.Duration(0); c.pause(wait, c.untended); {
		began := time.Now()
		t.survey()
		wait = time.Hour
		if t.unfinished {
			wait = time.Second / 2
		}
		c.pause(min(tendRest+4*time.Since(began), time.Second), nil)
	}
}

func (t *tending) survey() {
	t.unfinished = !t.hasMajority()
	if t.unfinished {
		clear(t.downSince)
		return
	}
	t.senior = true
	for _, m := range t.allMembers() {
		if t.reachable(m.ID) {
			delete(t.downSince, m.ID)
			t.senior = t.senior && m.ID >= t.self
		} else if t.downSince[m.ID].IsZero() {
			t.downSince[m.ID] = time.Now()
		}
	}
	for _, q := range t.allQueues() {
		p, r := q.placement.Load(), q.behind.Load()
		switch {
		case isReplyName(q.def.Name):
		case t.senior && t.abandoned(q, p):
			t.change(q, q.undefine)
		case r != nil:
			t.tendReplica(r)
		case len(p.Replicas) == 0 && p.Home == t.self:
			t.edit(q, func(p *placement) {
				if w := q.wish(p); w.count > 1 && slices.ContainsFunc(t.candidates(w), func(node uint32) bool { return node != t.self }) {
					p.convert()
				}
			})
		}
	}
	t.changes.Wait()
}

func (c *cluster) allQueues() []*Queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.queues))
}

// abandoned reports whether no node will ever serve a queue again.
func (t *tending) abandoned(q *Queue, p *placement) bool {
	if since, down := t.downSince[p.Home]; down && !q.def.Durable && !t.forgotten(p.Home) {
		t.unfinished = true
		return time.Since(since) > absence
	}
	return !slices.ContainsFunc(p.nodes(), func(node uint32) bool { return !t.forgotten(node) })
}

func (t *tending) change(q *Queue, attempt func() error) {
	t.unfinished = true
	t.slots <- struct{}{}
	t.changes.Go(func() {
		defer func() { <-t.slots }()
		if t.hasMajority() {
			_, err := t.submit(attempt)
			t.broker.log.Debug("tended a queue", "queue", q.String(), "error", err)
		}
	})
}

func (t *tending) edit(q *Queue, edit func(p *placement)) {
	checked := func(p *placement) error {
		edit(p)
		return nil
	}
	if _, changed, _ := q.placement.Load().edited(checked); changed {
		t.change(q, func() error { return q.replace(checked) })
	}
}

func (q *Queue) wish(p *placement) wish {
	if p.Size > 0 {
		return wish{count: p.Size}
	}
	q.Lock()
	defer q.Unlock()
	return wishOf(q.def, q.quorum, q.policy)
}

func (t *tending) tendReplica(r *replica) {
	if r.damaged.Load() {
		t.edit(r.stub, func(p *placement) { t.renewDamaged(p, r) })
		return
	}
	g := r.group.Load()
	if g == nil {
		return
	}
	p, status := r.stub.placement.Load(), g.Status()
	if t.stranded(r, p, status.Members) {
		t.broker.log.Warn("the queue's other replicas are gone for good, so this one goes on alone", "queue", r.queue.String())
		r.force.Store(true)
		t.entrust(r)
	} else if status.Leader == r.id() {
		outcast := t.outcast(r, p, status.Members)
		t.unfinished = t.unfinished || slices.ContainsFunc(p.Replicas, func(other catalog.Replica) bool {
			return (other.Joining || other.Leaving) && t.reachable(other.Node)
		})
		t.edit(r.stub, func(next *placement) {
			if next.version == p.version { // or status may be older than it
				t.reshape(r, next, status.Members, outcast)
			}
		})
	}
}

// renewDamaged gives a damaged replica up, but only while the others can stand in for it.
func (t *tending) renewDamaged(p *placement, r *replica) {
	established := 0
	for _, other := range p.Replicas {
		switch {
		case other.Node == t.self || t.forgotten(other.Node):
		case p.instanceOn(other.Node) != other.Instance || !other.Joining && !t.reachable(other.Node):
			return
		case !other.Joining:
			established++
		}
	}
	if established > 0 && p.instanceOn(t.self) == r.instance {
		p.renew(r.id())
	}
}

func (p *placement) renew(id consensus.ReplicaID) {
	i := slices.IndexFunc(p.Replicas, func(r catalog.Replica) bool { return replicaID(r) == id })
	p.Replicas[i].Leaving = true
	p.add(id.Node())
}

// stranded reports whether a replica needs votes that can never come: every other voter has been forgotten or replaced.
func (t *tending) stranded(r *replica, p *placement, members consensus.Members) bool {
	if len(members.Voters) < 2 || !slices.Contains(members.Voters, r.id()) {
		return false
	}
	dead := func(id consensus.ReplicaID) bool {
		return t.forgotten(id.Node()) || p.instanceOn(id.Node()) > id.Instance()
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

// outcast returns a replica that its group will not take, as after force_boot, or zero.
func (t *tending) outcast(r *replica, p *placement, members consensus.Members) consensus.ReplicaID {
	i := slices.IndexFunc(p.Replicas, func(other catalog.Replica) bool {
		return !other.Leaving && !belongs(replicaID(other), members) && t.reachable(other.Node)
	})
	if i < 0 {
		r.misfit = misfit{}
		return 0
	}
	other := p.Replicas[i]
	t.unfinished = true
	if r.misfit.id != replicaID(other) {
		r.misfit = misfit{replicaID(other), time.Now()}
	}
	if other.Joining && time.Since(r.misfit.since) < misfitAfter {
		return 0
	}
	return r.misfit.id
}

// reshape is the leader's: it records what the group has done, and then asks for the replicas that the queue should have.
func (t *tending) reshape(r *replica, p *placement, members consensus.Members, outcast consensus.ReplicaID) {
	if outcast != 0 {
		p.renew(outcast)
	}
	p.Replicas = slices.DeleteFunc(p.Replicas, func(other catalog.Replica) bool { return other.Leaving && !belongs(replicaID(other), members) })
	w := r.stub.wish(p)
	var staying []*catalog.Replica
	var unwanted []int
	for i := range p.Replicas {
		other := &p.Replicas[i]
		other.Joining = other.Joining && !slices.Contains(members.Voters, replicaID(*other))
		if m, known := t.member(other.Node); !other.Leaving && known && w.allows(m) {
			staying = append(staying, other)
		} else if !other.Leaving {
			unwanted = append(unwanted, i)
		}
	}
	// A surplus goes from the end: the leader stays, and then those that are up to date.
	worth := func(other *catalog.Replica) uint64 {
		return bit(other.Node == t.self, 4) | bit(!other.Joining, 2) | bit(t.reachable(other.Node), 1)
	}
	slices.SortStableFunc(staying, func(a, b *catalog.Replica) int { return cmp.Compare(worth(b), worth(a)) })
	for _, other := range staying[min(w.count, len(staying)):] {
		other.Leaving = true
	}
	count := len(staying)
	if count < w.count {
		for _, node := range t.candidates(w) {
			if count < w.count && p.instanceOn(node) == 0 {
				p.add(node)
				count++
			}
		}
	}
	for _, i := range unwanted {
		p.Replicas[i].Leaving = count > 0 || t.forgotten(p.Replicas[i].Node)
	}
}
