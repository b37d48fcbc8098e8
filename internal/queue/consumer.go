package queue

import (
	"iter"
	"math"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/policy"
)

// ConsumerOptions are what a client has asked of a consumer. They never change.
type ConsumerOptions struct {
	Tag string
	// AutoAck settles each message as soon as it is delivered.
	AutoAck bool
	// Relayed turns AutoAck into a matter of counting: whoever passes a message on to the client gives it the outcome PassedOn.
	Relayed   bool
	Exclusive bool
	// Preferred is JMS's exclusive: the oldest such consumer gets everything, and all others stand by.
	Preferred bool
	// Prefetch limits the unacknowledged messages, unless it is zero. With Credited it is the first credit instead.
	Prefetch int
	// Credited says that each message uses one credit for good, and that only Grant gives more.
	Credited bool
	// IgnoresShared says that it is served even while its channel's shared prefetch is used up.
	IgnoresShared bool
	// Rank keeps the consumer's age among the others through a change of leader. A lower one is older.
	Rank uint64
	policy.ConsumerRules
}

// Consumer is a queue's side of a consumer. Only its session's goroutine calls its methods, unless they say otherwise.
type Consumer struct {
	// Owner is for the caller, to find its own side.
	Owner any

	queue      *Queue
	channel    *Channel
	options    *ConsumerOptions
	settlesNow bool // it needs no outcome
	usesShared bool // its messages count toward the channel's limit
	// interleaves says that its session has another consumer of the same queue. It then
	// takes a turn for each message, so that the client gets them in the queue's order.
	// Only the session sets it, under the queue's lock.
	interleaves bool

	// The queue's lock guards these.
	subscribed bool
	cancelled  bool // by the queue
	expelled   bool // it is cancelled by Expel
	moved      bool // it is cancelled by Reset
	lingers    bool // it is in its queue's list of that name
	blocked    bool // it is in line for its channel's shared credit
	notified   bool // its channel knows that it has work
	epoch      uint64
	prev, next *Consumer
	prefetch   int
	unsettled  int // assigned, and not yet settled or put back
	backlog    int // bytes assigned, and not yet delivered
	inbox      *[]index.Item
	filterState

	// These are the session's.
	outbox *[]index.Item // an inbox that is being delivered
	sent   int           // of the outbox
	rules  *policy.Rules // the queue's, when it last took messages
}

// Init readies a zero Consumer, for Subscribe or for Get. It keeps the options.
func (c *Consumer) Init(q *Queue, channel *Channel, options *ConsumerOptions) {
	c.queue, c.channel, c.options = q, channel, options
	c.settlesNow = options.AutoAck && !options.Relayed
	c.prefetch = options.Prefetch
	if c.prefetch == 0 && !options.Credited {
		c.prefetch = math.MaxInt
	}
}

// Queue returns the consumer's queue.
func (c *Consumer) Queue() *Queue { return c.queue }

// NeedsOutcome reports whether a delivery stays unacknowledged until Settle.
func (c *Consumer) NeedsOutcome() bool { return !c.settlesNow }

// Rules returns the queue's, as of the last Take or Get. It needs no lock.
func (c *Consumer) Rules() *policy.Rules { return c.rules }

// stale needs the lock. It reports whether the consumer's messages have been taken back.
func (c *Consumer) stale() bool { return c.epoch != c.queue.epoch }

// Stale reports whether the consumer's messages have been taken back.
func (c *Consumer) Stale() bool {
	c.queue.Lock()
	defer c.queue.Unlock()
	return c.stale()
}

// Cancelled reports whether the queue has ended the consumer.
func (c *Consumer) Cancelled() bool {
	c.queue.Lock()
	defer c.queue.Unlock()
	return c.cancelled
}

// Subscribe adds the consumer to its queue. Siblings are the other consumers of its session.
func (c *Consumer) Subscribe(w *Work, siblings iter.Seq[*Consumer]) error {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	if q.recovering {
		return ErrNotServing
	}
	return c.join(siblings)
}

// join needs the lock.
func (c *Consumer) join(siblings iter.Seq[*Consumer]) error {
	q := c.queue
	if q.deleted || q.deleting || q.journal.Condemned() {
		return ErrDeleting
	}
	if !q.serving && !q.recovering || q.handOver != nil {
		return ErrNotServing
	}
	exclusive := c.options.Exclusive
	if len(q.consumers) > 0 && (exclusive || q.consumers[0].options.Exclusive) || exclusive && q.rules.SingleActive {
		return amqperr.Errorf(frame.AccessRefused, "%s in exclusive use", q)
	}
	for other := range siblings {
		if other.queue == q {
			other.interleave()
			c.interleave()
			break // any others interleave already
		}
	}
	c.subscribed, c.epoch, c.usesShared = true, q.epoch, !c.options.AutoAck
	q.consumers = insertByRank(q.consumers, c)
	q.sparedUntil, q.orphaned = 0, false
	q.joinFilter(c)
	q.unpark(c)
	q.elect()
	return nil
}

