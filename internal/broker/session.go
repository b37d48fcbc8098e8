package broker

import (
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

	consumers map[string]*Consumer
	getters   map[*Queue]*Consumer
	prefetch  int
	ledger    ledger
	watched   []watch
	tx        *transaction

	// For direct reply-to.
	replies      *Queue
	replyAddress []byte
	rewritten    []byte

	// The exchange of the last publish, good while the vhost has this version.
	exchange *Exchange
	version  uint64

	// shared is the prefetch that all consumers share; zero for none.
	shared, sharedUsed atomic.Int64
	starved            atomic.Bool // a consumer has been parked for lack of shared credit

	mu       sync.Mutex
	ready    []*Consumer
	awake    bool // Wake has been called, and Deliver has not
	draining []*Consumer
}

// NewSession starts a session.
func (c *Client) NewSession(waker Waker) *Session { return &Session{client: c, waker: waker} }

// SetPrefetch limits the unacknowledged messages of each consumer that starts
// later or, with shared, of all consumers together. Zero is no limit.
func (s *Session) SetPrefetch(count int, shared bool) {
	if !shared {
		s.prefetch, count = count, 0 // RabbitMQ drops the shared limit too
	}
	s.shared.Store(int64(count))
	s.returnShared(0)
}

func (s *Session) claimShared() bool {
	for {
		used, limit := s.sharedUsed.Load(), s.shared.Load()
		if limit == 0 || used < limit {
			if s.sharedUsed.CompareAndSwap(used, used+1) {
				return true
			}
			continue
		}
		// Look again after raising the flag, or credit that came back in between would go unnoticed.
		if s.starved.Store(true); s.sharedUsed.Load() == used && s.shared.Load() == limit {
			return false
		}
	}
}

func (s *Session) returnShared(count int) {
	if s.sharedUsed.Add(int64(-count)); s.starved.Load() {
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
func (s *Session) Close(w *Worker) {
	if s.tx != nil {
		s.rollback()
	}
	for _, c := range s.consumers {
		s.withdraw(w, c)
	}
	s.Recover(w)
	for _, c := range s.consumers {
		s.dismiss(w, c)
	}
	w.finish()
}
