package queue

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// A consumer's turn is Take, reading and sending those messages without the lock, and then Delivered.

// Take returns the messages of the consumer's turn, which is usually all that it has been assigned.
func (c *Consumer) Take() []index.Item {
	if c.outbox == nil {
		c.queue.Lock()
		c.outbox, c.inbox = c.inbox, nil
		c.opened, c.opening = c.opening, nil
		c.rules = c.queue.rules
		c.queue.Unlock()
	}
	items := c.undelivered()
	if c.interleaves {
		return items[:min(1, len(items))]
	}
	return items
}

func (c *Consumer) undelivered() []index.Item {
	if c.outbox == nil {
		return nil
	}
	return (*c.outbox)[c.sent:]
}

// OpensGroup is asked of each message of a turn, in order. It reports whether the message's group has just passed to the consumer.
func (c *Consumer) OpensGroup(seq index.Seq) bool {
	if len(c.opened) == 0 || c.opened[0] != seq {
		return false
	}
	c.opened = c.opened[1:]
	return true
}

// Turn says what has become of the messages from Take.
type Turn struct {
	// Count is how many have been dealt with, Bytes their size with DeliveryOverhead, and Redelivered how many were marked so.
	Count, Bytes, Redelivered int
	// Lost are those among them that damage has lost.
	Lost []index.Item
	// Err is why the next could not be read.
	Err error
}

// Ending says whether a consumer has ended, and why.
type Ending uint8

// The endings.
const (
	NotEnded Ending = iota
	// Cancelled is for a consumer whose queue has been deleted, or that has been expelled.
	Cancelled
	// Moved is for one whose queue has been Reset.
	Moved
)

// Delivered ends a turn.
func (c *Consumer) Delivered(w *Work, turn *Turn) Ending {
	q, items := c.queue, c.undelivered()
	q.Lock()
	defer q.flushAndUnlock(w)
	q.counts[Delivered.For(c.options.AutoAck)] += uint64(turn.Count - len(turn.Lost))
	q.counts[Redelivered] += uint64(turn.Redelivered)
	gone := turn.Lost
	if c.settlesNow {
		gone = items[:turn.Count]
		c.spendCredit(len(gone))
	} else {
		c.returnCredit(len(gone))
	}
	if len(gone) > 0 && !c.stale() {
		q.settleAll(gone)
	}
	c.sent += turn.Count
	c.backlog -= turn.Bytes
	ending := NotEnded
	if turn.Err != nil {
		q.suspendReads(turn.Err, w.Now)
		c.putBackUndelivered()
	}
	if turn.Err != nil || turn.Count == len(items) {
		ending = c.emptied()
	}
	q.unpark(c)
	q.elect()
	return ending
}

// emptied follows the last message of an outbox.
func (c *Consumer) emptied() Ending {
	if c.outbox != nil {
		recycle(c.outbox)
		c.outbox, c.sent = nil, 0
	}
	c.notified = false
	if c.inbox != nil && !c.interleaves {
		c.notify()
	}
	if c.inbox != nil || !c.cancelled || !c.subscribed {
		return NotEnded
	}
	c.subscribed = false
	c.channel.forget(c)
	if c.moved {
		return Moved
	}
	return Cancelled
}

// Got is the result of Get.
type Got struct {
	// Item is zero if the queue has nothing to give now.
	Item index.Item
	// Remaining is how many messages are still ready.
	Remaining int
	// Wait, if not nil, blocks until the next message has been read from disk. Get should then be called again.
	Wait func()
}

// Get takes one message for a consumer that has not subscribed. The consumer then holds it, until Settle or Unget.
func (c *Consumer) Get(w *Work) (Got, error) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	if c.unsettled == 0 {
		c.epoch = q.epoch
	}
	if !q.serving || c.stale() || q.handOver != nil {
		return Got{}, ErrNotServing
	}
	if q.rules.Type == policy.Quorum && q.rules.SingleActive {
		return Got{}, amqperr.Errorf(frame.ResourceLocked, "cannot obtain access to locked %s. basic.get operations "+
			`are not supported by <<"quorum">> queues with single active consumer`, q)
	}
	q.usedAt, c.rules = w.Now, q.rules
	for {
		var item index.Item
		outcome := index.Empty
		if !q.paused {
			outcome = q.takeForGet(w.Now, &item)
		}
		switch outcome {
		case index.Empty:
			q.counts[FetchedEmpty]++
			return Got{}, nil
		case index.Expired:
			q.markDead(item, message.Expired)
		case index.Taken:
			c.unsettled++
			if !c.settlesNow {
				q.linger(c)
			}
			q.counts[Fetched.For(c.options.AutoAck)]++
			if item.Redelivered {
				q.counts[Redelivered]++
			}
			q.Stored.Prefetch()
			return Got{Item: item, Remaining: q.messages.Ready().Count}, nil
		case index.Cold:
			if q.brokenUntil == 0 {
				q.Stored.Prefetch()
			}
			return Got{Wait: q.awaitProgress()}, nil
		}
	}
}

// Unget ends the consumer's hold on a message from Get, which is either gone or put back unmarked.
func (c *Consumer) Unget(w *Work, item index.Item, gone bool) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	c.returnCredit(1)
	switch {
	case c.stale():
	case gone:
		q.settle(item.Seq, item.Size)
	default:
		q.putBack(item.Seq, item.Size)
	}
}
