package queue

import "slices"

func (c *Consumer) hasCredit() bool { return c.unsettled < c.prefetch && c.backlog < inboxBytes }

func (c *Consumer) claimCredit() bool {
	if !c.hasCredit() {
		return false
	}
	shared := c.usesShared || !c.options.IgnoresShared && c.channel.limit.Load() != 0
	if shared && !c.channel.claimCredit(c) {
		return false
	}
	c.unsettled++
	return true
}

func (c *Consumer) returnCredit(count int) {
	c.unsettled -= count
	if c.lingers && c.unsettled == 0 {
		c.lingers = false
		delete(c.queue.lingering, c)
	}
	if c.usesShared {
		c.channel.ReturnCredit(count)
	}
}

// spendCredit is returnCredit for messages that reached the client, which have used up a Credited consumer's credit.
func (c *Consumer) spendCredit(count int) {
	c.returnCredit(count)
	if c.options.Credited {
		c.prefetch -= count
	}
}

// Grant lets a Credited consumer have more messages or, if count is negative, takes back credit that it has not used.
func (c *Consumer) Grant(w *Work, count int) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	c.prefetch = max(c.prefetch+count, c.unsettled)
	q.unpark(c)
}

// Credit returns what a Credited consumer has not used.
func (c *Consumer) Credit() int {
	c.queue.Lock()
	defer c.queue.Unlock()
	return max(c.prefetch-c.unsettled, 0)
}

// Drained reports whether the consumer has credit, nothing is on its way to it, and its queue has nothing for it.
// While the queue is still reading or searching, it returns a function that waits for that, and should then be called again.
func (c *Consumer) Drained(w *Work) (drained bool, wait func()) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	q.dispatch(w.Now)
	if !c.hasCredit() || c.backlog > 0 {
		return false, nil
	}
	looking := q.filter == nil || q.filter.resuming || c.cold || q.brokenUntil != 0
	if looking && c.next != nil && q.withdrawing == 0 && !q.paused && q.messages.HasReady() {
		return false, q.awaitProgress()
	}
	return true, nil
}

// Starved reports whether the queue has nothing ready for a consumer that could take more.
// Consumers of negative priority, as the links of other brokers are, do not count.
func (q *Queue) Starved() bool {
	q.Lock()
	defer q.Unlock()
	return q.serving && !q.paused && q.messages.Ready().Count == 0 && slices.ContainsFunc(q.consumers, func(c *Consumer) bool {
		return c.options.Priority >= 0 && q.mayServe(c)
	})
}
