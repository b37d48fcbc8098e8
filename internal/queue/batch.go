package queue

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// FullBatch is where a batch stops gaining by growing, and begins to fall out of the processor's cache.
const FullBatch = 512 << 10

// Batch is messages that have been routed, on their way into queues. Each is copied in once, however many queues it has.
type Batch struct {
	Store   store.Batch
	Staged  []Staged
	Receipt Receipt
	// Moving says that the messages are safe in another queue, where they stay if there is no room.
	Moving bool
	Terms
	// Reserved says that this node's queues have room for a transaction.
	Reserved bool

	env     *Env
	keys    []string // for deduplication
	numbers []Number // of the first so many messages
	places  []index.Place
	extras  bool // a message has a group or a delay
	instant bool // a message with a TTL of zero has been admitted
	// encoded has the messages that do not go straight to the store, and spans says where each lies.
	encoded []byte
	spans   []span
}

// Terms are those of a transaction.
type Terms struct {
	// AllOrNothing says that no queue may refuse a part of it, and Booked that none does, since all have been asked for room.
	AllOrNothing, Booked bool
	// Preparing, unless it is zero, has the batch's outcomes wait for Queue.Conclude.
	Preparing Transaction
}

// Staged is what admission needs to know of a message in a batch.
type Staged struct {
	Token      uint64
	TTL, Delay int64

	exchangeDelay        int64 // for how long a delayed exchange holds it
	group                uint64
	ref                  store.Ref
	size                 uint32
	key                  int32 // in Batch.keys, or -1
	priority             uint8
	hasPriority, grouped bool
}

type span struct {
	start, end int
	durable    bool
}

// Route sums up the queues to which a message has been routed.
type Route struct {
	// Stored counts those that take it from the store's batch, and Encoded those that need its bytes.
	Stored, Encoded int
	// ExchangeDelay is for how long a delayed exchange holds it.
	ExchangeDelay int64
	// Durable says that a persistent message must be synced, and AlwaysDurable that any must.
	Durable, AlwaysDurable bool
	Deduplicates           bool
}

// Share is the part of a batch that goes to one queue.
type Share struct {
	Target   Target
	Messages []int32 // in Batch.Staged
	// Named says that they came through the default exchange.
	Named  bool
	Ticket Ticket

	reservation reservation
}

// Add copies in a message, at the end of Staged.
func (b *Batch) Add(p *message.Publishing, r *Route) {
	i := int32(len(b.Staged))
	b.Staged = append(b.Staged, Staged{})
	m := &b.Staged[i] // filled in place, for a copy of it would stall on the stores just made
	m.Token, m.TTL, m.exchangeDelay, m.size, m.key = p.Token, p.TTL, r.ExchangeDelay, uint32(len(p.Body)), -1
	m.priority, m.hasPriority = p.Decoded.Priority, p.Decoded.Present&frame.HasPriority != 0
	durable := r.AlwaysDurable || r.Durable && p.Decoded.DeliveryMode == message.Persistent
	if r.Encoded > 0 {
		b.encode(i, &p.Message, durable)
	}
	if r.Stored > 0 {
		m.ref = b.Store.Add(&p.Message, durable, r.Stored+r.Encoded)
	}
	if len(p.Decoded.Headers) > len(message.GroupHeader) || p.Delay != 0 {
		b.addExtras(p, m, r)
	}
}

// addExtras notes what few messages have: a group, a delay or a deduplication key.
func (b *Batch) addExtras(p *message.Publishing, m *Staged, r *Route) {
	group := message.GroupOf(p.Decoded.Headers)
	m.grouped, m.group = group.Grouped, group.Key
	if p.Delay > 0 {
		m.Delay = min(p.Delay, message.MaxTTL)
		b.Store.PlanWaits(m.ref, r.Stored+r.Encoded)
	}
	b.extras = b.extras || m.grouped || m.Delay > 0
	if !r.Deduplicates {
		return
	}
	if key, ok := message.DeduplicationKey(p.Decoded.Headers); ok {
		m.key = int32(len(b.keys))
		b.keys = append(b.keys, key)
	}
}

