package broker

import (
	"errors"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

var errFenced = amqperr.Errorf(frame.PreconditionFailed, "the transaction settles a message that has gone back to its queue, because a node was lost")

// unloading is one parcel on its way into the queues that this node serves.
type unloading struct {
	link     *downlink
	progress uint64
	// Of the present message's queues: how many it has, and those that refuse it unseen.
	offers  int
	turned  []Refusal
	refused []Refusal
	// later are a transaction's verdicts, if they must wait until its messages are safe.
	later []settlement
}

// unload stores a parcel as one batch, and answers once that could be confirmed.
func (d *downlink) unload(f *fields) {
	id, w := f.number(), d.unloader
	u := unloading{link: d, progress: f.number()}
	flags, verdicts := f.number(), fields{rest: f.bytes()}
	w.whole, w.receipt = flags&parcelWhole != 0, Receipt{Refused: w.receipt.Refused[:0]}
	var p message.Publishing
	for w.moving = flags&parcelMoving != 0; f.more(); p.Token += uint64(u.offers) {
		if count := int(f.upTo(uint64(len(f.rest)))); count > 0 {
			u.aim(f, count)
		}
		flags := f.number()
		p.Delay, p.TTL = int64(f.upTo(message.MaxTTL)), unlimited
		if flags&messageHasTTL != 0 {
			p.TTL = int64(f.upTo(message.MaxTTL))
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
	w.now = w.broker.clock.now()
	var receipt Receipt
	if flags&parcelAtomic == 0 {
		receipt = w.Commit()
	} else {
		receipt = u.transact(&verdicts)
	}
	receipt.Refused = append(u.refused, receipt.Refused...)
	if receipt.Wait == nil && receipt.Future == nil && w.broker.Synced(receipt.At) {
		d.answer(id, receipt)
		return
	}
	d.cluster.spawn(func() { d.answer(id, u.finish(receipt)) })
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
// If they go to several logs, it leaves the verdicts for later.
func (u *unloading) transact(verdicts *fields) Receipt {
	d, w := u.link, u.link.unloader
	if w.whole {
		if refusal, ok := w.reserve(); !ok { // before the verdicts are taken, so that their deliveries stay with the client
			return w.fail(refusedCommit(refusal))
		}
	}
	d.mu.Lock()
	sound := d.takeVerdicts(w, verdicts)
	d.mu.Unlock()
	switch {
	case !sound || verdicts.failed:
		return w.fail(errFenced)
	case len(u.refused) > 0:
		return w.fail(errNoRoute)
	}
	if len(w.targets) > 0 && len(w.settlements) > 0 && w.spansLogs() && !slices.ContainsFunc(w.settlements, settlement.fenced) {
		u.later, w.settlements = w.settlements, nil
	}
	return w.commitCorked()
}

func (s settlement) fenced() bool {
	s.consumer.queue.Lock()
	defer s.consumer.queue.Unlock()
	return s.consumer.stale()
}

// spansLogs reports whether one part of the batch could be stored without another. Each replica has a log, and classic queues share one.
func (w *Worker) spansLogs() bool {
	logs := map[*replica]bool{}
	for i := range w.targets {
		logs[w.targets[i].queue.replica] = true
	}
	for _, s := range w.settlements {
		logs[s.consumer.queue.replica] = true
	}
	return len(logs) > 1
}

// finish blocks until the parcel could be confirmed.
func (u *unloading) finish(receipt Receipt) Receipt {
	b := u.link.cluster.broker
	if receipt.Wait != nil {
		receipt.Wait()
	}
	if u.later != nil {
		w := b.borrowWorker()
		defer b.returnWorker(w)
		receipt = w.settleAfter(receipt, u.later, w.commitCorked)
	}
	return b.AwaitDurable(receipt)
}

// corked are the replicas that must put all of a transaction into one entry, with their terms.
type corked map[*replica]uint64

// commitCorked commits a transaction unless one of its verdicts is stale.
func (w *Worker) commitCorked() Receipt {
	corks, sound := corked{}, true
	for i := range w.targets {
		corks.cork(w.targets[i].queue)
	}
	for _, s := range w.settlements {
		sound = corks.cork(s.consumer.queue) == s.consumer.term && sound
	}
	// The ticket comes first, for the commit would otherwise end it before the replicas have been uncorked.
	ticket := w.broker.newTicket(len(corks) + 1)
	var receipt Receipt
	if sound {
		ticket.parts++
		receipt = w.commitUnder(ticket, true)
	} else {
		receipt = w.fail(errFenced)
	}
	for r, term := range corks {
		r.uncork(term, ticket)
	}
	ticket.resolve(nil, nil)
	receipt.Future = ticket
	return receipt
}

// cork returns the queue's term.
func (c corked) cork(q *Queue) uint64 {
	if term, known := c[q.replica]; known {
		return term
	}
	q.Lock()
	defer q.Unlock()
	if q.replica != nil {
		q.replica.corks++
		c[q.replica] = q.term
	}
	return q.term
}

func (d *downlink) answer(id uint64, receipt Receipt) {
	b := failureOf(receipt.Err).appendTo(appendNumbers([]byte{frameOutcome}, id))
	for _, refusal := range receipt.Refused {
		b = failureOf(refusal.Cause).appendTo(appendNumbers(b, refusal.Token, refusal.queue.def.ID, bit(refusal.final, 1)))
	}
	d.link.Send(b)
}
