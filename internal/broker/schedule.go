package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// stageExtras notes what few messages have: a group or a delay.
func (w *Worker) stageExtras(p *message.Publishing, m *staged) {
	member := message.GroupOf(p.Decoded.Headers)
	m.grouped, m.group = member.Grouped, member.Key
	if p.Delay > 0 {
		m.withheld = min(p.Delay, message.MaxTTL)
		w.batch.PlanWaits(m.ref, len(w.route.queues))
	}
	w.extras = w.extras || m.grouped || m.withheld > 0
}

// withheldUntil returns when a message with a TTL ends its delay, or zero.
func (m *staged) withheldUntil(ttl, now int64) int64 {
	switch {
	case m.withheld == 0:
		return 0
	case ttl <= m.withheld:
		return deadline(ttl, now) + 1 // it comes back only to expire
	}
	return deadline(m.withheld, now)
}

// appendExtras acts on them, for a message that has just been appended.
func (q *Queue) appendExtras(seq index.Seq, size uint32, grouped bool, until int64) {
	if grouped {
		q.Index.Mark(seq)
	}
	if until != 0 {
		q.Index.Withhold(seq, size, until)
		q.NoteReturn(seq, 0, until)
	}
}
