package model

import (
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (op declareExchange) predict(ch *channel) int {
	if current, ok := ch.broker.exchanges[op.name]; ok && current != op {
		return amqp.PreconditionFailed
	}
	ch.broker.exchanges[op.name] = op
	return 0
}

func (op deleteExchange) predict(ch *channel) int {
	b := ch.broker
	if op.ifUnused && slices.ContainsFunc(b.bindings, func(bd binding) bool { return bd.source == op.name }) {
		return amqp.PreconditionFailed
	}
	delete(b.exchanges, op.name)
	b.dropBindingsOf(op.name)
	return 0
}

func (op declareQueue) predict(ch *channel) int {
	b := ch.broker
	q := b.queue(op.name)
	if q != nil && q.declared != op || op.maxLength < unlimited {
		return amqp.PreconditionFailed
	}
	if q == nil {
		// RabbitMQ's channels learn of a deletion late, and may take the new queue for the old.
		b.racy = slices.Contains(b.deleted, op.name)
		b.queues = append(b.queues, &queue{actor: actor{name: op.name}, broker: b, declared: op})
	}
	return 0
}

func (op deleteQueue) predict(ch *channel) int {
	b := ch.broker
	q := b.queue(op.name)
	if q == nil {
		b.observe(countEvent(0))
		return 0
	}
	if op.ifEmpty && len(q.ready) > 0 || op.ifUnused && len(q.consumers()) > 0 {
		return amqp.PreconditionFailed
	}
	b.observe(countEvent(len(q.ready)))
	for _, c := range q.consumers() {
		b.observe(cancelEvent(c.tag))
	}
	// Requests still addressed to it are never run.
	b.queues, b.deleted = without(b.queues, q), append(b.deleted, q.name)
	b.dropBindingsOf(q.name)
	return 0
}

func (op purge) predict(ch *channel) int {
	q := ch.broker.queue(op.queue)
	if q == nil {
		return amqp.NotFound
	}
	ch.broker.observe(countEvent(len(q.ready)))
	q.ready = nil
	return 0
}

func (op bind) predict(ch *channel) int {
	b := ch.broker
	if !b.exists(op.source) || !b.exists(op.destination) {
		return amqp.NotFound
	}
	b.bindings = append(without(b.bindings, binding(op)), binding(op))
	return 0
}

func (op unbind) predict(ch *channel) int {
	ch.broker.bindings = without(ch.broker.bindings, binding(op))
	return 0
}

func (op publish) predict(ch *channel) int {
	b := ch.broker
	switch {
	case op.exchange != "" && !b.exists(op.exchange):
		return amqp.NotFound
	case b.exchanges[op.exchange].internal:
		return amqp.AccessRefused
	case op.forgedUser:
		return amqp.PreconditionFailed
	}
	m := message{
		body: op.body, exchange: op.exchange, keys: slices.Concat([]string{op.key}, op.cc, op.bcc), cc: op.cc, bcc: op.bcc,
		priority: op.priority, persistent: op.persistent, expiration: op.expiration,
	}
	routed := routedMessage{message: m, mandatory: op.mandatory, queues: b.route(m)}
	if ch.transactional {
		ch.txMessages = append(ch.txMessages, routed)
		return 0
	}
	ch.enqueue(routed)
	b.runActors()
	if ch.confirming {
		b.observe(confirmEvent(!b.refused))
	}
	return 0
}

func (op get) predict(ch *channel) int {
	q := ch.broker.queue(op.queue)
	if q == nil {
		return amqp.NotFound
	}
	if len(q.ready) > 0 {
		ch.handOver(delivery{queue: q, entry: q.pop()}, op.noAck)
	}
	return 0
}

func (op drain) predict(ch *channel) int {
	for range ch.broker.queue(op.queue).ready {
		get{queue: op.queue, noAck: true}.predict(ch)
	}
	return 0
}

func (op qos) predict(ch *channel) int {
	ch.prefetch = op.prefetch
	return 0
}

func (op consume) predict(ch *channel) int {
	q := ch.broker.queue(op.queue)
	if q == nil {
		return amqp.NotFound
	}
	others := q.consumers()
	if op.exclusive && (len(others) > 0 || q.declared.singleActive) || len(others) > 0 && others[0].exclusive {
		return amqp.AccessRefused
	}
	q.subscribe(&consumer{consume: op, channel: ch, prefetch: ch.prefetch})
	return 0
}

func (op cancel) predict(ch *channel) int {
	for _, c := range ch.consumers() {
		if c.tag == op.tag {
			q := ch.broker.queue(c.queue)
			q.unsubscribe(c)
			q.dispatch()
		}
	}
	return 0
}

func (op settle) predict(ch *channel) int {
	from, to := 0, len(ch.unacked)
	if op.tag != 0 || !op.multiple {
		i := slices.IndexFunc(ch.unacked, func(d delivery) bool { return d.tag == op.tag })
		if i < 0 {
			return amqp.PreconditionFailed
		}
		to = i + 1
		if !op.multiple {
			from = i
		}
	}
	settled := slices.Clone(ch.unacked[from:to])
	ch.unacked = slices.Delete(ch.unacked, from, to)
	ch.settleOrDefer(settlement{op.how, settled})
	return 0
}

func (recoverAll) predict(ch *channel) int {
	ch.settle(settlement{requeue, ch.unacked})
	ch.unacked = nil
	return 0
}

func (confirmSelect) predict(ch *channel) int {
	if ch.transactional {
		return amqp.PreconditionFailed
	}
	ch.confirming = true
	return 0
}

func (txSelect) predict(ch *channel) int {
	if ch.confirming {
		return amqp.PreconditionFailed
	}
	ch.transactional = true
	return 0
}

func (txCommit) predict(ch *channel) int {
	if !ch.transactional {
		return amqp.PreconditionFailed
	}
	b := ch.broker
	for _, m := range ch.txMessages {
		// For a queue deleted since the publish, RabbitMQ closes the connection
		// or not, depending on what the channel still remembers of it.
		b.racy = b.racy || len(without(m.queues, b.queues...)) > 0
		ch.enqueue(m)
	}
	for _, s := range ch.txSettlements {
		ch.settle(s)
	}
	ch.txMessages, ch.txSettlements = nil, nil
	b.runActors()
	if !b.refused {
		return 0
	}
	// The close races with whatever else the commit set going.
	b.racy = b.racy || len(ch.consumers()) > 0 || b.deaths > 0 && len(ch.unacked) > 0
	return amqp.PreconditionFailed
}

func (txRollback) predict(ch *channel) int {
	if !ch.transactional {
		return amqp.PreconditionFailed
	}
	ch.rollback()
	return 0
}

func (closeChannel) predict(ch *channel) int {
	ch.close()
	return 0
}
