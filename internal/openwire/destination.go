package openwire

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// A queue is the queue of its name, and a topic is a routing key on amq.topic.
// Temporary topics go through amq.direct, where no wildcard can overhear them.
const (
	topicExchange     = "amq.topic"
	tempTopicExchange = "amq.direct"
	tempQueuePrefix   = "jms-temp-queue:"
	tempTopicPrefix   = "jms-temp-topic:"
	deadLetterQueue   = "ActiveMQ.DLQ"
	// maxName is the longest queue name or routing key.
	maxName = 255
	// maxParts bounds a composite destination, each part of which costs a copy of the message.
	maxParts = 64
)

var topicExchangeName, tempTopicExchangeName = []byte(topicExchange), []byte(tempTopicExchange)

// address appends a destination's routing key to buf. That of a queue is also its name.
func address(buf []byte, d codec.Destination) (exchange, key []byte, err error) {
	switch d.Type {
	case codec.TypeTopic:
		exchange = topicExchangeName
	case codec.TypeTempTopic:
		exchange, buf = tempTopicExchangeName, append(buf, tempTopicPrefix...)
	case codec.TypeTempQueue:
		buf = append(buf, tempQueuePrefix...)
	}
	if key = append(buf, codec.ToUTF8(d.Name)...); len(key) > maxName || !readable(d) {
		return nil, nil, invalidDestination.errorf("a destination's name must be text of 1 to %d bytes, not blank and without '?'", maxName)
	}
	return exchange, key, nil
}

// readable reports whether a client can be sent a destination. It parses the name as it reads, and drops
// its connection over a blank one or bad options after '?'. A message that had one would stop its queue for good.
func readable(d codec.Destination) bool {
	for part := range parts(d) {
		if !slices.ContainsFunc(part.Name, func(b byte) bool { return b > ' ' }) {
			return false
		}
	}
	return bytes.IndexByte(d.Name, '?') < 0 && codec.ValidText(d.Name)
}

// destinationFor returns a name from another protocol as a destination, or null if that is not readable.
func destinationFor(kind codec.Type, name []byte) codec.Destination {
	if d := (codec.Destination{Type: kind, Name: codec.ToModified(name)}); readable(d) {
		return d
	}
	return codec.Destination{}
}

func isComposite(d codec.Destination) bool { return bytes.IndexByte(d.Name, ',') >= 0 }

var schemes = map[string]codec.Type{
	"queue": codec.TypeQueue, "topic": codec.TypeTopic, "temp-queue": codec.TypeTempQueue, "temp-topic": codec.TypeTempTopic,
}

// parts yields the destinations of a composite such as "A,topic://B", or else the destination itself.
func parts(d codec.Destination) iter.Seq[codec.Destination] {
	return func(yield func(codec.Destination) bool) {
		if !isComposite(d) {
			yield(d)
			return
		}
		for name := range bytes.SplitSeq(d.Name, []byte(",")) {
			part := codec.Destination{Type: d.Type, Name: bytes.TrimSpace(name)}
			if scheme, rest, ok := bytes.Cut(part.Name, []byte("://")); ok && schemes[string(scheme)] != 0 {
				part = codec.Destination{Type: schemes[string(scheme)], Name: rest}
			}
			if !yield(part) {
				return
			}
		}
	}
}

func checkParts(d codec.Destination) error {
	if bytes.Count(d.Name, []byte(",")) >= maxParts {
		return invalidDestination.errorf("a composite destination may have at most %d parts", maxParts)
	}
	return nil
}

func hasWildcard(name string) bool {
	for word := range strings.SplitSeq(name, ".") {
		if word == "*" || word == ">" {
			return true
		}
	}
	return false
}

// bindingOf returns the binding by which a queue subscribes to a topic.
func bindingOf(queue string, topic codec.Destination) (catalog.Binding, error) {
	exchange, key, err := address(nil, topic)
	if err != nil {
		return catalog.Binding{}, err
	}
	words := strings.Split(string(key), ".")
	for i, word := range words {
		if word == "#" {
			return catalog.Binding{}, invalidDestination.errorf("'#' cannot be a part of a topic's name here; the wildcards are '*' and '>'")
		} else if word == ">" {
			words = append(words[:i], "#")
			break
		}
	}
	return catalog.Binding{Source: string(exchange), Destination: queue, Key: strings.Join(words, ".")}, nil
}

// queueArguments are those of every queue that we create. An AMQP client may declare it again without them.
var queueArguments = frame.AppendField(nil, broker.JMSPriorityArgument, frame.Bool(true))

// ensureQueue creates a queue on its first use.
func (c *connection) ensureQueue(name string) error {
	if c.server.opts.Broker.Queue(c.server.opts.VHost, name) != nil {
		return nil
	}
	switch {
	case strings.HasPrefix(name, tempQueuePrefix), strings.HasPrefix(name, "amq."):
		return invalidDestination.errorf("the temporary queue '%s' does not exist", name)
	case hasWildcard(name):
		return invalidDestination.errorf("wildcards in a queue's name, as in '%s', are not supported by this broker", name)
	}
	_, err := c.client.DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: queueArguments})
	if err != nil && c.server.opts.Broker.Queue(c.server.opts.VHost, name) != nil {
		return nil // another client was quicker, with other settings
	}
	return err
}

// followVirtualTopic binds a queue named Consumer.NAME.VirtualTopic.TOPIC to its topic, as ActiveMQ does by default.
func (c *connection) followVirtualTopic(queue string) error {
	words := strings.SplitN(queue, ".", 3)
	if len(words) < 3 || words[0] != "Consumer" || !strings.HasPrefix(words[2], "VirtualTopic.") {
		return nil
	}
	binding, err := bindingOf(queue, codec.Destination{Type: codec.TypeTopic, Name: codec.ToModified([]byte(words[2]))})
	if err != nil {
		return err
	}
	return c.client.Bind(binding)
}

// changeDestination serves createTemporaryQueue and its kin, and ActiveMQConnection.destroyDestination.
func (c *connection) changeDestination(h codec.Header, m *codec.DestinationInfo) error {
	_, key, err := address(nil, m.Destination)
	switch {
	case err != nil:
	case m.Destination.Temporary():
		return c.changeTemporary(temporary{m.Destination.Type, string(m.Destination.Name)}, string(key), !m.Remove)
	case m.Destination.IsTopic(): // it is only a routing key
	case m.Remove:
		_, err = c.client.DeleteQueue(string(key), true, false)
	default:
		err = c.ensureQueue(string(key))
	}
	if err != nil {
		return err
	}
	return c.concludeWhenDefined(h)
}
