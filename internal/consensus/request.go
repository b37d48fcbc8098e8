package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// requestTimeout is how long a request waits for a leader, and slowRequestTimeout for one that seems to be at work.
	requestTimeout     = 2500 * time.Millisecond
	slowRequestTimeout = 15 * time.Second
	resendPause        = 250 * time.Millisecond
	// A ticket names a request: the session's random origin, and a serial.
	ticketSize = 16
)

func readTicket(data []byte) (origin, serial uint64) { return le.Uint64(data), le.Uint64(data[8:]) }

type request struct {
	ctx   context.Context
	done  func(error)
	since time.Duration
}

// submission is offered to one term at a time, whose leader appends it at most once. When an entry
// of a later term has been applied and it has not, it never will be, and can be offered again.
type submission struct {
	request
	data      []byte // with its ticket
	serial    uint64
	term      uint64 // zero while it is certain to have had no effect
	resendAt  time.Duration
	hasResult bool
	result    error
}

type barrier struct {
	request
	round uint64 // the first round that was begun after the call
	index uint64 // zero until known
}

type requests struct {
	origin, serial uint64
	submissions    []*submission
	barriers       []*barrier
	// round counts the reads of the commit index. readAt is when to give up on one that is under way.
	round  uint64
	readAt time.Duration
}

// accepted is what a leader has appended for one replica's session.
type accepted struct {
	floor   uint64   // lower serials are no longer waited for
	serials []uint64 // sorted
}

func (r *replica) waiting() bool { return len(r.submissions)+len(r.barriers) > 0 }

func (r *replica) addSubmission(s *submission) {
	r.serial++
	s.since, s.serial = r.host.now, r.serial
	le.AppendUint64(le.AppendUint64(s.data[:0], r.origin), s.serial)
	r.submissions = append(r.submissions, s)
	r.campaignForRequest()
}

func (r *replica) addBarrier(b *barrier) {
	b.since, b.round = r.host.now, r.round+1
	r.barriers = append(r.barriers, b)
	r.campaignForRequest()
}

// campaignForRequest brings the next campaign forward, because a request is waiting for a leader.
func (r *replica) campaignForRequest() {
	if soon := r.host.now + 4*electionPause; r.leader == 0 && (r.campaignAt == 0 || r.campaignAt > soon) {
		r.campaignAt = soon
	}
}

func (r *replica) leaderChanged() {
	r.readAt = 0
	for _, s := range r.submissions {
		s.resendAt = 0
	}
}

func (r *replica) sendRequests() {
	if r.leader == 0 || !r.waiting() {
		return
	}
	for _, s := range r.submissions {
		// Nothing is sent while a snapshot is due, because an entry that arrives inside one yields no result.
		if s.hasResult || (s.term != 0 && s.term != r.term) || r.base == 0 || r.offer != nil || r.restoring || s.ctx.Err() != nil || !r.due(s.resendAt) {
			continue
		}
		s.term, s.resendAt = r.term, r.host.now+resendPause+min(r.host.now-s.since, requestTimeout)/2
		r.due(s.resendAt)
		m := r.message(msgSubmit, r.leader)
		m.Commit, m.Entries = new(r.submissions[0].serial), []*pb.Entry{newEntry(0, 0, entrySubmitted, s.data)}
		if r.leading != nil {
			r.accept(r.self, m)
		} else {
			r.send(m)
		}
	}
	if n := len(r.barriers); n > 0 && r.barriers[n-1].index == 0 && (r.leading == nil || r.canRead()) && r.due(r.readAt) {
		if r.readAt != 0 && r.leading != nil {
			r.probeAll() // so that it steps down if nobody answers
		}
		r.round, r.readAt = r.round+1, r.host.now+resendPause
		r.due(r.readAt)
		r.node.ReadIndex(le.AppendUint64(le.AppendUint64(nil, r.origin), r.round))
		r.advance()
	}
}

// canRead covers a gap in Raft: a sole voter answers reads before it has committed in its term,
// though it may have lost its commit index in a restart.
func (r *replica) canRead() bool { return len(r.config.voters) > 1 || r.termAt(r.commit) == r.term }

func (r *replica) accept(from ReplicaID, m *pb.Message) {
	l := r.leading
	if l == nil || m.GetTerm() != r.term || !r.config.has(from) {
		return
	}
	data := m.Entries[0].Data
	origin, serial := readTicket(data)
	a := l.accepted[origin]
	if a == nil {
		if l.accepted == nil {
			l.accepted = map[uint64]*accepted{}
		}
		a = &accepted{}
		l.accepted[origin] = a
	}
	a.floor = max(a.floor, m.GetCommit())
	below, _ := slices.BinarySearch(a.serials, a.floor)
	a.serials = a.serials[below:]
	if at, seen := slices.BinarySearch(a.serials, serial); !seen && serial >= a.floor {
		a.serials = slices.Insert(a.serials, at, serial)
		l.queue = append(l.queue, proposal{entrySubmitted, data})
	}
}

func (r *replica) indexRead(state raft.ReadState) {
	origin, round := readTicket(state.RequestCtx)
	if origin != r.origin {
		return
	}
	if round == r.round {
		r.readAt = 0
	}
	for _, b := range r.barriers {
		if b.index == 0 && b.round <= round {
			b.index = state.Index
		}
	}
}

// recordResults stores the results of a job whose last entry had the given term. A submission to an
// earlier term that has no result by then will never have one, so it is sent again.
func (r *replica) recordResults(results []submitResult, term uint64) {
	for _, v := range results {
		at, found := slices.BinarySearchFunc(r.submissions, v.serial, func(s *submission, serial uint64) int { return cmp.Compare(s.serial, serial) })
		if found && !r.submissions[at].hasResult {
			r.submissions[at].hasResult, r.submissions[at].result = true, v.err
		}
	}
	for _, s := range r.submissions {
		if !s.hasResult && s.term < term {
			s.term, s.resendAt = 0, 0
		}
	}
}

// abandonSubmissions fails the submissions that are under way with ErrUnknown.
func (r *replica) abandonSubmissions() {
	for _, s := range r.submissions {
		if !s.hasResult && s.term != 0 {
			s.hasResult, s.result = true, ErrUnknown
		}
	}
}

func (s *submission) outcome() error {
	switch {
	case s.hasResult:
		return s.result
	case s.term != 0:
		return ErrUnknown
	}
	return ErrNoMajority
}

func (r *replica) expired(q *request, underWay bool) bool {
	if r.node == nil || q.ctx.Err() != nil {
		return true
	}
	return r.due(q.since+requestTimeout) && (!underWay || r.failing() || r.due(q.since+slowRequestTimeout))
}

func (r *replica) answerRequests() {
	r.submissions = slices.DeleteFunc(r.submissions, func(s *submission) bool {
		over := s.hasResult || r.expired(&s.request, r.leader != 0)
		if over {
			s.done(s.outcome())
		}
		return over
	})
	r.barriers = slices.DeleteFunc(r.barriers, func(b *barrier) bool {
		switch {
		case b.index != 0 && b.index <= r.applied:
			b.done(nil)
		case r.expired(&b.request, b.index != 0 && (r.leader != 0 || b.index <= r.commit)):
			b.done(ErrNoMajority)
		default:
			return false
		}
		return true
	})
}
