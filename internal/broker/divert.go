package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/store"
)

// Divert takes a delivery out of the session, and returns a job that blocks and
// must be run. The job stores the message, as edit leaves its Decoded and Hidden,
// in another queue, and only then settles it. If that fails it is requeued.
// The other queue is created if need be, and the user needs no right to it.
func (s *Session) Divert(tag uint64, queue string, edit func(*Publishing)) (job func() error, err error) {
	debts, ok := s.ledger.take(nil, tag, false)
	if !ok {
		return nil, preconditionf("unknown delivery tag %d", tag)
	}
	c, item, client := s.ledger.release(&debts[0]), debts[0].item(), s.client
	s.gauges.unacked.Add(-1)
	return func() error {
		b := client.vhost.broker
		w := b.borrowWorker()
		defer b.returnWorker(w)
		w.patient = true
		err := client.ensureQueue(queue)
		if err == nil {
			err = w.copyTo(queue, c, &item, edit)
		}
		verdict := Ack
		if err != nil {
			verdict = Requeue
		}
		w.settlements = append(w.settlements, settlement{c, item, verdict})
		w.Commit()
		return err
	}, nil
}

// ensureQueue blocks until a queue's definition is durable, for no message may be settled on the strength of one that is not.
func (c *Client) ensureQueue(name string) error {
	v := c.vhost
	err := v.broker.agree(func() error {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.queues[name] != nil {
			return nil
		}
		arguments := frame.AppendField(nil, JMSPriorityArgument, frame.Bool(true))
		return c.createQueue(catalog.Queue{VHost: v.name, Name: name, Durable: true, Arguments: arguments})
	})
	if err == nil && v.broker.DefinitionsDirty() {
		err = v.broker.SyncDefinitions()
	}
	return err
}

// readHeld blocks for a message that a consumer holds.
func (w *Worker) readHeld(c *Consumer, item *index.Item, m *store.Message) error {
	if c.feed == nil {
		return w.reader.Read(&c.queue.Queue, item, m)
	}
	answer, err := c.feed.link.ask(&request{Op: opRead, Feed: c.feed.id, Seen: shadowTag(item)})
	if err == nil && !m.Decode((&fields{rest: answer.Delivery}).bytes()) {
		return errMalformedFrame
	}
	return err
}

func (w *Worker) copyTo(target string, holder *Consumer, item *index.Item, edit func(*Publishing)) error {
	var p Publishing
	from := holder.queue
	if err := w.readHeld(holder, item, &p.Message); store.IsLoss(err) {
		return nil
	} else if err != nil {
		return storageError(err)
	}
	p.Hidden = frame.Table(p.Hidden).Without(hiddenKeys)
	if err := p.reopen(); err != nil {
		return err
	}
	p.Decoded.Present &^= frame.HasExpiration
	edit(&p)
	p.Exchange, p.RoutingKey, p.Properties = nil, []byte(target), p.Decoded.Append(nil)
	w.route.enter(from.vhost)
	w.route.find(from.vhost.exchanges[""], &p, w.now)
	routed := len(w.route.queues) > 0
	if routed {
		w.stage(&p)
	}
	receipt := w.commitCopies(from)
	if receipt.Err == nil && (!routed || len(receipt.Refused) > 0) {
		return preconditionf("%s refused the message", from.vhost.queueName(target))
	}
	return receipt.Err
}

// Ack adds to a transaction, before Apply, the acknowledgement of a delivery of another of the client's sessions.
func (c Commit) Ack(s *Session, tag uint64) error {
	w := c.worker
	var ok bool
	if w.debts, ok = s.ledger.take(w.debts[:0], tag, false); !ok {
		return preconditionf("unknown delivery tag %d", tag)
	}
	s.pay(w, w.debts, Ack)
	return nil
}

// EndTransactions rolls back what is open, and undoes BeginTransactions.
func (s *Session) EndTransactions() {
	if s.tx != nil {
		s.rollback()
		s.tx = nil
		s.gauges.transactional.Store(false)
	}
}
