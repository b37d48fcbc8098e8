package stomp

import (
	"strconv"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	// lendAbove is the size from which a body is written straight from the log.
	lendAbove = 256 << 10
	// idSeparator parts a message-id: the consumer's tag, the session and the delivery's tag.
	idSeparator = "@@"
)

// Wake implements broker.Waker.
func (c *connection) Wake() { c.net.Loop().Post(c) }

// Drained implements netio.Handler.
func (c *connection) Drained() { c.Run() }

// Run implements netio.Task: it delivers what the broker has assigned to the connection.
func (c *connection) Run() {
	if c.state != running {
		return
	}
	c.session.Deliver(c.worker(), c)
	if !c.watching && c.session.Watching() {
		c.watching = true
		c.setAlarm()
	}
}

// Congested implements broker.Outlet.
func (c *connection) Congested() bool { return c.net.Congested() }

// Deliver implements broker.Outlet.
func (c *connection) Deliver(consumer *broker.Consumer, d *broker.Delivery) (congested bool) {
	s, l := c.subscriptions[consumer.Tag], c.loop
	out := append(c.net.Buffer(), "MESSAGE\n"...)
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

	out = endHead(out, len(d.Body))
	if len(d.Body) <= lendAbove {
		out = append(out, d.Body...)
	} else {
		c.net.Commit(out)
		c.net.Lend(d.Body, d.Keep())
		out = c.net.Buffer()
	}
	c.net.Commit(append(out, frameEnd...))
	return c.net.Congested()
}

// Cancelled implements broker.Outlet.
func (c *connection) Cancelled(consumer *broker.Consumer) {
	p := problemf("Server cancelled subscription", "The server has canceled a subscription.\nNo more messages will be delivered for %q.\n", describe(consumer.Tag))
	p.subscription = c.subscriptions[consumer.Tag].id
	delete(c.subscriptions, consumer.Tag)
	delete(c.replyQueues, p.subscription)
	c.net.Commit(appendError(c.net.Buffer(), c.version, p, nil))
}
