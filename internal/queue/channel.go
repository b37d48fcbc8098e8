package queue

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Waker is how a Channel gets its owner's attention.
type Waker interface {
	// Wake asks for a call of Ready soon. It may come from any goroutine, under a queue's lock, so it must only take note.
	Wake()
}

// Channel is what the consumers of one session share: a prefetch limit, and the list of those that have something to deliver.
type Channel struct {
	Waker Waker

	// limit is the prefetch that all consumers share, or zero for none.
	limit, used atomic.Int64
	anyBlocked  atomic.Bool
	// relayBlocked says that a delivery from another node waits for shared credit.
	relayBlocked atomic.Bool

	mu      sync.Mutex
	ready   []*Consumer
	blocked []*Consumer // parked for lack of shared credit, which they get in this order
	awake   bool        // Wake has been called, and Ready has not
}

// Limit returns the shared prefetch.
func (ch *Channel) Limit() int64 { return ch.limit.Load() }

// SetLimit changes the shared prefetch.
func (ch *Channel) SetLimit(count int64) {
	ch.limit.Store(count)
	ch.ReturnCredit(0)
}

// Wake has the owner woken, unless that is under way. Any goroutine may call it.
func (ch *Channel) Wake() { ch.notify(nil) }

// Ready appends the consumers that have had something to deliver since the last call.
func (ch *Channel) Ready(w *Work, consumers []*Consumer) []*Consumer {
	ch.mu.Lock()
	consumers = append(consumers, ch.ready...)
	clear(ch.ready)
	ch.ready, ch.awake = ch.ready[:0], false
	ch.mu.Unlock()
	ch.unblock(w)
	return consumers
}

func (ch *Channel) notify(c *Consumer) {
	ch.mu.Lock()
	if c != nil {
		ch.ready = append(ch.ready, c)
	}
	wake := !ch.awake
	ch.awake = true
	ch.mu.Unlock()
	if wake {
		ch.Waker.Wake()
	}
}

func (ch *Channel) hasCredit() bool {
	limit := ch.limit.Load()
	return limit == 0 || ch.used.Load() < limit
}

// claimCredit needs the lock of the consumer's queue. As in RabbitMQ, a consumer
// that does not acknowledge uses no shared credit, and yet waits while there is none.
func (ch *Channel) claimCredit(c *Consumer) bool {
	if ch.tryClaim(c.usesShared) {
		return true
	}
	c.blocked = true
	ch.mu.Lock()
	ch.blocked = append(ch.blocked, c)
	ch.anyBlocked.Store(true)
	ch.mu.Unlock()
	if ch.hasCredit() { // it came back before the flag was up
		ch.Wake()
	}
	return false
}

func (ch *Channel) tryClaim(uses bool) bool {
	for used := ch.used.Load(); ch.hasCredit(); used = ch.used.Load() {
		if !uses || ch.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
	return false
}

// ClaimRelayed takes shared credit for a delivery from another node. If there is none, the owner is woken when there may be.
func (ch *Channel) ClaimRelayed() bool {
	if ch.tryClaim(true) {
		return true
	}
	ch.relayBlocked.Store(true)
	return ch.tryClaim(true) // it may have come back before the flag was up
}

// TakeCredit takes shared credit for a delivery that has been made, whether or not there is any.
func (ch *Channel) TakeCredit() { ch.used.Add(1) }

// ReturnCredit gives back shared credit.
func (ch *Channel) ReturnCredit(count int) {
	ch.used.Add(int64(-count))
	if ch.anyBlocked.Load() || ch.relayBlocked.Load() && ch.relayBlocked.Swap(false) {
		ch.Wake()
	}
}

// unblock offers shared credit to the consumers that have waited longest.
func (ch *Channel) unblock(w *Work) {
	for ch.anyBlocked.Load() && ch.hasCredit() {
		ch.mu.Lock()
		c := ch.blocked[0]
		ch.blocked = slices.Delete(ch.blocked, 0, 1)
		ch.anyBlocked.Store(len(ch.blocked) > 0)
		ch.mu.Unlock()
		c.queue.Lock()
		c.blocked = false
		c.queue.unpark(c)
		c.queue.flushAndUnlock(w)
	}
}

// forget drops a consumer that has left its queue.
func (ch *Channel) forget(c *Consumer) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if i := slices.Index(ch.blocked, c); i >= 0 {
		ch.blocked = slices.Delete(ch.blocked, i, i+1)
		ch.anyBlocked.Store(len(ch.blocked) > 0)
	}
}
