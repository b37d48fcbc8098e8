package queue

import "github.com/leveretmq/leveret/index"

// A journaled queue begins each term by recovering. It takes messages, but delivers, expires and drops none, while the nodes
// of its consumers say what those still hold and have settled (see resume.go). Activate ends that.

// Epoch needs the lock. It counts the calls of Reset.
func (q *Queue) Epoch() uint64 { return q.epoch }

// LoadEpoch is Epoch for a caller that does not hold the lock.
func (q *Queue) LoadEpoch() uint64 {
	q.Lock()
	defer q.Unlock()
	return q.epoch
}

// Reset needs the lock. It takes back every message that is out, and says whether the queue leads from now on.
// Its consumers end as moved, and their outcomes for the messages that they still hold are ignored.
func (q *Queue) Reset(w *Work, leading bool) {
	q.epoch++
	q.recovering, q.serving, q.retired = leading, false, false
	q.deleting, q.sealed = false, q.journal.Sealed()
	q.sparedUntil, q.orphaned, q.deserted = 0, false, false
	for _, c := range q.consumers {
		if c.inbox != nil {
			recycle(c.inbox)
		}
		c.inbox, c.opening, c.moved = nil, nil, true
		q.closeCursor(c)
	}
	q.cancelConsumers()
	q.lingering, q.handOver = nil, nil
	if q.filter != nil {
		q.filter.selectors, q.filter.preferred, q.filter.groups = 0, nil, groups{}
		q.forgetRetries()
	}
	q.groupLanes, q.keys, q.prepared = nil, nil, nil
	q.dead, q.refused, q.leaving, q.numbers = nil, nil, index.Totals{}, letterNumbers{}
	q.messages.RequeueAll()
	q.signalProgress()
	if leading && q.rules.Deduplicate {
		q.keys = newLiveKeys()
		if err := q.recallKeys(w); err != nil {
			q.suspendReads(err, w.Now)
		}
	}
}

// Recovery is what a new leader has learned of its queue's consumers.
type Recovery struct {
	// Used says that an auto-delete queue has had a consumer, and Left that one has left it since the last leader could act on that.
	Used, Left bool
	// Lost says that a node which had consumers has not reported.
	Lost bool
	// Grace is as for Consumer.Spare.
	Grace int64
}

// Activate ends the recovery that began an epoch.
func (q *Queue) Activate(w *Work, epoch uint64, r Recovery) {
	q.Lock()
	if q.epoch != epoch || !q.recovering {
		q.Unlock()
		return
	}
	q.recovering, q.serving, q.usedAt = false, true, w.Now
	if q.sealed || q.journal.Condemned() {
		q.Unlock()
		q.config.Owner.DeleteUnused(q, Condition{})
		return
	}
	left := r.Left || q.deserted
	if len(q.consumers) == 0 && (r.Lost || r.Used && !left) {
		q.sparedUntil = w.Now + r.Grace
	}
	q.elect()
	q.messages.Wake(w.Now)
	q.Arrived(w, w.Now)
	q.signalProgress()
	if r.Used {
		q.unlockUnused(w)
	} else {
		q.flushAndUnlock(w)
	}
}

// Recovering reports whether the queue waits for Activate.
func (q *Queue) Recovering() bool {
	q.Lock()
	defer q.Unlock()
	return q.recovering
}

// MayDefer reports whether Enqueue could put off a share because the queue is recovering. With instant, the share has a TTL of zero.
func (q *Queue) MayDefer(instant bool) bool {
	q.Lock()
	defer q.Unlock()
	return q.recovering && (instant || q.rules.TTL == 0 || q.rules.Rejects() || q.keys != nil)
}

// Retire needs the lock. It comes before a planned change of leader. The queue takes and delivers no more messages,
// and ignores outcomes, which their nodes will give to the next leader. That also sends the dead letters that have not been begun.
func (q *Queue) Retire() {
	q.recordDropped()
	q.recovering, q.serving, q.retired = false, false, true
	q.signalProgress()
}
