package openwire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// producer is a JMS MessageProducer.
type producer struct {
	ack      codec.ProducerAck
	windowed bool
	// key is set if the producer may resend after a failover. The broker keeps its producer sequence
	// under that key, and progress says which of its messages a lone node had when it was opened.
	key      string
	progress broker.Progress
}

// sender is the working memory of one goroutine that sends.
type sender struct {
	worker  *broker.Worker
	now     int64
	message codec.Message
	inbound inbound
	address lastAddress
}

func (c *connection) addProducer(m *codec.ProducerInfo) error {
	id := objectID{m.Producer.Session, m.Producer.Value}
	if err := c.checkOwn(m.Producer); err != nil || c.producers[id] != nil {
		return err
	}
	if len(c.producers) >= maxObjects {
		return tooMany("producers")
	}
	if m.Destination.Type == codec.TypeQueue && !isComposite(m.Destination) && !bytes.HasPrefix(m.Destination.Name, []byte("amq.")) {
		_, name, err := address(nil, m.Destination)
		if err == nil {
			err = c.ensureQueue(string(name))
		}
		if err != nil {
			return err
		}
	}
	p := &producer{windowed: m.Window > 0}
	p.ack.Producer = codec.ID{Connection: []byte(c.id), Session: id.session, Value: id.value}
	if c.faultTolerant {
		p.key = fmt.Sprintf("%q %s:%d:%d", c.User(), c.id, id.session, id.value)
		p.progress = c.Broker.ProducerProgress(p.key)
	}
	c.producers[id] = p
	return nil
}

func (c *connection) removeProducer(id objectID) {
	if p := c.producers[id]; p != nil && p.key != "" {
		c.Broker.ForgetProducer(p.key)
	}
	delete(c.producers, id)
}

// sending is a message on its way in, and what it belongs to.
type sending struct {
	reply
	session     *broker.Session
	transaction *transaction
	producerKey string
	token       uint64
	copies      int // that have been published
}

// receiveMessage returns an error only for bytes that make no sense.
func (c *connection) receiveMessage(h codec.Header, fields []byte) error {
	s := &c.loop.sender
	m := &s.message
	if err := c.loop.codec.Decode(fields, m); err != nil {
		return err
	}
	if s.worker.MustCommit() {
		c.Commit()
	}
	out := sending{reply: reply{header: h}, session: c.sending, token: c.replies.NextToken()}
	repeated, err := c.admit(m, &out)
	switch {
	case repeated: // its first copy may not be durable yet
		c.Commit()
		c.replyAfter(out.reply, c.Broker.Sync)
		return nil
	case err != nil:
	case len(fields) > front.LargeMessage || isComposite(m.Destination):
		err = errTooSlow
	default:
		err = c.publish(s, m, &out, c.Commit)
	}
	if errors.Is(err, errTooSlow) {
		c.publishOffLoop(bytes.Clone(fields), out)
	} else {
		c.sent(&out, err)
	}
	return nil
}

// admit finds a message's producer and transaction, and reports whether the message is stored already.
func (c *connection) admit(m *codec.Message, out *sending) (repeated bool, err error) {
	if m.Transaction.Type != 0 {
		out.transaction, err = c.transaction(m.Transaction)
		if err != nil {
			return false, err
		}
		out.session = out.transaction.session
	}
	if err := c.checkOwn(m.ID.Producer); err != nil {
		return false, err
	}
	p := c.producers[objectID{m.ID.Producer.Session, m.ID.Producer.Value}]
	if p == nil {
		return false, illegalState.errorf("the message's producer is not open")
	}
	if p.windowed && !out.header.ResponseRequired {
		out.producer, out.size = p, int32(m.WindowSize())
	}
	if m.Persistent && out.transaction == nil {
		out.producerKey, repeated = p.key, p.progress.Has(m.ID.Sequence)
	}
	return repeated, checkParts(m.Destination)
}

