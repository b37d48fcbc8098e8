package remote

import (
	"cmp"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
	"google.golang.org/protobuf/encoding/protowire"
)

// inbound is one framePublish on its way into the queues that this node serves.
type inbound struct {
	server         *server
	id, progress   uint64
	atomic, moving bool
	terms          queue.Terms
	settlements    []byte
	instant        bool // a message has a TTL of zero
	booking        uint64
	booked         []uint64 // queues
	// tickets are in the order of their queues.
	tickets []ticket

	// Of the present message's queues: how many it has, those that are here, and the ids of those that refuse it unseen.
	offers  int
	queues  []*broker.Queue
	absent  []refusal // with no offer yet
	refused []refusal
}

// StopTaking has the node take no more messages over its links.
func (p *Peers) StopTaking() { p.closing.Store(true) }

// Answered reports whether all messages that were taken over links have had their answers.
func (p *Peers) Answered() bool { return p.unanswered.Load() == 0 }

// receivePublish stores a frame as one batch, and answers once that could be confirmed.
func (s *server) receivePublish(body []byte) error {
	s.peers.unanswered.Add(1)
	if s.peers.closing.Load() { // the link is about to end, which tells the sender
		s.peers.unanswered.Add(-1)
		return nil
	}
	in := &inbound{server: s}
	if err := in.stage(body); err != nil {
		s.peers.unanswered.Add(-1)
		s.receiver.Abort()
		return err
	}
	receipt := in.commit()
	for _, id := range in.booked {
		s.unbook(booking{in.booking, id})
	}
	b := s.peers.broker
	if receipt.Wait == nil && receipt.Future == nil && b.Synced(receipt.At) {
		in.answer(receipt)
		return nil
	}
	receipt.Refused = slices.Clone(receipt.Refused) // the next batch uses that list again
	s.peers.tasks.Go(func() {
		if receipt.Wait != nil {
			receipt.Wait()
		}
		in.answer(b.AwaitDurable(receipt))
	})
	return nil
}

func (in *inbound) commit() queue.Receipt {
	receiver, verdict := in.server.receiver, queue.Fresh
	for _, t := range in.tickets {
		if t.serial != 0 {
			verdict = in.number(t)
		}
	}
	switch {
	case !in.atomic:
		return receiver.Commit(in.moving, in.terms.Booked)
	case verdict == queue.Untimely: // a transaction has at most one ticket
		receiver.Abort()
		return queue.Receipt{Err: queue.ErrUnknownOutcome}
	case verdict == queue.Repeated:
		in.terms.Booked = true
		return receiver.CommitTransaction(in.terms, func(*broker.Worker) error { return nil })
	case in.missesDeletedQueues():
		for i := range in.refused {
			in.refused[i].cause = failure{} // as on a lone node, it is the queue that refuses
		}
		return receiver.CommitWithoutQueue(in.terms, in.settle)
	}
	return receiver.CommitTransaction(in.terms, in.settle)
}

// missesDeletedQueues reports whether an undecided transaction lacks classic queues, and only because they have been deleted.
func (in *inbound) missesDeletedQueues() bool {
	otherCause := func(r refusal) bool { return r.cause.kind != failedDeletedUnderWay }
	return len(in.refused) > 0 && !slices.ContainsFunc(in.refused, otherCause) && len(in.tickets) == 0 && !in.terms.Booked
}

// replica returns what this node has of a ticket's queue, or nil.
func (in *inbound) replica(t ticket) (*broker.Queue, Replica) {
	q, hosted, _ := in.server.peers.hosted(t.queue, in.progress) // address has dealt with the error
	replica, _ := hosted.(Replica)
	return q, replica
}

// number gives a share its ticket. For a transaction, whose outcomes must not take effect without it, it also judges that beforehand.
func (in *inbound) number(t ticket) queue.Verdict {
	q, replica := in.replica(t)
	if replica == nil {
		return queue.Untimely
	}
	numbered := queue.Ticket{From: in.server.from, Serial: t.serial, Floor: t.floor}
	in.server.receiver.SetTicket(q, numbered)
	switch {
	case !in.atomic:
		return queue.Fresh
	case !replica.Leads(t.term), len(in.settlements) > 0 && in.offers > 0 && replica.Base().Messages().MayDefer(in.instant):
		return queue.Untimely
	}
	return replica.Judge(numbered)
}

func (in *inbound) stage(body []byte) error {
	p, durable := message.Publishing{TTL: message.NoTTL}, false
	var number queue.Number
	unsent := map[uint64]int64{}
	r := wire.NewReader(body)
	for r.Next() {
		switch r.Field() {
		case publishID:
			in.id = r.Uint()
		case publishProgress:
			in.progress = r.Uint()
		case publishAtomic:
			in.atomic = r.Bool()
		case publishMoving:
			in.moving = r.Bool()
		case publishAllOrNothing:
			in.terms.AllOrNothing = r.Bool()
		case publishBooked:
			in.terms.Booked = r.Bool()
		case publishPreparing:
			if err := wire.Decode(r.Bytes(), in.terms.Preparing.Fields); err != nil {
				return err
			}
		case publishSettlements:
			in.settlements = r.Bytes()
		case publishBooking:
			in.booking = r.Uint()
		case publishPlace:
			p.Token = r.Uint()
		case publishTicket:
			if err := in.addTicket(r.Bytes()); err != nil {
				return err
			}
		case publishQueues:
			if !in.address(r.Bytes()) {
				r.Fail()
			}
		case publishDurable:
			durable = r.Bool()
		case publishProducer:
			number.Producer = r.Uint()
		case publishNumber:
			number.Value, number.Unsent = r.Int(), unsent[number.Producer]
		case publishFloor:
			number.Floor = r.Int()
		case publishUnsent:
			unsent[number.Producer] = r.Int()
		case publishDelay:
			p.Delay = int64(min(r.Uint(), message.MaxTTL))
		case publishTTL:
			p.TTL = int64(min(r.Uint()-1, message.MaxTTL))
		case publishMessage:
			if !p.Decode(r.Bytes()) || p.Decoded.Decode(p.View()) != nil || in.offers == 0 {
				return wire.ErrMalformed
			}
			in.instant = in.instant || p.TTL == 0
			in.stageMessage(&p, durable, number)
			p.Token += uint64(in.offers)
			p.TTL, p.Delay, durable, number = message.NoTTL, 0, false, queue.Number{}
		}
	}
	return r.Err()
}

