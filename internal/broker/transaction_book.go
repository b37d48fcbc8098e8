package broker

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// bookings give back the room that a transaction over several sites has booked.
type bookings []func()

func (all *bookings) release() {
	for _, release := range *all {
		release()
	}
	*all = nil
}

// book blocks while it makes sure of room in every queue that may refuse a message. If one has none, it books nothing and returns the refusal.
func (w *Worker) book(booked *bookings) (*Refusal, error) {
	if refusal, ok := w.reserve(); !ok {
		return &refusal, nil
	}
	if w.Batch.Booked {
		return nil, nil
	}
	remote := slices.DeleteFunc(slices.Clone(w.targets), func(t target) bool { return !t.backend.Remote() })
	for _, t := range append(remote, w.targetsBeyondReferrals()...) {
		room, err := w.bookOne(&t, booked)
		if err != nil && !errors.Is(err, queue.ErrDeleting) {
			return nil, err
		}
		if !room {
			booked.release()
			w.unreserve()
			return &Refusal{Queue: t.queue}, nil
		}
	}
	w.Batch.Booked = true
	return nil, nil
}

func (w *Worker) bookOne(t *target, booked *bookings) (room bool, err error) {
	// A booking also keeps a queue on which the sender counts from being deleted for being empty.
	countedOn := w.Batch.AllOrNothing && t.Named && t.queue.Durable() && t.queue.SupportsIfEmpty()
	mayRefuse := countedOn || t.queue.rules().Rejects()
	if len(t.Messages) == 0 || !mayRefuse {
		return true, nil
	}
	booker, remote := t.backend.(Booker)
	if !remote {
		*booked = append(*booked, t.Unreserve)
		return t.backend.Reserve(w, &t.Share) == nil, nil
	}
	room, release, err := booker.Book(w, &t.Share)
	*booked = append(*booked, release)
	return room, err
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
