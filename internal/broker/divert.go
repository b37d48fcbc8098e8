package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// Poison takes a delivery out of the session, and returns a job that blocks and
// must be run. The job stores the message in DeadLetterQueue, with the cause
// of its failure, and only then settles it. If that fails it is requeued.
// That queue is created if need be, and the user needs no right to it.
func (s *Session) Poison(tag uint64, cause string) (job func() error, err error) {
	debts, ok := s.ledger.take(nil, tag, false)
	if !ok {
		return nil, amqperr.Preconditionf("unknown delivery tag %d", tag)
	}
	c, item, client := s.ledger.release(&debts[0]), debts[0].item(), s.client
	s.gauges.unacked.Add(-1)
	return func() error {
		b := client.vhost.broker
		w := b.borrowWorker()
		defer b.returnWorker(w)
		w.patient = true
		err := client.vhost.ensureDeadLetterQueue()
		if err == nil {
			err = w.copyFailed(c, &item, cause)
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

// ensureDeadLetterQueue blocks until that queue's definition is durable, for no message may be settled on the strength of one that is not.
func (v *VHost) ensureDeadLetterQueue() (err error) {
	if v.broker.Queue(v.name, message.DeadLetterQueue) == nil {
		err = v.broker.agree(v.createDeadLetterQueue)
	}
	if err == nil && v.broker.DefinitionsDirty() {
		err = v.broker.SyncDefinitions()
	}
	return err
}

func (v *VHost) createDeadLetterQueue() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[message.DeadLetterQueue] != nil {
		return nil
	}
	arguments := frame.AppendField(nil, JMSPriorityArgument, frame.Bool(true))
	operator := &Client{vhost: v, operator: true}
	return operator.createQueue(catalog.Queue{VHost: v.name, Name: message.DeadLetterQueue, Durable: true, Arguments: arguments})
}

// readHeld blocks for a message that a consumer holds.
func (w *Worker) readHeld(c *Consumer, item *index.Item, m *message.Message) error {
	if c.feed == nil {
		return w.reader.Read(&c.queue.Queue, item, m)
	}
	answer, err := c.feed.link.ask(&request{Op: opRead, Feed: c.feed.id, Seen: shadowTag(item)})
	if err == nil && !m.Decode((&fields{rest: answer.Delivery}).bytes()) {
		return errMalformedFrame
	}
	return err
}

func (w *Worker) copyFailed(holder *Consumer, item *index.Item, cause string) error {
	var p message.Publishing
	from := holder.queue
	if err := w.readHeld(holder, item, &p.Message); store.IsLoss(err) {
		return nil
	} else if err != nil {
		return amqperr.Storage(err)
	}
	if err := p.Reopen(); err != nil {
		return err
	}
	routed := w.stageFailed(from, &p, cause)
	receipt := w.commitCopies(from)
	if receipt.Err == nil && (!routed || len(receipt.Refused) > 0) {
		return amqperr.Preconditionf("%s refused the message", from.vhost.queueName(message.DeadLetterQueue))
	}
	return receipt.Err
}
