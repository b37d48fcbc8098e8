package broker

import "github.com/leveretmq/leveret/internal/message"

// schedule makes sure that the queue's timer is set no later than its next duty.
func (q *Queue) schedule() {
	at := q.brokenUntil
	if at == 0 && q.serves() {
		at = q.Index.NextDue()
	}
	at = sooner(sooner(at, q.retryAt), q.unusedAt())
	if at != 0 && !q.deleted && (q.timerAt == 0 || at < q.timerAt) {
		q.timerAt = at
		q.vhost.broker.timers.set(&q.timer, at)
	}
}

// sooner takes zero for never.
func sooner(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// unusedAt returns when x-expires will delete the queue, or zero.
func (q *Queue) unusedAt() int64 {
	if q.rules.expires == unlimited || len(q.consumers) > 0 || q.condemned || !q.serves() {
		return 0
	}
	return q.usedAt + q.rules.expires + 1
}

func come(at, now int64) bool { return at != 0 && at <= now }

// attend does, in slices, what the queue's timer was set for.
func (q *Queue) attend() {
	b := q.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	w.patient = true
	for more := true; more && !b.interrupted(); w.now = b.clock.now() {
		q.Lock()
		q.timerAt = 0
		if come(q.brokenUntil, w.now) {
			q.brokenUntil = 0
			q.signalProgress()
		}
		if come(q.retryAt, w.now) {
			q.retryStuck()
		}
		if q.serves() {
			q.Index.Wake(w.now)
		}
		more = q.expire(w)
		unused := come(q.unusedAt(), w.now)
		q.unlock(w)
		w.finish()
		if unused {
			q.vhost.mu.Lock()
			q.vhost.discardQueue(q, func() bool { return come(q.unusedAt(), w.now) })
			q.vhost.mu.Unlock()
		}
	}
}

// expire dooms one slice of the messages whose deadline has come, and reports whether another should follow at once.
func (q *Queue) expire(w *Worker) (more bool) {
	if !come(q.Index.NextDue(), w.now) || q.brokenUntil != 0 || q.backedUp() || !q.serves() {
		return false
	}
	var err error
	w.items, err = q.Index.Expire(w.now, w.items[:0])
	if err != nil {
		q.breakDown(err, w.now)
	}
	for _, item := range w.items {
		q.doom(item, message.Expired)
	}
	return err == nil && come(q.Index.NextDue(), w.now)
}
