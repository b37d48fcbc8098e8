package message

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/frame"
)

// How JMS destinations are named in the broker. Temporary topics go through amq.direct, where no wildcard can overhear them.
const (
	TopicExchange     = "amq.topic"
	TempTopicExchange = "amq.direct"
	TempQueuePrefix   = "jms-temp-queue:"
	TempTopicPrefix   = "jms-temp-topic:"
	// TopicReplyPrefix starts a reply_to that names a topic.
	TopicReplyPrefix = "/topic/"
	// DeadLetterQueue is where a JMS message goes that is poison, or that expires in a queue with no dead-letter exchange.
	DeadLetterQueue = "ActiveMQ.DLQ"
)

// JMS has ten priorities.
const (
	DefaultJMSPriority = 4
	MaxJMSPriority     = 9
)

// TopicBindingKey translates the wildcards of a JMS topic. It fails if a word is "#", which JMS takes literally.
func TopicBindingKey(topic string) (key string, ok bool) {
	words := strings.Split(topic, ".")
	for i, word := range words {
		switch word {
		case "#":
			return "", false
		case ">":
			return strings.Join(append(words[:i], "#"), "."), true
		}
	}
	return topic, true
}

// VirtualTopicOf returns the topic of a queue named Consumer.NAME.VirtualTopic.TOPIC.
func VirtualTopicOf(queue string) (topic string, ok bool) {
	rest, ok := strings.CutPrefix(queue, "Consumer.")
	_, topic, _ = strings.Cut(rest, ".")
	return topic, ok && strings.HasPrefix(topic, "VirtualTopic.")
}

// destinationOf writes where a message was sent as ActiveMQ does. It returns nil if that was no JMS destination.
func destinationOf(m *Message) []byte {
	switch string(m.Exchange) {
	case "":
		return queueDestination(m.RoutingKey)
	case TopicExchange:
		return append([]byte("topic://"), m.RoutingKey...)
	case TempTopicExchange:
		if name, ok := bytes.CutPrefix(m.RoutingKey, []byte(TempTopicPrefix)); ok {
			return append([]byte("temp-topic://"), name...)
		}
	}
	return nil
}

func queueDestination(queue []byte) []byte {
	if name, ok := bytes.CutPrefix(queue, []byte(TempQueuePrefix)); ok {
		return append([]byte("temp-queue://"), name...)
	}
	return append([]byte("queue://"), queue...)
}

func replyDestination(replyTo []byte) []byte {
	if topic, ok := bytes.CutPrefix(replyTo, []byte(TopicReplyPrefix)); ok {
		return append([]byte("topic://"), topic...)
	}
	return queueDestination(bytes.TrimPrefix(replyTo, []byte("/queue/")))
}

// deadLetterAnnotations returns those of a message that is about to get another address, and lose its time to live.
func (m *Message) deadLetterAnnotations() frame.Table {
	annotations, text := frame.Table(m.Annotations).Without(AnnotationExpiration), destinationOf(m)
	if _, known := annotations.Get(AnnotationDestination); known || text == nil {
		return annotations
	}
	return frame.AppendField(annotations, AnnotationDestination, Text(text))
}

// ExpiredAsJMS reopens an expired message. If that is a persistent one to which a JMS producer
// gave a time to live, it belongs in DeadLetterQueue, and cause is what ActiveMQ would say of it.
func (p *Publishing) ExpiredAsJMS() (cause string, ok bool) {
	if _, fromJMS := p.Annotation(AnnotationExpiration); !fromJMS {
		return "", false
	}
	if p.Reopen() != nil || p.Decoded.DeliveryMode != Persistent || p.Decoded.Present&frame.HasExpiration == 0 {
		return "", false
	}
	return "java.lang.Throwable: Message Expired. Expiration:" + strconv.FormatInt(p.jmsExpiration(), 10), true
}

// jmsExpiration returns when a reopened JMS message expires, or zero.
func (p *Publishing) jmsExpiration() int64 {
	if p.Decoded.Present&frame.HasExpiration == 0 {
		return 0
	}
	v, _ := p.Annotation(AnnotationExpiration)
	at, _ := v.Int()
	return at
}

// RecordFailure addresses a reopened message from a queue to DeadLetterQueue, with ActiveMQ's properties and no time to live.
func (p *Publishing) RecordFailure(queue, cause string) {
	d := &p.Decoded
	if _, stamped := d.Headers.Get("originalExpiration"); !stamped {
		d.Headers = d.Headers.With("originalExpiration", frame.Long(p.jmsExpiration()))
	}
	d.Headers = d.Headers.With("dlqDeliveryFailureCause", frame.String(cause))
	d.Present, d.Expiration = d.Present&^frame.HasExpiration|frame.HasHeaders, nil
	p.Annotations, p.MoreKeys = p.deadLetterAnnotations().Without(annotationKeys), nil
	if _, virtual := VirtualTopicOf(queue); virtual { // sending it to the topic again would repeat it in the other queues
		p.Annotations = frame.Table(p.Annotations).With(AnnotationDestination, Text(queueDestination([]byte(queue))))
	}
	p.Exchange, p.RoutingKey = nil, []byte(DeadLetterQueue)
	p.SetView(d.Append(nil))
}
