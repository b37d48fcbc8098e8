package broker

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Waker is how a session gets its owner's attention.
type Waker interface {
	// Wake asks for a call of Deliver soon. It may come from any goroutine, under a queue's lock, so it must only take note.
	Wake()
}

// Session is one ordered stream of publishes, deliveries and settlements: an AMQP channel.
type Session struct {
	client *Client
	waker  Waker
	id     uint64
	number uint16
	gauges gauges

	consumers map[string]*Consumer
	getters   map[*Queue]*Consumer
	prefetch  int
	ledger    ledger
	watched   []watch
	tx        *transaction
	remote    *remote
	// shadow says that it stands in for a session on another node, which does the counting, timing and tracing.
	shadow, closed bool

	// For direct reply-to.
	replies      *Queue
	replyAddress []byte
	rewritten    []byte

	// The exchange of the last publish, good while the vhost has this version.
	exchange *Exchange
	guard    *topicGuard
	traced   bool
	permits  map[*Exchange]*topicGuard // of the exchanges before it
	version  uint64

	// shared is the prefetch that all consumers share; zero for none.
	shared, sharedUsed atomic.Int64
	starved            atomic.Bool // hungry may have a consumer

	mu       sync.Mutex
	ready    []*Consumer
	hungry   []*Consumer // parked for lack of shared credit, which they get in this order
	awake    bool        // Wake has been called, and Deliver has not
	draining []*Consumer
}

// SetPrefetch limits the unacknowledged messages of each consumer that starts
// later or, with shared, of all consumers together. Zero is no limit.
func (s *Session) SetPrefetch(count int, shared bool) {
	if !shared {
		s.prefetch, count = count, 0 // RabbitMQ drops the shared limit too
	}
	s.gauges.prefetch.Store(int32(s.prefetch))
	if before := s.shared.Swap(int64(count)); s.remote != nil && before != int64(count) {
		for _, f := range s.remote.feeds {
			f.link.tell(&request{Op: opShare, Feed: f.id, Shared: int64(count)})
		}
	}
	s.returnShared(0)
}

func (s *Session) hasShared() bool {
	limit := s.shared.Load()
	return limit == 0 || s.sharedUsed.Load() < limit
}

// claimShared needs the lock of the consumer's queue. As in RabbitMQ, a consumer
// that does not acknowledge uses no shared credit, and yet waits while there is none.
func (s *Session) claimShared(c *Consumer) bool {
	for used := s.sharedUsed.Load(); s.hasShared(); used = s.sharedUsed.Load() {
		if !c.limited || s.sharedUsed.CompareAndSwap(used, used+1) {
			return true
		}
	}
	c.hungry = true
	s.mu.Lock()
	s.hungry = append(s.hungry, c)
	s.starved.Store(true)
	s.mu.Unlock()
	if s.hasShared() { // it came back before the flag was up
		s.enlist(nil)
	}
	return false
}

// feedHungry offers shared credit to the consumers that have waited longest.
func (s *Session) feedHungry(w *Worker) {
	for s.starved.Load() && s.hasShared() {
		s.mu.Lock()
		c := s.hungry[0]
		s.hungry = slices.Delete(s.hungry, 0, 1)
		s.starved.Store(len(s.hungry) > 0)
		s.mu.Unlock()
		c.queue.Lock()
		c.hungry = false
		c.queue.unpark(c)
		c.queue.unlock(w)
	}
}

// forget drops a consumer that has left its queue.
func (s *Session) forget(c *Consumer) {
	delete(s.consumers, c.Tag)
	if c.remote {
		s.cancelRemote(c)
	}
	s.gauges.consumers.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.hungry, c); i >= 0 {
		s.hungry = slices.Delete(s.hungry, i, i+1)
		s.starved.Store(len(s.hungry) > 0)
	}
}

func (s *Session) returnShared(count int) {
	s.sharedUsed.Add(int64(-count))
	if s.starved.Load() {
		s.enlist(nil)
	}
}

// enlist asks for Deliver, on behalf of a consumer unless that is nil.
func (s *Session) enlist(c *Consumer) {
	s.mu.Lock()
	if c != nil {
		s.ready = append(s.ready, c)
	}
	wake := !s.awake
	s.awake = true
	s.mu.Unlock()
	if wake {
		s.waker.Wake()
	}
}

// Close rolls back the session's transaction, ends its consumers and requeues what it holds.
func (s *Session) Close(w *Worker) { s.close(w, s.ledger.lastTag) }

// close takes the last delivery that the client may have seen.
func (s *Session) close(w *Worker, seen uint64) {
	defer s.unlist()
	s.closed = true
	if s.tx != nil {
		s.rollback()
	}
	if s.remote != nil {
		s.remote.closeFeeds()
	}
	for _, c := range s.consumers {
		s.withdraw(w, c)
	}
	s.releaseUnseen(w, nil, seen)
	s.Recover(w)
	for _, c := range s.consumers {
		s.dismiss(w, c)
	}
	w.finish()
}
