package queue

import "github.com/leveretmq/leveret/internal/amqperr"

// Purge drops the ready messages, and returns how many there were.
func (q *Queue) Purge() (count int, err error) {
	q.Lock()
	defer q.Unlock()
	if !q.serving {
		return 0, ErrNotServing
	}
	count = q.messages.Ready().Count
	q.journal.Purge(q.releaseKeys)
	q.journal.Flush()
	return count, nil
}

// Condition says when a queue may be deleted. The zero value always holds.
type Condition struct {
	IfUnused, IfEmpty bool
	// expiredAt, if not zero, asks that x-expires has run out by then.
	expiredAt int64
}

// Close begins the queue's deletion, if a condition holds: it takes no more consumers, and Destroy should follow.
// It returns how many messages were ready, or ErrDeleting if the queue was closed before.
func (q *Queue) Close(when Condition) (ready int, err error) {
	q.Lock()
	defer q.Unlock()
	ready = q.messages.Ready().Count
	switch {
	case !q.serving:
		return 0, ErrNotServing
	case q.deleted || q.closing:
		return 0, ErrDeleting
	case when.IfEmpty && ready > 0:
		return 0, amqperr.Preconditionf("%s not empty", q)
	case when.IfUnused && len(q.consumers) > 0, when.expiredAt != 0 && !isDue(q.expiresAt(), when.expiredAt):
		return 0, amqperr.Preconditionf("%s in use", q)
	}
	q.closing = true
	return ready, nil
}

// Reopen undoes Close, for a deletion that has failed.
func (q *Queue) Reopen() {
	q.Lock()
	defer q.Unlock()
	q.closing = false
}

// Closed reports whether Close or Destroy has been called. A Reset undoes a Close.
func (q *Queue) Closed() bool {
	q.Lock()
	defer q.Unlock()
	return q.closing || q.deleted
}

// Destroy empties a queue whose definition has been deleted. Messages that consumers hold stay until they are settled or put back.
func (q *Queue) Destroy() {
	q.Lock()
	defer q.Unlock()
	q.deleted, q.keys, q.journal = true, nil, direct{q}
	q.Stored.Remove()
	q.journal.Purge(nil)
	q.dead = append(q.dead, q.refused...)
	q.refused = nil
	q.dropDead()
	q.cancelConsumers()
	q.signalProgress()
	q.env.Timers.Stop(&q.timer)
}
