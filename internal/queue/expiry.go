package queue

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// schedule makes sure that the queue's timer is set no later than its next duty.
func (q *Queue) schedule() {
	at := q.brokenUntil
	if at == 0 && q.serving {
		at = q.messages.NextDue()
	}
	at = sooner(sooner(at, q.retryAt), sooner(q.expiresAt(), q.prepared.nextDue()))
	if at != 0 && !q.deleted && (q.timerAt == 0 || at < q.timerAt) {
		q.timerAt = at
		q.env.Timers.Set(&q.timer, at)
	}
}

// sooner and isDue take zero for never.
func sooner(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func isDue(at, now int64) bool { return at != 0 && at <= now }

// expiresAt returns when the queue will be deleted as unused, or zero.
func (q *Queue) expiresAt() int64 {
	switch {
	case len(q.consumers) > 0 || q.deleting || !q.serving:
		return 0
	case q.orphaned:
		return q.sparedUntil
	case q.rules.Expires == policy.Unlimited:
		return 0
	}
	return max(q.usedAt+q.rules.Expires+1, q.sparedUntil)
}

// Touch starts again the time that x-expires counts.
func (q *Queue) Touch() {
	q.Lock()
	defer q.Unlock()
	q.usedAt = q.env.Clock.Now()
	q.schedule()
}

// Tick does, in slices, what the queue's timer was set for. It blocks.
func (q *Queue) Tick() {
	w := q.env.Workers.Borrow()
	defer q.env.Workers.Return(w)
	w.MayBlock = true
	for more := true; more && !q.env.Stopping(); w.Now = q.env.Clock.Now() {
		var unused bool
		more, unused = q.tickOnce(w)
		q.env.Workers.Finish(w)
		if unused {
			q.config.Owner.DeleteUnused(q, Condition{expiredAt: w.Now})
		}
	}
}

func (q *Queue) tickOnce(w *Work) (more, unused bool) {
	q.Lock()
	defer q.flushAndUnlock(w)
	q.timerAt = 0
	if isDue(q.brokenUntil, w.Now) {
		q.brokenUntil = 0
		q.signalProgress()
	}
	if isDue(q.retryAt, w.Now) {
		q.retryRefused()
	}
	q.watchPrepared(w.Now)
	if q.serving {
		q.messages.Wake(w.Now)
	}
	unused = isDue(q.expiresAt(), w.Now)
	if unused && q.sparedUntil != 0 {
		q.env.Log.Warn("deleting a queue whose consumers were lost with their node", "queue", q.String(), "messages", q.messages.Live().Count)
	}
	return q.expire(w), unused
}

// expire marks dead one slice of the messages whose deadline has come, and reports whether another should follow at once.
func (q *Queue) expire(w *Work) (more bool) {
	if !isDue(q.messages.NextDue(), w.Now) || q.brokenUntil != 0 || q.backedUp() || !q.serving {
		return false
	}
	var err error
	w.items, err = q.messages.Expire(w.Now, w.items[:0])
	if err != nil {
		q.suspendReads(err, w.Now)
	}
	q.makeRoomForDead(len(w.items))
	for _, item := range w.items {
		q.markDead(item, message.Expired)
	}
	return err == nil && isDue(q.messages.NextDue(), w.Now)
}
