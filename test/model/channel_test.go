package model

import (
	"cmp"
	"slices"
)

type channel struct {
	broker   *broker
	id       int
	closed   bool
	prefetch int
	lastTag  uint64
	unacked  []delivery // in tag order, less those settled in the open transaction

	confirming, transactional bool
	txMessages                []routedMessage
	txSettlements             []settlement
}

type delivery struct {
	tag      uint64
	queue    *queue
	entry    entry
	consumer *consumer // nil for basic.get
}

type routedMessage struct {
	message
	mandatory bool
	queues    []*queue
}

type outcome string

const (
	ack     outcome = "ack"
	requeue outcome = "requeue"
	discard outcome = "discard"
)

type settlement struct {
	how        outcome
	deliveries []delivery
}

func byTag(x, y delivery) int { return cmp.Compare(x.tag, y.tag) }

func (ch *channel) consumers() (own []*consumer) {
	for _, q := range ch.broker.queues {
		for _, c := range q.consumers() {
			if c.channel == ch {
				own = append(own, c)
			}
		}
	}
	return own
}

func (ch *channel) deliver(q *queue, e entry, c *consumer) {
	// A message that meets a closing channel may or may not get to the client,
	// and two queues that deliver to one channel race for its tags.
	b := ch.broker
	b.racy = b.racy || ch.closed || b.feeding[ch.id] != nil && b.feeding[ch.id] != q
	b.feeding[ch.id] = q
	if !c.noAck {
		c.unacked++
	}
	ch.handOver(delivery{queue: q, entry: e, consumer: c}, c.noAck)
}

func (ch *channel) handOver(d delivery, noAck bool) {
	ch.lastTag++
	d.tag = ch.lastTag
	if !noAck {
		ch.unacked = append(ch.unacked, d)
	}
	seen := d.entry.delivery()
	seen.DeliveryTag, seen.Redelivered = d.tag, d.entry.redelivered
	if d.consumer != nil {
		seen.ConsumerTag = d.consumer.tag
	} else {
		seen.MessageCount = uint32(len(d.queue.ready))
	}
	ch.broker.observe(deliveryEvent(ch.id, seen))
}

func (ch *channel) enqueue(m routedMessage) {
	b := ch.broker
	if m.mandatory && len(m.queues) == 0 {
		b.observe(returnEvent(m.body, m.exchange, m.keys[0]))
	}
	for _, q := range m.queues {
		b.client.send(q, func() { b.refused = !q.admit(m.message) || b.refused })
	}
}

// settle passes a settlement to the queues: whole, or as RabbitMQ does, which
// is each get apart and then consumer by consumer.
func (ch *channel) settle(s settlement) {
	b := ch.broker
	owner := func(d delivery) string {
		if d.consumer == nil || !b.schedule.likeRabbit() {
			return ""
		}
		return d.consumer.tag
	}
	rest := slices.SortedFunc(slices.Values(s.deliveries), func(x, y delivery) int {
		return cmp.Or(cmp.Compare(x.queue.name, y.queue.name), cmp.Compare(owner(x), owner(y)), byTag(x, y))
	})
	for len(rest) > 0 {
		head, n := rest[0], 1
		alone := b.schedule.likeRabbit() && head.consumer == nil
		for !alone && n < len(rest) && rest[n].queue == head.queue && owner(rest[n]) == owner(head) {
			n++
		}
		part := rest[:n]
		rest = rest[n:]
		b.client.outbox = append(b.client.outbox, request{to: head.queue, ack: s.how == ack, run: func() { head.queue.settle(s.how, part) }})
	}
}

func (ch *channel) settleOrDefer(s settlement) {
	last := len(ch.txSettlements) - 1
	switch {
	case !ch.transactional:
		ch.settle(s)
	case ch.broker.schedule.likeRabbit() && last >= 0 && ch.txSettlements[last].how == s.how:
		ch.txSettlements[last].deliveries = slices.Concat(ch.txSettlements[last].deliveries, s.deliveries)
	default:
		ch.txSettlements = append(ch.txSettlements, s)
	}
}

func (ch *channel) rollback() {
	for _, s := range ch.txSettlements {
		ch.unacked = append(ch.unacked, s.deliveries...)
	}
	slices.SortFunc(ch.unacked, byTag)
	ch.txMessages, ch.txSettlements = nil, nil
}

// close gives back what the channel holds, and opens a new one in its place.
func (ch *channel) close() {
	b := ch.broker
	ch.rollback()
	ch.closed = true
	leaving := ch.consumers()
	for _, q := range b.queues {
		held := slices.DeleteFunc(slices.Clone(ch.unacked), func(d delivery) bool { return d.queue != q })
		b.client.send(q, func() {
			q.unsubscribe(leaving...)
			q.settle(requeue, held)
		})
	}
	if b.schedule.backwards() {
		slices.Reverse(b.client.outbox)
	}
	b.channels[ch.id] = &channel{broker: b, id: ch.id}
}
