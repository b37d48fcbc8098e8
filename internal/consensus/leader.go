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
	// lately is how long an answer shows that a follower is there.
	lately = quorumTicks * tickPause
	// Heartbeats wait behind a frame of more than bulkFrame bytes, which may travel as slowly as bulkRate bytes a second.
	bulkFrame, bulkRate = 4 * frameSize, 8 << 20
	// They are taken to wait for at most bulkBacklog, or for bulkCopies of the one frame if that is longer.
	bulkBacklog, bulkCopies = 8 * time.Second, 4
)

// leadership is what a replica keeps for one term as leader. It ticks only while some follower has
// something to learn, and ever more slowly if that is a minority and makes no headway.
type leadership struct {
	peers  []*peer // every member, this one too
	tickAt time.Duration
	stale  int    // ticks since there was headway
	reads  uint64 // the highest count that a heartbeat has asked to have confirmed
	// excusedUntil is the host's bulkUntil as of the start of a silence. Later frames hold up no heartbeat that is already out.
	excusedUntil time.Duration

	queue []proposal
	// spent says that this term's reign is over, for good.
	spent    bool
	accepted map[uint64]*accepted // by origin

	heir         ReplicaID
	heirUntil    time.Duration
	transferring bool
	changeIndex  uint64 // of the last change of members that was proposed
	aligned      bool
}

type peer struct {
	id            ReplicaID
	match, commit uint64
	state         tracker.StateType
	snapshot      uint64 // the index of the one on offer
	// probed says that it has to answer before the group can go quiet.
	probed         bool
	silent         int // ticks since it answered
	heard, offered time.Duration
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

// reign returns the term if the machine should be leading in it, and else zero.
func (r *replica) reign() uint64 {
	if r.leading == nil || r.leading.spent || r.mustSync || r.applied > r.commit || r.termAt(r.applied) != r.term {
		return 0
	}
	return r.term
}

// abdicate starts Raft afresh, for it has no call that makes a leader step down.
func (r *replica) abdicate() {
	r.boot()
	r.search = search{}
	r.searchSoon()
	r.leaderChanged()
	for _, id := range r.acquaintances() {
		r.hello(id, false)
	}
}

func (r *replica) propose(reign uint64, data []byte) {
	if l := r.leading; l != nil && reign == r.term && !l.spent {
		l.spent = len(data) > MaxData
		if !l.spent {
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

func (r *replica) answered(m *pb.Message) {
	if p := r.peer(ReplicaID(m.GetFrom())); p != nil && m.GetTerm() == r.term {
		p.heard, p.commit, p.probed, p.silent = r.host.now, m.GetCommit(), false, 0
	}
}

// probe has a member called soon.
func (r *replica) probe(id ReplicaID) {
	if p := r.peer(id); p != nil && id != r.self {
		l := r.leading
		if !p.probed || l.stale > quorumTicks {
			l.tickAt = r.host.now
		}
		p.probed, l.stale = true, 0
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
		if up {
			p.probed = false
			r.probe(p.id)
		} else {
			r.node.ReportUnreachable(uint64(p.id))
		}
	}
}

func (r *replica) present(id ReplicaID) bool {
	p := r.peer(id)
	return id == r.self || (p != nil && r.reachable(id) && p.heard != 0 && r.host.now-p.heard < lately)
}

func (r *replica) lead() {
	l := r.leading
	if !majority(r.config.voters, r.reachable) || (l.spent && !r.failing()) {
		r.abdicate()
		return
	}
	r.appendQueued()
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if p := r.peer(ReplicaID(id)); p != nil {
			if pr.Match != p.match {
				l.stale = 0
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
	urgent := l.transferring || !majority(r.config.voters, func(id ReplicaID) bool { return r.reachable(id) && r.settled(id) })
	if !urgent && !busy && !slices.ContainsFunc(l.peers, func(p *peer) bool { return r.reachable(p.id) && !r.settled(p.id) }) {
		l.tickAt, l.stale = 0, 0
		return
	}
	if urgent {
		l.stale = 0
	}
	wait := pause(tickPause, l.stale-quorumTicks)
	if l.tickAt == 0 || l.tickAt > now+wait {
		l.tickAt = now + wait
	}
	if !r.due(l.tickAt) {
		return
	}
	if r.heardWithin(quorumTicks / 2) {
		l.excusedUntil = r.host.bulkUntil
	} else if now < l.excusedUntil { // the silence is of our own making, so it is not counted
		l.tickAt = now + wait
		r.due(l.tickAt)
		return
	}
	if !r.heardWithin(quorumTicks) { // Raft's own check can take twice as long
		r.abdicate()
		return
	}
	l.stale, l.tickAt = l.stale+1, now+wait
	r.due(l.tickAt)
	for _, p := range l.peers {
		p.silent++
		if p.state != tracker.StateSnapshot {
			continue
		}
		if r.group.serving.Load() > 0 {
			p.offered, l.stale = now, 0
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

// slowestFollower returns the index above which a follower that is present still needs the entries.
func (r *replica) slowestFollower() uint64 {
	slowest := uint64(math.MaxUint64)
	if r.leading != nil {
		for _, p := range r.leading.peers {
			if has := max(p.match, p.snapshot); has >= r.base && r.present(p.id) {
				slowest = min(slowest, has)
			}
		}
	}
	return slowest
}
