package simulation

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

const (
	deadSuffix = ".dead"
	delay      = 400
	retryDelay = 150
)

// family is a queue and, if it has one, the queue that its dead letters go to.
type family struct {
	name                  string
	arguments             map[string]frame.Value
	deadLetters, volatile bool
	// delayed says that it is fed through the delayed exchange.
	delayed bool

	// A temporary one comes and goes. sure says that the last such change is durable.
	temporary, deleted, sure bool
}

// relays reports whether its messages are copied on their way, so that a crash can leave two.
func (f *family) relays() bool { return f.deadLetters || f.delayed }

func (f *family) queues() []string {
	if f.deadLetters {
		return []string{f.name, f.name + deadSuffix}
	}
	return []string{f.name}
}

type arguments = map[string]frame.Value

// fanned are the families that the fanout exchange feeds.
var fanned = []string{"plain", "priority", "short", "volatile"}

func standingFamilies() []*family {
	return []*family{
		{name: "plain"},
		{name: "idle"},
		{name: "volatile", volatile: true},
		{name: "late", delayed: true},
		{name: "priority", arguments: arguments{"x-max-priority": frame.Long(2)}},
		{name: "unique", arguments: arguments{"x-message-deduplication": frame.Bool(true)}},
		{name: "short", deadLetters: true, arguments: arguments{"x-max-length": frame.Long(4)}},
		{name: "expiring", deadLetters: true, arguments: arguments{"x-message-ttl": frame.Long(300)}},
		{name: "quorum", deadLetters: true, arguments: arguments{"x-queue-type": frame.String("quorum")}},
		{name: "retrying", deadLetters: true, arguments: arguments{"x-delivery-limit": frame.Long(2), "x-retry-delay": frame.Long(retryDelay)}},
	}
}

func table(fields arguments) (t frame.Table) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		t = frame.AppendField(t, name, fields[name])
	}
	return t
}

func (f *family) declare(c *broker.Client) error {
	fields := table(f.arguments)
	if f.deadLetters {
		fields = fields.With("x-dead-letter-exchange", frame.String("")).With("x-dead-letter-routing-key", frame.String(f.name+deadSuffix))
		if _, err := c.DeclareQueue(catalog.Queue{Name: f.name + deadSuffix, Durable: true}); err != nil {
			return err
		}
	}
	_, err := c.DeclareQueue(catalog.Queue{Name: f.name, Durable: !f.volatile, Arguments: fields})
	if err == nil && slices.Contains(fanned, f.name) {
		err = c.Bind(catalog.Binding{Source: "amq.fanout", Destination: f.name})
	}
	if err == nil && f.delayed {
		must(c.DeclareExchange(catalog.Exchange{
			Name: "later", Type: "x-delayed-message", Durable: true, Arguments: table(arguments{"x-delayed-type": frame.String("fanout")}),
		}))
		err = c.Bind(catalog.Binding{Source: "later", Destination: f.name})
	}
	return err
}

// testMessage is all that is needed to make the same bytes again.
type testMessage struct {
	id, size   int
	priority   uint8
	persistent bool
}

func (m testMessage) key() int { return m.id % 5 }

func (m testMessage) body() []byte { return bytes.Repeat(fmt.Appendf(nil, "%07d;", m.id), 1+m.size/8) }

func (m testMessage) publishing(exchange, key string) *message.Publishing {
	p := &message.Publishing{Decoded: frame.Properties{
		Present:   frame.HasDeliveryMode | frame.HasPriority | frame.HasMessageID,
		MessageID: strconv.AppendInt(nil, int64(m.id), 10), Priority: m.priority, DeliveryMode: 1,
	}}
	d := &p.Decoded
	if m.persistent {
		d.DeliveryMode = 2
	}
	if exchange == "later" || key == "unique" {
		d.Present |= frame.HasHeaders
		d.Headers = table(arguments{"x-delay": frame.Long(delay), "x-deduplication-header": frame.Long(int64(m.key()))})
	}
	p.Exchange, p.RoutingKey, p.Properties, p.Body, p.Token = []byte(exchange), []byte(key), d.Append(nil), m.body(), uint64(m.id)
	return p
}
