package model

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

const (
	channelCount = 3

	// maxDeathsPerStep keeps dead letters that fan out from swamping a sequence.
	maxDeathsPerStep = 30
)

// broker is the model: a broker as seen from the channels of one connection.
type broker struct {
	schedule  schedule
	exchanges map[string]declareExchange
	bindings  []binding
	queues    []*queue
	deleted   []string // names of deleted queues
	channels  [channelCount]*channel
	client    actor // sends the channels' requests to the queues

	// The rest describes the current step.
	seen    []string
	deaths  int
	feeding [channelCount]*queue // the queue that has delivered to each channel
	refused bool                 // a queue refused one of the client's messages
	racy    bool                 // the outcome depends on timing in a way that schedules do not cover
}

// A schedule fixes the choices that a broker is free to make.
type schedule int

const scheduleCount = 16

// backwards reverses the order of actors and of a message's destinations.
func (s schedule) backwards() bool { return s&1 != 0 }

// likeRabbit splits and merges settlements as RabbitMQ does, where the
// alternative is to apply each one whole.
func (s schedule) likeRabbit() bool { return s&2 != 0 }

// acksFirst lets an ack overtake the other requests that wait for a queue.
func (s schedule) acksFirst() bool { return s&4 != 0 }

// rank orders the actors: the lowest one that has work runs next.
func (s schedule) rank(name string) uint32 {
	sum := crc32.ChecksumIEEE([]byte(name)) * (2654435761 + 81006*uint32(s/2)*uint32(s/2+977))
	if s.backwards() {
		return ^sum
	}
	return sum
}

// An actor runs concurrently with the others, and talks to them by requests.
type actor struct {
	name          string
	inbox, outbox []request
}

type request struct {
	to  *queue
	ack bool
	run func()
}

func (a *actor) send(to *queue, run func()) {
	a.outbox = append(a.outbox, request{to: to, run: run})
}

func newBroker(s schedule) *broker {
	b := &broker{schedule: s, exchanges: map[string]declareExchange{}, client: actor{name: "client"}}
	for id := range b.channels {
		b.channels[id] = &channel{broker: b, id: id}
	}
	return b
}

// apply runs one step to its end and returns what a client must observe.
func (b *broker) apply(s step) observation {
	b.seen, b.deaths, b.refused, b.racy = nil, 0, false, false
	clear(b.feeding[:])
	ch := b.channels[s.channel]
	code := s.operation.predict(ch)
	if code != 0 {
		ch.close()
	}
	b.runActors()
	slices.Sort(b.seen)
	result := observation{code: code, events: b.seen}
	for _, q := range b.queues {
		result.queues = append(result.queues, queueCounts{q.name, len(q.ready), len(q.consumers())})
	}
	return result
}

func (b *broker) observe(event string) { b.seen = append(b.seen, event) }

func (b *broker) runActors() {
	actors := []*actor{&b.client}
	for _, q := range b.queues {
		actors = append(actors, &q.actor)
	}
	slices.SortFunc(actors, func(x, y *actor) int { return int(b.schedule.rank(x.name)>>1) - int(b.schedule.rank(y.name)>>1) })
	for !b.racy {
		busy := slices.IndexFunc(actors, func(a *actor) bool { return len(a.inbox)+len(a.outbox) > 0 })
		if busy < 0 {
			return
		}
		b.advance(actors[busy])
	}
}

func (b *broker) advance(a *actor) {
	if len(a.outbox) > 0 {
		r := a.outbox[0]
		a.outbox, r.to.inbox = a.outbox[1:], append(r.to.inbox, r)
		return
	}
	next := 0
	if b.schedule.acksFirst() {
		next = max(0, slices.IndexFunc(a.inbox, func(r request) bool { return r.ack }))
	}
	r := a.inbox[next]
	a.inbox = slices.Delete(a.inbox, next, next+1)
	r.run()
}

func (b *broker) queue(name string) *queue {
	if i := slices.IndexFunc(b.queues, func(q *queue) bool { return q.name == name }); i >= 0 {
		return b.queues[i]
	}
	return nil
}

// state describes everything that a race could leave different for a later step.
func (b *broker) state() string {
	var s strings.Builder
	for _, q := range b.queues {
		fmt.Fprintln(&s, q.ready)
		for _, c := range q.consumers() {
			fmt.Fprint(&s, c.tag, slices.Contains(q.parked, c))
		}
	}
	for _, ch := range b.channels {
		for _, d := range ch.unacked {
			fmt.Fprintln(&s, d.tag, d.entry)
		}
	}
	return s.String()
}
