package consensus

import (
	"math"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

const (
	tickPause = 100 * time.Millisecond
	// A leader that has not heard a majority for quorumTicks steps down. A transfer is given about as long.
	quorumTicks = 17
	// activeWindow is how long a follower counts as active after it has answered.
	activeWindow = quorumTicks * tickPause
	// Heartbeats wait behind a frame of more than bulkFrame bytes, which may travel as slowly as bulkRate bytes a second.
	bulkFrame, bulkRate = 4 * frameSize, 8 << 20
	// They are taken to wait for at most bulkBacklog, or for bulkCopies of the one frame if that is longer.
	bulkBacklog, bulkCopies = 8 * time.Second, 4
)

// leadership is what a replica keeps for one term as leader. It ticks only while some follower has
// something to learn, and ever more slowly if that is a minority and makes no progress.
type leadership struct {
	peers     []*peer // every member, this one too
	tickAt    time.Duration
	idleTicks int    // ticks since a follower last made progress
	reads     uint64 // the highest count that a heartbeat has asked to have confirmed
	// graceUntil is when the large frames sent before the followers fell silent should have arrived.
	// Frames sent later cannot delay the heartbeats that are already out.
	graceUntil time.Duration

	queue []proposal
	// resigning says that the machine will not lead again in this term.
	resigning bool
	accepted  map[uint64]*accepted // by origin

	transferee      ReplicaID
	transfereeUntil time.Duration
	transferring    bool
	changeIndex     uint64 // of the last change of members that was proposed
	aligned         bool
}

type peer struct {
	id            ReplicaID
	match, commit uint64
	state         tracker.StateType
	snapshot      uint64 // the index of the one on offer
	// probed says that the follower must answer a heartbeat before the leader may stop ticking.
	probed         bool
	silent         int // ticks since it answered
	heard, offered time.Duration
	// unheard says that it has not answered since its node came or went.
	unheard bool
	health
}

type proposal struct {
	kind pb.EntryType
	data []byte
}

func (r *replica) beginLeading() {
	r.leading = &leadership{changeIndex: r.last()}
	r.listPeers()
}

func (r *replica) listPeers() {
	var peers []*peer
	for _, id := range r.config.all() {
		p := r.peer(id)
		if p == nil {
			p = &peer{id: id}
		}
		peers = append(peers, p)
	}
	r.leading.peers = peers
}

func (r *replica) peer(id ReplicaID) *peer {
	if r.leading != nil {
		for _, p := range r.leading.peers {
			if p.id == id {
				return p
			}
		}
	}
	return nil
}

// leaderTerm returns the term if the machine should be leading in it, and otherwise zero.
func (r *replica) leaderTerm() uint64 {
	if r.leading == nil || r.leading.resigning || r.witness() || r.mustSync || r.applied > r.commit || r.termAt(r.applied) != r.term {
		return 0
	}
	return r.term
}

// stepDown restarts the Raft node, because the library has no call that makes a leader step down.
func (r *replica) stepDown() {
	r.boot()
	r.election = election{}
	r.campaignSoon()
	r.leaderChanged()
	for _, id := range r.knownPeers() {
		r.hello(id, false)
	}
}

func (r *replica) propose(leaderTerm uint64, data []byte) {
	if l := r.leading; l != nil && leaderTerm == r.term && !l.resigning {
		l.resigning = len(data) > MaxData
		if !l.resigning {
			l.queue = append(l.queue, proposal{entryProposed, data})
		}
	}
}

// appendQueued leaves the data out until Raft has made its copies of the entries. Its messages and
// its log share those copies, and nothing has seen them yet.
func (r *replica) appendQueued() {
	for l := r.leading; len(l.queue) > 0 && r.leading == l; {
		var entries []*pb.Entry
		size := 0
		for _, p := range l.queue {
			size += len(p.data) + entryOverhead
			if size > messageSize && len(entries) > 0 {
				break
			}
			entries = append(entries, &pb.Entry{Type: new(p.kind)})
		}
		if r.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(r.self)), Entries: entries}) != nil {
			return // a transfer is under way: they wait in case it fails
		}
		rd := r.ready()
		for i, e := range rd.Entries[len(rd.Entries)-len(entries):] {
			e.Data, l.queue[i] = l.queue[i].data, proposal{}
		}
		l.queue = l.queue[len(entries):]
		r.handle(rd)
		r.advance()
	}
}

