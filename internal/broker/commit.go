package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Commit stores and enqueues what has been published, and then applies the settlements.
func (w *Worker) Commit() Receipt { return w.commit(nil, false) }

// commit with atomic puts the settlements in the same group as the messages. It takes over one part of a future, which may be nil.
func (w *Worker) commit(future *Future, atomic bool) Receipt {
	w.route.leave()
	w.share()
	w.resetReceipt()
	w.Batch.Receipt.Future = future
	if active := w.broker.faults.Active(); active != nil {
		w.injectFaults(active)
	}
	if atomic {
		w.storeTransaction()
	} else if len(w.Batch.Staged) > 0 {
		w.store(false)
	}
	return w.conclude()
}

func (w *Worker) resetReceipt() {
	r := &w.Batch.Receipt
	clear(r.Refused)
	*r = Receipt{Refused: r.Refused[:0]}
}

// fail ends a batch as if storage had refused it.
func (w *Worker) fail(err error) Receipt {
	w.forgetStaged()
	w.Batch.Receipt = Receipt{Err: err}
	return w.conclude()
}

func (w *Worker) conclude() Receipt {
	r := &w.Batch.Receipt
	w.resolveKeys(r.Err == nil)
	r.Future.Resolve(nil, nil)
	if r.Err != nil {
		w.undoSettlements(r.Err)
	}
	w.applySettlements(false)
	w.broker.timers.NoteActivity()
	w.finish()
	return *r
}

func (w *Worker) store(atomic bool) {
	defer w.forgetStaged()
	w.enqueue(atomic)
	if w.Outbox != nil {
		w.Outbox.Send(w, atomic)
	}
}

// enqueue writes the batch to the store, and gives each queue its share.
func (w *Worker) enqueue(atomic bool) {
	if atomic {
		w.planSettlements()
	}
	if w.Batch.Numbered() {
		w.planNumbers()
	}
	if len(w.sequences) > 0 {
		w.planSequences()
	}
	if err := w.Batch.Store.Begin(); err != nil {
		w.Batch.Receipt.Err = amqperr.Storage(err)
		w.refuseSequences()
		return
	}
	defer w.endBatch() // also after a panic, or no other batch could ever begin
	if w.Batch.Numbered() {
		w.dropResent()
	}
	if atomic && w.Batch.Preparing.Value == 0 {
		w.releaseSettledKeys()
	}
	for i := range w.targets {
		t := &w.targets[i]
		for !t.backend.Enqueue(w, &t.Share) {
			t.backend = t.queue.Backend()
		}
	}
	w.storeSequences()
	if atomic {
		w.applySettlements(true)
	}
}

func (w *Worker) endBatch() {
	r := &w.Batch.Receipt
	r.At = w.Batch.Store.Commit()
	if r.At != 0 && w.broker.store.Behind() {
		r.Wait = w.broker.catchUp
	}
}

func (b *Broker) catchUp() { b.store.CatchUp() }

// AwaitDurable is Receipt.Await, and then blocks until the batch could be confirmed.
func (b *Broker) AwaitDurable(r Receipt) Receipt {
	r = r.Await()
	if !b.Synced(r.At) {
		r.Err = cmp.Or(b.AwaitSync(r.At), r.Err)
	}
	return r
}

// commitCopies is Commit for copies of a queue's messages. Once it returns, settling the originals loses nothing.
// That takes no sync if the originals are in this node's log, which keeps the order of the two.
func (w *Worker) commitCopies(originalsInLog bool) Receipt {
	if originalsInLog {
		return w.Commit().Await()
	}
	return w.broker.AwaitDurable(w.Commit())
}

// copyRouter is a Worker as queue.Router.
type copyRouter Worker

func (r *copyRouter) Route(source queue.Owner, exchange string, p *message.Publishing, keep func(queue.Target) bool) bool {
	w, from := (*Worker)(r), source.(queueOwner)
	w.route.enter(from.vhost)
	defer w.route.leave() // reading the next message may wait for the disk
	x := cmp.Or(from.delayed, from.vhost.exchanges[exchange])
	if x == nil {
		return false
	}
	w.route.find(x, p, w.Now)
	w.route.keep(func(q *Queue) bool { return keep(q) })
	if len(w.route.queues) > 0 {
		w.stage(p)
	}
	return w.route.routed
}

func (r *copyRouter) MustCommit() bool { return (*Worker)(r).MustCommit() }
func (r *copyRouter) Commit() Receipt  { return (*Worker)(r).Commit() }

func (r *copyRouter) CommitCopies(source *queue.Queue) Receipt {
	return (*Worker)(r).commitCopies(!source.Journaled() && source.Serving())
}
