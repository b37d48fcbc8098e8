package consensus

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// receive takes a well-formed message from another node.
func (r *replica) receive(m *pb.Message) {
	from := ReplicaID(m.GetFrom())
	if r.config.wasRemoved(from) || !r.plausible(m) {
		return
	}
	r.touch()
	switch m.GetType() {
	case msgHello:
		r.handleHello(from, m.GetTerm(), m.GetReject())
		return
	case msgSubmit:
		r.accept(from, m)
		return
	case msgHandOver:
		if r.leading != nil {
			r.transfer(ReplicaID(m.GetRejectHint()))
		}
		return
	case pb.MsgPreVote:
		r.handleHello(from, m.GetTerm()-1, false)
		if !r.handlePreVote(m) {
			return
		}
	case pb.MsgVote:
		r.deferCampaign()
	case pb.MsgTimeoutNow:
		if r.stalled() || r.witness() {
			return
		}
		r.deferCampaign() // a second one would void the votes for this
	case pb.MsgAppResp, pb.MsgHeartbeatResp:
		r.handleResponse(m)
	case pb.MsgApp:
		if len(m.Entries) > 0 && r.bytesBetween(r.applied, r.committed) > r.host.sizes.backlog {
			return // the leader sends it again, at the pace of its heartbeats
		}
	case pb.MsgSnap:
		if !r.handleSnapshotOffer(m) {
			return
		}
	}
	r.step(m)
	if from == r.leader && m.GetTerm() == r.term {
		r.heardLeader()
	}
}

// plausible rejects messages that no correct peer would send to a replica in this state, because Raft would panic on them.
func (r *replica) plausible(m *pb.Message) bool {
	current := r.leading != nil && m.GetTerm() == r.term
	switch m.GetType() {
	case pb.MsgHeartbeat:
		return m.GetTerm() < r.term || m.GetCommit() <= r.last()
	case pb.MsgAppResp:
		return !current || m.GetIndex() <= r.last()
	case pb.MsgHeartbeatResp:
		return !current || len(m.Context) == 0 || le.Uint64(m.Context) <= r.leading.reads
	case pb.MsgReadIndex:
		return r.leading != nil && r.canRead()
	case pb.MsgVote, pb.MsgPreVote:
		return !r.suspect()
	}
	return true
}

// suspect reports whether the replica may have had state that was lost.
func (r *replica) suspect() bool { return r.host.damaged && r.base == 0 }

// step is always followed by advance, so that what is stored is what Raft sees.
func (r *replica) step(m *pb.Message) {
	_ = r.node.Step(m) // it only refuses answers from strangers
	r.advance()
}

func (r *replica) advance() {
	for r.node != nil && r.node.HasReady() {
		r.handle(r.ready())
	}
}

func (r *replica) ready() raft.Ready {
	r.collecting = true
	defer func() { r.collecting = false }()
	return r.node.Ready()
}

func (r *replica) handle(rd raft.Ready) {
	r.touch()
	before := r.commit
	r.store(rd)
	if rd.SoftState != nil {
		if r.leading != nil && r.leading.transferring { // the news of a higher term may come before the successor's request for a vote
			r.deferCampaign()
		}
		r.role = rd.RaftState
		r.setLeader(ReplicaID(rd.Lead))
	}
	if r.role != raft.StateLeader {
		r.leading = nil
	} else if r.leading == nil {
		r.beginLeading()
	}
	for _, state := range rd.ReadStates {
		r.indexRead(state)
	}
	for _, m := range rd.Messages {
		switch m.GetType() {
		case pb.MsgStorageAppend:
			if r.writing() {
				r.lastBatch.replies = append(r.lastBatch.replies, reply{r, r.node, m.Responses})
			} else {
				r.deliver(m.Responses)
			}
		case pb.MsgStorageApply:
			r.commitEntries(m.Entries)
			r.deliver(m.Responses)
		default:
			if !r.newsCanWait(m, before) {
				r.send(m)
			}
		}
	}
}

