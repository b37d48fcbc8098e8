package amqp

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
)

// maxAssembling bounds the partly received messages of one connection, over all its channels.
const maxAssembling = 513 << 20

// smallPartial is room for the names and properties of most messages.
const smallPartial = 256

// takeBuffer ends a message's claim on its connection's limit, and returns its bytes.
func (c *connection) takeBuffer(p *partial) []byte {
	buf := p.buf
	p.buf = nil
	c.assembling -= len(buf)
	return buf
}

// partial is a message whose frames are still arriving. Its buffer grows with
// the bytes that have come, never by the size that the client has announced.
type partial struct {
	buf                  []byte // exchange, routing key, properties and body; nil if the message is dropped
	keyAt, headerAt      int
	bodyAt               int
	missing              uint64
	mandatory, immediate bool
}

func (ch *channel) beginPartial(m *frame.BasicPublish) {
	p := &partial{buf: buffers.Get(smallPartial), mandatory: m.Mandatory, immediate: m.Immediate}
	p.keyAt, p.headerAt = len(m.Exchange), len(m.Exchange)+len(m.RoutingKey)
	p.buf = append(append(p.buf, m.Exchange...), m.RoutingKey...)
	ch.conn.assembling += len(p.buf)
	ch.partial, ch.expects = p, frame.TypeHeader
}

// dropPartial frees the bytes. The rest of the message's frames are still expected, and are dropped too.
func (ch *channel) dropPartial() {
	if p := ch.partial; p != nil && p.buf != nil {
		buffers.Put(ch.conn.takeBuffer(p))
	}
}

func (ch *channel) receiveContent(f frame.Frame) error {
	if ch.partial == nil { // behind a channel error
		ch.partial = new(partial)
	}
	p, bytes := ch.partial, f.Payload
	var tooLarge error
	switch {
	case f.Type != ch.expects && ch.expects == frame.TypeHeader:
		return amqperr.Errorf(frame.UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
	case f.Type != ch.expects:
		return amqperr.Errorf(frame.UnexpectedFrame, "expected content body, got non content body frame instead")
	case f.Type == frame.TypeHeader:
		class, size, properties, err := frame.DecodeHeader(f.Payload)
		if err != nil {
			return decodeError(err)
		}
		if class != basicClass {
			return amqperr.Errorf(frame.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", class)
		}
		if err := ch.conn.Broker.CheckMessageSize(size); err != nil && !ch.closing {
			tooLarge = err
			ch.dropPartial()
		}
		bytes, p.bodyAt, p.missing, ch.expects = properties, p.headerAt+len(properties), size, frame.TypeBody
	case uint64(len(bytes)) > p.missing:
		return amqperr.Errorf(frame.FrameError, "content body is %d bytes longer than its header said", uint64(len(bytes))-p.missing)
	default:
		p.missing -= uint64(len(bytes))
	}
	if err := ch.keep(bytes); err != nil {
		return err
	}
	if p.missing > 0 {
		return tooLarge
	}
	ch.expects = frame.TypeMethod
	defer func() {
		ch.dropPartial()
		ch.partial = nil
	}()
	if p.buf == nil {
		return nil
	}
	return ch.publishPartial(p)
}

func (ch *channel) keep(bytes []byte) error {
	p, c := ch.partial, ch.conn
	if p.buf == nil {
		return nil
	}
	if c.assembling+len(bytes) > maxAssembling {
		return amqperr.Errorf(frame.ResourceError, "unfinished messages exceed the limit of %d bytes for one connection", maxAssembling)
	}
	if b := p.buf; len(b)+len(bytes) > cap(b) { // in large steps, for each is a copy on the loop
		p.buf = buffers.Grow(b, len(bytes)+min(8*(len(b)+len(bytes)), int(p.missing)))
	}
	p.buf = append(p.buf, bytes...)
	c.assembling += len(bytes)
	return nil
}

func (ch *channel) publishPartial(p *partial) error {
	c, b := ch.conn, p.buf
	m := &c.loop.publishing
	if len(b) >= front.LargeMessage {
		m = new(message.Publishing)
	}
	m.Exchange, m.RoutingKey, m.Properties, m.Body = b[:p.keyAt], b[p.keyAt:p.headerAt], b[p.headerAt:p.bodyAt], b[p.bodyAt:]
	if len(b) < front.LargeMessage {
		return ch.publish(m, p.mandatory, p.immediate)
	}
	if err := check(m, p.immediate); err != nil {
		return err
	}
	ch.publishLarge(m, c.takeBuffer(p), p.mandatory)
	return nil
}

// publishLarge stores one message as a batch of its own, off the loop.
func (ch *channel) publishLarge(m *message.Publishing, buf []byte, mandatory bool) {
	var routed bool
	var err error
	m.Token, m.Mandatory = ch.confirms.NextToken(), mandatory
	ch.conn.PublishOffLoop(buf, func(w *broker.Worker) broker.Receipt {
		routed, err = ch.session.Publish(w, m)
		return w.Commit()
	}, func() {
		if err != nil {
			ch.conn.report(ch, during(frame.IDBasicPublish, err))
		} else {
			ch.published(m, mandatory && !routed)
		}
		buffers.Put(buf)
	})
}
