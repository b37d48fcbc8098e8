package broker

import (
	"errors"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// In a cluster, routing stops at a deduplicating exchange, and refers the message to the leader of its key queue.
// This is the side of the node that refers. The leader's is in deduplicate_referee.go.

// referring is what routing knows of referrals.
type referring struct {
	// referTo is the key queue among the answer's queues, if there is one, and referral what goes there with the message.
	referTo  *Queue
	referral message.Referral
	// verdict is set while a referee routes a message on.
	verdict *verdict
}

// verdict is a referee's on a message, and the referral with which that came.
type verdict struct {
	message.Referral
	exchange  *Exchange
	duplicate bool
}

// deduplicate says what a deduplicating exchange makes of a message. If it is referred, it goes no further from there for now.
func (r *routing) deduplicate(x *Exchange, p *message.Publishing, now int64) (duplicate, referred bool) {
	switch v := r.verdict; {
	case v != nil && v.exchange == x:
		for _, name := range v.Later {
			if later := r.vhost.exchanges[name]; later != nil {
				r.add(&later.endpoint)
			}
		}
		return v.duplicate, false
	case !x.keyQueue.placed():
		return x.seen.repeats(p, now, &r.seenKeys), false
	case v != nil && slices.Contains(v.Reached, x.keyQueue.ID()):
	case len(x.outbound) == 0: // so a verdict would change nothing
		return false, false
	case x.seen.holds(p, now): // among its leftovers
		return true, false
	case r.referTo != nil: // one at a time, or a queue behind both would get two copies
		r.referral.Later = append(r.referral.Later, x.def.Name)
	default:
		r.referTo, r.referral, r.changed = x.keyQueue, message.Referral{}, true
		r.add(&x.keyQueue.endpoint)
	}
	return false, true
}

// completeReferral follows the walk of the bindings.
func (r *routing) completeReferral() {
	if v := r.verdict; v != nil {
		r.referral.Reached = slices.Clone(v.Reached)
		r.referral.Ticket, r.referral.Retry, r.referral.AwaitsRoom = v.Ticket, v.Retry, v.AwaitsRoom
	}
	if len(r.queues) > 1 || r.routed {
		r.referral.Ticket = 0
	}
	for _, q := range r.queues {
		r.referral.Reached = append(r.referral.Reached, q.ID())
	}
}

// stageReferred is stage for a route that has met a deduplicating exchange.
func (w *Worker) stageReferred(p *message.Publishing) {
	r := &w.route
	all, keys, referral := slices.Clone(r.queues), r.referTo, r.referral
	direct := slices.DeleteFunc(slices.Clone(all), func(q *Queue) bool { return q == keys })
	if len(direct) > 0 {
		w.stageFor(direct, p, false)
	}
	if len(direct) < len(all) {
		w.refer(keys, p, referral)
	}
	r.queues = all
	r.summarize()
}

func (w *Worker) refer(keys *Queue, p *message.Publishing, referral message.Referral) {
	referred := *p
	referral.Died = len(p.Deaths) > 0
	referred.SetReferral(referral)
	w.stageFor([]*Queue{keys}, &referred, false)
}

// Returner is a Waker that also takes back the mandatory messages which turn out to have no route only after Publish has reported one.
// Any goroutine may call it, and does so before the message could be confirmed.
type Returner interface {
	Return(m message.Message)
}

// awaitedReturn is a mandatory message whose only route is a referral. Its ticket is its place in the batch's list, from one.
type awaitedReturn struct {
	to      Returner
	message message.Message
}

// awaitReturn comes between the routing and the staging of a mandatory message that is referred.
func (s *Session) awaitReturn(r *routing, p *message.Publishing) {
	if to, ok := s.channel.Waker.(Returner); ok && len(r.queues) == 1 {
		r.seenKeys.returns = append(r.seenKeys.returns, awaitedReturn{to, p.Clone()})
		r.referral.Ticket = int64(len(r.seenKeys.returns))
	}
}

// noRoute is the Cause by which a referee has a message returned. Tokens would not do, for only those of confirms differ.
func noRoute(ticket int64) error {
	return &amqperr.Error{Code: frame.NoRoute, Text: strconv.FormatInt(ticket, 10)}
}

// ticketOf returns zero unless the refusal is a noRoute.
func ticketOf(refusal Refusal) (ticket int) {
	if cause, ok := errors.AsType[*amqperr.Error](refusal.Cause); ok && cause.Code == frame.NoRoute {
		ticket, _ = strconv.Atoi(cause.Text) // zero if it is no number
	}
	return ticket
}

// sendReturns takes those that are a noRoute out of the refusals.
func (seen *seenKeys) sendReturns(refusals []Refusal) (rest []Refusal) {
	for _, refusal := range refusals {
		if ticket := ticketOf(refusal); 0 < ticket && ticket <= len(seen.returns) {
			awaited := seen.returns[ticket-1]
			awaited.to.Return(awaited.message)
		} else {
			rest = append(rest, refusal)
		}
	}
	return rest
}
