package remote

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
)

// progress is how far a frame of deliveries has got.
type progress uint8

const (
	finished progress = iota
	congested
	outOfCredit
)

// deliver gives a frame's messages to the sink. Those from a leader that has been replaced are dropped, and the new one delivers them.
func (b *binding) deliver(w *broker.Worker, a *arrival, sink broker.Sink) progress {
	s, in := b.session, &a.deliveries
	d := &s.relay.delivery
	d.Source = a.frame
	defer s.acknowledge()
	defer func() { *d = broker.Delivery{} }()
	for full := sink.Congested(); len(in.Rest()) > 0; {
		if full {
			return congested
		}
		before := *in
		ending, ok := in.next(d)
		if !ok {
			break
		}
		sub := s.subscriptions[in.consumer]
		if ending != 0 {
			sub.end(ending)
			continue
		}
		if sub != nil && !sub.holder.ClaimCredit() {
			*in = before
			return outOfCredit
		}
		tag, current := b.count(sub, d)
		switch {
		case sub == nil:
		case current:
			sub.holder.Accept(w, d, tag)
			full = sink.Deliver(sub.consumer.owner, d)
		default:
			sub.holder.ReturnCredit()
		}
	}
	if in.Err() != nil {
		_ = b.link.Close() // which ends the binding
	}
	a.frame.Release()
	return finished
}

// count gives a delivery its tag, unless the session has moved on. The subscription is nil if it has been cancelled.
func (b *binding) count(sub *subscription, d *broker.Delivery) (tag uint64, current bool) {
	s := b.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.binding != b {
		return 0, false
	}
	s.seen++
	s.spent += windowCost(d)
	if sub != nil {
		sub.note(d)
		s.record(sub.number, d, sub.consumer.options.AutoAck)
	}
	return s.seen, true
}

// record needs mu. It notes that the delivery with the tag seen goes to the client.
func (s *session) record(consumer uint64, d *broker.Delivery, autoAck bool) {
	if s.route != nil {
		s.ledger.add(delivery{tag: s.seen, consumer: consumer, seq: d.Seq, returns: d.Returns})
	}
	if autoAck {
		s.settle(s.seen, queue.PassedOn)
	}
}
