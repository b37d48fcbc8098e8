package broker

import (
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

// Local is the Backend of a queue whose rules run on this node. With a queue.Journal it is the base of a replica.
type Local struct {
	messages queue.Queue
	queue    *Queue
}

var _ Hosted = (*Local)(nil)

func (l *Local) open(q *Queue, storedID uint64, journal queue.Journal, rules *policy.Rules, paused bool) {
	l.queue = q
	l.messages.Open(&q.vhost.broker.env, queue.Config{
		Name: q.def.Name, ID: q.def.ID, StoredID: storedID, Durable: q.def.Durable || journal != nil, AutoDelete: q.def.AutoDelete,
		Delays: q.Delays(), Owner: queueOwner{q}, Journal: journal,
	}, rules, paused)
}

// NewLocal returns another copy of the queue, which is empty or recovered from the store under an id. It is for SetHosted.
func (q *Queue) NewLocal(storedID uint64, journal queue.Journal) *Local {
	l := new(Local)
	l.open(q, storedID, journal, q.rules(), q.local.messages.Paused())
	return l
}

// Base implements Hosted.
func (l *Local) Base() *Local { return l }

// Messages returns the queue's rules and state.
func (l *Local) Messages() *queue.Queue { return &l.messages }

// UsesStoreBatch implements Backend.
func (l *Local) UsesStoreBatch() bool { return !l.messages.Journaled() }

// Reserve implements Backend.
func (l *Local) Reserve(w *Worker, share *queue.Share) *queue.Staged {
	return l.messages.Reserve(&w.Work, share)
}

// Enqueue implements Backend.
func (l *Local) Enqueue(w *Worker, share *queue.Share) bool {
	if l.messages.Enqueue(&w.Work, share) {
		return true
	}
	l.messages.Encode(&w.Work, share)
	return false
}

// Site implements Backend.
func (*Local) Site() (Site, error) { return nil, nil }

// Remote implements Backend.
func (*Local) Remote() bool { return false }

// Status implements Backend.
func (l *Local) Status(use bool) (queue.Status, error) {
	if use {
		l.messages.Touch()
	}
	return l.messages.Status()
}

// Purge implements Backend.
func (l *Local) Purge() (count int, mustSync bool, err error) {
	count, err = l.messages.Purge()
	return count, l.queue.durable && count > 0, err
}

// Delete implements Backend.
func (l *Local) Delete(when queue.Condition) (ready int, err error) {
	if when.IfEmpty && l.queue.vhost.broker.Clustered() {
		when, err = l.fence(when)
		if err != nil {
			return 0, err
		}
	}
	ready, err = l.messages.BeginDeletion(when)
	if err == nil {
		err = l.messages.Barrier()
	}
	if err != nil {
		return 0, err
	}
	return ready, l.queue.finishDeletion(&l.messages)
}

// Browse implements Backend.
func (l *Local) Browse(after message.ID, count, maxBody int) ([]queue.Listed, bool, error) {
	return l.messages.Browse(after, count, maxBody)
}

// Message implements Backend.
func (l *Local) Message(id message.ID, maxBody int) (queue.Listed, error) {
	return l.messages.Message(id, maxBody)
}

// Drop implements Backend.
func (l *Local) Drop(id message.ID) error {
	b := l.queue.vhost.broker
	w := b.borrowWorker()
	defer b.returnWorker(w)
	if err := l.messages.Drop(&w.Work, id); err != nil {
		return err
	}
	return l.Sync()
}

// Sync blocks until all changes to the queue so far would survive a crash.
func (l *Local) Sync() error {
	if l.messages.Journaled() {
		return l.messages.Barrier()
	}
	return l.queue.vhost.broker.Sync()
}

// Depth implements Backend.
func (l *Local) Depth() queue.Depth { return l.messages.Depth() }

// Stats implements Backend.
func (l *Local) Stats() queue.Stats { return l.messages.Stats() }

// Destroy implements Backend.
func (l *Local) Destroy() { l.messages.Destroy() }
