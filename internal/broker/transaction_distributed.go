package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/queue"
)

// A transaction over several sites takes effect whole or not at all:
//
//  1. It books room in each queue that could refuse a message.
//  2. Its queues prepare its outcomes, and so keep those messages whatever becomes of their consumers.
//  3. The vhost's transaction log stores its intent. That commits it.
//  4. It stores its messages and concludes its outcomes, and then the log forgets it.
//
// If its node is lost on the way, the queues and the log finish or undo it: see transaction_log.go. If a booking is lost, see transaction_fence.go.

// ErrTakenBack fails a transaction that settles a message which its consumer no longer holds.
var ErrTakenBack = amqperr.Outagef(frame.PreconditionFailed, "the transaction settles a message that has gone back to its queue, because a node was lost")

// distributed reports whether a transaction has a message or an outcome for a queue that is served elsewhere.
func (w *Worker) distributed() bool {
	return w.broker.Clustered() && (slices.ContainsFunc(w.targets, func(t target) bool { return t.queue.Backend().Remote() }) ||
		slices.ContainsFunc(w.settlements, func(s Settlement) bool { return s.Holder.local == nil || s.queue().Backend().Remote() }))
}

// commitDistributed blocks. What one site serves is committed there as one batch.
func (w *Worker) commitDistributed() Receipt {
	sites, err := w.sites()
	if err != nil {
		return w.fail(err)
	}
	// This node is a site here only beside another, or beside a queue that is being handed over and may yet turn the messages away.
	if len(sites) <= 1 && (!sites[nil] || len(w.targets) == 0) {
		return w.commit(nil, true).Await()
	}
	log, err := w.transactionVHost().transactionLog()
	if err != nil {
		return w.fail(err)
	}
	defer w.takeFaults()()
	booked := bookings{token: Token(log.logOf.fences.known.Load())}
	defer booked.release()
	refusal, err := w.book(&booked)
	if err == nil && refusal != nil && w.Batch.AllOrNothing {
		err = refusedCommit(*refusal)
	}
	if err != nil {
		return w.fail(err)
	}
	refused := slices.Clone(w.Batch.Receipt.Refused)
	if refusal != nil && len(w.settlements) > 0 { // as in storeTransaction
		w.undoSettlements(ErrPartialCommit)
		refused = append(refused, *refusal)
	}
	receipt := w.commitThrough(log, &booked)
	receipt.Refused = append(receipt.Refused, refused...)
	return receipt
}

func (w *Worker) transactionVHost() *VHost {
	if len(w.targets) > 0 {
		return w.targets[0].queue.vhost
	}
	return w.settlements[0].queue().vhost
}

// takeFaults applies the ordered faults before anything is decided, and keeps them from the later steps. It returns what waits out their delay.
func (w *Worker) takeFaults() (wait func()) {
	w.share()
	w.injectFaults(w.broker.faults.Active())
	w.MayBlock = true
	delay := w.Batch.Receipt.Future
	w.Batch.Receipt.Future = nil
	delay.Resolve(nil, nil)
	return func() { Receipt{Future: delay}.Await() }
}

// sites blocks. It returns those of the transaction.
func (w *Worker) sites() (map[Site]bool, error) {
	sites := map[Site]bool{}
	for i := range w.targets {
		q := w.targets[i].queue
		site, err := q.Backend().Site()
		switch {
		case err == nil:
			sites[site] = true
		case !errors.Is(err, queue.ErrDeleting):
			return nil, err
		case q.SupportsIfEmpty(): // it may refuse its messages, which only a booking shows beforehand
			sites[q] = true
		}
	}
	for _, t := range w.deletedBeyondReferrals() {
		sites[t.queue] = true
	}
	for i := range w.settlements {
		site, lost := w.settlements[i].Holder.settler.Site()
		if lost {
			return nil, ErrTakenBack
		}
		sites[site] = true
	}
	return sites, nil
}

// commitThrough blocks while it takes a transaction from its second step to its end.
func (w *Worker) commitThrough(log *Queue, booked *bookings) Receipt {
	b, settled, hasRoom := w.broker, w.sortSettlements(), w.Batch.Booked
	t := b.transactions.begin(b)
	finished := false
	defer func() { b.transactions.end(t, finished) }()
	w.numberReferrals(t)
	intent, err := w.encodeIntent(settled, booked.guarded)
	if err == nil {
		err = w.prepare(t)
	}
	if err == nil {
		err = w.decide(log, t, intent, booked)
	}
	if err != nil {
		if !errors.Is(err, errInDoubt) {
			_ = concludeAll(settled, t, false) // a queue that does not hear of it asks the log
		}
		return w.fail(err)
	}
	concluded := make(chan error, 1)
	go func() { concluded <- concludeAll(settled, t, true) }()
	w.Batch.SetNumbers(0, t.Number())
	stored := b.AwaitDurable(w.commit(nil, true))
	finished = cmp.Or(<-concluded, causeOf(stored)) == nil
	if finished {
		b.store.Go(func() { _ = log.Backend().Conclude(t, true) }) // or else the log finds that nothing is left to do
	}
	switch cause := causeOf(stored); {
	case cause == nil:
		return stored
	case !hasRoom && errors.Is(cause, ErrDeletedUnderWay):
		return Receipt{Err: ErrPartialCommit}
	}
	return Receipt{Err: errInDoubt} // a success would let the client's later messages overtake those that the log still has
}

