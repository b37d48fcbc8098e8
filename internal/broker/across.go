package broker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// reachesOut reports whether a transaction has a message or a verdict for a queue that is behind a link.
func (w *Worker) reachesOut() bool {
	return w.broker.Clustered() && (slices.ContainsFunc(w.targets, func(t target) bool { return t.queue.away.Load() }) ||
		slices.ContainsFunc(w.settlements, func(s settlement) bool { return s.consumer.feed != nil }))
}

// commitAcross blocks. What one node serves is committed there as one batch. If there
// are several, the verdicts follow only once every message is safe, so a failure can repeat a message and not lose one.
func (w *Worker) commitAcross() Receipt {
	b := w.broker
	links := map[*uplink]bool{} // nil stands for this node's own queues
	served := map[*Queue]*uplink{}
	deadline := time.Now().Add(patience)
	for _, t := range w.targets {
		var link *uplink
		if routes := &b.cluster.Load().routes; t.queue.away.Load() {
			link = routes.await(t.queue, deadline)
			if link == nil && routes.gone(t.queue) {
				continue
			} else if link == nil {
				return w.fail(errNoRoute)
			}
		}
		links[link], served[t.queue] = true, link
	}
	for _, s := range w.settlements {
		var link *uplink
		f := s.consumer.feed
		if f != nil {
			link = f.link
		}
		if now, known := served[s.consumer.queue]; known && now != link || f != nil && f.lost.Load() {
			return w.fail(errFenced)
		}
		links[link] = true
	}
	if len(links) <= 1 {
		return w.commit(true).Await()
	}
	if w.whole {
		if err := w.storeRefusable(served); err != nil {
			return w.fail(err)
		}
	}
	verdicts := w.settlements
	w.settlements = nil
	return w.settleAfter(w.commit(true), verdicts, func() Receipt { return w.commit(true) })
}

// storeRefusable blocks. It reserves room on this node, and then stores the messages of each other node that has a queue
// which may refuse them, ahead of the rest. So a refusal leaves nothing behind, unless two other nodes have such queues.
func (w *Worker) storeRefusable(served map[*Queue]*uplink) error {
	if refusal, ok := w.reserve(); !ok {
		return refusedCommit(refusal)
	}
	first := true
	for i := range w.targets {
		t := &w.targets[i]
		link := served[t.queue]
		if link == nil || !t.abroad || len(t.messages) == 0 || !t.queue.mayRefuse() {
			continue
		}
		err := w.shipAhead(func(q *Queue) bool { return served[q] == link })
		if err != nil && first && errors.Is(err, ErrCommitRefused) {
			return err
		} else if err != nil {
			return spoilt(err)
		}
		first = false
	}
	return nil
}

func (q *Queue) mayRefuse() bool {
	q.Lock()
	defer q.Unlock()
	return q.rules.reserved != nil
}

// shipAhead blocks while other nodes store the messages of some targets, which then leave the batch.
func (w *Worker) shipAhead(chosen func(*Queue) bool) error {
	all := w.targets
	w.targets = nil
	for i := range all {
		if t := &all[i]; t.abroad && chosen(t.queue) {
			w.targets = append(w.targets, *t)
			t.messages = nil
		}
	}
	w.ship(true)
	receipt := w.receipt
	w.targets, w.receipt = all, Receipt{}
	receipt.Future.resolve(nil, nil)
	return receipt.Await().failure()
}

// failure returns why a transaction that is over did not store all its messages, or nil.
func (r Receipt) failure() error {
	err := r.Err
	for _, refusal := range r.Refused {
		err = cmp.Or(err, refusal.Cause)
	}
	if len(r.Refused) > 0 {
		err = cmp.Or(err, ErrPartialCommit)
	}
	return err
}

// settleAfter blocks. It commits a transaction's verdicts once its messages are safe, or else puts their messages back.
func (w *Worker) settleAfter(stored Receipt, verdicts []settlement, commit func() Receipt) Receipt {
	stored = w.broker.AwaitDurable(stored)
	stored.Refused = slices.Clone(stored.Refused)
	w.settlements = verdicts
	switch err := stored.failure(); {
	case errors.Is(err, ErrPartialCommit):
		w.undoSettlements(err)
	case err != nil:
		return w.fail(spoilt(err))
	}
	settled := commit().Await()
	return Receipt{At: settled.At, Refused: stored.Refused, Err: spoilt(settled.Err), Wait: stored.Wait}
}

// spoilt is for a transaction over several nodes or logs, of which some may have done their part.
func spoilt(err error) error {
	if err == nil {
		return nil
	}
	return &amqperr.Error{Code: frame.InternalError, Text: "the transaction spans nodes or replicated queues, and may have taken effect in part", Cause: err}
}

// loadVerdicts moves a transaction's verdicts for other nodes into the cargo, where they go with its messages.
func (w *Worker) loadVerdicts() {
	w.settlements = slices.DeleteFunc(w.settlements, func(s settlement) bool {
		if s.consumer.feed != nil {
			w.cargo.verdicts = append(w.cargo.verdicts, s)
		}
		return s.consumer.feed != nil
	})
}
