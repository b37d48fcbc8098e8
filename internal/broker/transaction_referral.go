package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// A message that is referred to a deduplicating exchange's leader is routed on only at the commit.
// Its transaction looks ahead, so that the queues beyond can refuse it as they do on a lone node.

// foreseen has the queues that lay beyond a transaction's referrals when they were published, each with its first message.
type foreseen map[*Queue]int32

// lastReferee returns the key queue for which the last message is staged, if that is a referral and comes after the first staged ones.
func (w *Worker) lastReferee(staged int) *Queue {
	if len(w.Batch.Staged) == staged || len(w.current) != 1 {
		return nil
	}
	if q := w.targets[w.current[0]].queue; q.referee != nil {
		return q
	}
	return nil
}

// foreseeReferral follows the staging of a message, and must not hold the vhost's lock.
func (w *Worker) foreseeReferral(keys *Queue) {
	last := int32(len(w.Batch.Staged) - 1)
	referred, _ := w.Batch.Message(last)
	for _, q := range keys.referee.queuesBeyond(referred, w.Now) {
		if w.foreseen == nil {
			w.foreseen = foreseen{}
		}
		if _, known := w.foreseen[q]; !known {
			w.foreseen[q] = last
		}
	}
}

// deletedBeyondReferrals returns a share for each foreseen queue that has gone, and which routing would therefore no longer find.
func (w *Worker) deletedBeyondReferrals() (all []target) {
	for q, first := range w.foreseen {
		if q.isUnlisted() {
			all = append(all, target{Share: queue.Share{Messages: []int32{first}}, queue: q, backend: q.Backend()})
		}
	}
	return all
}

// isUnlisted reports whether a queue that clients can name has been deleted.
func (q *Queue) isUnlisted() bool {
	q.vhost.mu.RLock()
	defer q.vhost.mu.RUnlock()
	return !q.Hidden() && !q.IsReply() && !q.listed()
}

// targetsBeyondReferrals returns the shares that deduplicating exchanges will pass on, if no message is a duplicate.
func (w *Worker) targetsBeyondReferrals() (all []target) {
	places := map[*Queue]int{}
	for _, t := range w.targets {
		for i := 0; i < len(t.Messages) && t.queue.referee != nil; i++ {
			referred, _ := w.Batch.Message(t.Messages[i])
			for _, q := range t.queue.referee.queuesBeyond(referred, w.Now) {
				if _, known := places[q]; !known {
					places[q] = len(all)
					all = append(all, target{queue: q, backend: q.Backend()})
				}
				share := &all[places[q]].Share
				share.Messages = append(share.Messages, t.Messages[i])
			}
		}
	}
	return append(all, w.deletedBeyondReferrals()...)
}

// queuesBeyond follows a referred message through this and any further deduplicating exchanges.
func (r *referee) queuesBeyond(referred message.Message, now int64) (queues []*Queue) {
	p := message.Publishing{Message: referred}
	_ = p.Reopen() // it has been routed before
	var route routing
	route.enter(r.exchange.keyQueue.vhost)
	defer route.leave()
	for v := (verdict{Referral: p.TakeReferral(), exchange: r.exchange}); ; {
		route.verdict = &v
		route.find(v.exchange, &p, now)
		for _, q := range route.queues {
			if q.referee == nil && !slices.Contains(v.Reached, q.ID()) {
				queues = append(queues, q)
			}
		}
		if route.referTo == nil {
			return queues
		}
		v = verdict{Referral: route.referral, exchange: route.referTo.referee.exchange}
	}
}
