package schedules

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

type queueKind string

const (
	classic  queueKind = "classic"
	quorum   queueKind = "quorum"
	mirrored queueKind = "mirrored" // a classic queue under an ha-mode policy
)

const (
	dropHead         = "drop-head"
	rejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"

	delayedExchange = "delayed"
)

// queue is a queue's rules, and how its clients behave.
type queue struct {
	name string
	kind queueKind
	// home is the node on which it is declared, and so that of a classic queue.
	home     int
	features []string
	// mirroring is when a policy has replicated a classic queue, if one has.
	mirroring *span

	maxLength, maxBytes int
	overflow            string
	ttl, expires        time.Duration
	retryDelay          time.Duration
	deliveryLimit       int
	color               string // of the messages that its own selector takes
	// twin gets a copy of each message, and has this queue as its source.
	twin, source *queue
	// output gets a copy of each message that a transaction acknowledges, from that transaction.
	output       *queue
	deadLetters  *queue
	atLeastOnce  bool
	priorities   bool
	singleActive bool
	deduplicates bool
	autoDelete   bool

	fansOut                bool
	behindDeduplication    bool
	messageTTLs, delays    bool
	groups, selectors      bool
	exclusive, preferred   bool
	polled, purged, paused bool
	transactions, autoAck  bool
	passesOn               bool
	// backlog is how many messages a producer sends at once at its start.
	backlog   int
	consumers int
	outcomes  []outcome
	pace      time.Duration
	padding   int

	// pauses are the times in which it surely was paused.
	pauses []pause
}

func (q *queue) String() string {
	return fmt.Sprintf("%s, declared on n%d: %s %v", q.name, q.home+1, strings.Join(q.features, ", "), q.arguments())
}

func (q *queue) bounded() bool   { return q.maxLength+q.maxBytes > 0 }
func (q *queue) dropsHead() bool { return q.bounded() && q.overflow == dropHead }
func (q *queue) rejects() bool   { return q.bounded() && q.overflow != dropHead }

func (q *queue) replicatedAt(at moment) bool {
	return q.kind != classic || q.mirroring != nil && q.mirroring.from <= at
}

func (q *queue) replicated() bool { return q.replicatedAt(never) }

// dropsUnseen reports whether a message that was stored may vanish with no client seeing it.
func (q *queue) dropsUnseen() bool {
	return q.purged || q.autoAck || q.deadLetters == nil && (q.ttl > 0 || q.messageTTLs || q.deliveryLimit > 0)
}

// mortal reports whether the queue goes when it has no consumer.
func (q *queue) mortal() bool { return q.autoDelete || q.expires > 0 }

// oneAtATime reports whether one consumer gets all messages.
func (q *queue) oneAtATime() bool { return q.singleActive || q.exclusive || q.preferred }

// feature is a rule, or a way to use a queue. Those of one family exclude each other.
type feature struct {
	name, family string
	apply        func(*queue, dice)
}

