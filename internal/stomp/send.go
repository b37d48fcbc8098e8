package stomp

import (
	"bytes"
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/front"
)

// maxDeclared bounds how many queues a connection remembers having made sure of.
const maxDeclared = 1024

func (c *connection) send(f *Frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	if t != nil {
		if err := c.publish(t.session, f); err != nil {
			return err
		}
		return c.deferReceipt(t, f)
	}
	if len(f.Body) < front.LargeMessage {
		return c.publish(c.session, f)
	}
	if err := c.flush(); err != nil {
		return err
	}
	t = c.newTransaction()
	if err := c.publish(t.session, f); err != nil {
		t.session.Close(c.Worker)
		return err
	}
	return c.apply(t, f)
}

// flush commits the batch, as must be done before anything but a publish or a settlement.
// It fails if that has ended the connection.
func (c *connection) flush() error {
	c.Commit()
	if !c.Running() {
		return errAnswered
	}
	return nil
}

// target is the destination of a connection's last SEND, which most of the next ones have too.
type target struct {
	header      []byte
	destination destination
	declared    bool
}

func (c *connection) setTarget(f *Frame) error {
	t := &c.target
	header, _ := f.Get("destination")
	if len(header) > 0 && bytes.Equal(header, t.header) {
		return nil
	}
	d, err := destinationOf(f)
	if err != nil {
		return err
	}
	t.header = append(t.header[:0], header...)
	t.destination.kind = d.kind
	t.destination.exchange = append(t.destination.exchange[:0], d.exchange...)
	t.destination.key = append(t.destination.key[:0], d.key...)
	_, t.declared = c.declared[string(d.key)]
	return nil
}

func (c *connection) publish(session *broker.Session, f *Frame) error {
	if err := c.setTarget(f); err != nil {
		return err
	}
	d := &c.target.destination
	if err := c.convert(d, f); err != nil {
		return err
	}
	if d.kind != toQueue {
		_, err := c.offer(session, f)
		return err
	}
	if c.target.declared {
		if routed, err := c.offer(session, f); routed || err != nil {
			return err
		}
	}
	if err := c.ensureQueue(*d, f); err != nil { // it is new to us, or has been deleted
		return err
	}
	if err := c.convert(d, f); err != nil { // again, for others may have used the loop meanwhile
		return err
	}
	_, err := c.offer(session, f)
	return err
}

// convert fills the loop's Publishing.
func (c *connection) convert(d *destination, f *Frame) error {
	l := c.loop
	p := &l.publishing
	if err := readProperties(&p.Decoded, f, l.headers); err != nil {
		return err
	}
	delay, err := delayOf(f)
	if err != nil {
		return err
	}
	p.Delay = delay
	l.headers = p.Decoded.Headers
	if bytes.HasPrefix(p.Decoded.ReplyTo, []byte(tempQueuePrefix)) {
		name, known := c.replyQueues[string(p.Decoded.ReplyTo)]
		if !known {
			if err := c.createReplyQueue(string(p.Decoded.ReplyTo)); err != nil {
				return err
			}
			return c.convert(d, f)
		}
		p.Decoded.ReplyTo = []byte(name)
	}
	l.properties = p.Decoded.Append(l.properties[:0])
	p.Exchange, p.RoutingKey, p.Properties, p.Body = d.exchange, d.key, l.properties, f.Body
	return nil
}

func (c *connection) offer(session *broker.Session, f *Frame) (routed bool, err error) {
	w, p := c.Worker, &c.loop.publishing
	if w.MustCommit() {
		if err := c.flush(); err != nil {
			return false, err
		}
	}
	p.Token = 0
	if _, wanted := f.Get("receipt"); wanted {
		p.Token = c.replies.NextToken()
	}
	return session.Publish(w, p)
}

// ensureQueue creates a SEND's queue. One that exists will do as it is.
func (c *connection) ensureQueue(d destination, f *Frame) error {
	def, err := queueFor(d, f)
	if err = cmp.Or(err, c.mayAskNodes()); err == nil {
		err = c.flush()
	}
	if err != nil {
		return err
	}
	if _, err := c.Client.DeclareQueue(def); err != nil {
		code := codeOf(err)
		if _, missing := c.Client.CheckQueue(def.Name); code != frame.ResourceLocked && (code != frame.PreconditionFailed || missing != nil) {
			return err
		}
	}
	if c.declared == nil || len(c.declared) == maxDeclared {
		c.declared = map[string]struct{}{}
	}
	c.declared[def.Name] = struct{}{}
	c.target.declared = true
	return nil
}

// createReplyQueue makes the queue behind a temporary destination, and subscribes to it.
func (c *connection) createReplyQueue(temporary string) error {
	if err := cmp.Or(c.mayAskNodes(), c.flush()); err != nil {
		return err
	}
	status, err := c.Client.DeclareQueue(catalog.Queue{Exclusive: true, AutoDelete: true})
	if err != nil {
		return err
	}
	if err := c.consume(&subscription{id: temporary, queue: status.Name}, broker.Subscription{Tag: namedTag + temporary, AutoAck: true}); err != nil {
		return err
	}
	if c.replyQueues == nil {
		c.replyQueues = map[string]string{}
	}
	c.replyQueues[temporary] = status.Name
	return nil
}
