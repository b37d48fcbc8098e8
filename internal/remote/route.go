package remote

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// route is all that this node has under way for one queue, and would have to tell a new leader. The lock of routes guards it.
// A queue that is not replicated has one only if messages have had to wait for a link.
type route struct {
	routes *routes
	id     uint64
	proxy  *Proxy // nil until the queue is used

	leader path
	end    func() // closes leader.over
	// term is the highest that has been announced, and firstTerm the lowest.
	term, firstTerm uint64
	founding        uint32

	stream
	sessions map[*session]struct{}
	// checkpointDue needs no lock. It says that a checkpoint has been scheduled.
	checkpointDue atomic.Bool

	// patience runs while messages wait for a leader, and lease while sessions do. timedOut and expired say that they have run out.
	patience, lease   *time.Timer
	timedOut, expired bool
}

// led reports whether the queue has a leader that is not silent.
func (r *route) led() bool { return r.leader.client != nil && r.leader.answers != nil }

// follow changes to another leader, or with nil to none. The new one hears first what the sessions hold, and then gets all unanswered messages.
func (r *route) follow(to *client, l leader) {
	if old := r.leader; old.client != nil {
		r.end()
		if to != nil { // or else it would hand out what its sessions are about to give up
			old.tell(request{op: opDepose, queue: r.id}, &amount{int64(l.term)})
		}
	}
	r.leader = path{}
	if to != nil {
		over := make(chan struct{})
		r.leader, r.end = path{to, l.term, over}, func() { close(over) }
		r.term, r.firstTerm = l.term, cmp.Or(r.firstTerm, l.term)
	}
	left := false
	for s := range r.sessions {
		left = s.move(r.leader) || left
		if to == nil && r.expired {
			s.revoke()
		}
	}
	if l.awaitsReports {
		r.leader.tell(request{op: opReport, queue: r.id}, &flag{left})
	}
	if to != nil && len(r.sessions) > 0 {
		r.scheduleCheckpoint()
	}
	r.rewind()
	r.probing, r.bounces = false, 0
	r.review()
}

// review sends what can be sent, and runs the timers for what must wait.
func (r *route) review() {
	to := path{}
	if r.proxy != nil {
		to = r.routes.lookUp(r.proxy)
	}
	if to.client != nil {
		r.timedOut, r.expired = false, false
		delete(r.routes.unlinked, r)
		r.flush(to)
	}
	r.runTimer(&r.patience, to.client == nil && len(r.pending) > 0, Patience, func() {
		r.timedOut = true
		r.abandon(func(s *share) { s.fail(broker.ErrUnreachable) })
	})
	r.runTimer(&r.lease, to.client == nil && len(r.sessions) > 0 && !r.expired, Lease, func() {
		r.expired = true
		for s := range r.sessions {
			s.revoke()
		}
	})
}

// runTimer starts or stops a timer, unless it is that way already. It calls due under the lock.
func (r *route) runTimer(timer **time.Timer, wanted bool, after time.Duration, due func()) {
	if !wanted && *timer != nil {
		(*timer).Stop()
		*timer = nil
	}
	if !wanted || *timer != nil {
		return
	}
	var started *time.Timer
	started = time.AfterFunc(after, func() {
		r.routes.mu.Lock()
		defer r.routes.mu.Unlock()
		if *timer == started {
			*timer = nil
			due()
		}
	})
	*timer = started
}

func (r *route) attach(s *session) {
	if r.sessions == nil {
		r.sessions = map[*session]struct{}{}
	}
	r.proxy, r.sessions[s] = s.proxy, struct{}{}
	switch {
	case r.leader.client == nil:
	case s.handedOverBy != 0:
		s.move(r.leader)
	default:
		s.mu.Lock()
		s.bind(r.leader)
		s.mu.Unlock()
	}
	r.review()
}

// dissolve follows the queue's deletion.
func (r *route) dissolve() {
	r.abandon(func(s *share) {
		s.lastSentIn = s.sentIn
		if s.sentIn == nil {
			s.drop()
		}
	})
	for s := range r.sessions {
		s.dissolve()
	}
	if r.leader.client != nil {
		r.end()
	}
	r.sessions, r.leader = nil, path{}
	delete(r.routes.unlinked, r)
	r.review()
}

// checkpointPause is about how long a session remembers an outcome that the leader has applied.
const checkpointPause = 100 * time.Millisecond

// scheduleCheckpoint needs no lock. It follows an outcome, which is remembered until a checkpoint has shown that it is committed.
func (r *route) scheduleCheckpoint() {
	if !r.checkpointDue.Load() && !r.checkpointDue.Swap(true) {
		time.AfterFunc(checkpointPause, r.checkpoint)
	}
}

func (r *route) checkpoint() {
	r.routes.mu.Lock()
	defer r.routes.mu.Unlock()
	r.checkpointDue.Store(false)
	if r.leader.client == nil {
		return
	}
	rounds := make(map[*session]uint32, len(r.sessions))
	for s := range r.sessions {
		rounds[s] = s.endRound()
	}
	r.leader.call(request{op: opCheckpoint, queue: r.id}, nil, nil, func(err error) {
		if err == nil { // or else the next leader gets the outcomes, and another checkpoint
			r.confirm(rounds)
		}
	})
}

func (r *route) confirm(rounds map[*session]uint32) {
	r.routes.mu.Lock()
	defer r.routes.mu.Unlock()
	for s, round := range rounds {
		if finished := s.confirm(round); finished {
			delete(r.sessions, s)
		}
	}
}
