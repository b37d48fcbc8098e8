package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// Outcome is what a consumer says of a delivery. Nodes send these to each other, so the values never change.
type Outcome uint8

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	Reject
	// Release is Requeue for a message that no program has seen: it is not counted or marked.
	Release
	// Expire is Reject for a message whose time ran out in the client.
	Expire
	// PassedOn is Ack for a consumer that is both AutoAck and Relayed.
	PassedOn
)

// PutsBack reports whether the message is to be delivered again.
func (o Outcome) PutsBack() bool { return o == Requeue || o == Release }

// Held is some of the messages that a consumer holds.
type Held struct {
	Consumer *Consumer
	Items    []index.Item
}

// Settle gives one outcome to messages of the queue's consumers. With inBatch it is part of the Work's batch, which has begun in the store.
func (q *Queue) Settle(w *Work, outcome Outcome, all []Held, inBatch bool) {
	q.Lock()
	defer q.flushAndUnlock(w)
	prepares := inBatch && w.Batch.Preparing.Value != 0 && !q.deleted
	var prepared []index.Item
	for _, held := range all {
		if outcome == Ack {
			q.counts[Acked] += uint64(len(held.Items))
		}
		c := held.Consumer
		switch {
		case prepares && c.stale():
			w.Batch.Receipt.Err = ErrUnknownOutcome
			continue
		case prepares: // even if the queue has retired, for it may have taken the share's ticket
			prepared = append(prepared, held.Items...)
		case c.stale() || q.retired:
			continue
		default:
			q.apply(outcome, held.Items, w.Now)
		}
		c.spendCredit(len(held.Items))
		q.unpark(c)
	}
	if len(prepared) > 0 {
		q.prepare(w, outcome, prepared)
	}
	if inBatch {
		w.Batch.Store.LogSettled(&q.Stored)
	}
	q.elect()
	if outcome.PutsBack() {
		q.expire(w)
		q.trim(w)
	}
}

func (q *Queue) apply(outcome Outcome, items []index.Item, now int64) {
	if outcome == Ack || outcome == PassedOn {
		q.settleAll(items)
		return
	}
	for _, item := range items {
		switch outcome {
		case Requeue:
			q.requeue(item, now)
		case Release:
			q.putBack(item.Seq, item.Size)
		case Expire:
			q.kill(item, message.Expired)
		case Reject:
			if q.rules.DeadLetters && !q.Journaled() { // a stop before its letter is stored leaves it here, as a repeat
				q.messages.CountReturn(item.Seq)
			}
			q.kill(item, message.Rejected)
		}
	}
}

// kill is markDead for an outcome, which unlike a limit or a deadline would not come about again under another leader.
func (q *Queue) kill(item index.Item, why message.Reason) {
	if q.rules.DeadLetters || why == message.Expired {
		q.journal.Kill(Letter{Seq: item.Seq, Reason: why})
	}
	q.markDead(item, why)
}

// settle removes a taken message.
func (q *Queue) settle(seq index.Seq, size uint32) {
	q.journal.Settle(seq, size)
	q.releaseKey(seq)
}

func (q *Queue) settleAll(items []index.Item) {
	q.journal.SettleAll(items)
	for i := 0; q.keys != nil && i < len(items); i++ {
		q.keys.release(items[i].Seq)
	}
}

func (q *Queue) putBack(seq index.Seq, size uint32) {
	switch {
	case q.deleted:
		q.settle(seq, size)
	case q.handOver != nil:
		q.handOver.parked = append(q.handOver.parked, seq)
	default:
		q.messages.Requeue(seq, size)
	}
}

// requeue is putBack for a message that a program has seen, which counts toward its delivery limit and its retry delay.
func (q *Queue) requeue(item index.Item, now int64) {
	r, returns := q.rules, q.messages.CountReturn(item.Seq)
	var until int64
	switch {
	case int64(returns) > r.DeliveryLimit && !q.env.Stopping():
		q.kill(item, message.DeliveryLimit)
		if !q.Journaled() {
			return
		}
	case r.RetryDelay > 0 && !q.deleted:
		until = deadline(min(r.RetryDelay<<min(returns-1, 24), r.RetryMax), now)
		q.messages.Postpone(item.Seq, item.Size, until)
		q.noteRetry(item.Seq)
	default:
		q.putBack(item.Seq, item.Size)
	}
	if until != 0 || r.CountsDeliveries() || q.Journaled() { // by the count, a later leader knows that it is a repeat
		q.journal.Return(item, returns, until)
	}
}
