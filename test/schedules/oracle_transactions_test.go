package schedules

import "slices"

// checkTransactions demands that each takes effect whole or not at all, in all its queues.
func (l *ledger) checkTransactions(drained bool) {
	if l.q.output != nil {
		l.checkOutput(drained)
	}
	if !drained {
		return
	}
	all := []*ledger{l}
	if l.q.twin != nil && l.q.transactions {
		if twin := l.newLedger(l.findings, l.q.twin); twin != nil {
			all = append(all, twin)
		}
	}
	for _, short := range all {
		for _, e := range short.entries {
			if !e.seen() && e.request.what == committing && !short.q.dropsUnseen() {
				l.checkNoneStored(e, all)
			}
		}
	}
}

func (l *ledger) checkNoneStored(missing *entry, all []*ledger) {
	for _, in := range all {
		stored := slices.IndexFunc(in.entries, func(e *entry) bool { return e.request == missing.request && in.outlasted(e) })
		if stored >= 0 {
			l.add("torn transaction: %s\n\t%s", in.entries[stored], missing)
			return
		}
	}
}

// outlasted reports whether a message was stored for good. A classic queue delivers before it syncs, so a crash can take one that has been seen.
func (l *ledger) outlasted(e *entry) bool {
	if e.confirmed() || e.copies+len(e.deaths) > 0 || len(e.deliveries) == 0 {
		return e.seen()
	}
	last := e.deliveries[len(e.deliveries)-1].at
	unsynced := span{max(e.sent, last-lag), l.calmAfter(e.request.sent)}
	return !slices.ContainsFunc(l.faults, func(f fault) bool {
		return f.crashes() && f.hitsHome(l.q) && unsynced.from <= f.from && f.from <= unsynced.to
	})
}

// checkOutput demands that a message is passed on exactly if a transaction has taken it out of its queue.
func (l *ledger) checkOutput(drained bool) {
	leader := l.leaderOf(l.findings, l.q.output)
	if leader == nil {
		return
	}
	copies := map[string]int{}
	for _, m := range leader.Contents(l.q.output.name).Messages {
		copies[string(m.Body)]++
	}
	for _, e := range l.entries {
		committed := slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.commit != nil && d.commit.succeeded() })
		takenOut := drained && e.confirmed() && e.copies+len(e.deaths) == 0 && !l.q.dropsUnseen() &&
			!slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.settled != never && d.commit == nil })
		switch n := copies[e.body]; {
		case n > 1, n == 1 && drained && e.copies+len(e.deaths) > 0:
			l.add("passed on and not taken out: %s", e)
		case n == 0 && (committed || takenOut):
			l.add("taken out and not passed on: %s", e)
		}
	}
}
