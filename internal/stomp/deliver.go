package stomp

import (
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
	s, l := c.subscriptions[consumer.Tag], c.loop
	out := append(c.Net.Buffer(), "MESSAGE\n"...)
	if s.id != "" {
		out = AppendHeader(out, c.version, "subscription", s.id)
	}
	l.scratch = appendDestination(l.scratch[:0], d.Exchange, d.RoutingKey)
	out = AppendHeader(out, c.version, "destination", l.scratch)

	id := append(append(append(l.scratch[:0], consumer.Tag...), idSeparator...), c.sessionID...)
	l.scratch = strconv.AppendUint(append(id, idSeparator...), d.Tag, 10)
	out = AppendHeader(out, c.version, "message-id", l.scratch)
	if s.acknowledged && c.version == V12 {
		out = AppendHeader(out, c.version, "ack", l.scratch)
	}
	out = append(strconv.AppendBool(append(out, "redelivered:"...), d.Redelivered), '\n')
	if p := &l.delivered; p.Decode(d.Properties) == nil {
		out = appendProperties(out, c.version, p)
	}

	c.SendDelivery(endHead(out, len(d.Body)), d, frameEnd)
	return c.Net.Congested()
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
