package stomp

import (
	"bytes"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
)

// idSeparator parts a message-id: the consumer's tag, the session and the delivery's tag.
const idSeparator = "@@"

// Dispatch implements front.Source: it delivers what the broker has assigned to the connection.
func (c *connection) Dispatch() (done bool) { return c.session.Deliver(c.Worker, c) }

func (c *connection) timedOut(timeout time.Duration) {
	c.report(amqperr.Errorf(frame.PreconditionFailed, "delivery acknowledgement timed out. Timeout value used: %d ms", timeout.Milliseconds()), nil)
}

// Congested implements broker.Sink.
func (c *connection) Congested() bool { return c.Net.Congested() }

// Deliver implements broker.Sink.
func (c *connection) Deliver(consumer *broker.Consumer, d *broker.Delivery) (congested bool) {
	l, h := c.loop, &c.head
	if h.consumer != consumer || !bytes.Equal(h.key, d.RoutingKey) || !bytes.Equal(h.exchange, d.Exchange) {
		c.prepareHead(consumer, d)
	}
	out := append(c.Net.Buffer(), h.text...)
	idAt := len(out) - h.idSize
	out = append(strconv.AppendUint(out, d.Tag, 10), '\n')
	if h.withAck {
		id := out[idAt:]
		out = append(append(out, "ack:"...), id...)
	}
	out = append(strconv.AppendBool(append(out, "redelivered:"...), d.Redelivered), '\n')
	if p := &l.delivered; p.Decode(d.Properties) == nil {
		out = appendProperties(out, c.version, p)
	}

	c.SendDelivery(endHead(out, len(d.Body)), d, frameEnd)
	return c.Net.Congested()
}

// messageHead is how a MESSAGE starts, up to the number in its id. A connection keeps its last one, since most are alike.
type messageHead struct {
	consumer      *broker.Consumer
	exchange, key []byte

	text    []byte
	idSize  int // how much of the id is at the end of text
	withAck bool
}

func (c *connection) prepareHead(consumer *broker.Consumer, d *broker.Delivery) {
	s, l, h := c.subscriptions[consumer.Tag], c.loop, &c.head
	h.consumer, h.withAck = consumer, s.acknowledged && c.version == V12
	h.exchange = append(h.exchange[:0], d.Exchange...)
	h.key = append(h.key[:0], d.RoutingKey...)

	text := append(h.text[:0], "MESSAGE\n"...)
	if s.id != "" {
		text = AppendHeader(text, c.version, "subscription", s.id)
	}
	l.scratch = appendDestination(l.scratch[:0], d.Exchange, d.RoutingKey)
	text = AppendHeader(text, c.version, "destination", l.scratch)
	text = append(text, "message-id:"...)
	idAt := len(text)
	for _, part := range [...]string{consumer.Tag, c.sessionID} {
		text = append(appendEscaped(text, part, c.version > V10), idSeparator...)
	}
	h.text, h.idSize = text, len(text)-idAt
}

// Cancelled implements broker.Sink.
func (c *connection) Cancelled(consumer *broker.Consumer) {
	p := problemf("Server cancelled subscription", "The server has canceled a subscription.\nNo more messages will be delivered for %q.\n", describe(consumer.Tag))
	p.subscription = c.subscriptions[consumer.Tag].id
	delete(c.subscriptions, consumer.Tag)
	delete(c.replyQueues, p.subscription)
	c.Send(appendError(c.Net.Buffer(), c.version, p, nil))
	c.CloseIfFailed(consumer, nil)
}