func (r *replica) handleResponse(m *pb.Message) {
	if p := r.peer(ReplicaID(m.GetFrom())); p != nil && m.GetTerm() == r.term {
		p.heard, p.commit, p.probed, p.silent = r.host.now, m.GetCommit(), false, 0
		now := decodeHealth(m.GetVote())
		if now.damaged && !p.damaged {
			r.leading.aligned = false
		}
		p.health, p.unheard = now, false
	}
}

// probe makes the leader send a member a heartbeat soon, and keep ticking until it answers.
func (r *replica) probe(id ReplicaID) {
	if p := r.peer(id); p != nil && id != r.self {
		l := r.leading
		if !p.probed || l.idleTicks > quorumTicks {
			l.tickAt = r.host.now
		}
		p.probed, l.idleTicks = true, 0
	}
}

func (r *replica) probeAll() {
	for _, p := range r.leading.peers {
		r.probe(p.id)
	}
}

func (r *replica) peersChanged(node uint32, up bool) {
	for _, p := range r.leading.peers {
		if p.id.Node() != node {
			continue
		}
		p.unheard = true
		if up {
			p.probed = false
			r.probe(p.id)
		} else {
			r.node.ReportUnreachable(uint64(p.id))
		}
	}
}

func (r *replica) recentlyActive(id ReplicaID) bool {
	p := r.peer(id)
	return id == r.self || (p != nil && r.reachable(id) && p.heard != 0 && r.host.now-p.heard < activeWindow)
}

func (r *replica) serviceLeader() {
	l := r.leading
	if !majority(r.config.voters, r.reachable) || (l.resigning && !r.failing() && !r.witness()) {
		r.stepDown()
		return
	}
	r.appendQueued()
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if p := r.peer(ReplicaID(id)); p != nil {
			if pr.Match != p.match {
				l.idleTicks = 0
			}
			p.match, p.state, p.snapshot = pr.Match, pr.State, pr.PendingSnapshot
		}
	})
	busy := r.reconfigure()
	if r.leading == l {
		busy = r.handOver() || busy
	}
	if r.leading == l {
		r.tick(busy)
	}
}

func (r *replica) settled(id ReplicaID) bool {
	p := r.peer(id)
	return id == r.self || (!p.probed && p.match == r.last() && p.commit == r.last())
}

func (r *replica) tick(busy bool) {
	l, now := r.leading, r.host.now
	urgent := l.transferring || r.stalled() || !majority(r.config.voters, func(id ReplicaID) bool { return r.reachable(id) && r.settled(id) })
	if !urgent && !busy && !slices.ContainsFunc(l.peers, func(p *peer) bool { return r.reachable(p.id) && !r.settled(p.id) }) {
		l.tickAt, l.idleTicks = 0, 0
		return
	}
	if urgent {
		l.idleTicks = 0
	}
	wait := pause(tickPause, l.idleTicks-quorumTicks)
	if l.tickAt == 0 || l.tickAt > now+wait {
		l.tickAt = now + wait
	}
	if !r.due(l.tickAt) {
		return
	}
	if r.heardWithin(quorumTicks / 2) {
		l.graceUntil = r.host.bulkUntil
	} else if now < l.graceUntil { // our own large frames are delaying the answers, so the tick is not counted
		l.tickAt = now + wait
		r.due(l.tickAt)
		return
	}
	if !r.heardWithin(quorumTicks) { // Raft's own check can take twice as long
		r.stepDown()
		return
	}
	l.idleTicks, l.tickAt = l.idleTicks+1, now+wait
	r.due(l.tickAt)
	for _, p := range l.peers {
		p.silent++
		if p.state != tracker.StateSnapshot {
			continue
		}
		if r.group.serving.Load() > 0 {
			p.offered, l.idleTicks = now, 0
		} else if now-p.offered > offerPause {
			r.node.ReportSnapshot(uint64(p.id), raft.SnapshotFailure)
		}
	}
	r.node.Tick()
	r.advance()
	if l.transferring && r.leading == l && r.node.BasicStatus().LeadTransferee == 0 {
		l.transferring = false
		r.appendQueued()
	}
}

func (r *replica) heardWithin(ticks int) bool {
	return majority(r.config.voters, func(id ReplicaID) bool { return id == r.self || r.peer(id).silent < ticks })
}

// slowestFollower returns the index above which an active follower still needs the entries.
func (r *replica) slowestFollower() uint64 {
	slowest := uint64(math.MaxUint64)
	if r.leading != nil {
		for _, p := range r.leading.peers {
			if has := max(p.match, p.snapshot); has >= r.base && r.recentlyActive(p.id) {
				slowest = min(slowest, has)
			}
		}
	}
	return slowest
}
