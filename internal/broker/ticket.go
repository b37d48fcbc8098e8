package broker

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/segment"
)

// Future is the part of a batch's outcome that comes later: from other nodes, from a
// queue's replicas, or after a fault's delay. Nil has nothing to wait for.
type Future struct {
	stopped <-chan struct{}
	done    chan struct{}
	over    atomic.Bool

	mu      sync.Mutex
	parts   int
	refused []Refusal
	err     error
	// review, if set, sees the refusals before any waiter does, and may add to them.
	review  func([]Refusal) []Refusal
	waiters []segment.Waiter
}

func (b *Broker) newTicket(parts int) *Future {
	return &Future{stopped: b.done, done: make(chan struct{}), parts: parts}
}

// expect adds a part to the batch's ticket. The worker holds one more until the batch has concluded.
func (w *Worker) expect() *Future {
	if w.receipt.Future == nil {
		w.receipt.Future = w.broker.newTicket(1)
	}
	t := w.receipt.Future
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parts++
	return t
}

// resolve ends one part.
func (t *Future) resolve(refused []Refusal, err error) {
	if t == nil {
		return
	}
	t.mu.Lock()
	t.refused, t.err = append(t.refused, refused...), cmp.Or(t.err, err)
	t.parts--
	if t.parts > 0 {
		t.mu.Unlock()
		return
	}
	if t.review != nil {
		t.refused = t.review(t.refused)
	}
	waiters := t.waiters
	t.over.Store(true)
	t.mu.Unlock()
	close(t.done)
	for _, w := range waiters {
		w.Synced(nil)
	}
}

// Pending reports whether the batch's answers must still wait.
func (t *Future) Pending() bool { return t != nil && !t.over.Load() }

// Refused adds to those of the Receipt, once the ticket is not pending.
func (t *Future) Refused() []Refusal {
	if t == nil {
		return nil
	}
	return t.refused
}

// Err is that of the Receipt, once the ticket is not pending.
func (t *Future) Err() error {
	if t == nil {
		return nil
	}
	return t.err
}

// After has w told, as of a sync, when the ticket is no longer pending.
func (t *Future) After(w segment.Waiter) {
	if t == nil {
		return
	}
	t.mu.Lock()
	over := t.over.Load()
	if !over {
		t.waiters = append(t.waiters, w)
	}
	t.mu.Unlock()
	if over {
		w.Synced(nil)
	}
}

func (t *Future) wait() {
	select {
	case <-t.done:
	case <-t.stopped:
	}
}

// Await blocks until the receipt's ticket is over, and returns the receipt with that outcome in place of the ticket.
func (r Receipt) Await() Receipt {
	t := r.Future
	if t == nil {
		return r
	}
	t.wait()
	if t.Pending() {
		r.Err = cmp.Or(r.Err, errUnsure)
	} else {
		r.Refused, r.Err = append(r.Refused, t.refused...), cmp.Or(r.Err, t.err)
	}
	r.Future = nil
	return r
}

// AwaitDurable is Await, and then blocks until the batch could be confirmed.
func (b *Broker) AwaitDurable(r Receipt) Receipt {
	r = r.Await()
	if !b.Synced(r.At) {
		r.Err = cmp.Or(b.AwaitSync(r.At), r.Err)
	}
	return r
}
