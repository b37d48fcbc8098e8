package openwire

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// A queue is the queue of its name, and a topic is a routing key on amq.topic.
const (
	// maxName is the longest queue name or routing key.
	maxName = 255
	// maxParts bounds a composite destination, each part of which costs a copy of the message.
	maxParts = 64
)

var topicExchangeName, tempTopicExchangeName = []byte(message.TopicExchange), []byte(message.TempTopicExchange)

// address appends a destination's routing key to buf. That of a queue is also its name.
func address(buf []byte, d codec.Destination) (exchange, key []byte, err error) {
	switch d.Type {
	case codec.TypeTopic:
		exchange = topicExchangeName
	case codec.TypeTempTopic:
		exchange, buf = tempTopicExchangeName, append(buf, message.TempTopicPrefix...)
	case codec.TypeTempQueue:
		buf = append(buf, message.TempQueuePrefix...)
	}
	key = append(buf, codec.ToUTF8(d.Name)...)
	if len(key) > maxName || !readable(d) {
		return nil, nil, invalidDestination.errorf("a destination's name must be text of 1 to %d bytes, not blank and without '?'", maxName)
	}
	return exchange, key, nil
}

// schedulerTopic takes ActiveMQ's requests to list and cancel delayed messages.
const schedulerTopic = "ActiveMQ.Scheduler.Management"

// targetAddress is address for a send. It refuses the topics to which ActiveMQ gives a meaning that they lack here.
func targetAddress(buf []byte, d codec.Destination) (exchange, key []byte, err error) {
	switch {
	case d.Type != codec.TypeTopic:
	case string(d.Name) == schedulerTopic:
		return nil, nil, invalidDestination.errorf("listing and cancelling scheduled messages through %s is not supported by this broker", schedulerTopic)
	case bytes.ContainsAny(d.Name, "*>") && hasWildcard(string(d.Name)):
		return nil, nil, invalidDestination.errorf("sending to a topic with wildcards, as in '%s', is not supported by this broker", codec.ToUTF8(d.Name))
	}
	return address(buf, d)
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
	pattern, ok := message.TopicBindingKey(string(key))
	if !ok {
		return catalog.Binding{}, invalidDestination.errorf("'#' cannot be a part of a topic's name here; the wildcards are '*' and '>'")
	}
	return catalog.Binding{Source: string(exchange), Destination: queue, Key: pattern}, nil
}

// queueArguments are those of every queue that we create. An AMQP client may declare it again without them.
var queueArguments = frame.AppendField(nil, broker.JMSPriorityArgument, frame.Bool(true))

// ensureQueue creates a queue on its first use.
func (c *connection) ensureQueue(name string) error {
	if c.Broker.Queue(c.server.opts.VHost, name) != nil {
		return nil
	}
	switch {
	case strings.HasPrefix(name, message.TempQueuePrefix), strings.HasPrefix(name, "amq."):
		return invalidDestination.errorf("the temporary queue '%s' does not exist", name)
	case hasWildcard(name):
		return invalidDestination.errorf("wildcards in a queue's name, as in '%s', are not supported by this broker", name)
	}
	_, err := c.Client.DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: queueArguments})
	if err != nil && c.Broker.Queue(c.server.opts.VHost, name) != nil {
		return nil // another client was quicker, with other settings
	}
	return err
}

// followVirtualTopic binds a queue to the topic in its name. The broker has done so already, unless the queue's creator had no right to that.
func (c *connection) followVirtualTopic(queue string) error {
	topic, ok := message.VirtualTopicOf(queue)
	if !ok {
		return nil
	}
	binding, err := bindingOf(queue, codec.Destination{Type: codec.TypeTopic, Name: codec.ToModified([]byte(topic))})
	if err != nil {
		return err
	}
	return c.Client.Bind(binding)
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
		_, err = c.Client.DeleteQueue(string(key), true, false)
	default:
		err = c.ensureQueue(string(key))
	}
	if err != nil {
		return err
	}
	return c.answerWhenDefined(h)
}
