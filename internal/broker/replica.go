package broker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// Changes gather into one entry while this many are on their way to a majority, until it has entryBytes.
	entriesAhead = 2
	entryBytes   = 256 << 10
)

// replica is this node's copy of a replicated queue.
//
// What is replicated is which messages there are, and how often each has come back. Who holds which
// is the leader's own affair, and a new leader takes them all back. A message enters the queue, and
// leaves it, only when its entry is applied, so nothing uncommitted is delivered or confirmed.
// The leader gives each message its Seq beforehand, which makes it harmless to apply an entry again.
type replica struct {
	cluster  *cluster
	stub     *Queue
	queue    *Queue
	instance uint32

	group            atomic.Pointer[consensus.Group]
	retired, damaged atomic.Bool
	// These ask the keeper to start it as its group's only voter, and say that it is being filled from its stub.
	force, filling atomic.Bool
	born           time.Time

	announced uint64 // cluster.mu guards it: the reign that other nodes know of
	misfit    misfit // tend's

	// The queue's lock guards these.
	reign     uint64
	next      map[index.Lane]index.Seq
	open      draft
	proposed  []draft
	unapplied index.Totals
	corks     int

	// These are Apply's.
	records  []record
	foreseen settledRuns
}

// draft is an entry that has not been applied.
type draft struct {
	entry
	messages index.Totals
	since    int64
	// An entry's times are on the wall clock, which the nodes share. If it is timed, skew is what converted them.
	skew    int64
	timed   bool
	waiters []shipment
}

// storedID is random enough never to be another queue's, and lies above the catalog's own ids and below marksID.
func storedID(queue uint64, instance uint32) uint64 {
	return clusterID(queue*0x9E3779B97F4A7C15 + uint64(instance)*0xD1B54A32D192ED03)
}

func (c *cluster) newReplica(stub *Queue, instance uint32) *replica {
	stub.Lock()
	rules, policy := stub.rules, stub.policy
	stub.Unlock()
	r := &replica{cluster: c, stub: stub, instance: instance, born: time.Now()}
	r.queue = stub.vhost.newStoredQueue(stub.definition(), rules, storedID(stub.def.ID, instance), r)
	r.queue.policy = policy
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas[r] = struct{}{}
	return r
}

func replicaID(r catalog.Replica) consensus.ReplicaID { return consensus.Replica(r.Node, r.Instance) }

func (r *replica) id() consensus.ReplicaID { return consensus.Replica(r.cluster.self, r.instance) }

// serves needs the queue's lock. It reports whether the queue has its consumers here, and acts on its rules.
func (q *Queue) serves() bool { return !q.away.Load() && (q.replica == nil || q.replica.reign != 0) }

// public returns the Queue that the vhost lists.
func (q *Queue) public() *Queue {
	if q.replica != nil {
		return q.replica.stub
	}
	return q
}

// Lead implements consensus.Machine.
func (r *replica) Lead(reign uint64) {
	q, c := r.queue, r.cluster
	w := c.broker.borrowWorker()
	defer c.broker.returnWorker(w)
	q.Lock()
	defer q.unlock(w)
	for _, d := range append(r.proposed, r.open) {
		for i := range d.waiters {
			d.waiters[i].fail(errUnsure)
		}
	}
	r.reign, r.next, r.open, r.proposed, r.unapplied = reign, nil, draft{}, nil, index.Totals{}
	q.depose()
	q.keys = nil
	if reign != 0 && q.deduplicates {
		q.keys = newLiveKeys()
		if err := q.rememberKeys(w); err != nil {
			q.breakDown(err, w.now)
		}
	}
	q.usedAt = w.now
	c.mu.Lock()
	defer c.mu.Unlock()
	r.announced = reign
	for d := range c.downlinks {
		d.announce(r)
	}
	poke(c.untended)
}

