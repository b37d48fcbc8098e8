package broker

import "errors"

// Acks are the acknowledgements that an AllOrNothing commit makes for other sessions of its client.
// If it is refused, their consumers still hold the deliveries, as after a rollback. The zero value is ready.
type Acks struct {
	taken    []unacked
	sessions []*Session // of each
}

// Add comes before Apply.
func (a *Acks) Add(c Commit, s *Session, tag uint64) error {
	var ok bool
	a.taken, ok = s.unacked.take(a.taken, tag, false)
	if !ok {
		return unknownTag(tag)
	}
	a.sessions = append(a.sessions, s)
	d, w := &a.taken[len(a.taken)-1], c.worker
	w.settlements = append(w.settlements, Settlement{s.unacked.holders[d.slot], d.item(), Ack})
	w.keepsOutcomes = true
	return nil
}

// Finish must follow Apply, on the sessions' goroutine and before any of them is closed.
// It takes the commit's error, and reports whether the deliveries are still unacknowledged.
func (a *Acks) Finish(w *Worker, err error) (kept bool) {
	kept = errors.Is(err, ErrCommitRefused)
	for start, end := 0, 1; start < len(a.taken); end++ {
		s := a.sessions[start]
		if end < len(a.taken) && a.sessions[end] == s {
			continue
		}
		if kept {
			s.unacked.restore(a.taken[start:end])
		} else {
			w.tallies.consumes(s).settle(end-start, Ack)
			for i := start; i < end; i++ {
				s.unacked.release(&a.taken[i])
			}
		}
		start = end
	}
	w.tallies.report()
	clear(a.sessions)
	a.taken, a.sessions = a.taken[:0], a.sessions[:0]
	if cap(a.taken) > 4<<10 {
		*a = Acks{}
	}
	return kept
}
