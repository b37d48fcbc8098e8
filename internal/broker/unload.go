package broker

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
)

var errFenced = Errorf(frame.PreconditionFailed, "the transaction settles a message that has gone back to its queue, because a node was lost")

// unloading is one parcel on its way into the queues that this node serves.
type unloading struct {
	link     *downlink
	progress uint64
	// Of the present message's queues: how many it has, and those that refuse it unseen.
	offers  int
	turned  []Refusal
	refused []Refusal
	// corked are the replicas that must put all of a transaction into one entry.
	corked map[*replica]uint64
}

// unload stores a parcel as one batch, and answers once that could be confirmed.
func (d *downlink) unload(f *fields) {
	id, w := f.number(), d.unloader
	u := unloading{link: d, progress: f.number()}
	flags, verdicts := f.number(), fields{rest: f.bytes()}
	var p Publishing
	for w.moving = flags&parcelMoving != 0; f.more(); p.Token += uint64(u.offers) {
		if count := int(f.upTo(uint64(len(f.rest)))); count > 0 {
			u.aim(f, count)
		}
		flags := f.number()
		if p.Delay, p.ttl = int64(f.upTo(maxTTL)), unlimited; flags&messageHasTTL != 0 {
			p.ttl = int64(f.upTo(maxTTL))
		}
		if !p.Decode(f.bytes()) || p.Decoded.Decode(p.Properties) != nil || u.offers == 0 {
			f.fail()
			w.fail(errMalformedFrame)
			return
		}
		for _, refusal := range u.turned {
			refusal.Token = p.Token
			u.refused = append(u.refused, refusal)
		}
		if r := &w.route; len(r.queues) > 0 {
			r.quorum = r.durable && flags&messageDurable != 0
			w.stage(&p)
		}
	}
	w.now = w.broker.opts.Now()
	var receipt Receipt
	if flags&parcelAtomic == 0 {
		receipt = w.Commit()
	} else {
		receipt = u.transact(&verdicts)
	}
	receipt.Refused = append(u.refused, receipt.Refused...)
	if receipt.Wait == nil && receipt.Ticket == nil && w.broker.Synced(receipt.At) {
		d.answer(id, receipt)
		return
	}
	d.cluster.spawn(func() {
		if receipt.Wait != nil {
			receipt.Wait()
		}
		d.answer(id, w.broker.AwaitDurable(receipt))
	})
}

// aim reads the queues of the next messages.
func (u *unloading) aim(f *fields, count int) {
	w := u.link.unloader
	r := &w.route
	r.queues, u.turned, u.offers = r.queues[:0], u.turned[:0], count
	for range count {
		id := f.number()
		q, err := u.link.cluster.served(id, u.progress)
		if err == nil && q.replica != nil {
			q.replica.awaitHandOver()
		}
		switch {
		case err == nil && !slices.Contains(r.queues, q):
			r.queues = append(r.queues, q)
		case errors.Is(err, errMoved) || err != nil && w.moving: // otherwise a deleted queue drops a message, as on a lone node
			u.turned = append(u.turned, Refusal{Cause: errNoRoute, queue: &Queue{def: catalog.Queue{ID: id}}})
		}
	}
	r.summarize()
}

// transact commits the staged messages with some verdicts, or else none of them.
func (u *unloading) transact(verdicts *fields) Receipt {
	d, w := u.link, u.link.unloader
	d.mu.Lock()
	sound := d.takeVerdicts(w, verdicts)
	d.mu.Unlock()
	u.corked = map[*replica]uint64{}
	for i := range w.targets {
		u.cork(w.targets[i].queue)
	}
	for _, s := range w.settlements {
		sound = u.cork(s.consumer.queue) == s.consumer.term && sound
	}
	// The ticket comes first, for the commit would otherwise end it before the replicas have been uncorked.
	ticket := w.broker.newTicket(len(u.corked) + 1)
	var receipt Receipt
	switch {
	case !sound || verdicts.failed:
		receipt = w.fail(errFenced)
	case len(u.refused) > 0:
		receipt = w.fail(errNoRoute)
	default:
		ticket.parts++
		receipt = w.commitUnder(ticket, true)
	}
	for r, term := range u.corked {
		r.uncork(term, ticket)
	}
	ticket.resolve(nil, nil)
	receipt.Ticket = ticket
	return receipt
}

// cork returns the queue's term.
func (u *unloading) cork(q *Queue) uint64 {
	if term, corked := u.corked[q.replica]; corked {
		return term
	}
	q.Lock()
	defer q.Unlock()
	if q.replica != nil {
		q.replica.corks++
		u.corked[q.replica] = q.term
	}
	return q.term
}

func (d *downlink) answer(id uint64, receipt Receipt) {
	b := failureOf(receipt.Err).appendTo(appendNumbers([]byte{frameOutcome}, id))
	for _, refusal := range receipt.Refused {
		b = failureOf(refusal.Cause).appendTo(appendNumbers(b, refusal.Token, refusal.queue.def.ID))
	}
	d.link.Send(b)
}
