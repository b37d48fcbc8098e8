package consensus

import (
	"bytes"
	"encoding/binary"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/wire"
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
	// smallEntry is the size below which copying data is cheaper than giving it a part of its own.
	smallEntry = 256
	// usualHeads is room for a message, the head of an entry and the stamps.
	usualHeads = 160
	// maxCounter keeps terms and indexes far from overflow.
	maxCounter = 1 << 55
)

// The fields of a frame. An entry belongs to the message before it. It is not nested there, so
// that a message's length is known without a pass over its entries.
const (
	frameMessage = 1
	frameEntry   = 2
	// The stamps of the sender's log, and of the receiver's as the sender remembers it.
	frameSender   = 3
	frameReceiver = 4
)

// The fields of a message.
const (
	messageType       = 1
	messageGroup      = 2
	messageFrom       = 3
	messageTo         = 4
	messageTerm       = 5
	messageLogTerm    = 6
	messageIndex      = 7
	messageCommit     = 8
	messageReject     = 9
	messageRejectHint = 10
	messageContext    = 11
	// messageHealth travels in Raft's Vote, which only its local messages use.
	messageHealth = 12
)

// The fields of an entry. Its index follows from the message's.
const (
	entryType = 1
	entryTerm = 2
	entryData = 3
)

type envelope struct {
	group uint64
	*pb.Message
}

type parsedFrame struct {
	messages         []envelope
	sender, receiver stamp
}

// framer gathers the messages for one node, without copying the data of entries.
type framer struct {
	parts [][]byte
	heads []byte            // the bytes since the last part
	held  []*buffers.Shared // what parts borrow
	size  int               // of parts
	due   bool              // it is to be sent
}

func (f *framer) len() int { return f.size + len(f.heads) }

func (f *framer) add(group uint64, m *pb.Message) {
	b, start := wire.Begin(slices.Grow(f.heads, usualHeads), frameMessage)
	b = wire.AppendUint(b, messageType, uint64(m.GetType()))
	b = wire.AppendUint(b, messageGroup, group)
	b = wire.AppendUint(b, messageFrom, m.GetFrom())
	b = wire.AppendUint(b, messageTo, m.GetTo())
	b = wire.AppendUint(b, messageTerm, m.GetTerm())
	b = wire.AppendUint(b, messageLogTerm, m.GetLogTerm())
	b = wire.AppendUint(b, messageIndex, m.GetIndex())
	b = wire.AppendUint(b, messageCommit, m.GetCommit())
	b = wire.AppendBool(b, messageReject, m.GetReject())
	b = wire.AppendUint(b, messageRejectHint, m.GetRejectHint())
	b = wire.AppendUint(b, messageHealth, m.GetVote())
	f.heads = wire.AppendBytes(b, messageContext, m.Context)
	wire.End(f.heads, start)
	for _, e := range m.Entries {
		f.addEntry(e)
	}
}

func (f *framer) addEntry(e *pb.Entry) {
	var room [3 * (1 + binary.MaxVarintLen64)]byte
	head := wire.AppendUint(room[:0], entryType, uint64(e.GetType()))
	head = wire.AppendUint(head, entryTerm, e.GetTerm())
	head = wire.AppendLength(head, entryData, len(e.Data))
	f.heads = append(wire.AppendLength(f.heads, frameEntry, len(head)+len(e.Data)), head...)
	if len(e.Data) < smallEntry {
		f.heads = append(f.heads, e.Data...)
		return
	}
	f.parts = append(f.parts, f.heads, e.Data)
	f.size += len(f.heads) + len(e.Data)
	f.heads = f.heads[len(f.heads):]
}

// hold keeps the buffers of the slots that a message carries from being used again.
func (f *framer) hold(slots []*slot) {
	for _, s := range slots {
		s.buffer.Hold()
		f.held = append(f.held, s.buffer)
	}
}

func (f *framer) frame() [][]byte { return append(f.parts, f.heads) }

// sent returns what undoes hold.
func (f *framer) sent() func() {
	held := f.held
	return func() {
		for _, buffer := range held {
			buffer.Release()
		}
	}
}

