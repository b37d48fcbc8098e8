package simulation

import (
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
)

// clients are the sessions of one life: one that confirms, and one in transactions.
type clients struct {
	plain, tx *session
	// consumed are the queues that have a consumer, which are never polled, so that their order is known.
	consumed []string
}

type session struct {
	*broker.Session
	run  *run
	held []delivery
}

type delivery struct {
	*claim
	tag   uint64
	queue string
}

func (s *session) Congested() bool            { return false }
func (s *session) Cancelled(*broker.Consumer) { failf("a consumer was cancelled") }

func (s *session) Deliver(c *broker.Consumer, d *broker.Delivery) bool {
	s.receive(c.Tag, d)
	return s.run.rng.IntN(8) == 0
}

func (s *session) receive(queue string, d *broker.Delivery) {
	r := s.run
	c := r.inspect(queue, d, r.now, r.order)
	if c.live == 0 && !r.dead {
		failf("%s delivered message %d after it was settled", queue, c.id)
	}
	if queue == c.family.name {
		c.deliveries++
	}
	s.held = append(s.held, delivery{c, d.Tag, queue})
	r.tally["deliveries"]++
}

func (r *run) connect() {
	r.clients = clients{
		plain: &session{Session: r.client.NewSession(polled{}), run: r},
		tx:    &session{Session: r.client.NewSession(polled{}), run: r},
	}
	r.tx.BeginTransactions()
	r.plain.SetPrefetch(1+r.rng.IntN(6), false)
	for _, f := range r.families {
		if f.volatile {
			must(f.declare(r.client))
		}
		if queue := pick(r.rng, f.queues()); !f.temporary && f.name != "idle" && r.rng.IntN(3) == 0 {
			_, err := r.plain.Consume(r.worker, broker.Subscription{Queue: queue, Tag: queue})
			must(err)
			r.consumed = append(r.consumed, queue)
		}
	}
}

func (r *run) disconnect() {
	for _, queue := range r.consumed {
		r.plain.Cancel(r.worker, queue)
	}
	r.plain.Close(r.worker)
	r.tx.Close(r.worker)
}

// clientStep does something that never waits for the disk.
func (r *run) clientStep() {
	switch n := r.rng.IntN(100); {
	case n < 22:
		r.publishBatch()
	case n < 35:
		r.plain.Session.Deliver(r.worker, r.plain)
	case n < 55:
		r.get(r.plain)
	case n < 82:
		r.settleSome()
	case n < 88:
		r.get(r.tx)
	case n < 95:
		r.transact()
	case n < 97:
		r.purge()
	default:
		r.declareOrDelete()
	}
}

// publish returns the claims that the message will give rise to.
func (r *run) publish(s *session) (claims []*claim) {
	r.lastID++
	m := testMessage{id: r.lastID, size: r.rng.IntN(400), priority: uint8(r.rng.IntN(3)), persistent: r.rng.IntN(5) > 0}
	if r.rng.IntN(100) == 0 {
		m.size += segmentSize
	}
	f := pick(r.rng, r.families)
	exchange, targets := "", []*family{f}
	if f.delayed {
		exchange = "later"
	} else if f.deleted || f.name == "unique" && s == r.tx || r.rng.IntN(6) == 0 {
		exchange = "amq.fanout"
		targets = slices.DeleteFunc(slices.Clone(r.families), func(f *family) bool { return !slices.Contains(fanned, f.name) })
	} else if f.name == "quorum" {
		m.persistent = true // or its dead letter would not be
	}
	if routed, err := s.Publish(r.worker, m.publishing(exchange, f.name)); err != nil || !routed {
		failf("publishing to %s: routed %v, %v", f.name, routed, err)
	}
	for _, f := range targets {
		c := &claim{testMessage: m, family: f, durable: m.persistent && !f.volatile, live: 1}
		claims = append(claims, c)
		if f.delayed {
			c.notBefore = r.now + delay
		}
	}
	return claims
}

func (r *run) enter(c *claim) {
	r.lastRank++
	c.rank, r.claims[c.key()], r.ranked = r.lastRank, c, append(r.ranked, c)
}

func (r *run) publishBatch() {
	var claims, taken []*claim
	for range 1 + r.rng.IntN(5) {
		claims = append(claims, r.publish(r.plain)...)
	}
	receipt := r.worker.Commit()
	r.logf("published up to %d: %v", r.lastID, receipt.Err)
	if r.refusedAll(receipt.Err) {
		return
	}
	for _, c := range claims {
		refused := slices.ContainsFunc(receipt.Refused, func(f broker.Refusal) bool { return f.Token == uint64(c.id) })
		if refused != r.duplicates(c) && !r.everFaulted {
			failf("%s: refused is %v for message %d", c.family.name, refused, c.id)
		}
		if !refused {
			r.enter(c)
			taken = append(taken, c)
		}
	}
	r.confirm(receipt, transaction{published: taken})
}

func (r *run) refusedAll(err error) bool {
	if err != nil && !r.faulted && !r.dead {
		failf("a sound broker failed: %v", err)
	}
	return err != nil
}

