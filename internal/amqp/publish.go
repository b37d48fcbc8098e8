package amqp

import (
	"encoding/binary"
	"errors"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

const basicClass = 60

func isPublish(f frame.Frame) bool {
	return f.Type == frame.TypeMethod && len(f.Payload) >= 4 && frame.MethodID(binary.BigEndian.Uint32(f.Payload)) == frame.IDBasicPublish
}

// receivePublish takes a basic.publish, whose frame f is the first size bytes
// of data. If the message follows in at most one body frame, as nearly all do, it is
// published from where it lies, and so are those after it. Otherwise it is assembled frame by frame.
func (ch *channel) receivePublish(f frame.Frame, data []byte, size int) (used, need int) {
	c := ch.conn
	if c.server.opts.Broker.Alarms.Active() && c.block() {
		return 0, 0
	}
	var m frame.BasicPublish
	for p := &c.loop.publishing; !c.gate.Held() && c.state == running; {
		var n int
		p.Properties, p.Body, n, need = frame.NextPublish(data[used:], ch.id, c.frameMax, &m)
		if n == 0 {
			break
		}
		used, p.Exchange, p.RoutingKey = used+n, m.Exchange, m.RoutingKey
		if err := ch.publish(p, m.Mandatory, m.Immediate); err != nil {
			c.report(ch, during(frame.IDBasicPublish, err))
			break
		}
	}
	if used > 0 || need > 0 {
		return used, need
	}
	if err := m.Decode(f.Payload[4:]); err != nil {
		c.report(ch, during(frame.IDBasicPublish, decodeError(err)))
	} else {
		ch.beginPartial(&m)
	}
	return size, 0
}

// publish adds a whole message to the loop's batch.
func (ch *channel) publish(p *message.Publishing, mandatory, immediate bool) error {
	c := ch.conn
	if err := check(p, immediate); err != nil {
		return err
	}
	c.net.Count(false)
	if ch.confirms.on || p.Decoded.Present&(frame.HasReplyTo|frame.HasCorrelationID) != 0 {
		c.net.NeverRest()
	}
	w := c.loop.worker
	if w.MustCommit() {
		c.commit()
		if c.state != running {
			return nil
		}
	}
	p.Token, p.Mandatory = ch.nextToken(), mandatory
	routed, err := ch.session.Publish(w, p)
	if err == nil {
		ch.published(p, mandatory && !routed)
	}
	return err
}

func check(p *message.Publishing, immediate bool) error {
	err := p.Decoded.Decode(p.Properties)
	if err == nil && len(p.Decoded.Headers) > 0 {
		err = p.Decoded.Headers.Validate()
	}
	if err != nil {
		return decodeError(err)
	}
	if immediate {
		return amqperr.Errorf(frame.NotImplemented, "immediate=true")
	}
	return nil
}

// published notes a message that the broker has accepted into a batch, and returns it to its publisher if need be.
func (ch *channel) published(p *message.Publishing, returned bool) {
	c := ch.conn
	if !ch.confirms.on {
		c.unconfirmed = true
	} else {
		ch.confirms.published++
		if !ch.confirms.touched {
			ch.confirms.touched, c.loop.touched = true, append(c.loop.touched, ch)
		}
	}
	if !returned {
		return
	}
	if ch.session.Transactional() {
		ch.returns = ch.appendReturn(ch.returns, p)
	} else {
		c.net.Commit(ch.appendReturn(c.net.Buffer(), p))
	}
}

func (ch *channel) appendReturn(out []byte, p *message.Publishing) []byte {
	m := frame.BasicReturn{ReplyCode: frame.NoRoute, ReplyText: frame.NoRoute.String(), Exchange: p.Exchange, RoutingKey: p.RoutingKey}
	out = frame.AppendHeader(m.Append(out, ch.id), ch.id, uint64(len(p.Body)), p.Properties)
	return frame.AppendBody(out, ch.id, p.Body, ch.conn.frameMax)
}

// commit ends the batch, if there is one.
func (c *connection) commit() {
	if w := c.loop.worker; !w.Idle() || len(c.loop.touched) > 0 {
		c.committed(c.gate.Commit(w))
	}
}

// committed acts on the outcome of the batch that holds all messages noted since the last.
func (c *connection) committed(receipt broker.Receipt) {
	c.confirm(receipt)
	silent := c.unconfirmed
	c.unconfirmed = false
	if receipt.Err != nil && silent {
		c.report(nil, during(frame.IDBasicPublish, receipt.Err))
	} else if receipt.Err != nil {
		c.server.opts.Logger.Debug("nacked a batch", "peer", c.net.RemoteAddr(), "error", errors.Unwrap(receipt.Err))
	}
	if receipt.Wait != nil && c.state == running {
		c.await(receipt.Wait, nil)
	}
}
