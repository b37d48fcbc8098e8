package model

import (
	"cmp"
	"slices"
)

type queue struct {
	actor
	broker   *broker
	declared declareQueue
	ready    []entry // in delivery order
	sequence int

	// A consumer is in rotation until its turn finds it without credit. It is
	// then parked, and rejoins at the back when a settlement frees some.
	rotation, parked []*consumer
	active           *consumer // with single active consumer only
}

type entry struct {
	message
	sequence    int
	redelivered bool
}

type consumer struct {
	consume
	channel           *channel
	prefetch, unacked int
}

func (c *consumer) hasCredit() bool { return c.noAck || c.prefetch == 0 || c.unacked < c.prefetch }

func (q *queue) consumers() []*consumer { return slices.Concat(q.rotation, q.parked) }

func (q *queue) level(m message) uint8 { return min(m.priority, q.declared.maxPriority) }

// overLimit reports whether the ready messages and extra exceed a length limit.
func (q *queue) overLimit(extra ...entry) bool {
	entries, bytes := slices.Concat(q.ready, extra), 0
	for _, e := range entries {
		bytes += len(e.body)
	}
	limits := q.declared
	return limits.maxLength != unlimited && len(entries) > limits.maxLength || limits.maxBytes != unlimited && bytes > limits.maxBytes
}

func (q *queue) dropsHead() bool {
	return q.declared.overflow == "" || q.declared.overflow == "drop-head"
}

// admit takes a message, or reports false if the queue refuses it.
func (q *queue) admit(m message) bool {
	q.sequence++
	e := entry{message: m, sequence: q.sequence}
	if !q.dropsHead() && q.overLimit(e) {
		if q.declared.overflow == "reject-publish-dlx" {
			q.deadLetter(m, "maxlen")
		}
		return false
	}
	if c := q.nextConsumer(); c != nil {
		c.channel.deliver(q, e, c)
	} else {
		q.store(e)
	}
	return true
}

// store puts entries in their places, and then sheds what may not stay.
func (q *queue) store(entries ...entry) {
	q.ready = append(q.ready, entries...)
	slices.SortFunc(q.ready, func(x, y entry) int {
		return cmp.Or(cmp.Compare(q.level(y.message), q.level(x.message)), cmp.Compare(x.sequence, y.sequence))
	})
	for q.dropsHead() && q.overLimit() {
		q.deadLetter(q.pop().message, "maxlen")
	}
	for q.declared.zeroTTL && len(q.ready) > 0 {
		q.deadLetter(q.pop().message, "expired")
	}
}

func (q *queue) pop() entry {
	head := q.ready[0]
	q.ready = q.ready[1:]
	return head
}

func (q *queue) dispatch() {
	for len(q.ready) > 0 {
		c := q.nextConsumer()
		if c == nil {
			return
		}
		c.channel.deliver(q, q.pop(), c)
	}
}

// nextConsumer takes the turn of the consumer that gets the next message.
func (q *queue) nextConsumer() *consumer {
	if q.declared.singleActive {
		if q.active != nil && q.active.hasCredit() {
			return q.active
		}
		return nil
	}
	for len(q.rotation) > 0 {
		c := q.firstInRotation()
		q.rotation = without(q.rotation, c)
		if c.hasCredit() {
			q.rotation = append(q.rotation, c)
			return c
		}
		q.parked = append(q.parked, c)
	}
	return nil
}

func (q *queue) firstInRotation() *consumer {
	return slices.MaxFunc(q.rotation, func(x, y *consumer) int { return cmp.Compare(x.priority, y.priority) })
}

func (q *queue) subscribe(c *consumer) {
	q.rotation = append(q.rotation, c)
	if q.active == nil {
		q.active = c
	}
	q.dispatch()
}

func (q *queue) unsubscribe(leaving ...*consumer) {
	q.rotation, q.parked = without(q.rotation, leaving...), without(q.parked, leaving...)
	if slices.Contains(leaving, q.active) {
		q.active = nil
		if len(q.rotation) > 0 {
			q.active = q.firstInRotation()
		}
	}
}

// settle ends deliveries, which are in tag order.
func (q *queue) settle(how outcome, deliveries []delivery) {
	var requeued []entry
	if q.broker.schedule.likeRabbit() {
		slices.SortStableFunc(deliveries, func(x, y delivery) int { return cmp.Compare(q.level(y.entry.message), q.level(x.entry.message)) })
	}
	for _, d := range deliveries {
		if d.consumer != nil {
			d.consumer.unacked--
		}
		switch how {
		case requeue:
			d.entry.redelivered = true
			requeued = append(requeued, d.entry)
		case discard:
			q.deadLetter(d.entry.message, "rejected")
		}
	}
	for _, c := range slices.Clone(q.parked) {
		if c.hasCredit() {
			q.parked, q.rotation = without(q.parked, c), append(q.rotation, c)
		}
	}
	q.store(requeued...)
	q.dispatch()
}

func (q *queue) deadLetter(m message, reason string) {
	if !q.declared.deadLetters {
		return
	}
	q.broker.deaths++
	if q.broker.deaths > maxDeathsPerStep {
		q.broker.racy = true
	}
	m = m.died(q.name, reason)
	m.exchange = q.declared.deadExchange
	if q.declared.deadKey != "" {
		m.keys = []string{q.declared.deadKey}
	}
	for _, target := range q.broker.route(m) {
		if !m.cyclesInto(target.name) {
			q.send(target, func() { target.admit(m) })
		}
	}
}

func without[T comparable](list []T, unwanted ...T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return slices.Contains(unwanted, v) })
}