func (r *run) duplicates(c *claim) bool {
	return c.family.name == "unique" && slices.ContainsFunc(r.ranked, func(other *claim) bool {
		return other.family == c.family && other.live > 0 && other.testMessage.key() == c.testMessage.key()
	})
}

type waiter func(error)

func (w waiter) Synced(err error) { w(err) }

func (r *run) confirm(receipt broker.Receipt, t transaction) {
	afterFailure := r.syncFailed
	answer := func(err error) {
		if err != nil {
			return
		}
		for _, c := range t.published {
			c.confirmed = true
			if c.durable && afterFailure {
				failf("message %d was confirmed after a failed sync", c.id)
			}
			r.tally["confirms"]++
		}
		for _, c := range t.acked {
			if !c.family.deleted {
				c.doubtful = max(c.doubtful-1, 0)
			}
		}
	}
	if r.Synced(receipt.At) {
		answer(nil)
	} else {
		r.AfterSync(receipt.At, waiter(answer))
	}
}

func (r *run) get(s *session) {
	f := pick(r.rng, r.families)
	queue := pick(r.rng, f.queues())
	if f.deleted || slices.Contains(r.consumed, queue) || f.name == "idle" && r.rng.IntN(8) > 0 {
		return
	}
	for range 1 + r.rng.IntN(6) {
		_, err := s.Get(r.worker, queue, false, func(d *broker.Delivery, _ int) { s.receive(queue, d) })
		r.refusedAll(err)
	}
}

func (r *run) settleSome() {
	s := r.plain
	for count := 1 + r.rng.IntN(6); count > 0 && len(s.held) > 0; count-- {
		i := r.rng.IntN(len(s.held))
		d, outcome := s.held[i], pick(r.rng, []broker.Outcome{broker.Ack, broker.Ack, broker.Ack, broker.Requeue, broker.Reject})
		s.held = slices.Delete(s.held, i, i+1)
		r.logf("outcome %d on %d from %s", outcome, d.id, d.queue)
		must(s.Settle(r.worker, d.tag, false, outcome))
		first := d.queue == d.family.name
		if outcome == broker.Ack || outcome == broker.Reject && (!first || !d.family.deadLetters) {
			d.settle()
		} else if outcome == broker.Requeue && first {
			d.returns++
			if d.queue == "retrying" {
				d.retryAt = r.now + retryDelay
			}
		}
	}
	r.worker.Commit()
}

func (r *run) transact() {
	var t transaction
	for range r.rng.IntN(4) {
		t.published = append(t.published, r.publish(r.tx)...)
	}
	for _, d := range r.tx.held {
		must(r.tx.Settle(r.worker, d.tag, false, broker.Ack))
		t.acked = append(t.acked, d.claim)
	}
	if r.rng.IntN(5) == 0 {
		must(r.tx.Rollback())
		return
	}
	commit, err := r.tx.EndTransaction()
	must(err)
	receipt := commit.Apply()
	r.logf("committed up to %d with %d acks: %v", r.lastID, len(t.acked), receipt.Err)
	r.tx.held = nil
	if r.refusedAll(receipt.Err) {
		return
	}
	for _, c := range t.published {
		r.enter(c)
	}
	for _, c := range t.acked {
		c.settle()
	}
	r.transactions = append(r.transactions, t)
	r.confirm(receipt, t)
}

func (r *run) purge() {
	f := pick(r.rng, r.families)
	if f.deleted || f.relays() || slices.Contains(r.consumed, f.name) {
		return
	}
	want := 0
	for _, c := range r.ranked {
		holds := func(d delivery) bool { return d.claim == c }
		if c.family == f && c.live > 0 && !slices.ContainsFunc(r.plain.held, holds) && !slices.ContainsFunc(r.tx.held, holds) {
			c.settle()
			want++
		}
	}
	r.logf("purge %s", f.name)
	if count, _, err := r.client.PurgeQueue(f.name); err != nil || count != want {
		failf("purged %d from %s, want %d: %v", count, f.name, want, err)
	}
}

func (r *run) declareOrDelete() {
	if r.faulted { // the catalog may have failed for good
		return
	}
	i := slices.IndexFunc(r.families, func(f *family) bool { return f.temporary && !f.deleted })
	if i < 0 {
		r.lastID++
		f := &family{name: fmt.Sprint("temporary-", r.lastID), temporary: true}
		if !r.refusedAll(f.declare(r.client)) {
			r.families = append(r.families, f)
		}
		return
	}
	f := r.families[i]
	r.logf("delete %s", f.name)
	_, err := r.client.DeleteQueue(f.name, false, false)
	r.refusedAll(err)
	f.deleted, f.sure = true, false
	for _, c := range r.ranked {
		if c.family == f {
			c.settle()
		}
	}
}

// syncAll makes settlements, returns and definitions promises too.
func (r *run) syncAll() {
	if r.refusedAll(r.Sync()) || r.faulted { // a fault may have cost settlements, which means only redelivery
		return
	}
	for _, c := range r.ranked {
		c.confirmed, c.doubtful, c.durableReturns = true, 0, c.returns
	}
	for _, f := range r.families {
		f.sure = true
	}
}
