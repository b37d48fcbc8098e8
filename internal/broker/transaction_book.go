package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/internal/message"
)

// bookings give back the room that a transaction over several sites has booked.
type bookings []func()

func (all *bookings) release() {
	for _, release := range *all {
		release()
	}
	*all = nil
}

// book blocks while it makes sure that every queue will take its messages. If one will not, it books nothing and returns the refusal.
func (w *Worker) book(booked *bookings) (*Refusal, error) {
	if refusal, ok := w.reserve(); !ok {
		return &refusal, nil
	}
	if w.Batch.Booked {
		return nil, nil
	}
	targets := slices.DeleteFunc(slices.Clone(w.targets), func(t target) bool { return !t.backend.Remote() })
	targets = append(targets, w.targetsBeyondReferrals()...)
	targets = slices.DeleteFunc(targets, func(t target) bool { return !t.mayRefuse() })
	rooms, err := w.bookAll(targets, booked)
	if err != nil {
		return nil, err
	}
	var refusal *Refusal
	for i, room := range rooms {
		t := &targets[i]
		refuses := room == NoRoom || room != HasRoom && w.misses(t, room)
		if room == Discarded || room == Deleted {
			w.leaveOut(t.queue, refuses)
		}
		if refuses && refusal == nil {
			refusal = &Refusal{Queue: t.queue}
		}
	}
	if refusal != nil {
		booked.release()
		w.unreserve()
	}
	w.Batch.Booked = refusal == nil
	return refusal, nil
}

// bookAll blocks while it asks all the queues at once.
func (w *Worker) bookAll(targets []target, booked *bookings) ([]Availability, error) {
	rooms, failures := make([]Availability, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i := range targets {
		t := &targets[i]
		if booker, remote := t.backend.(Booker); remote {
			booking := booker.Booking(w, &t.Share)
			*booked = append(*booked, booking.Release)
			asking.Go(func() { rooms[i], failures[i] = booking.Make() })
			continue
		}
		*booked = append(*booked, t.Unreserve)
		if t.backend.Reserve(w, &t.Share) != nil {
			rooms[i] = NoRoom
		}
	}
	asking.Wait()
	return rooms, cmp.Or(failures...)
}

// misses reports whether a transaction fails for lack of a queue that is gone.
func (w *Worker) misses(t *target, room Availability) bool {
	countedOn := w.Batch.CountsOn(&t.Share) && t.queue.Durable()
	return countedOn || room == Deleted
}

// leaveOut takes a deleted queue's share out of the batch. Sent on, it would fail as if a node had been lost.
func (w *Worker) leaveOut(q *Queue, refused bool) {
	if i, direct := w.targetOf[q]; direct {
		w.targets[i].Messages = w.targets[i].Messages[:0]
	}
	if refused {
		w.Batch.Receipt.Refused = append(w.Batch.Receipt.Refused, Refusal{Queue: q})
	}
}

// mayRefuse reports whether the queue could turn its share away, because it is full or has been deleted for being empty.
func (t *target) mayRefuse() bool {
	return len(t.Messages) > 0 && (t.queue.SupportsIfEmpty() || t.queue.rules().Rejects())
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
	return all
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
