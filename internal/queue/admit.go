package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// Enqueue offers the queue its share of a batch, which has begun in the store.
// If the queue does not serve, it reports false and does nothing. A deleted queue drops the messages.
func (q *Queue) Enqueue(w *Work, share *Share) (served bool) {
	q.Lock()
	defer q.flushAndUnlock(w)
	if q.sealed {
		for _, i := range share.Messages {
			w.Batch.Refuse(share.Target, i, false)
		}
		return true
	}
	if q.deleted && !q.Journaled() {
		return true
	}
	b := &w.Batch
	if !q.serving && (!q.recovering || q.dependsOnConsumers(b, share)) {
		return false
	}
	if verdict := q.journal.BeginBatch(w, share); verdict != Fresh {
		return verdict == Repeated
	}
	if q.rules == policy.Plain && !q.config.Delays && !q.Journaled() && !b.extras {
		q.admitPlain(w, share.Messages)
	} else {
		q.admitEach(w, share)
	}
	q.journal.EndBatch(w, share)
	if b.instant { // a TTL of zero is one chance to be delivered
		b.instant = false
		q.dispatch(w.Now)
		q.expire(w)
	}
	if len(q.dead) >= MaxDeadLetters && q.sending {
		b.Receipt.Wait = q.awaitProgress()
	}
	return true
}

// dependsOnConsumers reports whether a part of a share might be refused, or has only one chance to be delivered.
// A recovering queue cannot decide on that, because it does not know yet what consumers hold, have settled or can take.
func (q *Queue) dependsOnConsumers(b *Batch, share *Share) bool {
	total := q.incoming()
	for _, i := range share.Messages {
		m := &b.Staged[i]
		if min(m.TTL, q.rules.TTL) == 0 || q.keys != nil && m.key >= 0 && q.keys.has(b.keys[m.key]) {
			return true
		}
		total.Count++
		total.Bytes += int64(m.size)
	}
	return (q.rules.Rejects() || b.Moving) && q.exceeds(total.Count, total.Bytes)
}

// admitPlain is the fast path of a queue with no rule to apply. It appends runs of messages that are in one log and have no TTL all at once.
func (q *Queue) admitPlain(w *Work, messages []int32) {
	b := &w.Batch
	q.counts[Published] += uint64(len(messages))
	for len(messages) > 0 {
		first := &b.Staged[messages[0]]
		if first.TTL != message.NoTTL {
			b.Store.Append(&q.Stored, first.ref, 0, first.size, deadline(first.TTL, w.Now), w.Now)
			b.instant = b.instant || first.TTL == 0
			messages = messages[1:]
			continue
		}
		all, durable, places := b.Staged, first.ref.Durable(), b.places[:0]
		for _, i := range messages {
			m := &all[i]
			if m.TTL != message.NoTTL || m.ref.Durable() != durable {
				break
			}
			places = append(places, m.ref.Place(m.size))
		}
		b.Store.AppendAll(&q.Stored, durable, places, w.Now)
		b.places = places
		messages = messages[len(places):]
	}
}

// admitEach takes one message at a time, because whether there is room for
// it, and which consumer gets it, depends on what became of the one before.
func (q *Queue) admitEach(w *Work, share *Share) {
	b := &w.Batch
	share.Unreserve() // the room is used before the lock is released
	mayRefuse := q.rules.Rejects() || b.Moving || q.keys != nil
	dropsHead := q.dropsHead()
	for _, i := range share.Messages {
		if mayRefuse && !q.accepts(w, share, i) {
			continue
		}
		instant := q.admit(w, i)
		if q.Journaled() { // which calls Arrived later
			continue
		}
		q.dispatch(w.Now)
		if instant {
			b.instant = true
			q.expire(w)
		}
		if dropsHead {
			q.trim(w)
		}
	}
}

// admit gives a message to the journal, and reports whether its TTL is zero.
func (q *Queue) admit(w *Work, i int32) (instant bool) {
	b := &w.Batch
	m := &b.Staged[i]
	ttl := min(m.TTL, q.rules.TTL)
	if q.config.Delays {
		ttl = m.exchangeDelay
	}
	level, ordered := priorityLevel(q.rules, m), m.grouped && q.rules.HasPriorities()
	if ordered {
		level = q.lowerForGroup(level, m.group)
	}
	seq := q.journal.Append(w, i, Admission{
		Deadline: deadline(ttl, w.Now), Until: m.delayedUntil(ttl, w.Now), Size: m.size, Priority: level, Grouped: m.grouped,
	})
	if ordered {
		q.noteLevel(m.group, seq)
	}
	if q.keys != nil && m.key >= 0 {
		q.keys.add(b.keys[m.key], seq)
	}
	if b.Preparing.Value != 0 { // only a transaction log is given a message in such a batch
		q.prepare(w, Ack, []index.Item{{Seq: seq, Size: m.size}})
	}
	return ttl == 0
}

// accepts refuses a message that is a duplicate, or for which there is no room.
func (q *Queue) accepts(w *Work, share *Share, i int32) bool {
	r, b := q.rules, &w.Batch
	m := &b.Staged[i]
	if (r.Rejects() && !b.Reserved || b.Moving) && q.lacksRoom(q.incoming(), m) {
		deadLettered := r.Overflow == policy.RejectPublishDLX && r.DeadLetters && !b.Moving
		if deadLettered {
			q.keepRejected(w, i)
		}
		b.Refuse(share.Target, i, deadLettered)
		return false
	}
	if q.keys != nil && m.key >= 0 && q.keys.has(b.keys[m.key]) {
		if !b.AllOrNothing {
			b.Refuse(share.Target, i, true)
		}
		return false
	}
	return true
}

// deadline rounds up, so that a message never expires early.
func deadline(ttl, now int64) int64 {
	if ttl == message.NoTTL {
		return 0
	}
	return now + ttl + min(ttl, 1)
}

// delayedUntil returns when a message with a TTL ends its delay, or zero.
func (m *Staged) delayedUntil(ttl, now int64) int64 {
	switch {
	case m.Delay == 0:
		return 0
	case ttl <= m.Delay:
		return deadline(ttl, now) + 1 // it comes back only to expire
	}
	return deadline(m.Delay, now)
}

// priorityLevel returns the lane of a message's priority. Quorum queues have two.
func priorityLevel(r *policy.Rules, m *Staged) uint8 {
	switch {
	case r.Type == policy.Quorum:
		return min(m.priority/5, 1)
	case r.JMSPriority && !m.hasPriority:
		return message.DefaultJMSPriority
	case r.JMSPriority:
		return min(m.priority, message.MaxJMSPriority)
	}
	return min(m.priority, r.MaxPriority)
}
