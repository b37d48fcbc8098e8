package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// Settlement is the outcome of one delivery, on its way to its queue.
type Settlement struct {
	Holder  *Holder
	Item    index.Item
	Outcome Outcome
}

func (s *Settlement) queue() *Queue { return s.Holder.consumer.queue }

func unknownTag(tag uint64) error { return amqperr.Preconditionf("unknown delivery tag %d", tag) }

// Settle gives an outcome to a delivery or, with multiple, to all up to it. It
// takes effect at the Worker's next Commit, or in a transaction at the session's.
func (s *Session) Settle(w *Worker, tag uint64, multiple bool, outcome Outcome) error {
	var ok bool
	w.taken, ok = s.unacked.take(w.taken[:0], tag, multiple)
	if !ok {
		return unknownTag(tag)
	}
	s.settleTaken(w, outcome)
	return nil
}

// SettleRange is Settle for the delivery last, and for those from first on that went to the same consumer.
func (s *Session) SettleRange(w *Worker, first, last uint64, outcome Outcome) error {
	set := &s.unacked
	end := set.find(last)
	if end == nil {
		return unknownTag(last)
	}
	c := set.holders[end.slot].consumer
	w.taken = set.takeWhere(w.taken[:0], min(first, last), last, func(d *unacked) bool { return set.holders[d.slot].consumer == c })
	s.settleTaken(w, outcome)
	return nil
}

func (s *Session) settleTaken(w *Worker, outcome Outcome) {
	if s.tx == nil {
		s.stageSettlements(w, w.taken, outcome)
		return
	}
	s.tx.hold(w.taken, outcome)
	s.gaugeTransaction()
}

// Recover requeues every unacknowledged delivery at once, except those that an open transaction has settled.
func (s *Session) Recover(w *Worker) {
	w.taken, _ = s.unacked.take(w.taken[:0], 0, true)
	s.stageSettlements(w, w.taken, Requeue)
	w.applySettlements(false)
	w.finish()
}

// stageSettlements gives a worker the deliveries that have been taken from the session's set.
func (s *Session) stageSettlements(w *Worker, taken []unacked, outcome Outcome) {
	start := len(w.settlements)
	w.tallies.consumes(s).settle(len(taken), outcome)
	for i := range taken {
		h := s.unacked.release(&taken[i])
		if h.count == 0 && h.consumer.Tag == "" {
			delete(s.getters, h.consumer.queue)
		}
		w.settlements = append(w.settlements, Settlement{h, taken[i].item(), outcome})
		w.orderMatters = w.orderMatters || outcome != Ack || h.hasRules
	}
	if outcome.PutsBack() { // a queue must have all of them back before it hands out any
		slices.SortStableFunc(w.settlements[start:], func(a, b Settlement) int { return cmp.Compare(a.queue().def.ID, b.queue().def.ID) })
	}
}

func (w *Worker) applySettlements(inBatch bool) {
	for rest := w.settlements; len(rest) > 0; {
		rest = rest[rest[0].Holder.settler.Settle(w, rest, inBatch):]
	}
	w.forgetSettlements()
}

func (w *Worker) forgetSettlements() {
	clear(w.settlements)
	w.settlements, w.orderMatters = w.settlements[:0], false
	if cap(w.settlements) > 64<<10 {
		w.settlements, w.taken, w.items, w.held = nil, nil, nil, nil
	}
}
