package broker

import "github.com/leveretmq/leveret/internal/amqperr"

// SettleRange is Settle for the delivery last, and for those from first on that went to the same consumer.
func (s *Session) SettleRange(w *Worker, first, last uint64, verdict Outcome) error {
	l := &s.ledger
	end := l.search(last)
	if end == len(l.debts) || l.debts[end].tag != last || l.debts[end].seq == 0 {
		return amqperr.Preconditionf("unknown delivery tag %d", last)
	}
	owner := l.consumers[l.debts[end].slot].owner()
	w.debts = l.takeWhere(w.debts[:0], min(first, last), last, func(d *debt) bool { return l.consumers[d.slot].owner() == owner })
	if s.tx != nil {
		s.tx.hold(w.debts, verdict)
	} else {
		s.pay(w, w.debts, verdict)
	}
	return nil
}

// Absorb makes the settlements of another transaction, which has published nothing, part of this one. That one is then spent.
func (c Commit) Absorb(other Commit) {
	w := other.worker
	c.worker.settlements = append(c.worker.settlements, w.settlements...)
	clear(w.settlements)
	w.settlements, w.orderMatters = w.settlements[:0], false
	w.broker.returnWorker(w)
}
