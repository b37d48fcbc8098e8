package queue

import (
	"github.com/leveretmq/leveret/internal/message"
)

// Drain readies the queue for a planned stop or change of leader, which would repeat a letter that is under way.
// It sends the letters that it has now, and no others until a time or the next Reset.
func (q *Queue) Drain(until int64) {
	q.Lock()
	defer q.Unlock()
	all := q.beginForwarding()
	all.halted = false
	q.retryForwarders() // their targets may just have come back
	all.drainEnd, all.drainQuota = until, len(q.dead)
}

// Halt follows Drain if the backlog is too long. Only the batches that are under way are finished.
func (q *Queue) Halt() {
	q.Lock()
	defer q.Unlock()
	if all := q.owed(); all != nil {
		all.halted, all.drainQuota = true, 0
	}
}

// recordDropped needs the lock. It tells the journal of the unsent letters that a length limit has made.
// The next leader might otherwise find room for them, and deliver them out of order.
func (q *Queue) recordDropped() {
	for _, letter := range q.dead {
		if letter.reason == message.MaxLength {
			q.journal.Kill(letter.record())
		}
	}
}

// Draining reports whether Drain is in force.
func (q *Queue) Draining() bool {
	q.Lock()
	defer q.Unlock()
	return q.owed() != nil && q.forwarding.drainEnd > q.env.Clock.Now()
}

// Drained reports whether no letter is under way.
func (q *Queue) Drained() bool {
	q.Lock()
	defer q.Unlock()
	if q.owed() != nil {
		for _, f := range q.forwarding.forwarders {
			if f.sending {
				return false
			}
		}
	}
	return !q.sending || q.held
}
