package remote

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// session is what one broker session gets from one replicated queue, or else over one link. The other end is a proxySession.
// The first kind follows its queue's leader, and keeps its tags as it does.
type session struct {
	relay *relay
	// It has either a client, or the proxy and route of a replicated queue.
	client *client
	proxy  *Proxy
	route  *route
	gets   bool
	// handedOverBy is the Run of a queue.Renumbering, for a session that began with what a classic queue had delivered.
	handedOverBy uint64

	// These are for the relay's goroutine. uses counts the requests that are under way.
	uses          int
	used, watched bool

	// mu guards the rest. Only the relay's goroutine changes subscriptions, so that reads them without it.
	mu            sync.Mutex
	binding       *binding // nil while there is no leader
	subscriptions map[uint64]*subscription
	lastNumber    uint64
	seen          uint64 // the other end's tag of the last delivery that has been dealt with
	spent         int    // bytes of the window that have not been given back
	outcomes      runs   // that have not been sent
	ledger        ledger
	// lost says that its deliveries have been taken back, and closed that it is used no more.
	lost, closed bool
}

// binding is a session as one serving node knows it.
type binding struct {
	path
	session *session
	id      uint64
}

func (b *binding) request(o op, consumer uint64) request {
	r := request{op: o, session: b.id, consumer: consumer}
	if p := b.session.proxy; p != nil {
		r.queue = p.queue.ID()
	}
	return r
}

// session returns the relay's for a queue, which it opens if need be.
func (r *relay) session(p *Proxy, to path, gets bool) *session {
	key := sessionKey{client: to.client, gets: gets}
	if to.term != 0 {
		key = sessionKey{proxy: p, gets: gets}
	}
	if s := r.sessions[key]; s != nil {
		return s
	}
	s := &session{relay: r, client: key.client, proxy: key.proxy, gets: gets, subscriptions: map[uint64]*subscription{}}
	r.sessions[key] = s
	if s.proxy != nil {
		p.peers.routes.attach(s)
		return s
	}
	s.mu.Lock()
	linked := s.bind(to)
	s.mu.Unlock()
	if !linked {
		s.lose()
	}
	return s
}

// bind needs mu. It reports false if the link has ended.
func (s *session) bind(to path) (linked bool) {
	s.binding = &binding{path: to, session: s}
	return to.register(s.binding)
}

// unbind needs mu. It has the other node forget the session.
func (s *session) unbind(how *departure) {
	if b := s.binding; b != nil {
		b.tell(b.request(opCloseSession, 0), how)
		b.unregister(b)
	}
	s.binding, s.spent, s.outcomes = nil, 0, runs{}
}

func (s *session) bound() *binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.binding
}

func (s *session) boundID() uint64 {
	if b := s.bound(); b != nil {
		return b.id
	}
	return 0
}

// lose follows the loss of the link of a session that has no route. end follows it in turn, once all that came before has been delivered.
func (s *session) lose() {
	s.mu.Lock()
	s.lost = true
	s.mu.Unlock()
	ended := s.client.peers.cluster.Ended(s.client.node)
	s.relay.arrive(arrival{act: func() { s.end(ended) }})
}

// end takes whether the serving node has ended. If that is only out of reach, consumers that hold nothing wait for it.
func (s *session) end(nodeEnded bool) {
	s.relay.forget(s)
	if s.relay.owner.Holds(s, nodeEnded) { // a cancel tells any other client enough
		s.relay.owner.Revoke()
	}
	for _, number := range slices.Sorted(maps.Keys(s.subscriptions)) {
		c := s.subscriptions[number].consumer
		c.interrupt(!nodeEnded || c.owner.Patient())
	}
}

// departure needs mu. It says how far the session has got, and whether its client is leaving of its own accord.
func (s *session) departure() *departure {
	d := &departure{seen: s.seen}
	switch {
	case s.relay.owner.Stopping():
		d.cause = causeStopped
	case s.lost:
		d.cause = causeCutOff
	case s.relay.owner.Ousted():
		d.cause = causeStopped
	}
	return d
}

// close has the other node put back all that the session holds.
func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	how := s.departure()
	if how.cause == 0 && len(s.subscriptions) > 0 {
		s.ledger.noteLeft()
	}
	s.sendOutcomes()
	s.unbind(how)
	s.closed = true
	s.ledger.requeueRest()
	s.scheduleCheckpoint()
}

// idleLinger is how long a replicated queue's session outlasts its last use, so that each Get need not open one.
const idleLinger = time.Second

// use keeps the session open until done is called.
func (s *session) use() (done func()) {
	s.uses++
	return func() {
		s.uses--
		s.used = true
		s.watch()
	}
}

// watch has a replicated queue's session closed once it has nothing, so that no new leader waits for this node on its account.
func (s *session) watch() {
	if s.route == nil || s.watched || len(s.subscriptions) > 0 {
		return
	}
	s.watched = true
	time.AfterFunc(idleLinger, func() { s.relay.arrive(arrival{act: s.closeIfIdle}) })
}

func (s *session) closeIfIdle() {
	s.mu.Lock()
	closed, idle := s.closed, len(s.subscriptions)+s.ledger.held+s.uses == 0 && !s.used
	s.mu.Unlock()
	s.watched, s.used = false, false
	switch {
	case closed:
	case idle:
		s.relay.forget(s)
		s.close()
	default:
		s.watch()
	}
}

func (s *session) scheduleCheckpoint() {
	if s.route != nil {
		s.route.scheduleCheckpoint()
	}
}
