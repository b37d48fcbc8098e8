package broker

import (
	"errors"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// ErrCommitRefused is the cause of a whole commit's failure if a queue would not take one of its messages.
var ErrCommitRefused = errors.New("the transaction was rolled back")

func refusedCommit(refusal Refusal) error {
	why := "a message repeats one that another transaction has not committed yet"
	if refusal.queue != nil {
		why = refusal.queue.String() + " is full, or has been deleted"
	}
	return &amqperr.Error{Code: frame.ResourceError, Text: ErrCommitRefused.Error() + ": " + why, Cause: ErrCommitRefused}
}

// recogniseRefusal gives such an error its cause again, for only its text crosses a link.
func recogniseRefusal(err error) error {
	if e, ok := errors.AsType[*amqperr.Error](err); ok && strings.HasPrefix(e.Text, ErrCommitRefused.Error()) {
		e.Cause = ErrCommitRefused
	}
	return err
}

// AllOrNothing makes a commit take effect altogether or not at all, as JMS and STOMP promise. A queue drops
// a duplicate without failing it. If it is refused, the caller must close the sessions whose settlements
// it has, unless those were made by Acks.
func (c Commit) AllOrNothing() Commit {
	c.worker.whole = true
	return c
}

// Acks are the acknowledgements that a whole commit makes for other sessions of its client.
// If it is refused, their consumers still hold the deliveries, as after a rollback. The zero value is ready.
type Acks struct {
	debts    []debt
	sessions []*Session // of each debt
}

// Add comes before Apply.
func (a *Acks) Add(c Commit, s *Session, tag uint64) error {
	var ok bool
	a.debts, ok = s.ledger.take(a.debts, tag, false)
	if !ok {
		return amqperr.Preconditionf("unknown delivery tag %d", tag)
	}
	a.sessions = append(a.sessions, s)
	d, w := &a.debts[len(a.debts)-1], c.worker
	w.settlements = append(w.settlements, settlement{s.ledger.consumers[d.slot], d.item(), Ack})
	w.keepsVerdicts = true
	return nil
}

// Finish must follow Apply, on the sessions' goroutine and before any of them is closed.
// It takes the commit's error, and reports whether the deliveries are still unacknowledged.
func (a *Acks) Finish(w *Worker, err error) (kept bool) {
	kept = errors.Is(err, ErrCommitRefused)
	for start, end := 0, 1; start < len(a.debts); end++ {
		s := a.sessions[start]
		if end < len(a.debts) && a.sessions[end] == s {
			continue
		}
		if kept {
			s.ledger.restore(a.debts[start:end])
		} else {
			w.tallies.settlements(s).settle(end-start, Ack)
			for i := start; i < end; i++ {
				s.ledger.release(&a.debts[i])
			}
		}
		start = end
	}
	w.tallies.report()
	clear(a.sessions)
	a.debts, a.sessions = a.debts[:0], a.sessions[:0]
	if cap(a.debts) > 4<<10 {
		*a = Acks{}
	}
	return kept
}

// undoSettlements is for a batch whose messages were not all stored. An acknowledgement
// may have counted on what was published before it, so its message must stay.
func (w *Worker) undoSettlements(cause error) {
	if w.keepsVerdicts && errors.Is(cause, ErrCommitRefused) {
		clear(w.settlements)
		w.settlements = w.settlements[:0]
	}
	for i := range w.settlements {
		w.settlements[i].verdict = Requeue
	}
}
