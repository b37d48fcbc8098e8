package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

const stepsPerSequence = 80

var (
	exchangeNames = []string{"x0", "x1", "x2"}
	routingKeys   = []string{"a", "a", "b", "a.b"}
	bindingKeys   = []string{"a", "a", "b", "a.b", "*", "#", "a.#", "*.b"}
)

// A sequence is a list of steps and the model's prediction for each.
type sequence struct {
	steps []step
	want  []observation
}

type generator struct {
	sequence
	*rand.Rand
	models [scheduleCount]*broker // one per schedule, all in the same state between steps
	serial int                    // makes bodies and consumer tags unique
}

// generate declares a topology, works it at random, and then gives back and
// drains everything, so that no difference stays hidden in a queue.
func generate(seed uint64) sequence {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.rewind()
	for _, name := range exchangeNames {
		g.try(0, g.declareExchange(name))
	}
	for i := range 3 {
		g.try(0, g.declareQueue(fmt.Sprint("q", i)))
	}
	for range 5 {
		g.try(0, bind(g.binding()))
	}
	for id := range channelCount {
		g.try(id, pick[operation](g, confirmSelect{}, confirmSelect{}, txSelect{}, qos{0}))
		g.try(id, qos{g.IntN(3)})
	}
	for len(g.steps) < stepsPerSequence {
		ch := g.model().channels[g.IntN(channelCount)]
		if op := g.operation(ch); op != nil {
			g.try(ch.id, op)
		}
	}
	for id := range channelCount {
		g.try(id, closeChannel{})
	}
	for _, q := range g.model().queues {
		g.try(0, drain{q.name})
	}
	return g.sequence
}

func (g *generator) model() *broker { return g.models[0] }

// try adds a step to the sequence if every schedule gives it the same outcome.
func (g *generator) try(channel int, op operation) {
	s := step{channel, op}
	var want observation
	var first string
	for i, model := range g.models {
		want = model.apply(s)
		outcome := want.String() + model.state()
		if i == 0 {
			first = outcome
		}
		if model.racy || outcome != first {
			g.rewind()
			return
		}
	}
	g.steps, g.want = append(g.steps, s), append(g.want, want)
}

// rewind rebuilds the models from the steps kept so far.
func (g *generator) rewind() {
	for i := range g.models {
		g.models[i] = newBroker(schedule(i))
		for _, s := range g.steps {
			g.models[i].apply(s)
		}
	}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) percent(n int) bool { return g.IntN(100) < n }

// operation returns a random operation, or nil if the one drawn does not apply.
func (g *generator) operation(ch *channel) operation {
	switch n := g.IntN(100); {
	case n < 36:
		return g.publish()
	case n < 46:
		return get{g.queueName(), g.percent(20)}
	case n < 53:
		return g.consume(ch)
	case n < 75:
		return g.settle(ch)
	case n < 87:
		if ch.transactional || g.percent(2) {
			return pick[operation](g, txCommit{}, txCommit{}, txCommit{}, txRollback{})
		}
		return nil
	case n < 89:
		if own := ch.consumers(); len(own) > 0 {
			return cancel{pick(g, own...).tag}
		}
		return nil
	case n < 95:
		return pick[operation](g, recoverAll{}, recoverAll{}, closeChannel{}, confirmSelect{}, txSelect{}, qos{g.IntN(4)})
	}
	return g.topologyChange()
}

func (g *generator) topologyChange() operation {
	b := g.model()
	switch g.IntN(10) {
	case 0:
		return g.declareExchange(pick(g, exchangeNames...))
	case 1:
		return deleteExchange{pick(g, exchangeNames...), g.percent(50)}
	case 2:
		op := g.declareQueue(fmt.Sprint("q", g.IntN(5)))
		if g.percent(20) {
			op.maxLength = -2
		}
		return op
	case 3:
		if q := b.queue(g.queueName()); q != nil {
			return q.declared
		}
	case 4:
		return deleteQueue{g.queueName(), g.percent(40), g.percent(40)}
	case 5:
		return purge{g.queueName()}
	case 6:
		if len(b.bindings) > 0 && g.percent(80) {
			return unbind(pick(g, b.bindings...))
		}
		return unbind(g.binding())
	}
	return bind(g.binding())
}

