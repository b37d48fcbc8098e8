package broker

import (
	"cmp"
	"errors"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

var (
	// ErrPartialCommit is for a transaction of which a queue refused a message. The other messages are stored.
	// If the queue was full, what the transaction settled has gone back to its queues.
	ErrPartialCommit = amqperr.Preconditionf("partial tx completion")
	// ErrCommitRefused is the cause of an AllOrNothing commit's failure if a queue would not take one of its messages.
	ErrCommitRefused = errors.New("the transaction was rolled back")
)

func refusedCommit(refusal Refusal) error {
	if refusal.Queue == nil {
		return rolledBack("a message repeats one that another transaction has not committed yet")
	}
	return rolledBack(refusal.Queue.String() + " is full, or has been deleted")
}

func rolledBack(why string) error {
	return &amqperr.Error{Code: frame.ResourceError, Text: ErrCommitRefused.Error() + ": " + why, Cause: ErrCommitRefused}
}

// Commit is a transaction that has ended, and is ready to take effect.
type Commit struct {
	worker *Worker
	size   int // about how many bytes Apply will write
	// awaitsDefinitions says that a queue of its messages may not be durable yet. A crash could then keep the rest without them.
	awaitsDefinitions bool
}

// largeCommit is the size from which storing a transaction would hold up an event loop.
const largeCommit = 1 << 20

// Blocks reports whether Apply must be called off the event loop.
func (c Commit) Blocks() bool {
	return c.size >= largeCommit || c.awaitsDefinitions || c.worker.distributed()
}

// AllOrNothing makes a commit take effect altogether or not at all, as JMS and STOMP promise. A queue drops
// a duplicate without failing it. If it is refused, the caller must close the sessions whose settlements
// it has, unless those were made by Acks.
func (c Commit) AllOrNothing() Commit {
	c.worker.Batch.AllOrNothing = true
	return c
}

// Absorb makes the settlements of another transaction, which has published nothing, part of this one. That one is then spent.
func (c Commit) Absorb(other Commit) {
	w := other.worker
	c.worker.settlements = append(c.worker.settlements, w.settlements...)
	w.forgetSettlements()
	w.broker.returnWorker(w)
}

// Apply stores the messages and the acknowledgements as one group, which a crash keeps whole or not at all.
// Any goroutine may call it. Refusals come as Err, and unless the commit is AllOrNothing the other messages are stored.
func (c Commit) Apply() Receipt {
	w := c.worker
	defer w.broker.returnWorker(w)
	if c.awaitsDefinitions {
		if err := w.broker.SyncDefinitions(); err != nil {
			return w.fail(err)
		}
	}
	w.ReadClock()
	w.resetReceipt()
	receipt, done := w.commitHere()
	if !done {
		receipt = w.commitDistributed()
	}
	receipt.Refused, receipt.Err = nil, failureOf(receipt)
	return receipt
}

// commitHere does nothing to a transaction that is distributed.
func (w *Worker) commitHere() (_ Receipt, done bool) {
	w.broker.oneStep.RLock()
	defer w.broker.oneStep.RUnlock()
	if w.distributed() {
		return Receipt{}, false
	}
	return w.commit(nil, true), true
}

// failureOf returns why a transaction that is over did not store all its messages, or nil.
func failureOf(r Receipt) error {
	if len(r.Refused) > 0 {
		return cmp.Or(causeOf(r), ErrPartialCommit)
	}
	return r.Err
}

// causeOf is failureOf, less what queues have refused by their rules.
func causeOf(r Receipt) error {
	err := r.Err
	for _, refusal := range r.Refused {
		err = cmp.Or(err, refusal.Cause)
	}
	return err
}

// storeTransaction applies no settlement unless there is room for every message, so that none ends up in no queue.
func (w *Worker) storeTransaction() {
	r := &w.Batch.Receipt
	refusal, ok := w.reserve()
	switch {
	case ok:
	case w.Batch.AllOrNothing:
		w.forgetStaged()
		r.Refused, r.Err = nil, refusedCommit(refusal)
		return
	case len(w.settlements) > 0:
		w.undoSettlements(ErrPartialCommit)
		r.Refused = append(r.Refused, refusal) // even if room has come meanwhile
	}
	w.store(true)
}

// reserve makes sure that the queues of this node have room for all the staged messages.
// If one has not, it reserves nothing and returns a message that would be refused.
func (w *Worker) reserve() (refusal Refusal, ok bool) {
	w.share()
	b := &w.Batch
	if len(b.Receipt.Refused) > 0 { // by an ordered fault
		return b.Receipt.Refused[0], false
	}
	if b.Reserved {
		return Refusal{}, true
	}
	if token, found := w.route.seenKeys.uncommittedOriginal(); found {
		return Refusal{Token: token}, false
	}
	for i := range w.targets {
		t := &w.targets[i]
		if m := t.backend.Reserve(w, &t.Share); m != nil {
			w.unreserve()
			return Refusal{Token: m.Token, Queue: t.queue}, false
		}
	}
	b.Reserved = true
	return Refusal{}, true
}

func (w *Worker) unreserve() {
	for i := range w.targets {
		w.targets[i].Unreserve()
	}
	w.Batch.Reserved = false
}

// planSettlements leaves out those for other nodes, or the commit would wait for a sync here too.
func (w *Worker) planSettlements() {
	for start, end := 0, 0; start < len(w.settlements); start = end {
		first, count := &w.settlements[start], 0
		for ; end < len(w.settlements) && w.settlements[end].Holder == first.Holder && w.settlements[end].Outcome == first.Outcome; end++ {
			if first.Holder.local != nil && w.settlements[end].Item.Seq.Lane().Durable() {
				count++
			}
		}
		w.Batch.Store.PlanSettles(count)
		if count > 0 && w.Batch.Preparing.Value != 0 && !first.Holder.local.state.Queue().Journaled() {
			w.Batch.PlanPrepared(count)
		}
	}
}

// releaseSettledKeys lets a transaction put a message back in the deduplicating queue from which it takes it.
func (w *Worker) releaseSettledKeys() {
	for i := range w.settlements {
		if s := &w.settlements[i]; s.queue().deduplicates && s.Holder.local != nil && !s.Outcome.PutsBack() {
			s.Holder.local.state.ReleaseKey(s.Item.Seq)
		}
	}
}

// undoSettlements is for a batch whose messages were not all stored. An acknowledgement
// may have counted on what was published before it, so its message must stay.
func (w *Worker) undoSettlements(cause error) {
	if w.keepsOutcomes && errors.Is(cause, ErrCommitRefused) {
		w.forgetSettlements()
	}
	for i := range w.settlements {
		w.settlements[i].Outcome = Requeue
	}
}
