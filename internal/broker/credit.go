package broker

// QueueID identifies the consumer's queue. If its top bit is set the queue is transient, and a later run may reuse it.
func (c *Consumer) QueueID() uint64 { return c.queue.def.ID }

// Grant lets a Credited consumer have more messages or, if count is negative, takes back credit that it has not used.
func (s *Session) Grant(w *Worker, c *Consumer, count int) {
	if c.remote {
		s.grantRemote(c, count)
		return
	}
	defer w.finish()
	q := c.queue
	q.Lock()
	defer q.unlock(w)
	c.prefetch = max(c.prefetch+count, c.unsettled)
	q.unpark(c)
}

// settled is returnCredit for messages that reached the client, which have used up a Credited consumer's credit.
func (c *Consumer) settled(count int) {
	c.returnCredit(count)
	if c.credited {
		c.prefetch -= count
	}
}

// Drained reports whether a consumer has credit, nothing is on its way to it, and its queue has nothing for it.
// While the queue is still reading or searching, it returns a function that waits for that, and should then be called again.
func (s *Session) Drained(w *Worker, c *Consumer) (starving bool, wait func()) {
	if c.remote {
		return s.starvingRemote(c)
	}
	defer w.finish()
	q := c.queue
	q.Lock()
	defer q.unlock(w)
	q.dispatch(w.now)
	if !c.hasCredit() || c.backlog > 0 {
		return false, nil
	}
	looking := q.sieve == nil || q.sieve.resuming || c.cold || q.brokenUntil != 0
	if looking && c.next != nil && q.paused == 0 && !q.suspended && q.Index.HasReady() {
		return false, q.awaitProgress()
	}
	return true, nil
}