func (c *connection) replyAfter(a reply, job func() error) {
	var err error
	c.Await(func() { err = job() }, func() { c.sendReply(a, err) })
}

// sent answers a message: a failure at once, and a success with its batch.
func (c *connection) sent(out *sending, err error) {
	if err == nil {
		c.replies.Add(out.reply)
		return
	}
	// The program would commit without knowing, or with some of the copies for a composite destination.
	if t := out.transaction; t != nil && (!out.header.ResponseRequired || out.copies > 0) {
		t.failure = cmp.Or(t.failure, err)
	}
	c.sendReply(out.reply, err)
}

// publish adds a message to a sender's batch. It calls commit if the batch must end for a queue to be created.
func (c *connection) publish(s *sender, m *codec.Message, out *sending, commit func()) error {
	p, err := s.inbound.convert(out.header.Type, m, s.now, c.server.opts.MaxMessageSize)
	if err != nil {
		return err
	}
	routed, err := c.route(s, p, m.Destination, out)
	if err == nil && !routed && !m.Destination.IsTopic() {
		if s == &c.loop.sender && c.Broker.Clustered() {
			return errTooSlow
		}
		commit()
		if err = c.ensureQueue(string(p.RoutingKey)); err == nil {
			routed, err = c.route(s, p, m.Destination, out)
		}
		if err == nil && !routed {
			err = invalidDestination.errorf("the queue '%s' has just been deleted", p.RoutingKey)
		}
	}
	if routed && out.producerKey != "" {
		s.worker.NoteSequence(p, out.producerKey, out.copies, m.ID.Sequence)
	}
	return err
}

func (c *connection) route(s *sender, p *message.Publishing, to codec.Destination, out *sending) (routed bool, err error) {
	p.Exchange, p.RoutingKey, err = s.address.of(to)
	if err != nil {
		return false, err
	}
	p.Token = out.token
	return out.session.Publish(s.worker, p)
}

// publishOffLoop stores a message that is large, or goes to several destinations, while the connection's input waits.
func (c *connection) publishOffLoop(fields []byte, out sending) {
	var err error
	c.PublishOffLoop(fields, func(w *broker.Worker) (receipt broker.Receipt) {
		receipt, err = c.publishAlone(w, fields, &out)
		return receipt
	}, func() { c.sent(&out, err) })
}

// publishAlone stores the copies for a composite destination as one batch, unless a queue vanishes meanwhile.
func (c *connection) publishAlone(w *broker.Worker, fields []byte, out *sending) (receipt broker.Receipt, err error) {
	s := &sender{worker: w, now: time.Now().UnixMilli()}
	if err := new(codec.Codec).Decode(fields, &s.message); err != nil {
		return receipt, err
	}
	whole := s.message
	for part := range parts(whole.Destination) {
		_, name, err := address(nil, part)
		if err == nil && part.Type == codec.TypeQueue && isComposite(whole.Destination) {
			err = c.ensureQueue(string(name))
		}
		if err != nil {
			return receipt, err
		}
	}
	commit := func() {
		last := s.worker.Commit().Await()
		receipt.At, receipt.Err = max(receipt.At, last.At), cmp.Or(receipt.Err, last.Err)
		receipt.Refused, receipt.Wait = append(receipt.Refused, last.Refused...), last.Wait
	}
	defer commit()
	for part := range parts(whole.Destination) {
		m := whole
		m.Destination = part
		if isComposite(whole.Destination) {
			m.OriginalDestination = whole.Destination
		}
		s.inbound.allowance = c.server.maxFrameSize()
		if s.inbound.converted > broker.MaxUncommitted {
			return receipt, resourceAllocation.errorf("the copies of the message take more than %d bytes", broker.MaxUncommitted)
		}
		if err := c.publish(s, &m, out, commit); err != nil {
			return receipt, err
		}
		out.copies++
	}
	return receipt, nil
}