func (b *Batch) encode(i int32, m *message.Message, durable bool) {
	start := len(b.encoded)
	b.encoded = m.AppendTo(b.encoded)
	if missing := int(i) + 1 - len(b.spans); missing > 0 {
		b.spans = append(b.spans, make([]span, missing)...)
	}
	b.spans[i] = span{start, len(b.encoded), durable}
}

func (b *Batch) isEncoded(i int32) bool { return int(i) < len(b.spans) && b.spans[i].end > 0 }

// Encoded returns a message of a Route with such a queue, as message.Message.AppendTo wrote it, and whether it must be synced.
func (b *Batch) Encoded(i int32) (encoded []byte, durable bool) {
	s := b.spans[i]
	return b.encoded[s.start:s.end], s.durable
}

// Message borrows one from a batch that has not begun, and reports whether it must be synced.
func (b *Batch) Message(i int32) (m message.Message, durable bool) {
	if !b.isEncoded(i) {
		return b.Store.Message(b.Staged[i].ref), b.Staged[i].Durable()
	}
	encoded, durable := b.Encoded(i)
	_, prefix := binary.Uvarint(encoded)
	m.Decode(encoded[prefix:])
	return m, durable
}

// Durable reports whether a message goes to the store's durable log.
func (m *Staged) Durable() bool { return m.ref.Durable() }

// Size returns that of the message's body.
func (m *Staged) Size() uint32 { return m.size }

// Size returns about how many bytes the batch holds.
func (b *Batch) Size() int { return b.Store.Size() + len(b.encoded) }

// Refuse notes that a queue will not take a message. With final, waiting for room has no use.
func (b *Batch) Refuse(by Target, i int32, final bool) {
	b.Receipt.Refused = append(b.Receipt.Refused, Refusal{Token: b.Staged[i].Token, Queue: by, Final: final})
}

// Expect adds a part to the future of the batch's Receipt. The batch's owner holds one more until it has concluded.
func (b *Batch) Expect() *Future {
	if b.Receipt.Future == nil {
		b.Receipt.Future = b.env.NewFuture(1)
	}
	b.Receipt.Future.Expect()
	return b.Receipt.Future
}

// Reset forgets the messages. The Receipt stays, and so do the Terms.
func (b *Batch) Reset() {
	b.Store.Reset()
	clear(b.keys)
	b.Staged, b.keys, b.encoded, b.spans = b.Staged[:0], b.keys[:0], b.encoded[:0], b.spans[:0]
	b.numbers = b.numbers[:0]
	b.extras, b.Moving, b.Reserved = false, false, false
	if cap(b.Staged) > 64<<10 {
		b.Staged, b.places, b.spans, b.numbers = nil, nil, nil, nil
	}
	if cap(b.encoded) > 8*FullBatch {
		b.encoded = nil
	}
}

// readStaged borrows a message of a batch that has begun.
func (q *Queue) readStaged(w *Work, i int32, m *message.Message) bool {
	b := &w.Batch
	if b.isEncoded(i) {
		*m, _ = b.Message(i)
		return true
	}
	item := b.Store.Item(b.Staged[i].ref)
	return w.Reader.Read(&q.Stored, &item, m) == nil
}

// Encode readies a share for another kind of queue, after Enqueue has found that this one no longer serves.
func (q *Queue) Encode(w *Work, share *Share) {
	share.Messages = slices.DeleteFunc(share.Messages, func(i int32) bool {
		var m message.Message
		if !q.readStaged(w, i, &m) {
			w.Batch.Refuse(share.Target, i, false)
			return true
		}
		if !w.Batch.isEncoded(i) {
			w.Batch.encode(i, &m, true)
		}
		return false
	})
}
