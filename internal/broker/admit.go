package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// admit offers a queue its share of a batch. It reports false if the queue has become a stub.
func (q *Queue) admit(w *Worker, messages []int32) (here bool) {
	q.Lock()
	defer q.unlock(w)
	if q.deleted || q.away.Load() {
		return q.deleted
	}
	before := q.Index.Live().Count
	if q.rules == plainRules && q.releaseTo == nil && !w.extras {
		q.admitPlain(w, messages)
	} else {
		for _, i := range messages {
			q.admitByRules(w, i)
		}
	}
	w.batch.Log(&q.Queue)
	if w.extras {
		w.batch.LogWaits(&q.Queue)
	}
	q.counts[published] += uint64(q.Index.Live().Count - before)
	if w.instant { // a TTL of zero is one chance to be delivered
		w.instant = false
		q.dispatch(w.now)
		q.expire(w)
	}
	q.holdForBurial(w)
	return true
}

// holdForBurial needs the lock. It has the publisher wait while dead letters pile up.
func (q *Queue) holdForBurial(w *Worker) {
	if len(q.doomed) >= maxDoomed && q.burying {
		w.receipt.Wait = q.awaitProgress()
	}
}

// admitPlain appends runs of messages that are in one log and have no TTL all at once.
func (q *Queue) admitPlain(w *Worker, messages []int32) {
	for len(messages) > 0 {
		first, places := &w.staged[messages[0]], w.places[:0]
		if first.ttl != unlimited {
			w.batch.Append(&q.Queue, first.ref, 0, first.size, deadline(first.ttl, w.now), w.now)
			w.instant, messages = w.instant || first.ttl == 0, messages[1:]
			continue
		}
		all, durable := w.staged, first.ref.Durable()
		for _, i := range messages {
			m := &all[i]
			if m.ttl != unlimited || m.ref.Durable() != durable {
				break
			}
			places = append(places, m.ref.Place(m.size))
		}
		w.batch.AppendAll(&q.Queue, durable, places, w.now)
		w.places, messages = places, messages[len(places):]
	}
}

// deadline rounds up, so that a message never expires early.
func deadline(ttl, now int64) int64 {
	if ttl == unlimited {
		return 0
	}
	return now + ttl + min(ttl, 1)
}

// admitByRules takes one message at a time, because whether there is room for
// it, and which consumer gets it, depends on what became of the one before.
func (q *Queue) admitByRules(w *Worker, i int32) {
	r, m := q.rules, &w.staged[i]
	if !q.accepts(w, i, index.Totals{}) {
		return
	}
	ttl := min(m.ttl, r.ttl)
	if q.releaseTo != nil {
		ttl = m.delay
	}
	seq := w.batch.Append(&q.Queue, m.ref, q.levelOf(m), m.size, deadline(ttl, w.now), w.now)
	if w.extras {
		q.noteLevel(m, seq)
		q.appendExtras(seq, m.size, m.grouped, m.withheldUntil(ttl, w.now))
	}
	if q.keys != nil && m.key >= 0 {
		q.keys.add(w.keys[m.key], seq)
	}
	q.dispatch(w.now)
	if ttl == 0 {
		q.expire(w)
	}
	w.instant = w.instant || ttl == 0
	q.trim(w)
}

// accepts refuses a staged message that is a duplicate, or for which there is no room behind those that are on their way in.
func (q *Queue) accepts(w *Worker, i int32, coming index.Totals) bool {
	r, m := q.rules, &w.staged[i]
	if r.reserved != nil && w.reserved {
		w.targets[w.targetOf[q]].reservation.release()
	}
	coming = r.reserved.addTo(coming)
	if (r.reserved != nil && !w.reserved || w.moving) && q.exceeds(coming.Count+1, coming.Bytes+int64(m.size)) {
		deadLettered := r.overflow == overflowRejectDLX && r.deadLetters && !w.moving
		if deadLettered {
			w.keepRefused(q, i)
		}
		w.refuse(q, m, deadLettered)
		return false
	}
	if q.keys != nil && m.key >= 0 && q.keys.has(w.keys[m.key]) {
		if !w.whole {
			w.refuse(q, m, true)
		}
		return false
	}
	return true
}

// level returns the lane of a message's priority. Quorum queues have two.
func (r *rules) level(m *staged) uint8 {
	switch {
	case r.quorum:
		return min(m.priority/5, 1)
	case r.jmsPriority && !m.ranked:
		return message.DefaultJMSPriority
	case r.jmsPriority:
		return min(m.priority, message.MaxJMSPriority)
	}
	return min(m.priority, r.maxPriority)
}

// exceeds reports whether the queue would be over its limits with more messages and bytes.
func (q *Queue) exceeds(count int, bytes int64) bool {
	ready := q.Index.Ready()
	// Dead letters that their target refuses take up room, or they would pile up without bound.
	// No live message is dropped for their sake.
	if q.rules.overflow != overflowDropHead {
		count += len(q.stuck)
	}
	return int64(ready.Count+count) > q.rules.maxLength || ready.Bytes+bytes > q.rules.maxBytes
}

// refusesNow reports whether the queue is known to have no room for a message.
func (q *Queue) refusesNow(size uint32) bool {
	q.Lock()
	defer q.Unlock()
	if q.rules.reserved == nil || q.deleted {
		return false
	}
	return int64(size) > q.rules.maxBytes || q.serves() && q.exceeds(1, int64(size))
}

// overflowing reports whether the next publish is likely to drop the head.
func (q *Queue) overflowing() bool {
	return q.rules.bounded() && q.rules.overflow == overflowDropHead && q.exceeds(index.ChunkSize, 1<<20)
}

// trim drops the head for as long as the queue is over its limits. That may be a message that waits for a retry or a delay.
func (q *Queue) trim(w *Worker) {
	if !q.rules.bounded() || q.rules.overflow != overflowDropHead || !q.serves() {
		return
	}
	for q.brokenUntil == 0 && q.exceeds(0, 0) {
		if err := q.Index.WakeHead(); err != nil {
			q.breakDown(err, w.now)
			return
		}
		var item index.Item
		switch q.Index.Take(w.now, &item) {
		case index.Taken:
			q.doom(item, message.MaxLength)
		case index.Expired:
			q.doom(item, message.Expired)
		case index.Cold:
			if err := q.Index.LoadHead(); err != nil {
				q.breakDown(err, w.now)
			}
		case index.Empty:
			return
		}
	}
}