// queueName returns a name that nearly always exists.
func (g *generator) queueName() string {
	if queues := g.model().queues; len(queues) > 0 && g.percent(98) {
		return pick(g, queues...).name
	}
	return "q9"
}

// exchangeName returns a name that nearly always exists.
func (g *generator) exchangeName() string {
	if names := slices.Sorted(maps.Keys(g.model().exchanges)); len(names) > 0 && g.percent(98) {
		return pick(g, names...)
	}
	return "x9"
}

func (g *generator) binding() binding {
	bd := binding{g.exchangeName(), pick(g, bindingKeys...), g.queueName()}
	if g.percent(25) {
		bd.destination = g.exchangeName()
	}
	return bd
}

func (g *generator) declareExchange(name string) declareExchange {
	op := declareExchange{name: name, kind: pick(g, "direct", "fanout", "topic"), internal: g.percent(4)}
	if g.percent(35) {
		op.alternate = pick(g, exchangeNames...)
	}
	return op
}

func (g *generator) declareQueue(name string) declareQueue {
	op := declareQueue{name: name, maxLength: unlimited, maxBytes: unlimited, singleActive: g.percent(15)}
	op.deadLetters = g.percent(70)
	if op.deadLetters {
		if g.percent(50) {
			op.deadExchange, op.deadKey = pick(g, exchangeNames...), pick(g, "", "", "a", "b")
		} else {
			op.deadKey = pick(g, "", "q0", "q1", "q2")
		}
	}
	// A TTL of zero is the only one that needs no clock. It stands alone, because
	// RabbitMQ's order of expiry among priorities and limits is incidental.
	op.zeroTTL = g.percent(10)
	if op.zeroTTL {
		return op
	}
	if g.percent(50) {
		op.maxLength, op.maxBytes = pick(g, unlimited, 0, 1, 2, 2, 3, 4), pick(g, unlimited, unlimited, 6, 15)
		op.overflow = pick(g, "", "drop-head", "reject-publish", "reject-publish-dlx")
	}
	op.maxPriority = pick[uint8](g, 0, 0, 1, 3)
	return op
}

func (g *generator) publish() publish {
	g.serial++
	op := publish{
		body:     fmt.Sprint("m", g.serial, strings.Repeat("-", g.IntN(5))),
		priority: uint8(g.IntN(5)), mandatory: g.percent(50), persistent: g.percent(30), forgedUser: g.percent(1),
	}
	key := g.queueName
	if g.percent(55) {
		op.exchange, key = g.exchangeName(), func() string { return pick(g, routingKeys...) }
	}
	op.key = key()
	for g.percent(12) {
		op.cc = append(op.cc, key())
	}
	for g.percent(12) {
		op.bcc = append(op.bcc, key())
	}
	if g.percent(10) {
		op.expiration = "3600000"
	}
	return op
}

func (g *generator) consume(ch *channel) consume {
	g.serial++
	op := consume{
		queue: g.queueName(), tag: fmt.Sprint("c", g.serial),
		priority: pick(g, 0, 0, 0, 0, 1, -1), noAck: g.percent(15), exclusive: g.percent(8),
	}
	// Two queues that deliver to one channel race for its tags, so mostly avoid that.
	if own := ch.consumers(); len(own) > 0 && g.percent(80) {
		op.queue = own[0].queue
	}
	return op
}

func (g *generator) settle(ch *channel) operation {
	op := settle{how: pick(g, ack, requeue, discard), multiple: g.percent(35), asReject: g.percent(50)}
	switch {
	case g.percent(3):
		op.tag = g.Uint64N(ch.lastTag + 2) // often zero, settled already or not yet given
	case len(ch.unacked) > 0:
		op.tag = pick(g, ch.unacked...).tag
	default:
		return nil
	}
	return op
}