var features = []feature{
	{"length limit", "admission", func(q *queue, d dice) { q.maxLength = 2 + d.IntN(12) }},
	{"byte limit", "admission", func(q *queue, d dice) { q.maxBytes = (2 + d.IntN(8)) * (q.padding + 20) }},
	{"deduplication", "admission", func(q *queue, _ dice) { q.deduplicates = true }},
	{"deduplicating exchange", "admission", func(q *queue, _ dice) { q.behindDeduplication = true }},
	{"delays", "admission", func(q *queue, _ dice) { q.delays = true }},
	{"transactions", "admission", func(q *queue, _ dice) { q.transactions = true }},
	{"pipeline", "admission", func(q *queue, _ dice) { q.passesOn = true }},
	{"pipeline", "admission", func(q *queue, _ dice) { q.passesOn, q.transactions = true, true }},
	{"fan-out", "admission", func(q *queue, d dice) { q.fansOut, q.transactions = true, d.oneIn(2) }},
	{"queue selector", "admission", func(q *queue, d dice) { q.color = pick(d, colors...) }},
	{"single active", "dispatch", func(q *queue, _ dice) { q.singleActive = true }},
	{"exclusive consumers", "dispatch", func(q *queue, _ dice) { q.exclusive = true }},
	{"preferred consumers", "dispatch", func(q *queue, _ dice) { q.preferred = true }},
	{"groups", "dispatch", func(q *queue, _ dice) { q.groups = true }},
	{"selectors", "dispatch", func(q *queue, _ dice) { q.selectors = true }},
	{"basic.get", "dispatch", func(q *queue, _ dice) { q.polled = true }},
	{"no consumers", "dispatch", func(q *queue, _ dice) { q.consumers = 0 }},
	{"auto-delete", "dispatch", func(q *queue, _ dice) { q.autoDelete = true }},
	{"expires", "dispatch", func(q *queue, d dice) { q.expires = d.millis(2*time.Second, 5*time.Second) }},
	{"queue TTL", "expiry", func(q *queue, d dice) { q.ttl = d.millis(100*time.Millisecond, 5*time.Second) }},
	{"message TTLs", "expiry", func(q *queue, _ dice) { q.messageTTLs = true }},
	{"requeues", "returns", func(q *queue, _ dice) { q.outcomes = []outcome{ack, ack, ack, requeue, reject} }},
	{"delivery limit", "returns", func(q *queue, d dice) { q.deliveryLimit, q.outcomes = 1+d.IntN(3), []outcome{ack, requeue} }},
	{"retry delay", "returns", func(q *queue, d dice) {
		q.retryDelay, q.outcomes = d.millis(100*time.Millisecond, 2*time.Second), []outcome{ack, ack, requeue}
	}},
	{"no-ack", "returns", func(q *queue, _ dice) { q.autoAck = true }},
	{"priorities", "priorities", func(q *queue, _ dice) { q.priorities = true }},
	{"pauses", "operator", func(q *queue, _ dice) { q.paused = true }},
	{"purges", "operator", func(q *queue, _ dice) { q.purged = true }},
}

func plainQueue(d dice, name string, nodes int) *queue {
	kind := pick(d, classic, quorum, quorum, mirrored)
	return &queue{name: name + "-" + string(kind), kind: kind, home: d.IntN(nodes)}
}

// randomQueue has few features, since each one gives the oracle more that it must excuse.
func randomQueue(d dice, name string, nodes int) *queue {
	q := plainQueue(d, name, nodes)
	q.consumers, q.outcomes = 1+d.IntN(3), []outcome{ack}
	q.pace, q.padding = d.between(300*time.Millisecond, 1500*time.Millisecond), pick(d, 1, 100, 100, 2000)
	taken := map[string]bool{}
	for range d.IntN(5) {
		if f := pick(d, features...); !taken[f.family] {
			taken[f.family] = true
			q.features = append(q.features, f.name)
			f.apply(q, d)
		}
	}
	if !taken["admission"] && d.oneIn(20) { // more than fill a chunk, and the Raft log
		q.features, q.backlog, q.padding = append(q.features, "backlog"), 550, 1000
	}
	if (q.autoDelete || q.exclusive) && q.kind == quorum { // as in RabbitMQ, a quorum queue has neither
		q.kind, q.name = mirrored, name+"-"+string(mirrored)
	}
	if q.bounded() {
		q.overflow = pick(d, dropHead, dropHead, rejectPublish, rejectPublishDLX)
		if q.kind == quorum && q.overflow == rejectPublishDLX {
			q.overflow = rejectPublish
		}
	}
	if (q.bounded() || taken["expiry"] || taken["returns"]) && !d.oneIn(4) {
		q.deadLetters = plainQueue(d, name+"-dead", nodes)
		q.atLeastOnce = q.kind == quorum && !q.dropsHead() && d.oneIn(2)
	}
	if q.fansOut {
		q.twin = plainQueue(d, name+"-twin", nodes)
		q.twin.source, q.twin.consumers, q.twin.outcomes, q.twin.messageTTLs = q, 1, []outcome{ack}, q.messageTTLs
		q.twin.groups, q.twin.priorities = q.groups, q.priorities
	}
	if q.passesOn {
		q.output = plainQueue(d, name+"-output", nodes)
	}
	if q.atLeastOnce {
		q.overflow = rejectPublish
	}
	return q
}

