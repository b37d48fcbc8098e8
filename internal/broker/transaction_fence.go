package broker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/queue"
)

// A booking keeps a queue from being deleted for being empty, but it is lost with its link, its leader or its node.
// So such a deletion first has the transaction log fence the queue. The log says whether it has an intent for the queue,
// and from then on takes one only with a later token. A transaction that is given a new token renews its bookings before it uses that.

const (
	// maxFences bounds the queues that a log remembers. At that it begins afresh, as a new leader does.
	maxFences = 16 << 10
	// A fence waits for the intents that it finds, since the log forgets one only just after its client has had the answer.
	fencePause, fencePatience = 2 * time.Millisecond, time.Second
)

// Token is a transaction log's fencing token. Zero is never valid.
type Token uint64

// fences is what a node knows of the fences of one transaction log.
type fences struct {
	// known is the latest Token that the log has given to this node's transactions.
	known atomic.Uint64

	// The rest is the leader's. The lock comes before that of the log's queue.
	mu sync.Mutex
	// The tokens from first to last are those of one epoch of one replica. The first is random, so that no other's is valid.
	replica     *queue.Queue
	epoch       uint64
	first, last Token
	fencedAt    map[uint64]Token
	// storing has the intents that have been admitted, and may not be in the log yet.
	storing map[*admission]struct{}
}

type admission struct{ guarded []uint64 }

// refresh needs mu.
func (f *fences) refresh(log *Local) {
	epoch := log.messages.LoadEpoch()
	if f.replica == &log.messages && f.epoch == epoch && len(f.fencedAt) < maxFences {
		return
	}
	f.replica, f.epoch, f.fencedAt = &log.messages, epoch, map[uint64]Token{}
	f.first = Token(log.queue.vhost.broker.opts.Random()>>1 | 1)
	f.last = f.first
}

// admit returns the present token if the one given is too old for the intent's queues. Otherwise stored must follow.
func (f *fences) admit(log *Local, a *admission, token Token) (newer Token) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refresh(log)
	fenced := func(id uint64) bool { return token < f.first || token > f.last || token < f.fencedAt[id] }
	if slices.ContainsFunc(a.guarded, fenced) {
		return f.last
	}
	if f.storing == nil {
		f.storing = map[*admission]struct{}{}
	}
	f.storing[a] = struct{}{}
	return 0
}

func (f *fences) stored(a *admission) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.storing, a)
}

// raise fences a queue. It reports whether an intent for it is on its way into the log.
func (f *fences) raise(log *Local, id uint64) (storing bool, epoch uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refresh(log)
	f.last++
	f.fencedAt[id] = f.last
	for a := range f.storing {
		storing = storing || slices.Contains(a.guarded, id)
	}
	return storing, f.epoch
}

// Fence implements Backend.
func (l *Local) Fence(id uint64) (awaited bool, err error) {
	if l.logReplica() == nil {
		return false, queue.ErrNotServing
	}
	storing, epoch := l.queue.logOf.fences.raise(l, id)
	if storing {
		return true, nil
	}
	all := l.messages.PreparedTransactions()
	if !l.messages.ConfirmLeadership(epoch) {
		return false, queue.ErrNotServing
	}
	deadline := time.Now().Add(fencePatience)
	for _, t := range all {
		awaited, err = l.awaitIntent(t, id, deadline)
		if awaited || err != nil {
			return awaited, err
		}
	}
	if l.messages.LoadEpoch() != epoch {
		return false, queue.ErrNotServing
	}
	return false, nil
}

// awaitIntent blocks while the log has a transaction that guards a queue. It reports whether that outlasts the deadline.
func (l *Local) awaitIntent(t queue.Transaction, id uint64, deadline time.Time) (remains bool, err error) {
	concluded := func() bool {
		parts, _ := l.messages.PreparedFor(t)
		return len(parts) == 0
	}
	encoded, err := l.messages.ReadPrepared(t)
	if concluded() {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	guarded, err := decodeGuarded(encoded)
	if err != nil || !slices.Contains(guarded, id) {
		return false, err
	}
	for pause := fencePause; !concluded(); pause *= 2 {
		if time.Now().After(deadline) || !l.queue.vhost.broker.sleep(pause, nil) {
			return true, nil
		}
	}
	return false, nil
}

// fence blocks. It returns a condition under which the queue is empty, whatever bookings it has lost.
func (l *Local) fence(when queue.Condition) (queue.Condition, error) {
	q := l.queue
	when, err := l.messages.Watch(when)
	if err == nil && q.vhost.findExchange(transactionExchange) == nil { // this node may only have missed its creation
		err = q.vhost.broker.Cluster().CatchUp()
	}
	if err != nil || q.vhost.findExchange(transactionExchange) == nil { // only a commit through the log books
		return when, err
	}
	log, err := q.vhost.transactionLog()
	if err != nil {
		return when, amqperr.Outagef(frame.ResourceError, "cannot tell whether %s is empty: the transaction log has no leader", q)
	}
	awaited, err := log.Backend().Fence(q.ID())
	if awaited {
		return when, amqperr.Preconditionf("%s not empty", q)
	}
	return when, err
}
