package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

func (r *copyRouter) Forward(source queue.Owner, exchange string, p *message.Publishing, target queue.Target, awaitsRoom bool) bool {
	w, from, q := (*Worker)(r), source.(queueOwner), target.(*Queue)
	if !q.local.messages.Lasts() {
		return false
	}
	if q.referee == nil {
		w.stageFor([]*Queue{q}, p, false)
		return true
	}
	var referral message.Referral
	w.route.enter(from.vhost)
	if x := cmp.Or(from.delayed, from.vhost.exchanges[exchange]); x != nil {
		w.route.find(x, p, w.Now)
		if w.route.referTo == q {
			referral = w.route.referral
		}
	}
	w.route.leave()
	referral.Retry, referral.AwaitsRoom = true, awaitsRoom
	w.refer(q, p, referral)
	return true
}

// Drain readies what this node serves of the queue for a planned stop or change of leader. For so many milliseconds
// it starts no copies to other queues, since the next to serve would make those again.
func (q *Queue) Drain(milliseconds int64) {
	for _, messages := range q.allMessages() {
		messages.Drain(q.vhost.broker.clock.Now() + milliseconds)
	}
}

// Halt follows Drain if that takes too long. Only the copies that are under way are finished.
func (q *Queue) Halt() {
	for _, messages := range q.allMessages() {
		messages.Halt()
	}
}

// Drained reports whether the copies that were under way at Drain have been made.
func (q *Queue) Drained() bool {
	for _, messages := range q.allMessages() {
		if !messages.Drained() {
			return false
		}
	}
	return q.referee == nil || q.referee.underWay.Load() == 0
}
