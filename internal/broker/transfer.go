package broker

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Move puts messages at the end of another queue. A crash may leave one in both queues, and never in neither.
// A full queue refuses them whatever its overflow, so a move drops and dead-letters nothing. It blocks.
func (c *Client) Move(name, target string, which Selection) (Transferred, error) {
	return c.transfer(name, func(backend Backend) (Transferred, error) { return backend.Move(target, which) })
}

// Replay is Move, of each dead letter to the queue in which it last died, under the exchange and key
// that it had there. It is not routed again, for other queues have had their copies.
func (c *Client) Replay(name string, which Selection) (Transferred, error) {
	return c.transfer(name, func(backend Backend) (Transferred, error) { return backend.Replay(which) })
}

// transfer asks for the rights that it would take to get the messages and publish them to a queue by name.
func (c *Client) transfer(name string, run func(Backend) (Transferred, error)) (result Transferred, err error) {
	q, err := c.readableQueue(name)
	if err = cmp.Or(err, c.CheckExchangeAccess(Write, "")); err != nil {
		return result, err
	}
	err = c.manage(q, func(backend Backend) (err error) {
		result, err = run(backend)
		return err
	})
	return result, err
}

// Move implements Backend.
func (l *Local) Move(target string, which Selection) (Transferred, error) {
	v := l.queue.vhost
	to := v.broker.Queue(v.name, target)
	if to == nil {
		return Transferred{}, v.queueName(target).NotFound()
	}
	if to == l.queue {
		return Transferred{}, amqperr.Preconditionf("cannot move messages from %s to itself", to)
	}
	return l.transfer(which, func(*message.Publishing) *Queue { return to })
}

// Replay implements Backend.
func (l *Local) Replay(which Selection) (Transferred, error) {
	v := l.queue.vhost
	return l.transfer(which, func(p *message.Publishing) *Queue {
		if name, died := p.Revive(); died {
			return v.broker.Queue(v.name, name)
		}
		return nil
	})
}

func (l *Local) transfer(which Selection, targetOf func(*message.Publishing) *Queue) (Transferred, error) {
	b := l.queue.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	w.MayBlock = true
	result, err := l.messages.Transfer(&w.Work, which, &mover{worker: w, source: &l.messages, targetOf: targetOf})
	return result, cmp.Or(err, l.Sync())
}

// mover implements queue.Mover.
type mover struct {
	worker   *Worker
	source   *queue.Queue
	targetOf func(*message.Publishing) *Queue // nil skips the message
	copies   []Refusal                        // one for each that is staged
}

func (m *mover) Stage(p *message.Publishing, durable bool) bool {
	target := m.targetOf(p)
	if target == nil {
		return false
	}
	m.worker.Batch.Moving = true
	m.worker.stageFor([]*Queue{target}, p, durable)
	m.copies = append(m.copies, Refusal{Token: p.Token, Queue: target})
	return true
}

func (m *mover) Commit() Receipt {
	w, copies := m.worker, m.copies
	m.copies = nil
	// No message may be settled on the strength of a queue that a crash would forget.
	if err := w.broker.SyncDefinitions(); err != nil {
		return w.fail(err)
	}
	receipt := w.Router.CommitCopies(m.source)
	for _, staged := range copies {
		if !staged.Queue.(*Queue).local.messages.Lasts() { // perhaps before it was offered its copy
			receipt.Refused = append(receipt.Refused, staged)
		}
	}
	return receipt
}
