package broker

import (
	"errors"
	"math"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// Delivery is a message on its way to a client. It is borrowed for one call of an Outlet.
type Delivery struct {
	message.Message
	Tag         uint64
	Redelivered bool
	// FirstOfGroup says that its group has just passed to this consumer.
	FirstOfGroup bool
	Returns      uint16 // how often it has been requeued
	Seq          index.Seq

	reader *store.Reader
}

// Keep makes the delivery's Body stay valid until release is called.
func (d *Delivery) Keep() (release func()) {
	if d.reader == nil { // it lies in a frame from another node, which is not used again
		return func() {}
	}
	return d.reader.Keep()
}

// Sink is where a session's deliveries go.
type Sink interface {
	// Congested reports whether deliveries should wait.
	Congested() bool
	// Deliver sends a message, and returns what Congested now would.
	Deliver(c *Consumer, d *Delivery) (congested bool)
	// Cancelled says that a consumer has ended because its queue has.
	Cancelled(c *Consumer)
}

// Deliver hands out what has been assigned to the session's consumers. If it
// returns false the outlet was congested, and the owner must call again once it is not.
func (s *Session) Deliver(w *Worker, out Sink) (done bool) {
	defer w.finish()
	s.mu.Lock()
	s.draining = append(s.draining, s.ready...)
	clear(s.ready)
	s.ready, s.awake = s.ready[:0], false
	s.mu.Unlock()
	s.feedHungry(w)
	served := 0
	for _, c := range s.draining {
		if out.Congested() || !s.drain(w, c, out) {
			break
		}
		served++
	}
	s.draining = slices.Delete(s.draining, 0, served)
	return len(s.draining) == 0 && (s.remote == nil || s.deliverRemote(w, out))
}

// drain gives a consumer its turn, which is usually a whole inbox, and reports whether it got to the end of that.
func (s *Session) drain(w *Worker, c *Consumer, out Sink) bool {
	q := c.queue
	if c.outbox == nil {
		q.Lock()
		c.outbox, c.inbox = c.inbox, nil
		c.learnRules()
		c.opened, c.opening = c.opening, nil
		q.Unlock()
	}
	var items []index.Item
	if c.outbox != nil {
		items = (*c.outbox)[c.sent:]
	}
	turn := items
	if c.interleaves {
		turn = items[:min(1, len(items))]
	}
	firstTag := s.ledger.lastTag + 1
	count, bytes, err := s.send(w, c, turn, out)
	if !c.autoAck && count > 0 {
		s.watch(firstTag, s.ledger.lastTag, w.now, c.timeout)
	}

	q.Lock()
	c.countDeliveries(delivered, items[:count], len(w.items))
	gone := w.items
	if c.autoAck {
		gone = items[:count]
	}
	if !c.stale() {
		q.settleAll(gone)
	}
	if c.autoAck {
		c.settled(len(gone))
	} else {
		c.returnCredit(len(gone))
	}
	c.sent, c.backlog = c.sent+count, c.backlog-bytes
	finished := count == len(items) || err != nil
	if err != nil {
		q.breakDown(err, w.now)
		c.putBackUndelivered()
	} else if finished && c.outbox != nil {
		recycle(c.outbox)
		c.outbox, c.sent = nil, 0
	}
	ended := finished && c.inbox == nil && c.orphaned && c.subscribed
	if finished {
		c.enlisted = false
		if c.inbox != nil && !c.interleaves {
			c.enlist()
		}
	}
	c.subscribed = c.subscribed && !ended
	moved := c.moved && !s.shadow
	q.unpark(c)
	q.elect()
	q.unlock(w)
	if ended && moved {
		s.relocate(c)
	} else if ended {
		s.forget(c)
		out.Cancelled(c)
	}
	return finished || count == len(turn)
}

// send goes through items until the outlet is congested. It leaves in w.items those that damage has lost.
func (s *Session) send(w *Worker, c *Consumer, items []index.Item, out Sink) (count, bytes int, err error) {
	w.items = w.items[:0]
	for congested := false; count < len(items) && !congested; count++ {
		item := &items[count]
		if err := s.prepare(w, c, item); err == nil {
			congested = out.Deliver(c, &w.delivery)
		} else if store.IsLoss(err) {
			w.items = append(w.items, *item)
		} else {
			return count, bytes, err
		}
		bytes += int(item.Size) + deliveryOverhead
	}
	return count, bytes, nil
}

// prepare reads a message into w.delivery, gives it its tag and enters it in the ledger.
func (s *Session) prepare(w *Worker, c *Consumer, item *index.Item) error {
	d := &w.delivery
	if err := w.reader.Read(&c.queue.Queue, item, &d.Message); err != nil {
		return err
	}
	s.ledger.lastTag++
	d.Tag, d.Redelivered, d.Returns, d.Seq = s.ledger.lastTag, item.Redelivered, item.Returns, item.Seq
	d.FirstOfGroup = len(c.opened) > 0 && c.opened[0] == item.Seq
	if d.FirstOfGroup {
		c.opened = c.opened[1:]
	}
	if !c.autoAck {
		s.ledger.add(c, item)
	}
	if c.counting && item.Returns > 0 {
		var p frame.Properties
		if p.Decode(d.Properties) == nil {
			p.Present, p.Headers = p.Present|frame.HasHeaders, p.Headers.With("x-delivery-count", frame.Long(int64(item.Returns)))
			d.Properties = p.Append(nil)
		}
	}
	if c.traced {
		s.traceDelivery(w, c.queue, d)
	}
	return nil
}

// Get takes one message from a queue and gives it to got, with how many remain
// ready. If the queue is empty, got is not called. If the message must first be
// read from disk, Get returns a function that waits for that, and should then be called again.
func (s *Session) Get(w *Worker, queue string, autoAck bool, got func(d *Delivery, remaining int)) (wait func(), err error) {
	defer w.finish()
	q, err := s.client.readableQueue(queue)
	if err != nil {
		return nil, err
	}
	wait, err = s.getFrom(w, q, autoAck, false, got)
	if errors.Is(err, errMoved) {
		err = s.getRemote(w, q, autoAck, got)
	}
	return wait, err
}

func (s *Session) getFrom(w *Worker, q *Queue, autoAck, passesOn bool, got func(d *Delivery, remaining int)) (wait func(), err error) {
	q.Lock()
	c := s.getters[q]
	if c == nil || autoAck || c.stale() {
		c = &Consumer{queue: q, session: s, autoAck: autoAck, prefetch: math.MaxInt, term: q.term}
	}
	c.passesOn = passesOn
	q.Unlock()
	for {
		item, remaining, wait, err := q.takeOne(w, c)
		if item.Seq == 0 {
			return wait, err
		}
		if err = s.prepare(w, c, &item); err == nil {
			got(&w.delivery, remaining)
			if !autoAck {
				s.holdGot(w, c)
				return nil, nil
			}
		}
		if !autoAck {
			s.gauges.unacked.Add(-1)
		}
		q.Lock()
		c.unsettled--
		switch {
		case c.stale():
		case err == nil || store.IsLoss(err):
			q.settle(item.Seq, item.Size)
		default:
			q.putBack(item.Seq, item.Size)
		}
		q.unlock(w)
		if !store.IsLoss(err) {
			return nil, amqperr.Storage(err)
		}
	}
}

func (s *Session) holdGot(w *Worker, c *Consumer) {
	if s.getters == nil {
		s.getters = map[*Queue]*Consumer{}
	}
	s.getters[c.queue] = c
	s.watch(s.ledger.lastTag, s.ledger.lastTag, w.now, c.timeout)
}

// takeOne returns a zero item if it has none to give now.
func (q *Queue) takeOne(w *Worker, c *Consumer) (item index.Item, remaining int, wait func(), err error) {
	q.Lock()
	defer q.unlock(w)
	if !q.serves() || c.stale() {
		return item, 0, nil, errMoved
	}
	if q.quorum && q.rules.singleActive {
		return item, 0, nil, amqperr.Errorf(frame.ResourceLocked, "cannot obtain access to locked %s. basic.get operations "+
			`are not supported by <<"quorum">> queues with single active consumer`, q)
	}
	q.usedAt = w.now
	c.learnRules()
	for {
		var next index.Item
		outcome := index.Empty
		if !q.suspended {
			outcome = q.takeForGet(w.now, &next)
		}
		switch outcome {
		case index.Empty:
			q.counts[fetchedEmpty]++
			c.session.count(fetchedEmpty, 1)
			return item, 0, nil, nil
		case index.Expired:
			q.doom(next, message.Expired)
		case index.Taken:
			c.unsettled++
			c.countDeliveries(fetched, []index.Item{next}, 0)
			q.Prefetch()
			return next, q.Index.Ready().Count, nil, nil
		case index.Cold:
			if q.brokenUntil == 0 {
				q.Prefetch()
			}
			return item, 0, q.awaitProgress(), nil
		}
	}
}
