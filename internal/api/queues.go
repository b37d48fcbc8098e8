package api

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// queueWriter shows queues. It holds what can be reused from row to row, so that a row allocates nothing.
type queueWriter struct {
	*call
	info      broker.QueueInfo
	reading   admin.Reading
	arguments frame.Table

	policies   map[appliedKey]string
	lastKey    appliedKey
	lastPolicy string
}

// appliedKey is all that an effective definition depends on.
type appliedKey struct{ vhost, queueType, policy, operatorPolicy string }

var queueDepths = map[string]func(**broker.Queue) int{
	"messages":                func(q **broker.Queue) int { info := (*q).Info(); return info.Ready + info.Unacked },
	"messages_ready":          func(q **broker.Queue) int { return (*q).Info().Ready },
	"messages_unacknowledged": func(q **broker.Queue) int { return (*q).Info().Unacked },
}

func listQueues(c *call) error {
	queues, err := c.actor.Queues(c.vhost())
	w := &queueWriter{call: c}
	return view[*broker.Queue]{
		name:   func(q **broker.Queue) string { return (*q).Name() },
		counts: queueDepths,
		write: func(e *encoder, q **broker.Queue) {
			w.info = (*q).Info()
			c.actor.ReadQueue(&w.info, &w.reading)
			w.write(e)
		},
	}.list(c, queues, err)
}

func getQueue(c *call) error {
	q, err := c.actor.Queue(c.vhost(), c.queue())
	if err != nil {
		return err
	}
	w := &queueWriter{call: c, info: q.Info()}
	if c.history.lengths.age > 0 || c.history.messages.age > 0 {
		c.actor.WatchQueue(&w.info, &w.reading)
	} else {
		c.actor.ReadQueue(&w.info, &w.reading)
	}
	return c.reply(func(e *encoder) {
		w.write(e)
		if w.info.Policy == "" {
			e.raw("policy", "null")
		}
		if w.info.OperatorPolicy == "" {
			e.raw("operator_policy", "null")
		}
		if w.info.ExclusiveConsumer == "" {
			e.raw("exclusive_consumer_tag", "null")
		}
		if w.info.SingleActiveConsumer == "" {
			e.raw("single_active_consumer_tag", "null")
		}
		e.raw("incoming", "[]")
		e.raw("deliveries", "[]")
		if e.wants("consumer_details") {
			c.consumerDetails(e, q.Consumers(), c.remoteField(rawPath(c.r.URL), "consumer_details"))
		}
	})
}

func (w *queueWriter) write(e *encoder) {
	q := &w.info
	e.text("name", q.Name)
	e.text("vhost", q.VHost)
	e.text("node", w.nameOf(q.Node))
	e.text("type", q.Type)
	if q.Down {
		e.text("state", "down")
	} else {
		e.text("state", q.State)
	}
	e.bool("paused", q.State == "paused")
	e.bool("durable", q.Durable)
	e.bool("auto_delete", q.AutoDelete)
	e.bool("exclusive", q.Exclusive)
	if e.wants("arguments") {
		e.table("arguments", w.typedArguments())
	}
	if q.Owner != nil && e.wants("owner_pid_details") {
		owner := q.Owner.Info()
		e.nested("owner_pid_details", func() { writePeer(e, &owner) })
	}
	w.writeReplicas(e, q)
	e.textIfSet("policy", q.Policy)
	e.textIfSet("operator_policy", q.OperatorPolicy)
	if e.wants("effective_policy_definition") {
		e.raw("effective_policy_definition", w.effectivePolicy())
	}
	e.int("consumers", q.Consumers)
	e.int("active_consumers", q.ActiveConsumers)
	capacity := float64(q.ActiveConsumers) / float64(max(q.Consumers, 1))
	e.float("consumer_capacity", capacity)
	e.float("consumer_utilisation", capacity)
	e.textIfSet("exclusive_consumer_tag", q.ExclusiveConsumer)
	e.textIfSet("single_active_consumer_tag", q.SingleActiveConsumer)
	e.int64("memory", q.Memory)
	e.int64("message_bytes", q.ReadyBytes+q.UnackedBytes)
	e.int64("message_bytes_ready", q.ReadyBytes)
	e.int64("message_bytes_unacknowledged", q.UnackedBytes)
	e.int64("messages_enqueued", int64(q.Enqueued))
	e.int64("messages_dequeued", int64(q.Dequeued))
	e.measures(&w.reading, lengthMeasures, w.history.lengths)
	e.messageStats(&w.reading, queueMeasures, w.history.messages)
}

var queueTypes = func() map[string]frame.Value {
	values := map[string]frame.Value{}
	for _, name := range policy.QueueTypeNames() {
		values[name] = frame.String(name)
	}
	return values
}()

func (w *queueWriter) typedArguments() frame.Table {
	typeName, known := queueTypes[w.info.Type]
	if _, declared := w.info.Arguments.Get(admin.QueueTypeArgument); declared || !known {
		return w.info.Arguments
	}
	w.arguments = frame.AppendField(append(w.arguments[:0], w.info.Arguments...), admin.QueueTypeArgument, typeName)
	return w.arguments
}

func (w *queueWriter) effectivePolicy() string {
	q := &w.info
	if len(q.Definition) == 0 {
		return "{}"
	}
	key := appliedKey{q.VHost, q.Type, q.Policy, q.OperatorPolicy}
	if key == w.lastKey {
		return w.lastPolicy
	}
	if _, ok := w.policies[key]; !ok {
		if w.policies == nil {
			w.policies = map[appliedKey]string{}
		}
		encoded, _ := json.Marshal(q.Definition) // it was read from JSON
		w.policies[key] = string(encoded)
	}
	w.lastKey, w.lastPolicy = key, w.policies[key]
	return w.lastPolicy
}

// declaration is the body that declares a queue or an exchange.
type declaration struct {
	Type       string          `json:"type"`
	Durable    admin.Flag      `json:"durable"`
	AutoDelete admin.Flag      `json:"auto_delete"`
	Internal   admin.Flag      `json:"internal"`
	Arguments  tablejson.Table `json:"arguments"`
}

func putQueue(c *call) error {
	var body declaration
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.replyToPut(c.actor.DeclareQueue(catalog.Queue{
		VHost: c.vhost(), Name: c.queue(), Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Arguments: frame.Table(body.Arguments),
	}))
}

func deleteQueue(c *call) error {
	ifUnused, badUnused := c.strictFlag("if-unused")
	ifEmpty, badEmpty := c.strictFlag("if-empty")
	if err := cmp.Or(badUnused, badEmpty); err != nil {
		return err
	}
	return c.dropped(c.actor.DeleteQueue(c.vhost(), c.queue(), ifUnused, ifEmpty))
}

func purgeQueue(c *call) error { return c.dropped(c.actor.PurgeQueue(c.vhost(), c.queue())) }

func (c *call) dropped(count int, err error) error {
	if err == nil {
		c.w.Header().Set("X-Message-Count", strconv.Itoa(count))
	}
	return c.done(err)
}

func pauseQueue(paused bool) func(*call) error {
	return func(c *call) error { return c.done(c.actor.PauseQueue(c.vhost(), c.queue(), paused)) }
}