// depose needs the queue's lock. It ends a term: the queue takes back all its messages, and its consumers look for it anew.
// Whoever still holds a message of the old term finds that its verdict has no effect.
func (q *Queue) depose() {
	q.term++
	for _, c := range q.consumers {
		if c.inbox != nil {
			recycle(c.inbox)
		}
		q.closeCursor(c)
		c.orphaned, c.moved, c.prev, c.next, c.inbox, c.opening = true, true, nil, nil, nil, nil
		c.enlist()
	}
	if q.sieve != nil {
		q.sieve.choosy, q.sieve.preferred, q.sieve.groups = 0, nil, groups{}
		q.forgetRetries()
	}
	q.groupLanes = nil
	q.consumers, q.rotations, q.active, q.condemned = nil, nil, nil, false
	q.doomed, q.stuck, q.leaving = nil, nil, index.Totals{}
	q.Index.Reclaim()
	q.signalProgress()
}

// stale needs the queue's lock. It reports whether the consumer's messages have been taken back.
func (c *Consumer) stale() bool { return c.term != c.queue.term }

// admit is the Queue's, for the leader.
func (r *replica) admit(w *Worker, messages []int32) {
	q := r.queue
	q.Lock()
	defer q.unlock(w)
	if r.reign == 0 {
		for _, i := range messages {
			w.receipt.Refused = append(w.receipt.Refused, Refusal{Token: w.staged[i].token, Cause: errNoRoute, queue: q})
		}
		return
	}
	if r.next == nil {
		r.next = map[index.Lane]index.Seq{}
	}
	offers, size := make([]Refusal, 0, len(messages)), 0
	for _, i := range messages {
		size += maxEnqueueHead + len(w.cargo.message(i))
	}
	r.open.data = slices.Grow(r.open.data, size)
	for _, i := range messages {
		m := &w.staged[i]
		if !q.accepts(w, i, r.unapplied) {
			continue
		}
		lane := index.LaneOf(q.levelOf(m), true)
		seq, known := r.next[lane]
		if !known {
			seq = q.Index.Next(lane)
		}
		q.noteLevel(m, seq)
		ttl := min(m.ttl, q.rules.ttl)
		r.open.enqueue(seq, r.wall(deadline(ttl, w.now)), r.wall(m.withheldUntil(ttl, w.now)), m.grouped, w.cargo.message(i))
		r.next[lane] = seq + 1
		if q.keys != nil && m.key >= 0 {
			q.keys.add(w.keys[m.key], seq)
		}
		for _, t := range [...]*index.Totals{&r.unapplied, &r.open.messages} {
			t.Count, t.Bytes = t.Count+1, t.Bytes+int64(m.size)
		}
		offers = append(offers, Refusal{Token: m.token, queue: q})
	}
	r.open.since = sooner(r.open.since, w.now)
	r.notify(shipment{ticket: w.expect(), offers: offers})
	q.holdForBurial(w)
}

// wall needs the queue's lock. It converts a deadline for the open entry.
func (r *replica) wall(deadline int64) int64 {
	if !r.open.timed {
		r.open.skew, r.open.timed = r.cluster.broker.clock.skew.Load(), true
	}
	return shifted(deadline, -r.open.skew)
}

// notify needs the queue's lock. It has a waiter told once all changes so far have been applied.
func (r *replica) notify(waiter shipment) {
	switch {
	case r.reign == 0:
		waiter.fail(errUnsure)
	case !r.open.empty():
		r.open.waiters = append(r.open.waiters, waiter)
	case len(r.proposed) > 0:
		last := &r.proposed[len(r.proposed)-1]
		last.waiters = append(last.waiters, waiter)
	default:
		waiter.ticket.resolve(nil, nil)
	}
}

// await blocks until all changes so far have been applied. Nil has none.
func (r *replica) await() error {
	if r == nil {
		return nil
	}
	t := r.cluster.broker.newTicket(1)
	r.queue.Lock()
	r.notify(shipment{ticket: t})
	r.queue.Unlock()
	return Receipt{Future: t}.Await().Err
}

// uncork lets a transaction's entry go, and resolves a part of the ticket by what becomes of that.
func (r *replica) uncork(term uint64, t *Future) {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	r.corks--
	if q.term == term {
		r.notify(shipment{ticket: t})
	} else {
		t.resolve(nil, errUnsure)
	}
	r.propose()
}

// propose needs the queue's lock.
func (r *replica) propose() {
	if r.open.empty() || r.corks > 0 || len(r.proposed) >= entriesAhead && len(r.open.data) < entryBytes {
		return
	}
	if g := r.group.Load(); g != nil { // or the keeper will call again, as soon as it has the group
		g.Propose(r.reign, r.open.end())
		r.open.entry = entry{}
		r.proposed, r.open = append(r.proposed, r.open), draft{}
	}
}

