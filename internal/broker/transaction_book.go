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
	rooms, failures := make([]bool, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i := range targets {
		t := &targets[i]
		booker, remote := t.backend.(Booker)
		if !remote {
			*booked = append(*booked, t.Unreserve)
			rooms[i] = t.backend.Reserve(w, &t.Share) == nil
			continue
		}
		booking := booker.Booking(w, &t.Share)
		*booked = append(*booked, booking.Release)
		countedOn := w.Batch.CountsOn(&t.Share) && t.queue.Durable()
		asking.Go(func() { rooms[i], failures[i] = booking.Make(countedOn) })
	}
	asking.Wait()
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	if full := slices.Index(rooms, false); full >= 0 {
		booked.release()
		w.unreserve()
		return &Refusal{Queue: targets[full].queue}, nil
	}
	w.Batch.Booked = true
	return nil, nil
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
