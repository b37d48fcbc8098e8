package queue

import (
	"cmp"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

const (
	// inboxBytes bounds what a consumer is assigned ahead of its socket, so a stalled one holds back little.
	inboxBytes = 1 << 20
	// DeliveryOverhead stands for a delivery's bytes beyond its body.
	DeliveryOverhead = 96
)

// rotation is a ring of the consumers of one priority that may have credit.
type rotation struct {
	priority int64
	head     *Consumer
}

// dispatches reports whether consumers may be assigned messages now.
func (q *Queue) dispatches() bool {
	return q.serving && q.withdrawing == 0 && !q.paused && q.brokenUntil == 0 && q.handOver == nil
}

// dispatch assigns ready messages to consumers in turn. As in RabbitMQ, one that
// is found without credit leaves the rotation, and rejoins it at the back.
func (q *Queue) dispatch(now int64) {
	if (q.filter != nil || q.messages.HasMarks()) && q.dispatchFiltered(now) {
		return
	}
	for len(q.rotations) > 0 && q.messages.HasReady() && q.dispatches() {
		r := &q.rotations[0]
		c := r.head
		if !c.claimCredit() {
			q.park(c)
			continue
		}
		var item index.Item
		outcome := q.messages.Take(now, &item)
		if outcome == index.Taken {
			r.head = c.next
			c.assign(&item)
			if c.next == c && !c.interleaves && q.messages.HasReady() && c.channel.limit.Load() == 0 {
				c.assignRun(now)
			}
			continue
		}
		c.returnCredit(1)
		if outcome != index.Expired {
			return
		}
		q.markDead(item, message.Expired)
	}
}

var inboxes = sync.Pool{New: func() any { return new([]index.Item) }}

func recycle(box *[]index.Item) {
	*box = (*box)[:0]
	inboxes.Put(box)
}

func (c *Consumer) assign(item *index.Item) {
	if c.inbox == nil {
		c.inbox = inboxes.Get().(*[]index.Item)
		c.notify()
	} else if c.interleaves {
		c.notify()
	}
	*c.inbox = append(*c.inbox, index.Item{})
	to := &(*c.inbox)[len(*c.inbox)-1] // field by field, for a wide copy would stall on the narrow stores just made
	to.Seq, to.Segment, to.Offset, to.Size = item.Seq, item.Segment, item.Offset, item.Size
	to.Returns, to.Redelivered, to.Fresh = item.Returns, item.Redelivered, item.Fresh
	c.backlog += int(item.Size) + DeliveryOverhead
}

// assignRun follows assign, for a consumer that is alone in its rotation and has only its own limits.
func (c *Consumer) assignRun(now int64) {
	items, spent := c.queue.messages.TakeRun(now, *c.inbox, c.prefetch-c.unsettled, inboxBytes-c.backlog, DeliveryOverhead)
	count := len(items) - len(*c.inbox)
	*c.inbox = items
	c.unsettled += count
	c.backlog += spent
	if c.usesShared {
		c.channel.used.Add(int64(count))
	}
}

func (q *Queue) rotationOf(c *Consumer) (int, bool) {
	return slices.BinarySearchFunc(q.rotations, c.options.Priority, func(r rotation, priority int64) int {
		return cmp.Compare(priority, r.priority)
	})
}

// unpark puts a consumer at the back of its rotation, if it may be served.
func (q *Queue) unpark(c *Consumer) {
	if c.next != nil || c.blocked || !c.subscribed || c.cancelled || !q.mayServe(c) {
		return
	}
	i, found := q.rotationOf(c)
	if !found {
		c.prev, c.next = c, c
		q.rotations = slices.Insert(q.rotations, i, rotation{c.options.Priority, c})
		return
	}
	head := q.rotations[i].head
	c.prev, c.next = head.prev, head
	head.prev.next, head.prev = c, c
}

func (q *Queue) mayServe(c *Consumer) bool {
	return c.hasCredit() && (!q.rules.SingleActive || q.active == c)
}

func (q *Queue) park(c *Consumer) {
	if c.next == nil {
		return
	}
	i, _ := q.rotationOf(c)
	if q.rotations[i].head == c {
		q.rotations[i].head = c.next
	}
	if c.next == c {
		q.rotations = slices.Delete(q.rotations, i, i+1)
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.prev, c.next = nil, nil
}

// elect chooses the single active consumer: the oldest of the highest priority.
// On a classic queue it stays for life. On a quorum queue it yields to a higher
// priority, once it has nothing unacknowledged.
func (q *Queue) elect() {
	if !q.rules.SingleActive || !q.serving || len(q.consumers) == 0 || (q.active != nil && q.rules.Type != policy.Quorum) {
		return
	}
	best := slices.MaxFunc(q.consumers, func(a, b *Consumer) int { return cmp.Compare(a.options.Priority, b.options.Priority) })
	if q.active != nil {
		if best.options.Priority <= q.active.options.Priority {
			return
		}
		q.park(q.active)
		if q.active.unsettled > 0 {
			return
		}
	}
	q.active = best
	q.unpark(best)
}
