package consensus

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// nearBytes is how far behind a member may be and still count as caught up.
const nearBytes = messageSize * messagesInFlight

func (r *replica) setWish(c config) {
	if c.digest == r.wanted.digest && c.version == r.wanted.version {
		return
	}
	changed := c.digest != r.wanted.digest
	r.wanted = c
	if r.leading != nil {
		r.leading.aligned = false
		if changed && !r.asWanted() {
			r.probeAll()
		}
	} else if changed && r.leader == 0 && r.base == 0 {
		r.announce() // a joiner knew of nobody to tell
		r.searchSoon()
		r.standBack()
	}
}

func (r *replica) asWanted() bool {
	return slices.Equal(r.wanted.voters, r.config.voters) && slices.Equal(r.wanted.learners, r.config.learners)
}

// outdated reports whether the group has already moved on from the wish.
func (r *replica) outdated() bool {
	return r.wanted.version < r.config.version && r.wanted.digest != r.config.digest
}

// nowAligned reports, once, that the machine should be told Aligned.
func (r *replica) nowAligned() bool {
	l := r.leading
	if l.aligned || l.changeIndex > r.committed || !r.asWanted() || r.outdated() {
		return false
	}
	// Those who were removed may now be dropped, so a majority must know that it can do without them.
	l.aligned = majority(r.config.voters, func(id ReplicaID) bool {
		if id == r.self {
			return r.reportedCommit() >= r.configIndex
		}
		return r.peer(id).commit >= r.configIndex
	})
	return l.aligned
}

func (r *replica) caughtUp(id ReplicaID) bool {
	p := r.peer(id)
	return id == r.self || (r.present(id) && p.state == tracker.StateReplicate && p.match >= r.configIndex && r.bytesBetween(p.match, r.commit) <= nearBytes)
}

// reconfigure takes the next step to the wanted configuration, and reports whether that waits for followers.
func (r *replica) reconfigure() (waiting bool) {
	have, want, l := &r.config, &r.wanted, r.leading
	if len(want.voters) == 0 || r.asWanted() || r.outdated() || l.changeIndex > r.committed || l.transferring || r.reign() == 0 {
		return false
	}
	// A wish that names a removed member is stale, or older than a Force. It may add, but not take away.
	doubtful := slices.ContainsFunc(want.all(), have.gone)
	for _, id := range want.all() {
		if !have.has(id) && !have.gone(id) {
			return r.change(pb.ConfChangeAddLearnerNode, id)
		}
	}
	for _, id := range have.learners {
		switch {
		case want.votes(id) && r.caughtUp(id) && majority(append(slices.Clone(have.voters), id), r.caughtUp):
			return r.change(pb.ConfChangeAddNode, id)
		case want.votes(id):
			waiting = true
		case !want.has(id) && !doubtful:
			return r.change(pb.ConfChangeRemoveNode, id)
		}
	}
	if waiting || doubtful {
		return slices.ContainsFunc(have.learners, func(id ReplicaID) bool { return want.votes(id) && r.reachable(id) })
	}
	return r.dismiss(without(have.voters, want.voters...))
}

// dismiss takes the vote from one of the unwanted, as long as a majority of the rest is there.
func (r *replica) dismiss(unwanted []ReplicaID) (waiting bool) {
	for _, id := range without(unwanted, r.self) {
		if !majority(without(r.config.voters, id), r.caughtUp) {
			continue
		}
		if r.wanted.has(id) {
			return r.change(pb.ConfChangeAddLearnerNode, id)
		}
		return r.change(pb.ConfChangeRemoveNode, id)
	}
	if slices.Equal(unwanted, []ReplicaID{r.self}) {
		r.chooseHeir(r.wanted.voters)
	}
	return len(unwanted) > 0
}

func (r *replica) change(kind pb.ConfChangeType, id ReplicaID) bool {
	_ = r.node.ProposeConfChange(&pb.ConfChange{Type: &kind, NodeId: new(uint64(id)), Context: appendNumbers(nil, r.wanted.version, r.wanted.digest)})
	r.leading.changeIndex = r.last() + 1
	r.advance()
	return true
}

func (r *replica) chooseHeir(among []ReplicaID) {
	if at := slices.IndexFunc(among, func(id ReplicaID) bool { return id != r.self && r.caughtUp(id) }); at >= 0 && r.leading.heir == 0 {
		r.leading.heir, r.leading.heirUntil = among[at], r.host.now+lately
	}
}

func (r *replica) transfer(to ReplicaID) {
	switch l := r.leading; {
	case l != nil && to != r.self && r.config.votes(to):
		l.heir, l.heirUntil = to, r.host.now+lately
		r.probe(to)
	case l == nil && r.leader != 0:
		m := r.message(msgHandOver, r.leader)
		m.RejectHint = new(uint64(to))
		r.send(m)
	}
}

// handOver starts a transfer once the heir has shown that it is there, since proposals wait
// meanwhile. It reports whether it has more to do.
func (r *replica) handOver() (waiting bool) {
	l := r.leading
	if l.transferring {
		return true
	}
	if l.spent && l.stale > 1 { // not at once, or leadership would race around a group whose machines all fail
		r.chooseHeir(r.config.voters)
	}
	if l.heir != 0 && (r.host.now > l.heirUntil || !r.config.votes(l.heir)) {
		l.heir = 0
	}
	if l.heir != 0 && r.caughtUp(l.heir) && !r.peer(l.heir).probed {
		r.node.TransferLeader(uint64(l.heir))
		l.heir, l.transferring = 0, true
		r.advance()
	}
	return l.heir != 0 || (l.spent && len(r.config.voters) > 1)
}
