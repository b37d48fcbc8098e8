package remote

import (
	"errors"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
)

// The methods here are a route's, for its sessions. They run on any goroutine, so a client that does not read holds up no recovery.

// move binds the session to a new leader, or to none, and tells that what the session has.
// It reports whether a consumer has left since the last checkpoint.
func (s *session) move(to path) (left bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unbind(&departure{cause: causeCutOff})
	if to.client == nil {
		return false
	}
	arguments := s.describe()
	if s.closed {
		to.tell(request{op: opResume, queue: s.route.id}, arguments)
	} else {
		s.bind(to)
		b, result := s.binding, new(resumeResult)
		b.call(b.request(opResume, 0), arguments, result, func(err error) {
			// After these errors another leader is on its way, or the queue is gone.
			if !errors.Is(repeatable(err), queue.ErrNotServing) && !errors.Is(err, queue.ErrDeleting) {
				b.resumed(result, err)
			}
		})
	}
	return s.ledger.left > s.ledger.confirmed
}

// describe needs mu.
func (s *session) describe() *resumeArguments {
	a := &resumeArguments{lastTag: s.seen, gets: s.gets, sharedPrefetch: s.relay.owner.SharedPrefetch(), handedOverBy: s.handedOverBy}
	consumers := map[uint64]*resumedConsumer{}
	for number, sub := range s.subscriptions {
		if sub.accepted && !s.closed {
			consumers[number] = &resumedConsumer{
				number: number, subscription: sub.arguments(), served: sub.served, groups: slices.Sorted(maps.Keys(sub.groups)),
			}
		}
	}
	for _, d := range s.ledger.list {
		switch {
		case d.round > s.ledger.confirmed:
			a.outcomes = append(a.outcomes, uint64(d.outcome), uint64(d.seq), uint64(d.returns))
		case d.round == 0:
			if consumers[d.consumer] == nil {
				consumers[d.consumer] = &resumedConsumer{number: d.consumer}
			}
			c := consumers[d.consumer]
			c.held = append(c.held, d.tag, uint64(d.seq), uint64(d.returns))
			if d.committing {
				c.committing = append(c.committing, d.tag)
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(consumers)) {
		a.consumers = append(a.consumers, *consumers[number])
	}
	return a
}

func (b *binding) resumed(result *resumeResult, err error) {
	if b.session.bound() != b { // a deposed leader may answer late
		return
	}
	if err != nil {
		b.session.takeBack()
		return
	}
	for _, c := range result.consumers {
		b.subscribed(c.number, c.rank, c.failure.err())
	}
}

// subscribed takes the answer for a subscription that its client does not wait for.
func (b *binding) subscribed(number, rank uint64, err error) {
	s := b.session
	if err != nil {
		s.relay.arrive(arrival{act: func() { b.refused(number, err) }})
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.subscriptions[number]
	if sub == nil || s.binding != b {
		return
	}
	if sub.rank != 0 && sub.rank != rank { // it had been given up, and others have had its place and its groups
		sub.served, sub.groups = false, nil
	}
	sub.rank = rank
}

// refused runs on the relay's goroutine.
func (b *binding) refused(number uint64, err error) {
	s := b.session
	sub := s.subscriptions[number]
	s.mu.Lock()
	current, resumed := s.binding == b && !s.lost, sub != nil && sub.rank != 0
	s.mu.Unlock()
	switch {
	case sub == nil || !current || errors.Is(err, queue.ErrUnknownOutcome): // the next binding, or the end of the session, sees to it
	case !errors.Is(err, queue.ErrNotServing):
		sub.consumer.interrupt(false)
	case !resumed:
		sub.consumer.interrupt(true)
		sub.consumer.resting = true
	}
}

// revoke follows a Lease with no leader. By then a leader out of reach has taken back what the session holds.
func (s *session) revoke() {
	s.mu.Lock()
	holds := s.ledger.held > 0
	s.mu.Unlock()
	if holds {
		s.takeBack()
	}
}

func (s *session) takeBack() {
	s.mu.Lock()
	s.lost = true
	closed := s.closed
	s.mu.Unlock()
	if !closed {
		s.relay.owner.Revoke()
	}
}

// dissolve follows the deletion of the session's queue.
func (s *session) dissolve() {
	s.mu.Lock()
	s.unbind(&departure{seen: s.seen})
	s.closed, s.ledger = true, ledger{}
	s.mu.Unlock()
	s.relay.arrive(arrival{act: func() { s.relay.forget(s) }})
}

// endRound sends the round's last outcomes, ahead of a checkpoint. It returns the round.
func (s *session) endRound() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendOutcomes()
	s.ledger.ended++
	return s.ledger.ended
}

// confirm takes a round whose outcomes are committed, and reports whether the route can forget the session.
func (s *session) confirm(round uint32) (finished bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.confirm(round)
	return s.closed && len(s.ledger.list) == 0 && s.ledger.left <= s.ledger.confirmed
}
