package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/message"
)

// mayKeepExpired reports whether a letter must be read to see if it belongs in DeadLetterQueue.
// What expires in a subscription that ends with its subscriber is dropped, as it would be at that end.
func (q *Queue) mayKeepExpired(letter doomed, r *rules) bool {
	if letter.reason != message.Expired || q.def.Name == message.DeadLetterQueue || q.def.AutoDelete && !q.def.Durable {
		return false
	}
	return letter.item.Seq.Lane().Durable() || r.jmsPriority || !q.vhost.broker.store.Durable()
}

// startKeepingExpired needs the lock. It reports whether the doomed messages are left to a
// background job. That may have to create DeadLetterQueue, which no event loop can wait for.
func (q *Queue) startKeepingExpired() bool {
	if q.burying {
		return true
	}
	if !slices.ContainsFunc(q.doomed, func(letter doomed) bool { return q.mayKeepExpired(letter, q.rules) }) {
		return false
	}
	if b := q.vhost.broker; !b.interrupted() { // or else they expire again after the restart
		q.burying = true
		b.store.Go(q.buryInBackground)
	}
	return true
}

// prepareForExpired blocks until DeadLetterQueue exists, and reports whether it does.
func (q *Queue) prepareForExpired() bool {
	err := q.vhost.ensureDeadLetterQueue()
	if err != nil {
		q.vhost.broker.log.Error("cannot create "+message.DeadLetterQueue+" for expired messages; will try again", "queue", q.String(), "error", err)
	}
	return err == nil
}

// sendExpired stages the copy of an expired JMS message, and reports whether there was a route.
func (w *Worker) sendExpired(from *Queue, p *message.Publishing, cause string) (routed bool) {
	defer w.route.leave() // reading the next letter may wait for the disk
	return w.stageFailed(from, p, cause)
}

// stageFailed stages a reopened message for DeadLetterQueue, with ActiveMQ's properties and no time to live.
func (w *Worker) stageFailed(from *Queue, p *message.Publishing, cause string) (routed bool) {
	v := from.vhost
	p.RecordFailure(from.def.Name, cause)
	w.route.enter(v)
	w.route.find(v.exchanges[""], p, w.now)
	if len(w.route.queues) == 0 {
		return false
	}
	w.stage(p)
	return true
}
