package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

const (
	// inboxBytes bounds what a consumer is assigned ahead of its socket, so a stalled one holds back little.
	inboxBytes = 1 << 20
	// deliveryOverhead stands for a delivery's bytes beyond its body.
	deliveryOverhead = 96
)

// rotation is a ring of the consumers of one priority that may have credit.
type rotation struct {
	priority int64
	head     *Consumer
}

// dispatch assigns ready messages to consumers in turn. As in RabbitMQ, one that
// is found without credit leaves the rotation, and rejoins it at the back.
func (q *Queue) dispatch(now int64) {
	if (q.sieve != nil || q.Index.HasMarks()) && q.sift(now) {
		return
	}
	for len(q.rotations) > 0 && q.Index.HasReady() && q.dispatches() {
		r := &q.rotations[0]
		c := r.head
		if !c.claimCredit() {
			q.park(c)
			continue
		}
		var item index.Item
		outcome := q.Index.Take(now, &item)
		if outcome == index.Taken {
			r.head = c.next
			c.assign(&item)
			if c.next == c && !c.interleaves && q.Index.HasReady() && c.session.shared.Load() == 0 {
				c.assignRun(now)
			}
			continue
		}
		c.returnCredit(1)
		if outcome != index.Expired {
			return
		}
		q.doom(item, message.Expired)
	}
}

func (q *Queue) rotationOf(c *Consumer) (int, bool) {
	return slices.BinarySearchFunc(q.rotations, c.priority, func(r rotation, priority int64) int {
		return cmp.Compare(priority, r.priority)
	})
}

// unpark puts a consumer at the back of its rotation, if it may be served.
func (q *Queue) unpark(c *Consumer) {
	if c.next != nil || c.hungry || !c.subscribed || c.orphaned || c.remote || !c.hasCredit() || (q.rules.singleActive && q.active != c) {
		return
	}
	i, found := q.rotationOf(c)
	if !found {
		c.prev, c.next = c, c
		q.rotations = slices.Insert(q.rotations, i, rotation{c.priority, c})
		return
	}
	head := q.rotations[i].head
	c.prev, c.next = head.prev, head
	head.prev.next, head.prev = c, c
}

func (q *Queue) park(c *Consumer) {
	if c.next == nil {
		return
	}
	i, _ := q.rotationOf(c)
	if c.next == c {
		q.rotations = slices.Delete(q.rotations, i, i+1)
	} else {
		c.prev.next, c.next.prev = c.next, c.prev
		if q.rotations[i].head == c {
			q.rotations[i].head = c.next
		}
	}
	c.prev, c.next = nil, nil
}

// elect chooses the single active consumer: the oldest of the highest priority.
// On a classic queue it stays for life. On a quorum queue it yields to a higher
// priority, once it has nothing unacknowledged.
func (q *Queue) elect() {
	if !q.rules.singleActive || len(q.consumers) == 0 || (q.active != nil && !q.quorum) || q.away.Load() {
		return
	}
	best := slices.MaxFunc(q.consumers, func(a, b *Consumer) int { return cmp.Compare(a.priority, b.priority) })
	if q.active != nil {
		if best.priority <= q.active.priority {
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
