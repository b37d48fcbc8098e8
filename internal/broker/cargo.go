package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/message"
)

// cargo is the part of a batch that is not simply stored here: it goes to another node, or into a replica's log.
type cargo struct {
	// Of the current targets, how many are abroad.
	abroad int
	buf    []byte
	spans  []span // of each staged message, as far as the last that is abroad
	// verdicts are a transaction's, on messages that other nodes serve.
	verdicts []settlement

	parcel []byte
	pairs  []uint64
}

// span is where a message lies in the cargo.
type span struct {
	start, end int
	durable    bool
}

// The flags of a parcel, and of a message in it.
const (
	parcelAtomic = 1 << iota
	parcelMoving
	parcelWhole

	messageDurable = 1
	messageHasTTL  = 2
)

func (c *cargo) add(i int32, m *message.Message, durable bool) {
	start := len(c.buf)
	c.buf = m.AppendTo(c.buf)
	if missing := int(i) + 1 - len(c.spans); missing > 0 {
		c.spans = append(c.spans, make([]span, missing)...)
	}
	c.spans[i] = span{start, len(c.buf), durable}
}

func (c *cargo) has(i int32) bool { return int(i) < len(c.spans) && c.spans[i].end > 0 }

// message returns a message as AppendTo wrote it.
func (c *cargo) message(i int32) []byte { return c.buf[c.spans[i].start:c.spans[i].end] }

func (c *cargo) reset() {
	clear(c.verdicts)
	c.buf, c.spans, c.verdicts = c.buf[:0], c.spans[:0], c.verdicts[:0]
	if cap(c.buf) > 8*fullBatch {
		*c = cargo{}
	}
}

// readStaged borrows a message of a batch that has begun.
func (w *Worker) readStaged(q *Queue, i int32, m *message.Message) bool {
	if w.cargo.has(i) {
		return m.Decode((&fields{rest: w.cargo.message(i)}).bytes())
	}
	item := w.batch.Item(w.staged[i].ref)
	return w.reader.Read(&q.Queue, &item, m) == nil
}

// redirect is for a target whose queue has become replicated since it was routed to.
func (w *Worker) redirect(t *target) {
	t.abroad, w.redirected = true, true
	t.messages = slices.DeleteFunc(t.messages, func(i int32) bool {
		var m message.Message
		if !w.readStaged(t.queue, i, &m) {
			w.refuse(t.queue, &w.staged[i], false)
			return true
		}
		if !w.cargo.has(i) {
			w.cargo.add(i, &m, true)
		}
		return false
	})
}

// shipment is a parcel that awaits its outcome.
type shipment struct {
	ticket *Future
	offers []Refusal // one for each message and queue, in the parcel's order
	size   int
	// These are the parcel's flags.
	atomic, moving bool
}

// drop follows the deletion of the parcel's one queue, which takes its messages along unless they are safe in another.
func (s *shipment) drop() {
	if s.moving {
		s.fail(errNoRoute)
	} else {
		s.ticket.resolve(nil, nil)
	}
}

func (s *shipment) fail(cause error) {
	for i := range s.offers {
		s.offers[i].Cause = cause
	}
	if len(s.offers) > 0 && !s.atomic {
		cause = nil // the refusals say it all
	}
	s.ticket.resolve(s.offers, cause)
}

// conclude reads an outcome: a failure of the whole, or the refusals, each by its message's first offer and its queue.
func (s *shipment) conclude(f *fields) {
	if err := f.failure(); err != nil {
		s.fail(recogniseRefusal(err))
		return
	}
	var refused []Refusal
	for f.more() {
		offers, queue := s.offers[f.upTo(uint64(len(s.offers))):], f.number()
		i := slices.IndexFunc(offers, func(r Refusal) bool { return r.queue.def.ID == queue })
		final, cause := f.number() != 0, f.failure()
		if i >= 0 {
			refused = append(refused, Refusal{Token: offers[i].Token, Cause: cause, queue: offers[i].queue, final: final})
		}
	}
	if f.failed {
		s.fail(errUnsure)
	} else {
		s.ticket.resolve(refused, nil)
	}
}

// ship sends the cargo on its way, in one parcel for each node.
func (w *Worker) ship(atomic bool) {
	routes := &w.broker.cluster.Load().routes
	var links []*uplink
	var bound [][]int // the targets behind each of links
	behind := func(link *uplink) int {
		i := slices.Index(links, link)
		if i < 0 {
			i, links, bound = len(links), append(links, link), append(bound, nil)
		}
		return i
	}
	room := true
	for i := range w.targets {
		switch t := &w.targets[i]; {
		case !t.abroad || len(t.messages) == 0:
		case t.queue.replica != nil:
			t.queue.replica.admit(w, t.messages)
		default:
			if link := routes.find(t.queue); link != nil {
				at := behind(link)
				bound[at] = append(bound[at], i)
			} else {
				room = routes.hold(t.queue, w.pack([]int{i}, nil, atomic), w.cargo.parcel) && room
			}
		}
	}
	for _, s := range w.cargo.verdicts {
		behind(s.consumer.feed.link)
	}
	for i, link := range links {
		room = link.ship(w.pack(bound[i], link, atomic), w.cargo.parcel) && room
	}
	if !room {
		w.receipt.Wait = w.receipt.Future.wait
	}
}

// pack fills cargo.parcel with the verdicts for a link, and then the messages of some targets.
// Each message lists its queues, unless they are those of the one before.
func (w *Worker) pack(targets []int, link *uplink, atomic bool) *shipment {
	c := &w.cargo
	verdicts := appendVerdicts(nil, slices.DeleteFunc(slices.Clone(c.verdicts), func(s settlement) bool { return s.consumer.feed.link != link }))
	flags := bit(atomic, parcelAtomic) | bit(w.moving, parcelMoving) | bit(w.whole, parcelWhole)
	b := append(appendNumbers(c.parcel[:0], flags, uint64(len(verdicts))), verdicts...)
	c.pairs = c.pairs[:0]
	for _, t := range targets {
		for _, i := range w.targets[t].messages {
			c.pairs = append(c.pairs, uint64(i)<<32|uint64(t))
		}
	}
	slices.Sort(c.pairs)
	s := &shipment{ticket: w.expect(), offers: make([]Refusal, len(c.pairs)), atomic: atomic, moving: w.moving}
	var before []Refusal
	for start, end := 0, 0; start < len(c.pairs); start = end {
		i := int32(c.pairs[start] >> 32)
		m := &w.staged[i]
		for ; end < len(c.pairs) && int32(c.pairs[end]>>32) == i; end++ {
			s.offers[end] = Refusal{Token: m.token, queue: w.targets[uint32(c.pairs[end])].queue}
		}
		if offers := s.offers[start:end]; slices.EqualFunc(offers, before, func(a, b Refusal) bool { return a.queue == b.queue }) {
			b = append(b, 0)
		} else {
			b, before = appendNumbers(b, uint64(len(offers))), offers
			for _, offer := range offers {
				b = appendNumbers(b, offer.queue.def.ID)
			}
		}
		b = appendNumbers(b, bit(c.spans[i].durable, messageDurable)|bit(m.ttl != unlimited, messageHasTTL), uint64(m.withheld))
		if m.ttl != unlimited {
			b = appendNumbers(b, uint64(m.ttl))
		}
		b = append(b, c.message(i)...)
	}
	c.parcel, s.size = b, len(b)
	return s
}
