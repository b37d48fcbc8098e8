package remote

import (
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
	"google.golang.org/protobuf/encoding/protowire"
)

// outbox is a worker's broker.Outbox. It sends one frame to each node, however many queues a batch has there.
type outbox struct {
	shares []outboundShare
	// settlements are a transaction's, which go with its messages.
	settlements []broker.Settlement

	body   []byte
	pairs  []uint64 // of a message's place in the batch, and its queue's in shares
	queues []byte
}

type outboundShare struct {
	proxy    *Proxy
	messages []int32
}

func outboxOf(w *broker.Worker) *outbox {
	if w.Outbox == nil {
		w.Outbox = new(outbox)
	}
	return w.Outbox.(*outbox)
}

func (o *outbox) Send(w *broker.Worker, atomic bool) {
	if len(o.shares)+len(o.settlements) == 0 {
		return
	}
	defer o.reset()
	var clients []*client
	var shares [][]outboundShare // behind each of clients
	behind := func(c *client) int {
		i := slices.Index(clients, c)
		if i < 0 {
			i = len(clients)
			clients, shares = append(clients, c), append(shares, nil)
		}
		return i
	}
	room := true
	for i, share := range o.shares {
		routes := &share.proxy.peers.routes
		if c := routes.find(share.proxy); c != nil {
			at := behind(c)
			shares[at] = append(shares[at], share)
		} else {
			f := o.pack(&w.Batch, o.shares[i:i+1], nil, atomic)
			room = routes.hold(share.proxy, f, o.body) && room
		}
	}
	for i := range o.settlements {
		behind(sessionOf(&o.settlements[i]).client)
	}
	for i, c := range clients {
		f := o.pack(&w.Batch, shares[i], c, atomic)
		room = c.publish(f, o.body) && room
	}
	if !room {
		w.Batch.Receipt.Wait = w.Batch.Receipt.Future.Wait
	}
}

func (o *outbox) reset() {
	clear(o.shares)
	clear(o.settlements)
	o.shares, o.settlements = o.shares[:0], o.settlements[:0]
	if cap(o.body) > 8*queue.FullBatch || cap(o.settlements) > 64<<10 {
		*o = outbox{}
	}
}

// pack fills body with the settlements that go over a link, which may be nil, and then the messages of some shares.
func (o *outbox) pack(batch *queue.Batch, shares []outboundShare, to *client, atomic bool) *forward {
	b := wire.AppendBool(o.body[:0], publishAtomic, atomic)
	b = wire.AppendBool(b, publishMoving, batch.Moving)
	b = wire.AppendBool(b, publishAllOrNothing, batch.AllOrNothing)
	var outcomes runs
	for i := range o.settlements {
		if s := &o.settlements[i]; sessionOf(s).client == to {
			outcomes.add(sessionOf(s).id, s.Outcome, broker.RefOf(&s.Item))
		}
	}
	o.body = wire.AppendBytes(b, publishSettlements, outcomes.end())
	f := &forward{future: batch.Expect(), atomic: atomic, moving: batch.Moving}
	o.packMessages(batch, shares, f)
	f.size = len(o.body)
	return f
}

// packMessages writes each message once, in the batch's order. It lists its queues, unless they are those of the one before.
func (o *outbox) packMessages(batch *queue.Batch, shares []outboundShare, f *forward) {
	o.pairs = o.pairs[:0]
	for s, share := range shares {
		f.queues = append(f.queues, share.proxy.queue)
		for _, i := range share.messages {
			o.pairs = append(o.pairs, uint64(i)<<32|uint64(s))
		}
	}
	if len(shares) > 1 {
		slices.Sort(o.pairs)
	}
	f.offers = make([]offer, len(o.pairs))
	var before []offer
	for start, end := 0, 0; start < len(o.pairs); start = end {
		i := int32(o.pairs[start] >> 32)
		for ; end < len(o.pairs) && int32(o.pairs[end]>>32) == i; end++ {
			f.offers[end] = offer{batch.Staged[i].Token, uint32(o.pairs[end])}
		}
		if offers := f.offers[start:end]; !slices.EqualFunc(offers, before, func(a, b offer) bool { return a.queue == b.queue }) {
			o.packQueues(f, offers)
			before = offers
		}
		o.packMessage(batch, i)
	}
}

func (o *outbox) packQueues(f *forward, offers []offer) {
	o.queues = o.queues[:0]
	for _, offer := range offers {
		o.queues = protowire.AppendVarint(o.queues, f.queues[offer.queue].ID())
	}
	o.body = wire.AppendBytes(o.body, publishQueues, o.queues)
}

func (o *outbox) packMessage(batch *queue.Batch, i int32) {
	m := &batch.Staged[i]
	encoded, durable := batch.Encoded(i)
	b := wire.AppendBool(o.body, publishDurable, durable)
	b = wire.AppendUint(b, publishDelay, uint64(m.Delay))
	if m.TTL != message.NoTTL {
		b = wire.AppendUint(b, publishTTL, uint64(m.TTL)+1)
	}
	o.body = append(protowire.AppendTag(b, publishMessage, protowire.BytesType), encoded...)
}

// forward is a framePublish that awaits its outcome.
type forward struct {
	future *queue.Future
	queues []*broker.Queue
	offers []offer // one for each message and queue, in the frame's order
	size   int

	atomic, moving bool
}

type offer struct {
	token uint64
	queue uint32 // in forward.queues
}

// drop follows the deletion of the frame's one queue. That takes the messages along, unless they are safe in another,
// or it may have been deleted for being empty.
func (f *forward) drop() {
	if f.moving || f.queues[0].SupportsIfEmpty() {
		f.fail(broker.ErrUnreachable)
	} else {
		f.future.Resolve(nil, nil)
	}
}

func (f *forward) fail(cause error) {
	refused := make([]queue.Refusal, len(f.offers))
	for i, offer := range f.offers {
		refused[i] = queue.Refusal{Token: offer.token, Cause: cause, Queue: f.queues[offer.queue]}
	}
	if len(refused) > 0 && !f.atomic {
		cause = nil // the refusals say it all
	}
	f.future.Resolve(refused, cause)
}

func (f *forward) conclude(outcome *published) {
	if err := outcome.failure.err(); err != nil {
		f.fail(err)
		return
	}
	var refused []queue.Refusal
	for _, r := range outcome.refusals {
		offers := f.offers[min(r.offer, uint64(len(f.offers))):]
		i := slices.IndexFunc(offers, func(o offer) bool { return f.queues[o.queue].ID() == r.queue })
		if i < 0 { // some message has been refused, and there is no telling which
			f.fail(queue.ErrUnknownOutcome)
			return
		}
		refused = append(refused, queue.Refusal{Token: offers[i].token, Cause: r.cause.err(), Queue: f.queues[offers[i].queue], Final: r.final})
	}
	f.future.Resolve(refused, nil)
}
