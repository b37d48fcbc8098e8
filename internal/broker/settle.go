package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/message"
)

// Outcome is what a consumer says of a delivery.
type Outcome uint8

// The verdicts.
const (
	Ack Outcome = iota
	Requeue
	Reject
	// Release is Requeue for a message that no program has seen: it is not counted or marked.
	Release
	// Expire is Reject for a message whose time ran out in the client.
	Expire
)

func (v Outcome) putsBack() bool { return v == Requeue || v == Release }

type settlement struct {
	consumer *Consumer
	item     index.Item
	verdict  Outcome
}

// Settle gives a verdict on a delivery or, with multiple, on all up to it. It
// takes effect at the Worker's next Commit, or in a transaction at the session's.
func (s *Session) Settle(w *Worker, tag uint64, multiple bool, verdict Outcome) error {
	var ok bool
	w.debts, ok = s.ledger.take(w.debts[:0], tag, multiple)
	if !ok {
		return amqperr.Preconditionf("unknown delivery tag %d", tag)
	}
	if s.tx != nil {
		s.tx.hold(w.debts, verdict)
		s.gaugeTransaction()
	} else {
		s.pay(w, w.debts, verdict)
	}
	return nil
}

// Recover requeues every unacknowledged delivery at once, except those that an open transaction has settled.
func (s *Session) Recover(w *Worker) {
	w.debts, _ = s.ledger.take(w.debts[:0], 0, true)
	s.pay(w, w.debts, Requeue)
	w.applySettlements(false)
	w.finish()
}

// pay turns debts that have left the ledger into the worker's settlements.
func (s *Session) pay(w *Worker, debts []debt, verdict Outcome) {
	start := len(w.settlements)
	w.tallies.settlements(s).settle(len(debts), verdict)
	for i := range debts {
		c := s.ledger.release(&debts[i])
		if c.inLedger == 0 && c.Tag == "" {
			delete(s.getters, c.queue)
		}
		w.settlements = append(w.settlements, settlement{c, debts[i].item(), verdict})
		w.orderMatters = w.orderMatters || verdict != Ack || c.ruled
	}
	if verdict.putsBack() { // a queue must have all of them back before it hands out any
		slices.SortStableFunc(w.settlements[start:], func(a, b settlement) int {
			return cmp.Compare(a.consumer.queue.def.ID, b.consumer.queue.def.ID)
		})
	}
}

// applySettlements takes each queue's lock once for each run of its settlements.
func (w *Worker) applySettlements(inBatch bool) {
	for rest := w.settlements; len(rest) > 0; {
		if c := rest[0].consumer; c.feed != nil {
			rest = rest[relayVerdicts(rest):]
		} else {
			rest = rest[c.queue.settleRun(w, rest, inBatch):]
		}
	}
	clear(w.settlements)
	w.settlements, w.orderMatters = w.settlements[:0], false
	if cap(w.settlements) > 64<<10 {
		w.settlements, w.debts = nil, nil
	}
}

// settleRun applies the leading settlements that are the queue's and have one verdict, and returns how many.
func (q *Queue) settleRun(w *Worker, settlements []settlement, inBatch bool) (count int) {
	q.Lock()
	defer q.unlock(w)
	verdict := settlements[0].verdict
	for count < len(settlements) && settlements[count].consumer.queue == q && settlements[count].verdict == verdict && settlements[count].consumer.feed == nil {
		c, start := settlements[count].consumer, count
		if c.stale() {
			count++
			continue
		}
		for ; count < len(settlements) && settlements[count].consumer == c && settlements[count].verdict == verdict; count++ {
			switch item := &settlements[count].item; verdict {
			case Ack, passedOn:
				q.settle(item.Seq, item.Size)
			case Requeue:
				q.requeue(*item, w.now)
			case Release:
				q.putBack(item.Seq, item.Size)
			case Expire:
				q.doom(*item, message.Expired)
			case Reject:
				if q.rules.deadLetters { // a stop before its letter is stored leaves it here, as a repeat
					q.Index.CountReturn(item.Seq)
				}
				q.doom(*item, message.Rejected)
			}
		}
		c.settled(count - start)
		q.unpark(c)
	}
	if verdict == Ack {
		q.counts[acked] += uint64(count)
	}
	if inBatch {
		w.batch.LogSettled(&q.Queue)
	}
	q.elect()
	if verdict.putsBack() {
		q.expire(w)
		q.trim(w)
	}
	return count
}

func (q *Queue) requeue(item index.Item, now int64) {
	r, returns := q.rules, q.Index.CountReturn(item.Seq)
	var until int64
	switch {
	case int64(returns) > r.deliveryLimit && !q.vhost.broker.interrupted():
		q.doom(item, message.DeliveryLimit)
		return
	case r.retryDelay > 0 && !q.deleted:
		until = deadline(min(r.retryDelay<<min(returns-1, 24), r.retryMax), now)
		q.Index.Postpone(item.Seq, item.Size, until)
		q.noteRetry(item.Seq)
	default:
		q.putBack(item.Seq, item.Size)
	}
	switch {
	case until == 0 && !r.countsDeliveries():
	case q.replica != nil:
		q.replica.open.returned(item.Seq, item.Size, returns, q.replica.wall(until))
	default:
		q.NoteReturn(item.Seq, returns, until)
	}
}

// watch is a run of deliveries that must be settled in time.
type watch struct {
	firstTag, lastTag uint64
	since, timeout    int64
}

func (s *Session) watch(firstTag, lastTag uint64, now, timeout int64) {
	if timeout == 0 || s.shadow {
		return
	}
	if last := len(s.watched) - 1; last >= 0 && s.watched[last] == (watch{s.watched[last].firstTag, firstTag - 1, now, timeout}) {
		s.watched[last].lastTag = lastTag
	} else {
		s.watched = append(s.watched, watch{firstTag, lastTag, now, timeout})
	}
}

// Watching reports whether the owner should call Overdue, about once a second.
func (s *Session) Watching() bool { return len(s.watched) > 0 }

// Overdue returns the consumer timeout that a delivery has outlasted, or zero.
func (s *Session) Overdue(at time.Time) (timeout time.Duration) {
	now := clock.At(at) + s.client.vhost.broker.clock.shift
	s.watched = slices.DeleteFunc(s.watched, func(w watch) bool {
		owed := s.ledger.owes(w.firstTag, w.lastTag)
		if owed && now > w.since+w.timeout {
			timeout = time.Duration(w.timeout) * time.Millisecond
		}
		return !owed
	})
	return timeout
}
