package amqp

import (
	"encoding/binary"
	"errors"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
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
	if c.PublishMustWait() {
		return 0, 0
	}
	var m frame.BasicPublish
	for p := &c.loop.publishing; !c.Held() && c.Running(); {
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
	w := c.Worker
	if w.MustCommit() {
		c.Commit()
		if !c.Running() {
			return nil
		}
	}
	p.Token, p.Mandatory = ch.confirms.NextToken(), mandatory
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
	if ch.confirming {
		ch.confirms.Add()
	} else {
		c.unconfirmed = true
	}
	if !returned {
		return
	}
	if ch.session.Transactional() {
		ch.returns = ch.appendReturn(ch.returns, p)
	} else {
		c.Net.Commit(ch.appendReturn(c.Net.Buffer(), p))
	}
}

func (ch *channel) appendReturn(out []byte, p *message.Publishing) []byte {
	m := frame.BasicReturn{ReplyCode: frame.NoRoute, ReplyText: frame.NoRoute.String(), Exchange: p.Exchange, RoutingKey: p.RoutingKey}
	out = frame.AppendHeader(m.Append(out, ch.id), ch.id, uint64(len(p.Body)), p.Properties)
	return frame.AppendBody(out, ch.id, p.Body, ch.conn.frameMax)
}

// BatchDone implements front.Protocol. Closing the connection is the only way to report the loss of a message that gets no confirm.
func (c *connection) BatchDone(err error) {
	unconfirmed := c.unconfirmed
	c.unconfirmed = false
	if err != nil && unconfirmed {
		c.report(nil, during(frame.IDBasicPublish, err))
	} else if err != nil {
		c.server.opts.Logger.Debug("nacked a batch", "peer", c.Net.RemoteAddr(), "error", errors.Unwrap(err))
	}
}
