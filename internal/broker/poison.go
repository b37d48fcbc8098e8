package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
)

// Poison takes a delivery out of the session, and returns a job that blocks and
// must be run. The job stores the message in message.DeadLetterQueue, with the cause
// of its failure, and only then settles it. If that fails it is requeued.
// That queue is created if need be, and the user needs no right to it.
func (s *Session) Poison(tag uint64, cause string) (job func() error, err error) {
	taken, ok := s.unacked.take(nil, tag, false)
	if !ok {
		return nil, unknownTag(tag)
	}
	h, item, v := s.unacked.release(&taken[0]), taken[0].item(), s.client.vhost
	s.gauges.unacked.Add(-1)
	return func() error {
		w := v.broker.borrowWorker()
		defer v.broker.returnWorker(w)
		w.MayBlock = true
		err := v.ensureDeadLetterQueue()
		if err == nil {
			err = w.copyPoison(h, &item, cause)
		}
		outcome := Ack
		if err != nil {
			outcome = Requeue
		}
		w.settlements = append(w.settlements, Settlement{h, item, outcome})
		w.Commit()
		return err
	}, nil
}

func (w *Worker) copyPoison(h *Holder, item *index.Item, cause string) error {
	var p message.Publishing
	if err := h.settler.Read(w, item, &p.Message); store.IsLoss(err) {
		return nil
	} else if err != nil {
		return amqperr.Storage(err)
	}
	if err := p.Reopen(); err != nil {
		return err
	}
	from := h.consumer.queue
	p.RecordFailure(from.def.Name, cause)
	routed := w.Router.Route(queueOwner{from}, "", &p, func(queue.Target) bool { return true })
	staged := routed && len(w.Batch.Staged) > 0
	receipt := w.commitCopies(from.Backend().UsesStoreBatch())
	if receipt.Err == nil && (!staged || len(receipt.Refused) > 0) {
		return amqperr.Preconditionf("%s refused the message", from.vhost.queueName(message.DeadLetterQueue))
	}
	return receipt.Err
}

// ensureDeadLetterQueue blocks until that queue's definition is durable, for no message may be settled on the strength of one that is not.
func (v *VHost) ensureDeadLetterQueue() error {
	b := v.broker
	if b.Queue(v.name, message.DeadLetterQueue) == nil {
		if err := b.agree(func() (Proposal, error) { return v.propose(v.planDeadLetterQueue) }); err != nil {
			return err
		}
	}
	return b.syncIfDirty()
}

func (v *VHost) planDeadLetterQueue(c *change) error {
	if v.queues[message.DeadLetterQueue] != nil {
		return nil
	}
	arguments := frame.AppendField(nil, JMSPriorityArgument, frame.Bool(true))
	def := catalog.Queue{VHost: v.name, Name: message.DeadLetterQueue, Durable: true, Arguments: arguments}
	return v.planQueue(c, def, v.settings.Load(), len(v.queues))
}
