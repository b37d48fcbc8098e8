package remote

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
)

// relay is a broker session's broker.Relay: all that it has of queues which it reaches over links.
// Only that session's goroutine uses it, except where mu guards.
type relay struct {
	owner    *broker.Session
	sessions map[sessionKey]*session
	// subscribing holds deliveries back until the client has been told of a new consumer.
	subscribing int
	// waiting are the consumers that have no subscription, for lack of a way to their queues.
	waiting  []*consumer
	retrying atomic.Bool
	current  []arrival
	delivery broker.Delivery

	mu      sync.Mutex
	arrived []arrival
	ended   []*consumer
}

// sessionKey has a link or a replicated queue. Gets have sessions of their own, for their tags come out of turn.
type sessionKey struct {
	client *client
	proxy  *Proxy
	gets   bool
	// late is set for a session that was handed over when its queue had another already.
	late *session
}

// arrival is a frame of deliveries, or else something to do in its turn among them.
type arrival struct {
	binding *binding
	frame   *buffers.Shared // which the deliveries borrow
	deliveries
	act func()
}

func relayOf(s *broker.Session) *relay {
	return s.Relay(func(s *broker.Session) broker.Relay { return &relay{owner: s, sessions: map[sessionKey]*session{}} }).(*relay)
}

// arrive and end may be called from any goroutine.
func (r *relay) arrive(a arrival) {
	r.mu.Lock()
	r.arrived = append(r.arrived, a)
	r.mu.Unlock()
	r.owner.RequestDelivery()
}

// end has a consumer cancelled, once it has been taken off its Proxy.
func (r *relay) end(c *consumer) {
	r.mu.Lock()
	r.ended = append(r.ended, c)
	r.mu.Unlock()
	r.owner.RequestDelivery()
}

func (r *relay) Deliver(w *broker.Worker, sink broker.Sink) (done bool) {
	r.mu.Lock()
	ended := r.ended
	r.current = append(r.current, r.arrived...)
	clear(r.arrived)
	r.arrived, r.ended = r.arrived[:0], nil
	r.mu.Unlock()
	for _, c := range ended {
		if !c.closed {
			c.Close(w)
			c.owner.End(sink)
		}
	}
	if r.subscribing > 0 {
		return true
	}
	for len(r.current) > 0 {
		if a := &r.current[0]; a.act != nil {
			a.act()
		} else if progress := a.binding.deliver(w, a, sink); progress == congested {
			return false
		} else if progress == outOfCredit {
			break
		}
		r.current[0] = arrival{}
		r.current = r.current[1:]
	}
	r.resubscribe()
	return true
}

// resubscribe is for the waiting consumers. Those whose queues still have no leader are looked at again soon.
func (r *relay) resubscribe() {
	r.waiting = slices.DeleteFunc(r.waiting, (*consumer).resubscribe)
	if len(r.waiting) > 0 && r.retrying.CompareAndSwap(false, true) {
		time.AfterFunc(RetryPause, func() {
			r.retrying.Store(false)
			r.owner.RequestDelivery()
		})
	}
}

func (r *relay) SetSharedPrefetch(count int64) {
	for _, s := range r.sessions {
		if b := s.bound(); b != nil {
			b.tell(b.request(opSharedPrefetch, 0), &amount{count})
		}
	}
}

func (r *relay) forget(s *session) {
	maps.DeleteFunc(r.sessions, func(_ sessionKey, other *session) bool { return other == s })
}

func (r *relay) Close() {
	for _, s := range r.sessions {
		s.close()
	}
	r.sessions, r.waiting, r.current = nil, nil, nil
}
