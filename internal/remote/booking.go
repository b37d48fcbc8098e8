package remote

import (
	"errors"
	"math"
	"sync/atomic"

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
	p.bookings.Add(1)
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

func (b *outboundBooking) Make() (broker.Availability, error) {
	var room flag
	err := b.proxy.retry(runNow, func(to path) error {
		b.asked = append(b.asked, to.client)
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

func (b *outboundBooking) Release() {
	b.outbox.booking = 0
	b.proxy.bookings.Add(-1)
	for _, c := range b.asked {
		path{client: c}.tell(request{op: opUnbook, queue: b.proxy.queue.ID()}, &amount{int64(b.arguments.transaction)})
	}
}

func (c *call) book(a *bookArguments) (wire.Record, error) {
	key := booking{a.transaction, c.queue}
	c.server.unbook(key)
	sizes := make([]uint32, len(a.sizes))
	for i, size := range a.sizes {
		sizes[i] = uint32(min(size, math.MaxUint32))
	}
	share, err := c.hosted.Base().Messages().Book(sizes)
	if share != nil {
		c.server.bookings[key] = share
	}
	return &flag{share != nil}, err
}

func (c *call) unbook(transaction *amount) (wire.Record, error) {
	c.server.unbook(booking{uint64(transaction.n), c.queue})
	return nil, nil
}

// isBooked blocks, and reports whether any node in reach has a booking for a queue, which it may have made with an earlier leader.
func (p *Peers) isBooked(id uint64) bool {
	q := p.cluster.Queue(id)
	if q == nil || p.broker.HiddenQueue(q.VHost(), broker.TransactionLog) == nil { // only a commit through the log books
		return false
	}
	var booked atomic.Bool
	p.poll(func(to path) {
		var result flag
		if to.ask(request{op: opHasBooked, queue: id}, nil, &result) == nil && result.set {
			booked.Store(true)
		}
	})
	return booked.Load()
}

func (c *call) hasBooked() (wire.Record, error) {
	q := c.server.peers.cluster.Queue(c.queue)
	if q == nil {
		return &flag{}, nil
	}
	proxy, remote := q.Backend().(*Proxy)
	return &flag{remote && proxy.bookings.Load() > 0}, nil
}

// unbook is for the goroutine that reads the link.
func (s *server) unbook(key booking) {
	if share := s.bookings[key]; share != nil {
		share.Unreserve()
		delete(s.bookings, key)
	}
}
