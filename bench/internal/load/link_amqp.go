package load

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/frame"
)

const (
	consumerTag = "bench"
	// bodyPrefix is the distance from a body frame's start to its payload.
	bodyPrefix = frame.Overhead - 1
)

var txCommit = (&frame.TxCommit{}).Append(nil, client.Channel)

// amqpEncoder is the negotiated limit on a frame's size.
type amqpEncoder uint32

func (amqpEncoder) appendHead(dst []byte, s Spec, to route) []byte {
	publish := frame.BasicPublish{Exchange: []byte(to.exchange), RoutingKey: []byte(to.key), Mandatory: to.mandatory}
	return frame.AppendHeader(publish.Append(dst, client.Channel), client.Channel, uint64(s.Size), properties(s, to))
}

func (frameMax amqpEncoder) appendBody(dst, body []byte) ([]byte, int) {
	return frame.AppendBody(dst, client.Channel, body, uint32(frameMax)), len(dst) + bodyPrefix
}

// appendMessage appends a whole publish.
func appendMessage(dst []byte, conn *client.Conn, publish *frame.BasicPublish, properties, body []byte) []byte {
	dst = publish.Append(dst, client.Channel)
	dst = frame.AppendHeader(dst, client.Channel, uint64(len(body)), properties)
	return frame.AppendBody(dst, client.Channel, body, conn.FrameMax)
}

func properties(s Spec, to route) []byte {
	var p frame.Properties
	for i := range s.Headers {
		value := frame.Long(int64(i))
		if i%2 == 0 {
			value = frame.String(fmt.Sprint("value-", i))
		}
		p.Headers = frame.AppendField(p.Headers, fmt.Sprint("header-", i), value)
	}
	p.Headers = appendHeaders(p.Headers, to.headers)
	if s.Delay > 0 {
		p.Headers = frame.AppendField(p.Headers, "x-delay", frame.Long(s.Delay.Milliseconds()))
	}
	if p.Headers != nil {
		p.Present |= frame.HasHeaders
	}
	if s.Persistent {
		p.Present |= frame.HasDeliveryMode
		p.DeliveryMode = 2
	}
	if s.Priorities > 0 {
		p.Present |= frame.HasPriority
		p.Priority = to.priority
	}
	if to.ttl > 0 {
		p.Present |= frame.HasExpiration
		p.Expiration = strconv.AppendInt(nil, to.ttl.Milliseconds(), 10)
	}
	return p.Append(nil)
}

func appendHeaders(table frame.Table, headers []header) frame.Table {
	for _, h := range headers {
		table = frame.AppendField(table, h.name, frame.String(h.value))
	}
	return table
}

type amqpPublisher struct {
	*client.Conn
	amqpEncoder
}

func dialAMQPPublisher(r *round, s Spec) (publishLink, error) {
	conn, err := r.dial()
	switch {
	case err != nil:
		return nil, err
	case s.CommitEvery > 0:
		err = conn.Call(&frame.TxSelect{}, frame.IDTxSelectOk)
	case s.Confirms > 0:
		err = conn.Call(&frame.ConfirmSelect{}, frame.IDConfirmSelectOk)
	}
	return &amqpPublisher{conn, amqpEncoder(conn.FrameMax)}, err
}

type amqpConsumer struct {
	*client.Conn
	spec Spec
	from *sink
}

func dialAMQPConsumer(r *round, s Spec, from *sink) (consumeLink, error) {
	conn, err := r.dial()
	return &amqpConsumer{conn, s, from}, err
}

func (c *amqpConsumer) subscribe() error {
	if c.spec.Prefetch > 0 {
		if err := c.Call(&frame.BasicQos{PrefetchCount: uint16(c.spec.Prefetch)}, frame.IDBasicQosOk); err != nil {
			return err
		}
	}
	consume := frame.BasicConsume{Queue: c.from.queue, ConsumerTag: consumerTag, NoAck: c.from.ackEvery(c.spec) == 0}
	if c.from.selector != "" {
		consume.Arguments = frame.AppendField(nil, "x-selector", frame.String(c.from.selector))
	}
	return c.Call(&consume, frame.IDBasicConsumeOk)
}

func (c *amqpConsumer) appendAck(dst []byte, multiple bool) []byte {
	if c.from.rejects {
		return (&frame.BasicReject{DeliveryTag: c.Message.Tag}).Append(dst, client.Channel)
	}
	return (&frame.BasicAck{DeliveryTag: c.Message.Tag, Multiple: multiple}).Append(dst, client.Channel)
}

func (c *amqpConsumer) beginCancel() error {
	return c.Send(&frame.BasicCancel{ConsumerTag: consumerTag})
}

var overGet = transport{consume: dialGetter, polls: true}

// getter consumes with one basic.get at a time.
type getter struct {
	amqpConsumer
	request   []byte
	waiting   bool // for an answer, so it must not ask
	cancelled atomic.Bool
}

func dialGetter(r *round, s Spec, from *sink) (consumeLink, error) {
	conn, err := r.dial()
	get := frame.BasicGet{Queue: from.queue, NoAck: s.AckEvery == 0}
	return &getter{amqpConsumer: amqpConsumer{conn, s, from}, request: get.Append(nil, client.Channel)}, err
}

func (g *getter) subscribe() error { return nil }

func (g *getter) beginCancel() error {
	g.cancelled.Store(true)
	return nil
}

func (g *getter) Poll() (client.Event, error) {
	event, err := g.Conn.Poll()
	empty := event == client.Reply && g.Method == frame.IDBasicGetEmpty
	switch {
	case empty && g.cancelled.Load():
		return client.Cancelled, nil
	case empty:
		g.waiting = false
		return client.NeedMore, nil
	case event == client.Delivered:
		g.waiting = false
	}
	return event, err
}

func (g *getter) Fill() error {
	if !g.waiting {
		g.waiting = true
		if err := g.Write(g.request); err != nil {
			return err
		}
	}
	return g.Conn.Fill()
}
