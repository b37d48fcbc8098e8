package amqp

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
)

// lendAbove is the size from which a body is written straight from the log. A
// copy of it would make a stalled consumer cost as much memory as its message.
const lendAbove = 256 << 10

// Wake implements broker.Waker.
func (ch *channel) Wake() { ch.conn.net.Loop().Post(ch) }

// Run implements netio.Task: it delivers what the broker has assigned to the channel.
func (ch *channel) Run() {
	c := ch.conn
	if ch.closing || ch.stalled || c.state != running {
		return
	}
	if !ch.session.Deliver(c.worker(), ch) {
		ch.stalled, c.stalled = true, append(c.stalled, ch)
	}
	ch.watch()
}

// Congested implements broker.Outlet.
func (ch *channel) Congested() bool { return ch.conn.net.Congested() }

// Deliver implements broker.Outlet.
func (ch *channel) Deliver(consumer *broker.Consumer, d *broker.Delivery) (congested bool) {
	var m frame.BasicDeliver // filled in place, for a copy of it would stall on the stores just made
	m.ConsumerTag, m.DeliveryTag, m.Redelivered = consumer.Tag, d.Tag, d.Redelivered
	m.Exchange, m.RoutingKey = d.Exchange, d.RoutingKey
	out := ch.conn.net
	if len(d.Body) <= min(int(ch.conn.frameMax)-frame.Overhead, lendAbove) {
		out.Commit(m.AppendMessage(out.Buffer(), ch.id, d.Properties, d.Body))
	} else {
		ch.sendContent(m.Append(out.Buffer(), ch.id), d)
	}
	return out.Congested()
}

// Cancelled implements broker.Outlet.
func (ch *channel) Cancelled(consumer *broker.Consumer) {
	if ch.conn.wantsCancels {
		ch.send(frame.BasicCancel{ConsumerTag: consumer.Tag, NoWait: true})
	}
}

// sendContent commits the connection's buffer, which ends in a method, with a message's frames after that.
func (ch *channel) sendContent(out []byte, d *broker.Delivery) {
	c := ch.conn
	out = frame.AppendHeader(out, ch.id, uint64(len(d.Body)), d.Properties)
	if len(d.Body) <= lendAbove {
		c.net.Commit(frame.AppendBody(out, ch.id, d.Body, c.frameMax))
		return
	}
	const frameEnd = 0xCE
	rest := len(d.Body)
	for piece := range slices.Chunk(d.Body, int(c.frameMax)-frame.Overhead) {
		out = binary.BigEndian.AppendUint16(append(out, byte(frame.TypeBody)), ch.id)
		c.net.Commit(binary.BigEndian.AppendUint32(out, uint32(len(piece))))
		var release func()
		rest -= len(piece)
		if rest == 0 {
			release = d.Keep()
		}
		c.net.Lend(piece, release)
		out = append(c.net.Buffer(), frameEnd)
	}
	c.net.Commit(out)
}