func insertByRank(consumers []*Consumer, c *Consumer) []*Consumer {
	i := len(consumers)
	for i > 0 && consumers[i-1].options.Rank > c.options.Rank {
		i--
	}
	return slices.Insert(consumers, i, c)
}

// notify needs the lock. It asks the consumer's session for a turn.
func (c *Consumer) notify() {
	if !c.notified || c.interleaves {
		c.notified = true
		c.channel.notify(c)
	}
}

// interleave switches to one turn for each message, starting with those that the consumer has been assigned already.
func (c *Consumer) interleave() {
	if c.interleaves {
		return
	}
	c.interleaves = true
	for _, box := range []*[]index.Item{c.outbox, c.inbox} {
		if box != nil {
			for range *box {
				c.notify()
			}
		}
	}
}

// Withdraw takes the consumer off its queue, which dispatches nothing until Close.
// Messages that come back meanwhile then go out again in their order.
func (c *Consumer) Withdraw(w *Work) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	q.withdrawing++
	c.subscribed, q.usedAt = false, w.Now
	q.remove(c)
	c.putBackUndelivered()
	if !c.expelled && !c.stale() {
		q.leaveFilter(c)
	}
	q.trim(w)
}

// Close follows Withdraw. An auto-delete queue goes with its last consumer.
func (c *Consumer) Close(w *Work) {
	q := c.queue
	c.channel.forget(c)
	q.Lock()
	q.withdrawing--
	if c.stale() {
		q.flushAndUnlock(w)
	} else {
		q.unlockUnused(w)
	}
}

// unlockUnused is flushAndUnlock for a queue that a consumer has left. It deletes an auto-delete queue that has no other.
func (q *Queue) unlockUnused(w *Work) {
	unused := q.config.AutoDelete && len(q.consumers) == 0
	q.orphaned = unused && q.sparedUntil != 0
	q.deserted = unused && q.recovering
	due := unused && !q.orphaned && q.serving
	q.flushAndUnlock(w)
	// A stop of the broker is not the consumers leaving, so it must not take a durable queue with it.
	if due && !q.env.Stopping() {
		q.config.Owner.DeleteUnused(q, Condition{IfUnused: true})
	}
}

// Spare comes before the Withdraw of a consumer that is lost with its node.
// Its client may come back, so the queue is not deleted as unused for some milliseconds.
func (c *Consumer) Spare(w *Work, grace int64) {
	q := c.queue
	q.Lock()
	defer q.Unlock()
	if !c.stale() {
		q.sparedUntil = max(q.sparedUntil, w.Now+grace)
	}
}

// Expel ends a consumer from outside its session, which hears of it as if the queue had been deleted. Any goroutine may call it.
func (c *Consumer) Expel(w *Work) {
	q := c.queue
	q.Lock()
	found := q.remove(c)
	if found {
		c.cancelled, c.expelled, q.usedAt = true, true, w.Now
		q.leaveFilter(c)
		c.notify()
	}
	q.flushAndUnlock(w)
	if found && q.config.AutoDelete {
		q.config.Owner.DeleteUnused(q, Condition{IfUnused: true})
	}
}

func (q *Queue) remove(c *Consumer) (found bool) {
	q.park(c)
	i := slices.Index(q.consumers, c)
	if i >= 0 {
		q.consumers = slices.Delete(q.consumers, i, i+1)
		q.linger(c)
	}
	if q.active == c {
		q.active = nil
	}
	q.elect()
	return i >= 0
}

// cancelConsumers ends them all. Each hears of it once it has delivered what it was assigned.
func (q *Queue) cancelConsumers() {
	for _, c := range q.consumers {
		c.cancelled, c.prev, c.next = true, nil, nil
		c.notify()
	}
	q.consumers, q.rotations, q.active = nil, nil, nil
}

func (c *Consumer) putBackUndelivered() {
	for _, box := range []*[]index.Item{c.outbox, c.inbox} {
		if box == nil {
			continue
		}
		items := *box
		if box == c.outbox {
			items = items[c.sent:]
		}
		for i := 0; i < len(items) && !c.stale(); i++ {
			c.queue.putBack(items[i].Seq, items[i].Size)
		}
		c.returnCredit(len(items))
		recycle(box)
	}
	c.outbox, c.inbox, c.sent, c.backlog, c.opening = nil, nil, 0, 0, nil
}
