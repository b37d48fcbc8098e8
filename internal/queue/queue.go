// Package queue holds the rules of one queue: admission, limits, expiry, dispatch, groups and dead letters.
// It knows nothing of protocols, exchanges or other nodes. Its owner gives it the time, runs its
// background work and routes its dead letters.
//
// Invariants:
//   - Messages enter and leave a queue only through its Journal.
//   - No method waits for a sync, or for a cold read on behalf of a consumer. It returns a function that waits instead.
//     Length limits, expiry, dead-lettering and selectors may still read a cold chunk in place.
//   - A message that leaves for another queue is settled only after its copy is stored.
//   - No goroutine holds the locks of two queues.
//
// Lock order: a store batch, one Queue, then a Channel or the Timers.
package queue

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
)

// RetryAfter is how long, in milliseconds, a queue waits after storage or a dead-letter target has refused it.
const RetryAfter = 1000

var (
	// ErrNotServing says that a request had no effect, because the queue's messages are served elsewhere.
	ErrNotServing = amqperr.Outagef(frame.ResourceError, "the queue has no leader")
	// ErrDeleting says that the queue's deletion is under way, or over.
	ErrDeleting = amqperr.Errorf(frame.ResourceError, "the queue is being deleted")
)

// Config is the part of a queue that never changes.
type Config struct {
	Name string
	// ID is that of the queue's definition, and StoredID that under which the store has its messages.
	ID, StoredID        uint64
	Durable, AutoDelete bool
	// Delays says that the queue holds the messages of the delayed exchange of its name.
	Delays bool
	Owner  Owner
	// Journal is nil for a queue whose changes go straight to the store. With one, it serves only after Reset and Activate.
	Journal Journal
}

// Queue is the messages and consumers of one queue. Its methods take its lock, unless they say that they need it.
type Queue struct {
	// Stored is for a Journal, and for reading the messages that a consumer has been given. Its lock is the queue's.
	Stored   store.Queue
	messages *index.Queue // that of Stored
	env      *Env
	config   Config

	// The lock guards the rest.
	journal Journal
	rules   *policy.Rules
	// epoch rises whenever the queue takes all its messages back.
	epoch uint64
	// A journaled queue is recovering from Reset until Activate, serving from then on, and retired from Retire until the next Reset.
	recovering, serving, retired bool

	paused   bool
	deleting bool // its deletion has been decided
	deleted  bool
	// sealed says that it is being deleted for being empty. It refuses messages, which would be confirmed and then destroyed.
	sealed bool
	// withdrawing counts the consumers that are leaving. Nothing is dispatched until their messages are back.
	withdrawing int

	consumers  []*Consumer            // oldest first
	lingering  map[*Consumer]struct{} // that hold messages, and are not among those
	handOver   *handOver
	rotations  []rotation // highest priority first
	active     *Consumer  // under x-single-active-consumer
	filter     *filter
	groupLanes []*laneGroups
	keys       *liveKeys
	reserved   reservations
	prepared   *preparedSet
	deadLetters

	counts    Counts
	recovered uint64 // the messages that it had at the start

	timer   index.Timer[*Queue]
	timerAt int64
	usedAt  int64
	// sparedUntil is when a queue whose consumers were lost with their node may be deleted as unused.
	// With orphaned it is an auto-delete queue that has no other.
	sparedUntil int64
	orphaned    bool
	// deserted says that the last consumer has left an auto-delete queue that was recovering.
	deserted bool
	// brokenUntil is when to try storage again, after a read has failed.
	brokenUntil int64
	// progress is closed when a load or a round of dead-lettering ends.
	progress chan struct{}
}

// Open readies a zero Queue, and adds it to the store.
func (q *Queue) Open(env *Env, config Config, rules *policy.Rules, paused bool) {
	q.env, q.config, q.rules, q.paused = env, config, rules, paused
	q.messages, q.timer.Value = &q.Stored.Index, q
	q.usedAt = env.Clock.Now()
	q.journal = config.Journal
	if !q.Journaled() {
		q.journal, q.serving = direct{q}, true
	}
	if rules.Deduplicate {
		q.keys = newLiveKeys()
	}
	env.Store.Add(&q.Stored, config.StoredID, config.Durable, storeOwner{q})
}

// Recovered follows the store's recovery. It restores what the queue derives from its messages, and sets its timer.
func (q *Queue) Recovered(w *Work) error {
	q.Lock()
	defer q.Unlock()
	q.recovered = uint64(q.messages.Live().Count)
	q.schedule()
	return q.recallKeys(w)
}

// Lock is for a Journal.
func (q *Queue) Lock() { q.Stored.Lock() }

// Unlock is for a Journal that has changed no message. See also Update.
func (q *Queue) Unlock() { q.Stored.Unlock() }

// flushAndUnlock does all that a change to the queue may have made due, and unlocks it.
// Dead-lettering needs other locks, so that is left to the Work's owner.
func (q *Queue) flushAndUnlock(w *Work) {
	defer q.Unlock()
	q.dispatch(w.Now)
	if len(q.dead) > 0 {
		q.startDeadLettering(w)
	}
	if q.brokenUntil == 0 && (len(q.consumers) > 0 || q.overflowing()) {
		q.Stored.Prefetch()
	}
	q.Stored.Flush()
	q.journal.Flush()
	q.schedule()
}

func (q *Queue) String() string { return q.config.Owner.String() }

// Rules returns those in force.
func (q *Queue) Rules() *policy.Rules {
	q.Lock()
	defer q.Unlock()
	return q.rules
}

// Serving reports whether the queue takes messages and consumers, and acts on its rules.
func (q *Queue) Serving() bool {
	q.Lock()
	defer q.Unlock()
	return q.serving
}

// SetPaused stops or resumes deliveries. Publishes and expiry go on. Dispatch must follow.
func (q *Queue) SetPaused(paused bool) {
	q.Lock()
	defer q.Unlock()
	q.paused = paused
}

// Paused reports what SetPaused has said.
func (q *Queue) Paused() bool {
	q.Lock()
	defer q.Unlock()
	return q.paused
}

// Dispatch hands out whatever consumers can take now.
func (q *Queue) Dispatch(w *Work) {
	q.Lock()
	q.flushAndUnlock(w)
}

// storeOwner is a Queue as the store calls it.
type storeOwner struct{ *Queue }

var _ store.Repairer = storeOwner{}

func (o storeOwner) Loaded(err error) {
	w := o.env.Workers.Borrow()
	defer o.env.Workers.Return(w)
	o.Lock()
	defer o.flushAndUnlock(w)
	if err != nil {
		o.suspendReads(err, w.Now)
	} else {
		o.signalProgress()
	}
}

func (o storeOwner) Repair() bool { return o.Journaled() && o.config.Journal.Repair() }

// suspendReads is for a queue whose messages cannot be read for now, as when descriptors have run out.
func (q *Queue) suspendReads(err error, now int64) {
	q.env.Log.Error("cannot read messages; will try again", "queue", q.String(), "error", err)
	q.brokenUntil = now + RetryAfter
}

// awaitProgress needs the lock. It returns a function that blocks until the queue's background work has moved on.
func (q *Queue) awaitProgress() func() {
	if q.progress == nil {
		q.progress = make(chan struct{})
	}
	progress, done := q.progress, q.env.Done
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
