package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// bookings is the room that a transaction over several sites has booked.
type bookings struct {
	// token was given before they were made.
	token Token
	// guarded are the queues that they keep from being deleted for being empty.
	guarded  []*Queue
	releases []func()
}

func (all *bookings) release() {
	for _, release := range all.releases {
		release()
	}
	all.guarded, all.releases = nil, nil
}

// book blocks while it makes sure that every queue will take its messages. If one will not, it books nothing and returns the refusal.
func (w *Worker) book(booked *bookings) (*Refusal, error) {
	if refusal, ok := w.reserve(); !ok {
		return &refusal, nil
	}
	if w.Batch.Booked {
		return nil, nil
	}
	beyond := w.targetsBeyondReferrals()
	for _, t := range slices.Concat(w.targets, beyond) {
		if len(t.Messages) > 0 && t.queue.SupportsIfEmpty() && !t.queue.Hidden() && !t.queue.IsReply() {
			booked.guarded = append(booked.guarded, t.queue)
		}
	}
	targets := slices.DeleteFunc(slices.Clone(w.targets), func(t target) bool { return !t.backend.Remote() })
	targets = append(targets, beyond...)
	targets = slices.DeleteFunc(targets, func(t target) bool { return !t.mayRefuse() })
	rooms, err := w.bookAll(targets, booked)
	if err != nil {
		return nil, err
	}
	var refusal *Refusal
	for i, room := range rooms {
		t := &targets[i]
		if room == NoRoom && t.queue.isUnlisted() { // it may never see its messages, and so cannot refuse them later
			room = Deleted
		}
		refuses := room == NoRoom || room != HasRoom && w.misses(t, room)
		if room == Discarded || room == Deleted {
			w.leaveOut(t.queue, refuses)
			booked.guarded = slices.DeleteFunc(booked.guarded, func(q *Queue) bool { return q == t.queue })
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

// ErrBookingLapsed fails a transaction whose settled messages have then gone back to their queues.
var ErrBookingLapsed = amqperr.Outagef(frame.PreconditionFailed, "the commit has had no effect, because one of its queues has been deleted")

// renew blocks while it makes sure that no guarded queue has been deleted for being empty since the log gave a new token.
// This node's own reservations cannot have been lost, unless their queue has become replicated.
func (w *Worker) renew(booked *bookings, token Token) error {
	booked.token = token
	var targets []target
	for _, q := range booked.guarded {
		if backend := q.Backend(); backend.Remote() {
			targets = append(targets, target{queue: q, backend: backend})
		}
	}
	rooms, err := w.bookAll(targets, booked)
	if err == nil && (slices.Contains(rooms, NoRoom) || slices.Contains(rooms, Deleted)) {
		return ErrBookingLapsed
	}
	return err
}

// bookAll blocks while it asks all the queues at once.
func (w *Worker) bookAll(targets []target, booked *bookings) ([]Availability, error) {
	rooms, failures := make([]Availability, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i := range targets {
		t := &targets[i]
		if booker, remote := t.backend.(Booker); remote {
			booking := booker.Booking(w, &t.Share)
			booked.releases = append(booked.releases, booking.Release)
			asking.Go(func() { rooms[i], failures[i] = booking.Make(booked.token) })
			continue
		}
		booked.releases = append(booked.releases, t.Unreserve)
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
