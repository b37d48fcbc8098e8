package remote

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// feed is a broker session's broker.Feed: all that it has of queues which it reaches over links.
// Only that session's goroutine uses it, except where mu guards.
type feed struct {
	owner    *broker.Session
	sessions map[sessionKey]*session
	// subscribing holds deliveries back until the client has been told of a new consumer.
	subscribing int
	// waiting are the consumers whose queues have no leader just now.
	waiting  []*consumer
	retrying atomic.Bool
	current  []arrival
	delivery broker.Delivery

	mu      sync.Mutex
	arrived []arrival
	ended   []*consumer
}

// Gets have sessions of their own, for their tags come out of turn.
type sessionKey struct {
	client *client
	gets   bool
}

// arrival is a frame of deliveries, or the end of its session.
type arrival struct {
	session *session
	deliveries
	lost bool
}

func feedOf(s *broker.Session) *feed {
	return s.Feed(func(s *broker.Session) broker.Feed { return &feed{owner: s, sessions: map[sessionKey]*session{}} }).(*feed)
}

// arrive and end may be called from any goroutine.
func (f *feed) arrive(a arrival) {
	f.mu.Lock()
	f.arrived = append(f.arrived, a)
	f.mu.Unlock()
	f.owner.RequestDelivery()
}

// end has a consumer cancelled, once it has been taken off its Proxy.
func (f *feed) end(c *consumer) {
	f.mu.Lock()
	f.ended = append(f.ended, c)
	f.mu.Unlock()
	f.owner.RequestDelivery()
}

func (f *feed) Deliver(w *broker.Worker, sink broker.Sink) (done bool) {
	f.mu.Lock()
	ended := f.ended
	f.current = append(f.current, f.arrived...)
	clear(f.arrived)
	f.arrived, f.ended = f.arrived[:0], nil
	f.mu.Unlock()
	for _, c := range ended {
		if !c.closed {
			c.Close(w)
			c.owner.End(sink)
		}
	}
	if f.subscribing > 0 {
		return true
	}
	for len(f.current) > 0 {
		if a := &f.current[0]; a.lost {
			a.session.end()
		} else if !a.session.deliver(w, &a.deliveries, sink) {
			return false
		}
		f.current[0] = arrival{}
		f.current = f.current[1:]
	}
	f.resubscribe()
	return true
}

// resubscribe is for the waiting consumers. Those whose queues still have no leader are looked at again soon.
func (f *feed) resubscribe() {
	f.waiting = slices.DeleteFunc(f.waiting, (*consumer).resubscribe)
	if len(f.waiting) > 0 && f.retrying.CompareAndSwap(false, true) {
		time.AfterFunc(RetryPause, func() {
			f.retrying.Store(false)
			f.owner.RequestDelivery()
		})
	}
}

func (f *feed) SetSharedPrefetch(count int64) {
	for _, s := range f.sessions {
		s.client.tell(request{op: opSharedPrefetch, session: s.id}, &amount{count})
	}
}

func (f *feed) Close() {
	for _, s := range f.sessions {
		s.close()
	}
	f.sessions, f.waiting, f.current = nil, nil, nil
}