func (q *queue) arguments() amqp091.Table {
	table := amqp091.Table{}
	set := func(wanted bool, name string, value any) {
		if wanted {
			table[name] = value
		}
	}
	set(q.kind == quorum, "x-queue-type", "quorum")
	set(q.kind == quorum, "x-delivery-limit", -1)
	set(q.deliveryLimit > 0, "x-delivery-limit", q.deliveryLimit)
	set(q.maxLength > 0, "x-max-length", q.maxLength)
	set(q.maxBytes > 0, "x-max-length-bytes", q.maxBytes)
	set(q.overflow != "", "x-overflow", q.overflow)
	set(q.ttl > 0, "x-message-ttl", q.ttl.Milliseconds())
	set(q.expires > 0, "x-expires", q.expires.Milliseconds())
	set(q.retryDelay > 0, "x-retry-delay", q.retryDelay.Milliseconds())
	set(q.retryDelay > 0, "x-retry-max-delay", q.retryDelay.Milliseconds())
	set(q.color != "", "x-selector", selectorFor(q.color))
	set(q.atLeastOnce, "x-dead-letter-strategy", "at-least-once")
	set(q.priorities && q.kind != quorum, "x-max-priority", 9)
	set(q.singleActive, "x-single-active-consumer", true)
	set(q.deduplicates, "x-message-deduplication", true)
	if q.deadLetters != nil {
		table["x-dead-letter-exchange"], table["x-dead-letter-routing-key"] = "", q.deadLetters.name
	}
	return table
}

func (r *run) declare(q *queue) {
	ch := r.cluster.Nodes[q.home].Open()
	_, err := ch.QueueDeclare(q.name, true, q.autoDelete, false, false, q.arguments())
	target.Must(r.t, err)
	bind := func(exchange, kind string, arguments amqp091.Table) {
		target.Must(r.t, ch.ExchangeDeclare(exchange, kind, true, false, false, false, arguments))
		target.Must(r.t, ch.QueueBind(q.name, q.name, exchange, false, nil))
	}
	if q.delays {
		bind(delayedExchange, "x-delayed-message", amqp091.Table{"x-delayed-type": "direct"})
	}
	if q.twin != nil || q.source != nil {
		bind(cmp.Or(q.source, q).name, "fanout", nil)
	}
	if q.behindDeduplication {
		bind(q.name, "x-message-deduplication", amqp091.Table{"x-cache-size": 10000, "x-cache-persistence": "disk"})
	}
	target.Must(r.t, ch.Conn.Close())
}

// protocols returns those that can express what a queue's producers, or else its consumers, do.
func (q *queue) protocols(producing bool) []protocol {
	switch {
	case producing && (q.deduplicates || q.behindDeduplication), !producing && q.exclusive:
		return []protocol{amqp}
	case q.mortal(): // JMS would create it anew
		return []protocol{amqp, stomp}
	case !producing && q.preferred:
		return []protocol{stomp, jms}
	case producing && q.delays, !producing && q.polled:
		return []protocol{amqp, amqp, amqp, stomp, jms}
	}
	return []protocol{amqp, stomp, jms}
}

func (r *run) startClients(q *queue) {
	for i := range q.consumers {
		c := r.newClient(fmt.Sprint(q.name, "/consumer", i), q, pick(r.dice, q.protocols(false)...))
		c.subscription = subscription{
			queue: q.name, prefetch: pick(r.dice, 0, 1, 3, 10), exclusive: q.exclusive, preferred: q.preferred && !r.oneIn(4),
			transacted: !c.polls() && (q.passesOn || q.transactions && r.oneIn(2)),
		}
		if q.autoAck && c.protocol != jms && !c.polls() && !c.transacted {
			c.autoAck, c.prefetch = true, 0
		}
		if q.selectors {
			c.color = pick(r.dice, append(colors, "")...)
		}
		r.clients.Go(c.consume)
	}
	if q.source != nil {
		return
	}
	for i := range 1 + r.IntN(2) {
		c := r.newClient(fmt.Sprint(q.name, "/producer", i), q, pick(r.dice, q.protocols(true)...))
		c.transacted = q.transactions && !r.oneIn(4)
		c.failsOver = c.protocol == jms && !c.transacted
		r.clients.Go(c.produce)
	}
	if q.purged {
		r.clients.Go(r.newClient(q.name+"/purger", q, amqp).purge)
	}
	if dead := q.deadLetters; dead != nil {
		c := r.newClient(dead.name+"/watcher", dead, amqp)
		c.subscription.queue = dead.name
		r.clients.Go(c.watch)
	}
}
