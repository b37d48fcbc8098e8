package store

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// PrefetchFor is Prefetch for a cursor whose Peek has reported Cold.
func (q *Queue) PrefetchFor(k *index.Cursor) {
	if q.loading {
		return
	}
	if span, ok := q.Index.WantedBy(k); ok {
		q.startLoad(span)
	}
}

// PlanWaits makes room for LogWaits, of a message in a number of queues.
func (b *Batch) PlanWaits(ref Ref, queues int) {
	if ref.durable {
		b.extra[durableLog] += queues * (segment.HeaderSize + 8 + returnSize)
	}
}

// LogWaits follows Log. It makes what NoteReturn has said of the batch's messages part of the batch's group.
func (b *Batch) LogWaits(q *Queue) {
	if len(q.returned) > 0 {
		b.appenders[durableLog].Add(kindReturn, q.returned)
		q.returned = nil
	}
}
