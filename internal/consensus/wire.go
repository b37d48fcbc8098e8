package consensus

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
)

// Messages of our own travel beside Raft's.
const (
	// msgHello says that the sender knows of no working leader. Reject is set on the first after a start.
	msgHello pb.MessageType = 64 + iota
	// msgSubmit asks the leader of Term to append an entry. Commit is the lowest serial that the sender still waits for.
	msgSubmit
	// msgHandOver asks the leader to make way for the replica in RejectHint.
	msgHandOver
)

// Entries of our own. Raft treats them as it does normal ones, which are left to its empty entries.
const (
	entryProposed pb.EntryType = 8 + iota
	entrySubmitted
	// entryForced leaves the replica alone in its group. It is never sent, for later members start beyond it.
	entryForced
)

const (
	// frameSize is where a frame is cut, unless one message is larger.
	frameSize = 1 << 20
	// maxCounter keeps terms and indexes far from overflow.
	maxCounter = 1 << 55
)

type envelope struct {
	group uint64
	*pb.Message
}

// framer gathers the messages for one node, so that entry data is copied once.
type framer struct {
	parts [][]byte
	heads []byte // the bytes since the last part
	size  int    // of parts
}

func (f *framer) len() int { return f.size + len(f.heads) }

func (f *framer) add(group uint64, m *pb.Message) {
	if f.len() == 0 {
		f.heads = append(f.heads, formatVersion)
	}
	f.heads = appendNumbers(f.heads, uint64(m.GetType()), group, m.GetFrom(), m.GetTo(), m.GetTerm(), m.GetLogTerm(),
		m.GetIndex(), m.GetCommit(), flag(m.GetReject()), m.GetRejectHint(), uint64(len(m.Context)))
	f.heads = appendNumbers(append(f.heads, m.Context...), uint64(len(m.Entries)))
	for _, e := range m.Entries {
		f.heads = appendNumbers(f.heads, uint64(e.GetType()), e.GetTerm(), uint64(len(e.Data)))
		if len(e.Data) < 256 {
			f.heads = append(f.heads, e.Data...)
			continue
		}
		f.parts = append(f.parts, f.heads, e.Data)
		f.size += len(f.heads) + len(e.Data)
		f.heads = f.heads[len(f.heads):]
	}
}

// frame returns parts that are valid until reset.
func (f *framer) frame() [][]byte {
	f.parts = append(f.parts, f.heads)
	return f.parts
}

func (f *framer) reset() {
	clear(f.parts)
	f.parts, f.heads, f.size = f.parts[:0], f.heads[:0], 0
}

func checkVersion(version byte) error {
	if version != formatVersion {
		return fmt.Errorf("the other node replicates in format %d, and this release in format %d", version, formatVersion)
	}
	return nil
}

// parseFrame returns messages that borrow frame.
func parseFrame(from, to uint32, frame []byte) ([]envelope, error) {
	if len(frame) == 0 || from == to {
		return nil, errMalformed
	}
	if err := checkVersion(frame[0]); err != nil {
		return nil, err
	}
	var messages []envelope
	for d := (decoder{rest: frame[1:]}); len(d.rest) > 0; {
		e := d.message()
		if d.bad || ReplicaID(e.GetFrom()).Node() != from || ReplicaID(e.GetTo()).Node() != to || !wellFormed(e.Message) {
			return nil, errMalformed
		}
		messages = append(messages, e)
	}
	return messages, nil
}

func (d *decoder) message() envelope {
	kind, group := pb.MessageType(d.upTo(255)), d.number()
	n := &[...]uint64{uint64(d.replica()), uint64(d.replica()), d.upTo(maxCounter), d.upTo(maxCounter), d.upTo(maxCounter), d.upTo(maxCounter), d.upTo(1), d.number()}
	m := &pb.Message{
		Type: &kind, From: &n[0], To: &n[1], Term: &n[2], LogTerm: &n[3], Index: &n[4], Commit: &n[5],
		Reject: new(n[6] == 1), RejectHint: &n[7], Context: d.bytes(),
	}
	for i := range d.upTo(maxEntriesPerMessage) {
		kind, term, data := pb.EntryType(d.upTo(255)), d.upTo(maxCounter), d.bytes()
		if d.bad {
			break
		}
		m.Entries = append(m.Entries, newEntry(m.GetIndex()+1+i, term, kind, data))
	}
	return envelope{group, m}
}

func newEntry(index, term uint64, kind pb.EntryType, data []byte) *pb.Entry {
	e := &struct {
		pb.Entry
		index, term uint64
		kind        pb.EntryType
	}{index: index, term: term, kind: kind}
	e.Index, e.Term, e.Type, e.Data = &e.index, &e.term, &e.kind, data
	return &e.Entry
}

// wellFormed makes the checks that need no state. The rest are in plausible.
func wellFormed(m *pb.Message) bool {
	// Raft takes a message without a term for one of its own.
	termed, bare := m.GetTerm() > 0, len(m.Entries) == 0
	switch m.GetType() {
	case pb.MsgApp:
		term := m.GetLogTerm()
		for _, e := range m.Entries {
			if e.GetTerm() < term || !wellFormedEntry(e) {
				return false
			}
			term = e.GetTerm()
		}
		return m.GetIndex() > 0 && m.GetLogTerm() > 0 && term <= m.GetTerm()
	case pb.MsgSnap:
		d := decoder{rest: m.Context}
		return len(d.config().voters) > 0 && !d.bad && bare && m.GetIndex() > 0 && m.GetLogTerm() > 0 && m.GetLogTerm() <= m.GetTerm()
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		return termed && bare && (len(m.Context) == 0 || len(m.Context) == 8)
	case pb.MsgAppResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgTimeoutNow:
		return termed && bare
	case pb.MsgReadIndex, pb.MsgReadIndexResp:
		return termed == (m.GetType() == pb.MsgReadIndexResp) && len(m.Entries) == 1 && len(m.Entries[0].Data) == ticketSize
	case msgSubmit:
		return len(m.Entries) == 1 && m.Entries[0].GetType() == entrySubmitted && wellFormedEntry(m.Entries[0])
	case msgHello, msgHandOver:
		return bare
	}
	return false
}

func wellFormedEntry(e *pb.Entry) bool {
	switch e.GetType() {
	case pb.EntryNormal:
		return len(e.Data) == 0
	case pb.EntryConfChange:
		_, ok := parseChange(e.Data)
		return ok
	case entryProposed:
		return len(e.Data) <= MaxData
	case entrySubmitted:
		return len(e.Data) >= ticketSize && len(e.Data) <= ticketSize+MaxData
	}
	return false
}