// maxRenewals is ample, since each takes a new leader of the log, or a booking that was lost.
const maxRenewals = 8

// decide blocks, and returns nil if the transaction is committed. With any error but errInDoubt it is aborted.
func (w *Worker) decide(log *Queue, t queue.Transaction, intent []byte, booked *bookings) error {
	var lapsed error
	for range maxRenewals {
		decision, err := log.Backend().Decide(t, intent, booked.token)
		switch {
		case err != nil:
			return errInDoubt
		case decision.Committed:
			return nil
		case decision.Aborted && lapsed != nil:
			return lapsed
		case decision.Newer == 0:
			return errInDoubt
		}
		log.logOf.fences.known.Store(uint64(decision.Newer))
		lapsed = w.renew(booked, decision.Newer)
		if lapsed != nil { // only the log can abort it, for an earlier leader may have stored the intent
			intent = nil
		}
	}
	return errInDoubt
}

// numberReferrals gives each message for a deduplicating exchange a number of its own, since those reach their queues one by one.
func (w *Worker) numberReferrals(t queue.Transaction) {
	for _, target := range w.targets {
		for _, i := range target.Messages {
			if target.queue.referee != nil && w.Batch.Number(i).Value == 0 {
				w.Batch.SetNumber(i, placeNumber(t.Number(), int(i)))
			}
		}
	}
}

var errInDoubt = amqperr.Outagef(frame.InternalError, "a node was lost during the commit, which takes effect whole or not at all")

// sortSettlements brings together those of one queue and outcome, and returns the queues.
func (w *Worker) sortSettlements() (queues []*Queue) {
	slices.SortStableFunc(w.settlements, func(a, b Settlement) int {
		return cmp.Or(cmp.Compare(a.queue().ID(), b.queue().ID()), cmp.Compare(a.Outcome, b.Outcome))
	})
	for i := range w.settlements {
		if q := w.settlements[i].queue(); len(queues) == 0 || queues[len(queues)-1] != q {
			queues = append(queues, q)
		}
	}
	return queues
}

// prepare blocks until the queues have durably taken over the worker's settlements.
func (w *Worker) prepare(t queue.Transaction) error {
	if len(w.settlements) == 0 {
		return nil
	}
	b := w.broker
	other := b.borrowWorker()
	defer b.returnWorker(other)
	other.MayBlock, other.Batch.Preparing = true, t
	other.settlements = append(other.settlements, w.settlements...)
	w.forgetSettlements()
	return causeOf(b.AwaitDurable(other.commit(nil, true)))
}

// concludeAll blocks.
func concludeAll(queues []*Queue, t queue.Transaction, committed bool) error {
	failures := make([]error, len(queues))
	var all sync.WaitGroup
	for i, q := range queues {
		all.Go(func() { failures[i] = q.conclude(t, committed) })
	}
	all.Wait()
	return cmp.Or(failures...)
}

func (q *Queue) conclude(t queue.Transaction, committed bool) error {
	err := q.try(func(backend Backend) error { return backend.Conclude(t, committed) })
	if errors.Is(err, queue.ErrDeleting) {
		return nil
	}
	return err
}

// Conclude implements Backend.
func (l *Local) Conclude(t queue.Transaction, committed bool) error {
	b := l.queue.vhost.broker
	w := b.borrowWorker()
	recorded, err := l.messages.Conclude(&w.Work, t, committed)
	b.returnWorker(w)
	if err != nil {
		return err
	}
	if l.messages.Journaled() || !l.queue.durable {
		return Receipt{Future: recorded}.Await().Err
	}
	return b.Sync()
}

// openTransactions are those over several sites that this node is committing.
type openTransactions struct {
	mu   sync.Mutex
	open map[queue.Transaction]struct{}
	// finished has the last of each producer that is free for another. So a queue remembers few producers.
	finished []queue.Transaction
}

func (all *openTransactions) begin(b *Broker) queue.Transaction {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.finished) == 0 {
		all.finished = append(all.finished, queue.Transaction{Node: b.Cluster().Self(), Producer: b.opts.Random()})
	}
	last := len(all.finished) - 1
	t := all.finished[last]
	t.Value++
	all.finished = all.finished[:last]
	if all.open == nil {
		all.open = map[queue.Transaction]struct{}{}
	}
	all.open[t] = struct{}{}
	return t
}

func (all *openTransactions) end(t queue.Transaction, finished bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, t)
	if finished {
		all.finished = append(all.finished, t)
	}
}

// IsCommitting reports whether this node is still at work on a transaction that it has begun.
func (b *Broker) IsCommitting(t queue.Transaction) bool {
	b.transactions.mu.Lock()
	defer b.transactions.mu.Unlock()
	_, open := b.transactions.open[t]
	return open
}
