package remote

import (
	"errors"
	"math"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// booking is the room that one transaction has booked in a queue.
type booking struct{ transaction, queue uint64 }

var _ broker.Booker = (*Proxy)(nil)

// Booking implements broker.Booker. A new leader knows of no booking and takes the messages all the same, so it can go over its limit by those.
func (p *Proxy) Booking(w *broker.Worker, share *queue.Share) broker.Booking {
	o := outboxOf(w)
	if o.booking == 0 {
		o.booking = p.peers.lastID.Add(1)
	}
	b := &outboundBooking{proxy: p, outbox: o, arguments: bookArguments{transaction: o.booking}}
	for _, i := range share.Messages {
		b.arguments.sizes = append(b.arguments.sizes, uint64(w.Batch.Staged[i].Size()))
	}
	return b
}

// outboundBooking is a broker.Booking, on the client's node.
type outboundBooking struct {
	proxy     *Proxy
	outbox    *outbox
	arguments bookArguments
	asked     []*client
}

func (b *outboundBooking) Make(token broker.Token) (broker.Availability, error) {
	var room flag
	err := b.proxy.retry(runNow, func(to path) error {
		b.asked = append(b.asked, to.client)
		if err := b.proxy.confirmLeader(to, token); err != nil {
			return repeatable(err)
		}
		return repeatable(to.ask(request{op: opBook, queue: b.proxy.queue.ID()}, &b.arguments, &room))
	})
	deleted := errors.Is(err, queue.ErrDeleting)
	switch {
	case deleted && b.proxy.askIfDiscarded():
		return broker.Discarded, nil
	case deleted:
		return broker.Deleted, nil
	case room.set:
		return broker.HasRoom, err
	}
	return broker.NoRoom, err
}

// confirmLeader blocks. A booking with a leader that has been replaced would not hold off a deletion by the new one.
// Once for each token is enough, since any later leader's deletion then fences that token off.
func (p *Proxy) confirmLeader(to path, token broker.Token) error {
	if to.term == 0 || !p.queue.SupportsIfEmpty() || p.confirmedFor.Load() == uint64(token) {
		return nil
	}
	err := p.peers.routes.untilSilent(to).ask(request{op: opConfirmLeadership, queue: p.queue.ID()}, nil, nil)
	if err == nil {
		p.confirmedFor.Store(uint64(token))
	}
	return err
}

func (c *call) confirmLeadership() (wire.Record, error) {
	messages := c.hosted.Base().Messages()
	if !messages.ConfirmLeadership(messages.LoadEpoch()) || !c.inTerm() {
		return nil, queue.ErrNotServing
	}
	return nil, nil
}

func (b *outboundBooking) Release() {
	b.outbox.booking = 0
	for _, c := range b.asked {
		path{client: c}.tell(request{op: opUnbook, queue: b.proxy.queue.ID()}, &amount{int64(b.arguments.transaction)})
	}
}

func (c *call) book(a *bookArguments) (wire.Record, error) {
	key := booking{a.transaction, c.queue}
	share, err := c.reserve(key, a.sizes)
	if share != nil {
		c.server.bookings[key] = append(c.server.bookings[key], share)
	}
	return &flag{share != nil}, err
}

// reserve with no sizes renews a booking, which keeps the room that it still has.
func (c *call) reserve(key booking, sent []uint64) (*queue.Share, error) {
	messages := c.hosted.Base().Messages()
	if len(sent) == 0 {
		return messages.Hold()
	}
	c.server.unbook(key)
	sizes := make([]uint32, len(sent))
	for i, size := range sent {
		sizes[i] = uint32(min(size, math.MaxUint32))
	}
	return messages.Book(sizes)
}

func (c *call) unbook(transaction *amount) (wire.Record, error) {
	c.server.unbook(booking{uint64(transaction.n), c.queue})
	return nil, nil
}

// unbook is for the goroutine that reads the link.
func (s *server) unbook(key booking) {
	for _, share := range s.bookings[key] {
		share.Unreserve()
	}
	delete(s.bookings, key)
}
