package broker

import "github.com/leveretmq/leveret/index"

// stageExtras notes what few messages have: a group or a delay.
func (w *Worker) stageExtras(p *Publishing, m *staged) {
	if m.grouped = isGrouped(p.Decoded.Headers); p.Delay > 0 {
		m.withheld = min(p.Delay, maxTTL)
		w.batch.PlanWaits(m.ref, len(w.route.queues))
	}
	w.extras = w.extras || m.grouped || m.withheld > 0
}

// admitExtras acts on them, for a message that has just been appended with a TTL.
func (q *Queue) admitExtras(m *staged, seq index.Seq, ttl, now int64) {
	if m.grouped {
		q.Index.Mark(seq)
	}
	if m.withheld > 0 {
		until := deadline(m.withheld, now)
		if ttl <= m.withheld {
			until = deadline(ttl, now) + 1 // it comes back only to expire
		}
		q.Index.Withhold(seq, m.size, until)
		q.NoteReturn(seq, 0, until)
	}
}