// parseFrame returns messages in which only the data of proposed entries borrows frame. It drops those that only
// a later version understands, which Raft takes for loss on the network.
func parseFrame(from, to uint32, frame []byte) (f parsedFrame, _ error) {
	if len(frame) == 0 || from == to {
		return f, errMalformed
	}
	r := wire.NewReader(frame)
	for r.Next() {
		ok := true
		switch r.Field() {
		case frameMessage:
			var e envelope
			e, ok = parseMessage(r.Bytes())
			f.messages = append(f.messages, e)
		case frameEntry:
			ok = len(f.messages) > 0 && f.messages[len(f.messages)-1].parseEntry(r.Bytes())
		case frameSender:
			f.sender, ok = parseStamp(r.Bytes())
		case frameReceiver:
			f.receiver, ok = parseStamp(r.Bytes())
		}
		if !ok {
			return parsedFrame{}, errMalformed
		}
	}
	f.messages = slices.DeleteFunc(f.messages, envelope.fromLaterVersion)
	unsound := func(e envelope) bool { return !e.goes(from, to) || !wellFormed(e.Message) }
	if r.Err() != nil || slices.ContainsFunc(f.messages, unsound) {
		return parsedFrame{}, errMalformed
	}
	return f, nil
}

func parseMessage(b []byte) (_ envelope, ok bool) {
	// Raft's fields are pointers. This gives them all one allocation.
	m := &struct {
		pb.Message
		kind                                         pb.MessageType
		from, to, term, logTerm, index, commit, hint uint64
		reject                                       bool
	}{}
	m.Message = pb.Message{
		Type: &m.kind, From: &m.from, To: &m.to, Term: &m.term, LogTerm: &m.logTerm, Index: &m.index, Commit: &m.commit,
		Reject: &m.reject, RejectHint: &m.hint,
	}
	var group uint64
	r := wire.NewReader(b)
	for r.Next() {
		switch r.Field() {
		case messageType:
			m.kind = pb.MessageType(r.Uint32())
		case messageGroup:
			group = r.Uint()
		case messageFrom:
			m.from = r.Uint()
		case messageTo:
			m.to = r.Uint()
		case messageTerm:
			m.term = r.Uint()
		case messageLogTerm:
			m.logTerm = r.Uint()
		case messageIndex:
			m.index = r.Uint()
		case messageCommit:
			m.commit = r.Uint()
		case messageReject:
			m.reject = r.Bool()
		case messageRejectHint:
			m.hint = r.Uint()
		case messageContext:
			m.Context = bytes.Clone(r.Bytes())
		case messageHealth:
			m.Vote = new(r.Uint())
		}
	}
	return envelope{group, &m.Message}, r.Err() == nil && max(m.term, m.logTerm, m.index, m.commit) <= maxCounter
}

// parseEntry appends an entry to the message.
func (e envelope) parseEntry(b []byte) (ok bool) {
	var (
		kind pb.EntryType
		term uint64
		data []byte
	)
	r := wire.NewReader(b)
	for r.Next() {
		switch r.Field() {
		case entryType:
			kind = pb.EntryType(r.Uint32())
		case entryTerm:
			term = r.Uint()
		case entryData:
			data = r.Bytes()
		}
	}
	if len(data) == 0 {
		data = nil // an empty slice would keep the whole frame alive
	} else if kind != entryProposed {
		data = bytes.Clone(data)
	}
	e.Entries = append(e.Entries, newEntry(e.GetIndex()+1+uint64(len(e.Entries)), term, kind, data))
	return r.Err() == nil && term <= maxCounter && len(e.Entries) <= maxEntriesPerMessage
}

// goes reports whether the message is from a replica on one node to a replica on another.
func (e envelope) goes(from, to uint32) bool {
	sender, receiver := ReplicaID(e.GetFrom()), ReplicaID(e.GetTo())
	return sender.valid() && receiver.valid() && sender.Node() == from && receiver.Node() == to
}

// fromLaterVersion reports whether the message, or one of its entries, has a type that this release does not know.
func (e envelope) fromLaterVersion() bool {
	kind := e.GetType()
	known := (pb.MsgHup <= kind && kind <= pb.MsgForgetLeader) || (msgHello <= kind && kind <= msgHandOver)
	return !known || slices.ContainsFunc(e.Entries, func(entry *pb.Entry) bool { return !knownEntryType(entry.GetType()) })
}

func knownEntryType(kind pb.EntryType) bool {
	return (pb.EntryNormal <= kind && kind <= pb.EntryConfChangeV2) || (entryProposed <= kind && kind <= entryForced)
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
