package broker

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Receiver stores batches that another node has routed, in the queues that this node hosts. One goroutine uses it.
type Receiver struct{ worker *Worker }

// NewReceiver returns a Receiver.
func (b *Broker) NewReceiver() Receiver {
	w := b.NewWorker()
	w.hosting = true
	return Receiver{w}
}

// Address comes before a queue's first Stage, and reports whether its messages will go to a replica.
func (r Receiver) Address(q *Queue) (replicated bool) { return !r.target(q).backend.UsesStoreBatch() }

func (r Receiver) target(q *Queue) *target {
	w := r.worker
	i, known := w.targetOf[q]
	if !known {
		i = w.addTarget(q)
	}
	return &w.targets[i]
}

// Stage adds a message to the batch. With durable, it is synced whatever its delivery mode.
func (r Receiver) Stage(queues []*Queue, p *message.Publishing, durable bool, number queue.Number) {
	first := len(r.worker.Batch.Staged)
	r.worker.stageFor(queues, p, durable)
	r.worker.Batch.SetNumbers(first, number)
}

// SetTicket gives a queue's share of the batch its ticket. The share may have no message.
func (r Receiver) SetTicket(q *Queue, t queue.Ticket) { r.target(q).Ticket = t }

// Abort forgets the batch.
func (r Receiver) Abort() { r.worker.forgetStaged() }

// Commit ends the batch. Moving and booked are as in queue.Batch.
func (r Receiver) Commit(moving, booked bool) Receipt {
	w := r.worker
	w.ReadClock()
	if len(w.Batch.Staged) > 0 {
		w.Batch.Moving, w.Batch.Reserved = moving, booked
	}
	w.Batch.Terms = queue.Terms{Booked: booked}
	return w.Commit()
}

// CommitTransaction ends the batch together with the outcomes that settle gives the worker through ProxySession.Settle.
// If that fails, nothing is stored.
func (r Receiver) CommitTransaction(terms queue.Terms, settle func(*Worker) error) Receipt {
	w := r.worker
	w.ReadClock()
	w.resetReceipt()
	w.Batch.Terms, w.Batch.Reserved = terms, terms.Booked
	if terms.AllOrNothing {
		if refusal, ok := w.reserve(); !ok { // before the outcomes are taken, so that their deliveries stay with the client
			return w.fail(refusedCommit(refusal))
		}
	}
	if err := settle(w); err != nil {
		return w.fail(err)
	}
	w.broker.oneStep.RLock()
	defer w.broker.oneStep.RUnlock()
	if !terms.Booked && w.spansLogs() {
		return w.fail(errSiteSplit)
	}
	return w.commitJournaled()
}

// CommitWithoutQueue is CommitTransaction after one of the queues has been deleted for being empty.
func (r Receiver) CommitWithoutQueue(terms queue.Terms, settle func(*Worker) error) Receipt {
	if terms.AllOrNothing {
		r.Abort()
		return Receipt{Err: rolledBack("one of its queues has been deleted")}
	}
	return r.CommitTransaction(terms, func(w *Worker) error {
		err := settle(w)
		w.undoSettlements(ErrPartialCommit)
		return err
	})
}

// errSiteSplit is for a node that was out of touch through a queue's whole hand-over, and still took it for a classic one.
var errSiteSplit = amqperr.Outagef(frame.ResourceError, "the commit has had no effect, because one of its queues has just become replicated")

// hostedQueues returns those to which the batch has messages or outcomes.
func (w *Worker) hostedQueues() map[*queue.Queue]struct{} {
	all := map[*queue.Queue]struct{}{}
	for i := range w.targets {
		if hosted, ok := w.targets[i].backend.(Hosted); ok {
			all[hosted.Base().Messages()] = struct{}{}
		}
	}
	for i := range w.settlements {
		all[w.settlements[i].Holder.local.state.Queue()] = struct{}{}
	}
	return all
}

// spansLogs reports whether one part of the batch could be stored without another.
// A journaled queue has a log of its own, and all others share one.
func (w *Worker) spansLogs() bool {
	var own, shared int
	for _, t := range w.targets {
		if t.backend.UsesStoreBatch() && t.backend != Backend(t.queue.Admitting()) { // it will turn the messages away
			own++
		}
	}
	for q := range w.hostedQueues() {
		if q.Journaled() {
			own++
		} else {
			shared = 1
		}
	}
	return own+shared > 1
}

func (w *Worker) settlesStale() bool {
	return slices.ContainsFunc(w.settlements, func(s Settlement) bool { return s.Holder.local.state.Stale() })
}

// commitJournaled commits a transaction as one step of each queue's journal, unless one of its messages has been taken back.
func (w *Worker) commitJournaled() Receipt {
	epochs := map[*queue.Queue]uint64{}
	for q := range w.hostedQueues() {
		if q.Journaled() {
			epochs[q] = q.BeginAtomic()
		}
	}
	// The future comes first, for the commit would otherwise end it before the journals have been released.
	future := w.broker.env.NewFuture(len(epochs) + 1)
	var receipt Receipt
	if w.settlesStale() {
		receipt = w.fail(ErrTakenBack)
	} else {
		future.Expect()
		receipt = w.commit(future, true)
	}
	for q, epoch := range epochs {
		q.EndAtomic(epoch, future)
	}
	future.Resolve(nil, nil)
	receipt.Future = future
	return receipt
}
