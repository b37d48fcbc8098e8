package remote

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

// session is what one broker session gets over one link. The other end is a proxySession.
type session struct {
	relay  *relay
	client *client
	id     uint64
	lost   atomic.Bool

	// These are for the relay's goroutine.
	subscriptions map[uint64]*subscription
	lastNumber    uint64
	seen          uint64 // the other end's tag of the last delivery that has been dealt with
	spent         int    // bytes of the window that have not been given back
	outcomes      runs
}

// session returns the relay's on a link, which it opens if need be.
func (r *relay) session(c *client, gets bool) *session {
	key := sessionKey{c, gets}
	if s := r.sessions[key]; s != nil {
		return s
	}
	s := &session{relay: r, client: c, subscriptions: map[uint64]*subscription{}}
	r.sessions[key] = s
	c.mu.Lock()
	c.lastID++
	s.id = c.lastID
	lost := c.lost
	if !lost {
		c.sessions[s.id] = s
	}
	c.mu.Unlock()
	if lost {
		s.lose()
	}
	return s
}

// lose follows the loss of the link. end follows it in turn, once all that came before has been delivered.
func (s *session) lose() {
	s.lost.Store(true)
	s.relay.arrive(arrival{session: s, lost: true})
}

func (s *session) end() {
	maps.DeleteFunc(s.relay.sessions, func(_ sessionKey, other *session) bool { return other == s })
	for _, number := range slices.Sorted(maps.Keys(s.subscriptions)) {
		s.subscriptions[number].consumer.interrupt(true)
	}
}

// close has the other node put back all that the session holds.
func (s *session) close() {
	s.lost.Store(true)
	s.client.tell(request{op: opCloseSession, session: s.id}, &deliveryTag{s.seen})
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	delete(s.client.sessions, s.id)
}

// deliver gives a frame's messages to the sink, and reports whether it got to their end.
func (s *session) deliver(w *broker.Worker, in *deliveries, sink broker.Sink) (finished bool) {
	d := &s.relay.delivery
	defer s.acknowledge()
	for congested := sink.Congested(); !congested; {
		ending, ok := in.next(d)
		if !ok {
			break
		}
		sub := s.subscriptions[in.consumer]
		if ending == 0 {
			s.seen++
			s.spent += windowCost(d)
		}
		switch {
		case sub == nil:
		case ending != 0:
			sub.consumer.interrupt(ending == endingMoved)
		default:
			congested = sub.deliver(w, d, sink)
		}
	}
	d.Message = message.Message{}
	if in.Err() != nil {
		_ = s.client.link.Close() // which ends the session
	}
	return len(in.Rest()) == 0
}

// acknowledge sends the outcomes of the deliveries that need none from the client, and reopens the window.
func (s *session) acknowledge() {
	b := s.outcomes.end()
	if s.spent >= sessionWindow/8 {
		b = run{session: s.id, count: uint64(s.spent)}.appendTo(b, settleWindow)
		s.spent = 0
	}
	if len(b) > 0 {
		s.client.settle(b)
	}
	s.outcomes.b = b[:0]
}

func sessionOf(s *broker.Settlement) *session {
	of, _ := s.Holder.Settler().(*session)
	return of
}

// Settle implements broker.Settler. It takes all the leading settlements that go over the session's link.
func (s *session) Settle(w *broker.Worker, settlements []broker.Settlement, inBatch bool) (count int) {
	for count < len(settlements) {
		if other := sessionOf(&settlements[count]); other == nil || other.client != s.client {
			break
		}
		count++
	}
	o := outboxOf(w)
	if inBatch {
		o.settlements = append(o.settlements, settlements[:count]...)
		return count
	}
	outcomes := runs{b: o.body[:0]}
	for i := range count {
		one := &settlements[i]
		outcomes.add(sessionOf(one).id, one.Outcome, broker.RefOf(&one.Item))
	}
	o.body = outcomes.end()
	s.client.settle(o.body)
	return count
}

// Read implements broker.Settler.
func (s *session) Read(_ *broker.Worker, item *index.Item, m *message.Message) error {
	var result listed
	err := s.client.ask(request{op: opRead, session: s.id}, &deliveryTag{broker.RefOf(item)}, &result)
	*m = result.Message
	return err
}

// Site implements broker.Settler.
func (s *session) Site() (broker.Site, bool) { return s.client, s.lost.Load() }
