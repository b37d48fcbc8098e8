package front

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
)

// syncs is a connection's Confirms that have work to do.
type syncs struct {
	touched []*Confirms // with requests in the open batch
	waiting []*Confirms // with batches that are not yet durable

	posted  atomic.Bool // a syncWaiter is in the loop's mailbox
	failure atomic.Pointer[amqperr.Error]
}

// closeBatches answers the requests of the open batch, now or after the sync that covers it.
func (c *Conn) closeBatches(receipt broker.Receipt) {
	s := &c.syncs
	s.touched = slices.DeleteFunc(s.touched, func(k *Confirms) bool { return k.dropped })
	if len(receipt.Refused) > 0 {
		s.noteRefusals(receipt.Refused)
	}
	mustWait := false
	for _, k := range s.touched {
		k.touched, k.committed = false, k.added
		k.batches = append(k.batches, batch{k.added, receipt.At, receipt.Future, receipt.Err})
		k.flush(nil)
		if len(k.batches) == 0 {
			continue
		}
		mustWait = true
		if !k.waiting {
			k.waiting = true
			s.waiting = append(s.waiting, k)
		}
	}
	clear(s.touched)
	s.touched = s.touched[:0]
	if !mustWait {
		return
	}
	receipt.Future.After((*syncWaiter)(c))
	if receipt.At != 0 {
		c.Broker.AfterSync(receipt.At, (*syncWaiter)(c))
	}
}

func (s *syncs) noteRefusals(refused []broker.Refusal) {
	slices.SortFunc(s.touched, func(a, b *Confirms) int { return cmp.Compare(a.channel, b.channel) })
	for _, r := range refused {
		i, found := slices.BinarySearchFunc(s.touched, uint16(r.Token>>numberBits), func(k *Confirms, channel uint16) int {
			return cmp.Compare(k.channel, channel)
		})
		if found {
			k := s.touched[i]
			k.noteRefusal(r, k.committed, k.added)
		}
	}
}

// syncWaiter is a Conn as a segment.Waiter, and as the task that then runs on its loop.
type syncWaiter Conn

func (w *syncWaiter) Synced(err error) {
	if err != nil {
		w.syncs.failure.Store(&amqperr.Error{Code: frame.InternalError, Text: "storage has failed; see the broker's log", Cause: err})
	}
	if w.syncs.posted.CompareAndSwap(false, true) {
		w.Net.Loop().Post(w)
	}
}

func (w *syncWaiter) Run() {
	s := &w.syncs
	s.posted.Store(false)
	var failure error
	if failed := s.failure.Swap(nil); failed != nil && w.phase != closed {
		w.server.opts.Logger.Error("cannot sync, so publishes are nacked", "peer", w.Net.RemoteAddr(), "error", failed.Cause)
		failure = failed
	}
	for _, k := range s.waiting {
		k.flush(failure)
		k.waiting = len(k.batches) > 0
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(k *Confirms) bool { return !k.waiting })
}
