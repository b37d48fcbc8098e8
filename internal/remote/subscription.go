package remote

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

// maxGroups bounds the groups that a subscription remembers. It is above what a queue remembers of idle ones.
const maxGroups = 64 << 10

// subscription is a consumer as one session has it.
type subscription struct {
	consumer *consumer
	session  *session
	number   uint64
	holder   *broker.Holder

	// The session's lock guards the rest, which is what a new leader must know. accepted says that the client takes it to exist.
	accepted, served bool
	rank             uint64
	groups           map[uint64]struct{}
}

// subscribe needs the session's lock.
func (s *session) subscribe(c *consumer, holder *broker.Holder) *subscription {
	s.lastNumber++
	c.subscription = &subscription{consumer: c, session: s, number: s.lastNumber, holder: holder}
	s.subscriptions[s.lastNumber] = c.subscription
	return c.subscription
}

// arguments needs the session's lock.
func (s *subscription) arguments() subscribeArguments {
	c := s.consumer
	o, table := c.owner.Options()
	a := subscribeArguments{
		tag: o.Tag, arguments: table, autoAck: o.AutoAck, exclusive: o.Exclusive, preferred: o.Preferred, credited: o.Credited,
		prefetch: o.Prefetch, sharedPrefetch: c.relay.owner.SharedPrefetch(), rank: s.rank,
	}
	if o.Credited {
		a.prefetch = c.credit
	}
	if o.Selector != nil {
		a.selector = o.Selector.String()
	}
	return a
}

// note needs the session's lock. It follows each delivery.
func (s *subscription) note(d *broker.Delivery) {
	s.served = true
	s.consumer.credit = max(s.consumer.credit-1, 0)
	if s.session.route == nil || !d.FirstOfGroup && len(s.groups) == 0 {
		return
	}
	switch member := message.GroupOf(d.Headers()); {
	case member.Last:
		delete(s.groups, member.Key)
	case d.FirstOfGroup:
		s.own(member.Key)
	}
}

func (s *subscription) own(group uint64) {
	if s.groups == nil || len(s.groups) == maxGroups {
		s.groups = map[uint64]struct{}{}
	}
	s.groups[group] = struct{}{}
}

// end acts on an ending from the serving node. On nil it does nothing.
func (s *subscription) end(ending uint64) {
	switch {
	case s == nil:
	case ending != endingMoved:
		s.consumer.interrupt(false)
	case s.session.route == nil: // the queue has become replicated, without waiting for this consumer
		s.holder.TakeBack()
		s.consumer.interrupt(true)
	}
}

// cancel ends the subscription at both ends. With a cause of zero, that is the session's.
func (s *subscription) cancel(cause uint8) {
	session := s.session
	session.mu.Lock()
	delete(session.subscriptions, s.number)
	how := session.departure()
	how.cause = cmp.Or(cause, how.cause)
	if b := session.binding; b != nil {
		b.tell(b.request(opCancel, s.number), how)
	}
	if how.cause == 0 && !session.closed {
		session.ledger.noteLeft()
		session.scheduleCheckpoint()
	}
	session.mu.Unlock()
	session.watch()
}
