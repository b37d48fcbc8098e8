package remote

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
	"google.golang.org/protobuf/encoding/protowire"
)

// outbox is a worker's broker.Outbox. It sends one frame to each node, however many queues a batch has there.
type outbox struct {
	shares []outboundShare
	// settlements are a transaction's, which go with its messages. booking is its number if it has booked room.
	settlements []settlement
	booking     uint64

	loads  []load
	pairs  []uint64 // of a message's place in the batch, and its queue's in shares
	queues []byte
}

type outboundShare struct {
	proxy      *Proxy
	messages   []int32
	replicated bool
}

func outboxOf(w *broker.Worker) *outbox {
	if w.Outbox == nil {
		w.Outbox = new(outbox)
	}
	return w.Outbox.(*outbox)
}

// load is what goes into one parcel: all that is for a link, or for one queue.
type load struct {
	to          *client
	proxy       *Proxy
	shares      []outboundShare
	settlements []settlement
}

func (o *outbox) Send(w *broker.Worker, atomic bool) {
	if len(o.shares)+len(o.settlements) == 0 {
		return
	}
	defer o.reset()
	room := true
	o.loads = o.sort(atomic)
	for i := range o.loads {
		l := &o.loads[i]
		p := o.pack(&w.Batch, l, atomic)
		room = l.peers().routes.send(p, l.to) && room
	}
	if !room {
		w.Batch.Receipt.Wait = w.Batch.Receipt.Future.Wait
	}
}

// sort gives a queue a load of its own if there is no link to it. So it does with a replicated queue in a transaction,
// whose part may have to be sent again to another node.
func (o *outbox) sort(atomic bool) []load {
	loads := o.loads[:0]
	find := func(to *client, proxy *Proxy) *load {
		i := slices.IndexFunc(loads, func(l load) bool { return l.to == to && l.proxy == proxy })
		if i < 0 {
			i = len(loads)
			loads = append(loads, load{to: to, proxy: proxy})
		}
		return &loads[i]
	}
	for _, share := range o.shares {
		to := share.proxy.peers.routes.find(share.proxy)
		share.replicated = to.term != 0
		if to.client == nil || atomic && share.replicated {
			loads = append(loads, load{proxy: share.proxy, shares: []outboundShare{share}})
			continue
		}
		l := find(to.client, nil)
		l.shares = append(l.shares, share)
	}
	for _, s := range o.settlements {
		l := find(s.session.client, s.session.proxy)
		l.settlements = append(l.settlements, s)
		if l.proxy != nil && len(l.shares) == 0 {
			l.shares = []outboundShare{{proxy: l.proxy}}
		}
	}
	return loads
}

func (l *load) peers() *Peers {
	if l.to != nil {
		return l.to.peers
	}
	return l.proxy.peers
}

func (o *outbox) reset() {
	clear(o.shares)
	clear(o.loads)
	o.shares = o.shares[:0]
	o.dropSettlements(0)
	if cap(o.pairs) > 1<<20 {
		o.pairs = nil
	}
}

func (o *outbox) dropSettlements(from int) {
	clear(o.settlements[from:])
	o.settlements = o.settlements[:from]
	if from == 0 && cap(o.settlements) > 64<<10 {
		o.settlements = nil
	}
}

func (o *outbox) pack(batch *queue.Batch, l *load, atomic bool) *parcel {
	p := &parcel{peers: l.peers(), settlements: l.settlements, atomic: atomic, moving: batch.Moving, booked: batch.Booked}
	p.proxies, p.shares = p.first.proxy[:0], p.first.share[:0]
	p.direct = l.to != nil && len(l.settlements) > 0
	for i, s := range l.shares {
		p.proxies = append(p.proxies, s.proxy)
		if s.replicated || l.to == nil {
			p.shares = append(p.shares, share{parcel: p, queue: uint32(i)})
			p.future = batch.Expect()
		} else {
			p.direct = true
		}
	}
	if p.direct {
		p.future = batch.Expect()
	}
	b := wire.AppendBool(nil, publishAtomic, atomic)
	b = wire.AppendBool(b, publishMoving, batch.Moving)
	b = wire.AppendBool(b, publishAllOrNothing, batch.AllOrNothing)
	b = wire.AppendBool(b, publishBooked, batch.Booked)
	b = wire.AppendUint(b, publishBooking, o.booking)
	p.prepares = batch.Preparing.Value != 0
	if p.prepares {
		b = wire.AppendBytes(b, publishPreparing, wire.Encode(nil, &batch.Preparing))
	}
	p.body = o.packMessages(b, batch, l.shares, p)
	p.size = len(p.body)
	return p
}

// packMessages writes each message once, in the batch's order. It lists its queues, unless they are those of the one before.
func (o *outbox) packMessages(b []byte, batch *queue.Batch, shares []outboundShare, p *parcel) []byte {
	o.pairs = o.pairs[:0]
	for s, share := range shares {
		for _, i := range share.messages {
			o.pairs = append(o.pairs, uint64(i)<<32|uint64(s))
		}
	}
	if len(shares) > 1 {
		slices.Sort(o.pairs)
	}
	b = buffers.Grow(b, packedSize(batch, o.pairs))
	p.offers = make([]offer, len(o.pairs))
	var before []offer
	for start, end := 0, 0; start < len(o.pairs); start = end {
		i := int32(o.pairs[start] >> 32)
		for ; end < len(o.pairs) && int32(o.pairs[end]>>32) == i; end++ {
			p.offers[end] = offer{token: batch.Staged[i].Token, queue: uint32(o.pairs[end])}
		}
		if offers := p.offers[start:end]; !slices.EqualFunc(offers, before, func(a, b offer) bool { return a.queue == b.queue }) {
			b = o.packQueues(b, p, offers)
			before = offers
		}
		for k := start; k < end; k++ {
			p.offers[k].at = uint32(len(b))
		}
		p.noteNumber(batch.Number(i))
		b = packMessage(b, batch, i)
	}
	return b
}

// packedSize is about what the messages of some pairs take.
func packedSize(batch *queue.Batch, pairs []uint64) (size int) {
	const usualFields = 4
	for k, pair := range pairs {
		if k == 0 || pair>>32 != pairs[k-1]>>32 {
			encoded, _ := batch.Encoded(int32(pair >> 32))
			size += usualFields + len(encoded)
		}
	}
	return size + binary.MaxVarintLen64 + usualFields
}

func (o *outbox) packQueues(b []byte, p *parcel, offers []offer) []byte {
	o.queues = o.queues[:0]
	for _, offer := range offers {
		o.queues = protowire.AppendVarint(o.queues, p.proxies[offer.queue].queue.ID())
	}
	return wire.AppendBytes(b, publishQueues, o.queues)
}

func packMessage(b []byte, batch *queue.Batch, i int32) []byte {
	m := &batch.Staged[i]
	encoded, durable := batch.Encoded(i)
	b = wire.AppendBool(b, publishDurable, durable)
	b = wire.AppendUint(b, publishDelay, uint64(m.Delay))
	if n := batch.Number(i); n.Value != 0 {
		b = wire.AppendInt(wire.AppendUint(b, publishProducer, n.Producer), publishNumber, n.Value)
		b = wire.AppendInt(b, publishFloor, n.Floor)
	}
	if m.TTL != message.NoTTL {
		b = wire.AppendUint(b, publishTTL, uint64(m.TTL)+1)
	}
	return append(protowire.AppendTag(b, publishMessage, protowire.BytesType), encoded...)
}