// newsCanWait reports whether a message only tells a follower that proposals above an index have just been committed.
// Nobody waits for a follower to apply those, so the next entry or heartbeat can tell it, which halves the messages of a lone proposal.
func (r *replica) newsCanWait(m *pb.Message, above uint64) bool {
	if m.GetType() != pb.MsgApp || len(m.Entries) > 0 || r.commit == above {
		return false
	}
	return !slices.ContainsFunc(r.between(above, r.commit), func(s *slot) bool { return s.kind != entryProposed })
}

func (r *replica) store(rd raft.Ready) {
	commit := r.commit
	if hard := rd.HardState; !raft.IsEmptyHardState(hard) {
		commit = hard.GetCommit()
		if hard.GetTerm() != r.term || hard.GetVote() != r.vote {
			r.term, r.vote = hard.GetTerm(), hard.GetVote()
			r.saveVote()
		}
	}
	if !raft.IsEmptySnap(rd.Snapshot) {
		d, about := decoder{rest: rd.Snapshot.Data}, rd.Snapshot.Metadata
		r.base, r.baseTerm, r.baseConfig, r.slots = about.GetIndex(), about.GetTerm(), d.config(), nil
		r.commit, r.committed, r.config, r.configIndex = r.base, r.base, r.baseConfig, r.base
		r.saveState()
	}
	for _, e := range rd.Entries {
		s := &slot{index: e.GetIndex(), term: e.GetTerm(), kind: e.GetType(), size: len(e.Data), data: e.Data}
		if s.kind == entryProposed {
			s.buffer = r.host.bufferOf(s.data)
		}
		r.put(s)
		r.saveEntry(kindEntry, s, commit)
	}
	r.commit = commit // which needs no write of its own: a leader will tell it again
}

func (r *replica) commitEntries(entries []*pb.Entry) {
	for _, e := range entries {
		r.committed = e.GetIndex()
		if e.GetType() != pb.EntryConfChange {
			continue
		}
		change, _ := parseChange(e.Data)
		if next, ok := r.config.after(change); ok {
			r.config, r.configIndex = next, e.GetIndex()
			r.node.ApplyConfChange(change)
			// After a restart, the members of the older configuration may no longer be there to elect a leader.
			r.saveVote()
			r.configBatch = r.lastBatch
			if r.leading != nil {
				r.listPeers()
			}
		}
	}
}

func (r *replica) deliver(messages []*pb.Message) {
	for _, m := range messages {
		if m.GetTo() == uint64(r.self) {
			_ = r.node.Step(m)
		} else {
			r.send(m)
		}
	}
}

func (r *replica) send(m *pb.Message) {
	switch m.GetType() {
	case pb.MsgAppResp, pb.MsgHeartbeatResp:
		if r.host.disk.log.delay() >= hangChecks {
			return
		}
		m.Commit = new(r.reportedCommit())
		if h := r.health(); h != (health{}) {
			m.Vote = new(h.encode())
		}
	case pb.MsgHeartbeat:
		if len(m.Context) > 0 && r.leading != nil {
			r.leading.reads = max(r.leading.reads, le.Uint64(m.Context))
		}
	case pb.MsgSnap:
		about := m.Snapshot.Metadata
		m.Index, m.LogTerm, m.Context = about.Index, about.Term, m.Snapshot.Data
		if p := r.peer(ReplicaID(m.GetTo())); p != nil {
			p.offered = r.host.now
		}
	}
	r.host.send(r.id, m, r.between(m.GetIndex(), m.GetIndex()+uint64(len(m.Entries))))
}

// reportedCommit is the commit index from which the leader learns that it may stop ticking.
// It includes a change of members only once that would survive a restart.
func (r *replica) reportedCommit() uint64 {
	if r.configBatch != nil && !r.configBatch.done {
		return r.configIndex - 1
	}
	for _, s := range r.between(r.committed, r.commit) {
		if s.kind == pb.EntryConfChange {
			return s.index - 1
		}
	}
	return r.commit
}

// message returns a new message from this replica, in its current term.
func (r *replica) message(kind pb.MessageType, to ReplicaID) *pb.Message {
	return &pb.Message{Type: &kind, From: new(uint64(r.self)), To: new(uint64(to)), Term: new(r.term)}
}
