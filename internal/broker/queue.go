package broker

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/store"
)

// retryAfter is how long, in milliseconds, a queue waits after storage or a dead-letter target has refused it.
const retryAfter = 1000

// Queue is a queue. The lock of its stored part guards every field from rules on.
type Queue struct {
	store.Queue
	endpoint
	vhost     *VHost
	def       catalog.Queue // its Paused is as it was at the start: see suspended
	owner     *Client       // of an exclusive queue
	releaseTo *Exchange     // of the queue in which a delayed exchange holds messages
	// These follow from the definition, so routing may read them without the lock.
	durable, quorum, deduplicates bool
	selector                      *selector.Selector

	// In a cluster. away says that it is a stub. It is set, for good, under VHost.mu and the queue's lock.
	away      atomic.Bool
	placement atomic.Pointer[placement]
	behind    atomic.Pointer[replica] // of a stub: this node's replica
	reported  atomic.Pointer[queueFigures]
	replica   *replica // of the hidden Queue that is one

	rules *rules
	// term rises whenever the queue takes all its messages back.
	term      uint64
	condemned bool // its deletion awaits the cluster

	policy  *Applied
	deleted bool
	// paused counts the consumers that are leaving. Nothing is dispatched until their messages are back.
	paused    int
	suspended bool // by Pause

	consumers  []*Consumer // oldest first
	rotations  []rotation  // highest priority first
	active     *Consumer   // under x-single-active-consumer
	sieve      *sieve
	groupLanes []*laneGroups

	doomed   []doomed // taken, and on their way out
	stuck    []doomed // whose dead-letter target has refused them
	refusing []*Queue // the targets that have done so since the last retry
	burying  bool
	leaving  index.Totals // all that are taken, and that no consumer holds
	keys     *liveKeys

	counts    [queueCounters]uint64
	recovered uint64 // the messages that it had at the start

	timer   index.Timer[*Queue]
	timerAt int64
	usedAt  int64
	// retryAt is when to try the stuck messages again, and brokenUntil storage.
	retryAt, brokenUntil int64
	// progress is closed when a load or a round of dead-lettering ends.
	progress chan struct{}
}

func (v *VHost) newQueue(def catalog.Queue, r *rules) *Queue {
	return v.newStoredQueue(def, r, def.ID, nil)
}

func (v *VHost) newStoredQueue(def catalog.Queue, r *rules, storedID uint64, of *replica) *Queue {
	b := v.broker
	q := &Queue{
		vhost: v, def: def, rules: r, usedAt: b.clock.now(), replica: of, suspended: def.Paused,
		durable: def.Durable && b.store.Durable(), quorum: r.quorum, deduplicates: r.deduplicate, selector: r.selector,
	}
	q.queue, q.timer.Value = q, q
	if q.deduplicates {
		q.keys = newLiveKeys()
	}
	b.store.Add(&q.Queue, storedID, def.Durable, q)
	return q
}

func (q *Queue) name() amqperr.Resource {
	if q.releaseTo != nil {
		return q.vhost.exchangeName(q.def.Name)
	}
	return q.vhost.queueName(q.def.Name)
}

// String names the queue as RabbitMQ's messages do.
func (q *Queue) String() string { return q.name().String() }

// Loaded is the store's call.
func (q *Queue) Loaded(err error) {
	b := q.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	q.Lock()
	if err != nil {
		q.breakDown(err, w.now)
	} else {
		q.signalProgress()
	}
	q.unlock(w)
}

// breakDown rests a queue whose messages cannot be read for now, as when descriptors have run out.
func (q *Queue) breakDown(err error, now int64) {
	q.vhost.broker.log.Error("cannot read messages; will try again", "queue", q.String(), "error", err)
	q.brokenUntil = now + retryAfter
}

// unlock does all that a change to the queue may have made due, and unlocks it.
// Dead-lettering needs other locks, so that is left for w.finish.
func (q *Queue) unlock(w *Worker) {
	defer q.Unlock()
	q.dispatch(w.now)
	if len(q.doomed) > 0 {
		if q.deleted || !q.rules.deadLetters && q.releaseTo == nil {
			q.dropDoomed()
		} else if !q.burying {
			q.burying = true
			w.graves = append(w.graves, q)
		}
	}
	if q.brokenUntil == 0 && (len(q.consumers) > 0 || q.overflowing()) {
		q.Prefetch()
	}
	q.Flush()
	if q.replica != nil {
		q.replica.propose()
	}
	q.schedule()
}

// settle forgets a taken message. A replica does so once a majority has agreed.
func (q *Queue) settle(seq index.Seq, size uint32) {
	if q.replica == nil || q.deleted {
		q.Settle(seq, size)
	} else if q.replica.reign != 0 {
		q.replica.open.settle(seq, 1)
	}
	q.releaseKey(seq)
}

// settleAll is settle for each of items.
func (q *Queue) settleAll(items []index.Item) {
	if q.replica != nil {
		for i := range items {
			q.settle(items[i].Seq, items[i].Size)
		}
		return
	}
	q.SettleAll(items)
	if q.keys != nil {
		for i := range items {
			q.keys.release(items[i].Seq)
		}
	}
}

// purgeReady returns how many messages it has dropped.
func (q *Queue) purgeReady() (count int, err error) {
	q.Lock()
	defer q.Unlock()
	if !q.serves() {
		return 0, errMoved
	}
	count = q.Index.Ready().Count
	if q.replica == nil {
		q.purge()
		return count, nil
	}
	q.Index.TakeAll(func(first index.Seq, count int) {
		q.replica.open.settle(first, uint64(count))
		for i := 0; i < count && q.keys != nil; i++ {
			q.keys.release(first + index.Seq(i))
		}
	})
	q.replica.propose()
	return count, nil
}

func (q *Queue) purge() {
	q.Purge()
	q.Flush()
	q.forgetPurgedKeys()
	q.vhost.broker.timers.stir()
}

// destroy empties a queue that has been taken out of its vhost. Messages that
// consumers hold stay until they are settled or put back.
func (q *Queue) destroy() {
	if q.placement.Load() != nil {
		q.vhost.broker.cluster.Load().exit(q)
	}
	q.Lock()
	defer q.Unlock()
	q.deleted, q.keys = true, nil
	q.Remove()
	q.purge()
	q.doomed, q.stuck = append(q.doomed, q.stuck...), nil
	q.dropDoomed()
	for _, c := range q.consumers {
		c.orphaned, c.prev, c.next = true, nil, nil
		c.enlist()
	}
	q.consumers, q.rotations, q.active = nil, nil, nil
	q.signalProgress()
	q.vhost.broker.timers.stop(&q.timer)
}

// awaitProgress returns a function that blocks until the queue's background work has moved on.
func (q *Queue) awaitProgress() func() {
	if q.progress == nil {
		q.progress = make(chan struct{})
	}
	progress, done := q.progress, q.vhost.broker.done
	return func() {
		select {
		case <-progress:
		case <-done:
		}
	}
}

func (q *Queue) signalProgress() {
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
}