// Apply implements consensus.Machine.
func (r *replica) Apply(_ uint64, data []byte, own bool) (verdict, failure error) {
	q, b := r.queue, r.cluster.broker
	var err error
	r.records, err = parseEntry(r.records[:0], data)
	if err != nil {
		return nil, err
	}
	w := b.borrowWorker()
	defer b.returnWorker(w)
	defer clear(r.records)
	if !own {
		r.foreseen.spare(r.records)
	}
	for i := range r.records {
		if rec := &r.records[i]; rec.kind == recordEnqueue {
			rec.ref = w.batch.Add(&rec.message, true, 1)
			if rec.until != 0 {
				w.batch.PlanWaits(rec.ref, 1)
			}
		}
	}
	if b.store.Behind() {
		b.store.CatchUp()
	}
	if err := w.batch.Begin(); err != nil {
		return nil, err
	}
	defer b.timers.stir()
	defer w.batch.Commit()
	q.Lock()
	defer q.unlock(w)
	r.store(w, own)
	if own && len(r.proposed) > 0 {
		r.applied(w)
	} else {
		q.Index.Wake(w.now) // a follower has no timer
	}
	return nil, nil
}

// store needs the queue's lock, and the worker's batch begun.
func (r *replica) store(w *Worker, own bool) {
	q, skew := r.queue, w.broker.clock.skew.Load()
	if own && len(r.proposed) > 0 {
		skew = r.proposed[0].skew
	}
	for i := range r.records {
		rec := &r.records[i]
		rec.deadline, rec.until = shifted(rec.deadline, skew), shifted(rec.until, skew)
		if rec.kind != recordEnqueue || rec.seq < q.Index.Next(rec.seq.Lane()) {
			continue
		}
		if rec.seq > q.Index.Next(rec.seq.Lane()) {
			q.Index.SkipTo(rec.seq)
		}
		size := uint32(len(rec.message.Body))
		w.batch.Append(&q.Queue, rec.ref, rec.seq.Lane().Priority(), size, rec.deadline, w.now)
		q.appendExtras(rec.seq, size, rec.grouped, rec.until)
		q.counts[published]++
	}
	w.batch.Log(&q.Queue)
	w.batch.LogWaits(&q.Queue)
	for i := range r.records {
		switch rec := &r.records[i]; rec.kind {
		case recordSettle:
			q.SettleRange(rec.seq, rec.count)
		case recordReturn:
			q.NoteReturn(rec.seq, rec.returns, rec.until)
			if !own {
				q.Index.SetReturns(rec.seq, uint32(rec.count), rec.returns, rec.until)
			}
		}
	}
}

// applied needs the queue's lock. It follows the oldest of the leader's proposals into the queue.
func (r *replica) applied(w *Worker) {
	q, d := r.queue, r.proposed[0]
	r.proposed[0], r.proposed = draft{}, r.proposed[1:]
	r.unapplied.Count, r.unapplied.Bytes = r.unapplied.Count-d.messages.Count, r.unapplied.Bytes-d.messages.Bytes
	if d.messages.Count > 0 {
		q.dispatch(d.since) // as of their arrival, for a TTL of zero is one chance to be delivered
		q.expire(w)
		q.trim(w)
	}
	for _, waiter := range d.waiters {
		waiter.ticket.resolve(nil, nil)
	}
}

// Aligned implements consensus.Machine.
func (r *replica) Aligned(consensus.Members) { poke(r.cluster.untended) }

// Sync implements consensus.Machine.
func (r *replica) Sync() error { return r.cluster.broker.store.Sync() }

// Mend implements store.Mender: a damaged replica is replaced as a whole, if there is another.
func (q *Queue) Mend() bool {
	r := q.replica
	if r == nil || !r.hasPeers() {
		return false
	}
	if !r.damaged.Swap(true) {
		r.cluster.entrust(r)
	}
	return true
}

var _ store.Mender = (*Queue)(nil)

func (r *replica) hasPeers() bool {
	for _, other := range r.stub.placement.Load().Replicas {
		if other.Node != r.cluster.self && !r.cluster.forgotten(other.Node) {
			return true
		}
	}
	return false
}
