package consensus

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// stagger separates the first tries of the voters, so that they seldom split the vote.
	stagger = 25 * time.Millisecond
	// The pause between tries doubles from electionPause to longestPause.
	electionPause = 120 * time.Millisecond
	longestPause  = 5 * time.Second
	// A follower that waits for its leader asks after each watchPause, and gives it up after watchTries.
	watchPause = 300 * time.Millisecond
	watchTries = 6
	farewells  = 5
)

// search stands in for Raft's election timer, which would need ticks in idle groups. A follower
// gives up its leader when that node is lost, when it says that it no longer leads, or when it
// leaves questions unanswered. Only the timing of elections depends on any of this.
type search struct {
	tryAt time.Duration // zero while there is no point in trying
	tries int

	doubting bool
	askAt    time.Duration
	asked    int
}

func (r *replica) jitter(most time.Duration) time.Duration {
	return time.Duration(r.host.world.random() % uint64(most))
}

func pause(first time.Duration, doublings int) time.Duration {
	return min(first<<min(max(doublings, 0), 10), longestPause)
}

// rank orders the voters differently in each group, to spread the leaders.
func (r *replica) rank(id ReplicaID) int {
	voters := slices.DeleteFunc(slices.Clone(r.config.voters), func(id ReplicaID) bool { return !r.reachable(id) })
	at := slices.Index(voters, id)
	if at < 0 {
		return len(voters)
	}
	return int((uint64(at) + r.id) % uint64(len(voters)))
}

func (r *replica) acquaintances() []ReplicaID {
	return without(sortedIDs(append(r.config.all(), r.wanted.all()...)), r.self)
}

func (r *replica) hello(to ReplicaID, started bool) {
	m := r.message(msgHello, to)
	m.Reject = &started
	r.send(m)
}

func (r *replica) announce() {
	for _, id := range r.acquaintances() {
		r.hello(id, true)
	}
}

// farewell tells the followers of a leader that has stopped, more than once in case of loss.
func (r *replica) farewell(members []ReplicaID, times int) {
	for _, id := range members {
		r.hello(id, false)
	}
	if times > 1 {
		r.host.after(pause(electionPause, farewells-times), func() {
			if r.node == nil {
				r.farewell(members, times-1)
			}
		})
	}
}

func (r *replica) beginSearch(founding bool) {
	r.announce()
	r.searchSoon()
	switch {
	case len(r.config.voters) == 1, founding && r.group.opts.Founders[0] == r.self:
		r.tryAt = r.host.now
	case founding:
		r.tryAt += 4 * electionPause
	case r.vote != uint64(r.self): // there may well be a leader, who is about to answer
		r.tryAt += electionPause
	}
}

func (r *replica) searchSoon() {
	r.tries, r.tryAt = 0, r.host.now+time.Duration(r.rank(r.self))*stagger
	if r.failing() {
		r.tryAt += 4 * electionPause
	}
}

// standBack gives another's election time to finish.
func (r *replica) standBack() {
	r.tryAt = max(r.tryAt, r.host.now+2*electionPause+r.jitter(electionPause))
}

func (r *replica) setLeader(leader ReplicaID) {
	if leader == r.leader {
		return
	}
	held := r.tryAt
	r.leader, r.search = leader, search{}
	if leader == 0 {
		r.searchSoon()
		r.tryAt = max(r.tryAt, held)
	}
	r.leaderChanged()
}

func (r *replica) heardLeader() { r.search = search{} }

func (r *replica) forgetLeader() {
	_ = r.node.ForgetLeader()
	r.advance()
}

// greeted handles word that a replica has no leader.
func (r *replica) greeted(from ReplicaID, term uint64, started bool) {
	switch {
	case r.leading != nil:
		r.probe(from)
	case from == r.leader && term >= r.term:
		r.forgetLeader()
	case r.leader != 0:
		r.doubting = r.doubting || !started
	case started && r.role == raft.StatePreCandidate: // it missed our request
		r.tries, r.tryAt = 0, r.host.now
	}
}

// canvassed lets the better placed of two replicas go first, and reports whether to answer the other.
func (r *replica) canvassed(m *pb.Message) bool {
	if r.leader != 0 || r.role == raft.StateCandidate || !r.config.votes(r.self) {
		return true
	}
	ours, theirs := []uint64{r.termAt(r.last()), r.last()}, []uint64{m.GetLogTerm(), m.GetIndex()}
	order := slices.Compare(ours, theirs)
	tie := order == 0 && r.role == raft.StatePreCandidate && r.tries < 3 && r.rank(r.self) < r.rank(ReplicaID(m.GetFrom()))
	if order > 0 || tie {
		r.tryAt = r.host.now
	} else if m.GetTerm() > r.term && r.tries < 3 {
		r.standBack()
	}
	return !tie
}

func (r *replica) follow() {
	if r.leader != 0 && !r.reachable(r.leader) {
		r.forgetLeader()
	}
	if r.leader != 0 {
		r.watch()
	}
	for r.leader == 0 && r.tryAt != 0 && r.due(r.tryAt) {
		r.try()
	}
}

func (r *replica) watch() {
	if !r.doubting && r.commit == r.last() && !r.waiting() {
		r.askAt = 0
		return
	}
	if r.askAt != 0 && r.due(r.askAt) {
		r.asked++
		if r.asked >= watchTries {
			r.forgetLeader()
			return
		}
		r.hello(r.leader, false)
		r.askAt = 0
	}
	if r.askAt == 0 {
		r.askAt = r.host.now + watchPause
	}
	r.due(r.askAt)
}

func (r *replica) try() {
	if r.role != raft.StateFollower && r.writing() { // the election waits for our own disk
		r.tryAt = r.host.now + electionPause
		return
	}
	wait := pause(electionPause, r.tries-2)
	r.tries, r.tryAt = r.tries+1, r.host.now+wait+r.jitter(wait)
	hopeful := majority(r.config.voters, r.reachable)
	standing := hopeful && r.config.votes(r.self) && !r.host.full
	for _, id := range r.acquaintances() {
		if r.reachable(id) && (!standing || !r.config.votes(id)) {
			r.hello(id, false)
		}
	}
	if standing {
		_ = r.node.Campaign()
		r.advance()
	} else if !hopeful && r.tries > watchTries {
		r.tryAt = 0 // until a node comes back, or a leader calls
	}
}