func (in *inbound) addTicket(encoded []byte) error {
	t, err := parseTicket(encoded)
	i, _ := in.findTicket(t.queue)
	in.tickets = slices.Insert(in.tickets, i, t)
	return err
}

func (in *inbound) findTicket(id uint64) (int, bool) {
	return slices.BinarySearchFunc(in.tickets, id, func(t ticket, id uint64) int { return cmp.Compare(t.queue, id) })
}

// address reads the queues of the next messages, and reports whether the list is well formed.
func (in *inbound) address(ids []byte) bool {
	peers := in.server.peers
	in.queues, in.absent, in.offers = in.queues[:0], in.absent[:0], 0
	for ; len(ids) > 0; in.offers++ {
		id, size := protowire.ConsumeVarint(ids)
		if size < 0 {
			return false
		}
		ids = ids[size:]
		i, numbered := in.findTicket(id)
		if numbered && in.tickets[i].serial == 0 {
			continue
		}
		if in.booking != 0 {
			in.booked = append(in.booked, id)
		}
		q, _, err := peers.hosted(id, in.progress)
		if err == nil && in.server.receiver.Address(q) && !numbered {
			peers.cluster.AwaitFirstLeader(id)
		}
		switch {
		case err == nil && !slices.Contains(in.queues, q):
			in.queues = append(in.queues, q)
		case err != nil && (in.moving || !in.isDiscarded(id, err)):
			in.absent = append(in.absent, refusal{queue: id, cause: failureOf(whyAbsent(err))})
		}
	}
	return true
}

// isDiscarded reports whether a missing queue takes the messages along. A booking has kept it from being deleted for being empty.
func (in *inbound) isDiscarded(id uint64, absence error) bool {
	return in.server.peers.discarded.has(id) || in.terms.Booked && errors.Is(absence, queue.ErrDeleting)
}

func whyAbsent(err error) error {
	if errors.Is(err, queue.ErrDeleting) {
		return broker.ErrDeletedUnderWay
	}
	return broker.ErrUnreachable
}

func (in *inbound) stageMessage(p *message.Publishing, durable bool, number queue.Number) {
	for _, r := range in.absent {
		r.offer = p.Token
		in.refused = append(in.refused, r)
	}
	if len(in.queues) > 0 {
		in.server.receiver.Stage(in.queues, p, durable, number)
	}
}

// settle gives a transaction its outcomes, and fails it unless all of it can take effect.
func (in *inbound) settle(w *broker.Worker) error {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	allHeld, err := in.server.settle(w, in.settlements)
	switch {
	case !allHeld || err != nil:
		return broker.ErrTakenBack
	case len(in.refused) > 0:
		return in.refused[0].cause.err() // nil if the queue itself refuses
	}
	return nil
}

func (in *inbound) answer(receipt queue.Receipt) {
	outcome := published{id: in.id, failure: failureOf(receipt.Err), refusals: in.refused}
	for _, r := range receipt.Refused {
		outcome.refusals = append(outcome.refusals, refusal{offer: r.Token, queue: r.Queue.ID(), final: r.Final, cause: failureOf(r.Cause)})
	}
	if receipt.Err != nil || len(outcome.refusals) > 0 {
		in.bounce(&outcome, receipt.Err)
	}
	in.server.link.Send(encodeFrame(framePublished, &outcome))
	in.server.peers.unanswered.Add(-1)
}

// bounce has the shares sent again that have failed for lack of a leader, and not by a queue's rules.
func (in *inbound) bounce(outcome *published, err error) {
	failed := map[uint64]bool{}
	for _, r := range outcome.refusals {
		failed[r.queue] = failed[r.queue] || lacksLeader(r.cause.err())
	}
	for _, t := range in.tickets {
		if t.serial != 0 && (failed[t.queue] || lacksLeader(err) || err != nil && !in.leads(t)) {
			outcome.bounced = append(outcome.bounced, t.queue)
		}
	}
	outcome.refusals = slices.DeleteFunc(outcome.refusals, func(r refusal) bool { return outcome.bounces(r.queue) })
}

func (in *inbound) leads(t ticket) bool {
	_, replica := in.replica(t)
	return replica != nil && replica.Leads(t.term)
}

func lacksLeader(err error) bool {
	return errors.Is(err, broker.ErrUnreachable) || errors.Is(err, broker.ErrDeletedUnderWay) || errors.Is(err, queue.ErrUnknownOutcome)
}
