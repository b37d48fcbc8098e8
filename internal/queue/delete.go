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
	// watched, if not nil, asks that the queue has had no reservation and no other leader since then.
	watched *watch
}

type watch struct {
	epoch        uint64
	reservations uint64
}

// Watch checks a condition, and returns one that also fails if a transaction reserves room in the meantime.
func (q *Queue) Watch(when Condition) (Condition, error) {
	q.Lock()
	defer q.Unlock()
	err := q.checkDeletion(when)
	when.watched = &watch{q.epoch, q.reserved.made}
	return when, err
}

// checkDeletion needs the lock.
func (q *Queue) checkDeletion(when Condition) error {
	reserved := q.reserved.shares.Load() > 0 || when.watched != nil && when.watched.reservations != q.reserved.made
	switch {
	case !q.serving, when.watched != nil && when.watched.epoch != q.epoch:
		return ErrNotServing
	case q.deleted || q.deleting:
		return ErrDeleting
	case when.IfEmpty && !q.sealed && (q.messages.Ready().Count+q.journal.Pending().Count > 0 || reserved):
		return amqperr.Preconditionf("%s not empty", q)
	case when.IfUnused && len(q.consumers) > 0, when.expiredAt != 0 && !isDue(q.expiresAt(), when.expiredAt):
		return amqperr.Preconditionf("%s in use", q)
	}
	return nil
}

// BeginDeletion checks a condition. If that holds, the queue takes no more consumers, and Destroy should follow.
// It returns how many messages were ready, or ErrDeleting if that has begun already.
//
// IfEmpty also seals the queue. The definition may go only after DeletionRecorded.
func (q *Queue) BeginDeletion(when Condition) (ready int, err error) {
	q.Lock()
	defer q.Unlock()
	if err := q.checkDeletion(when); err != nil {
		return 0, err
	}
	ready = q.messages.Ready().Count
	q.deleting = true
	if when.IfEmpty && !q.sealed {
		q.sealed = true
		q.journal.Seal()
	}
	q.journal.Condemn()
	q.journal.Flush()
	return ready, nil
}

// CancelDeletion undoes BeginDeletion, for a deletion that has failed.
func (q *Queue) CancelDeletion() {
	q.Lock()
	defer q.Unlock()
	q.deleting, q.sealed = false, q.journal.Sealed()
}

// Deleting reports whether BeginDeletion has succeeded, and no Reset has undone that.
func (q *Queue) Deleting() bool {
	q.Lock()
	defer q.Unlock()
	return q.deleting
}

// DeletionRecorded reports whether any later leader will know of BeginDeletion.
func (q *Queue) DeletionRecorded() bool {
	q.Lock()
	defer q.Unlock()
	return !q.Journaled() || q.journal.Condemned()
}

// DropsLateMessages reports whether a message that misses the queue's deletion may be dropped and confirmed.
// It may not if the queue is deleted for being empty, which only the copy that serves can know.
func (q *Queue) DropsLateMessages() bool {
	q.Lock()
	defer q.Unlock()
	return q.serving && !q.sealed
}

// Lasts reports whether the queue has been neither destroyed nor chosen for deletion.
func (q *Queue) Lasts() bool {
	q.Lock()
	defer q.Unlock()
	return !q.deleting && !q.deleted
}

// Destroy empties a queue whose definition has been deleted. Messages that consumers hold stay until they are settled or put back.
func (q *Queue) Destroy() {
	q.Lock()
	defer q.Unlock()
	q.deleted, q.keys, q.journal = true, nil, direct{q}
	q.Stored.Remove()
	q.dropPrepared()
	q.journal.Purge(nil)
	q.dead = append(q.dead, q.refused...)
	q.refused = nil
	q.dropDead()
	q.cancelConsumers()
	q.signalProgress()
	q.env.Timers.Stop(&q.timer)
}
