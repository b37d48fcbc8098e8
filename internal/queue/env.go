package queue

import (
	"log/slog"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// Env is what all the queues of a node are given. It is their only source of time and of chance.
type Env struct {
	Store   *store.Store
	Log     *slog.Logger
	Clock   Clock
	Timers  Timers
	Workers Workers
	// Prepared must have been added to the store.
	Prepared *PreparedStore
	// Done is closed when the node begins to stop.
	Done <-chan struct{}
	// RunID is random, and new at each start.
	RunID uint64
}

// StoredID returns that of the queue's Config.
func (q *Queue) StoredID() uint64 { return q.config.StoredID }

// Stopping reports whether Done is closed.
func (e *Env) Stopping() bool {
	select {
	case <-e.Done:
		return true
	default:
		return false
	}
}

// Clock gives time in milliseconds. It does not jump when the wall clock is set.
type Clock interface {
	Now() int64
	// Skew is how far Now is ahead of the wall clock.
	Skew() int64
}

func (e *Env) wall(at int64) int64 { return at - e.Clock.Skew() }

// Timers has Queue.Tick called when a queue's timer is due.
type Timers interface {
	Set(timer *index.Timer[*Queue], at int64)
	Stop(timer *index.Timer[*Queue])
	// NoteActivity says that the store has been given work, which it does on ticks.
	NoteActivity()
}

// Workers lends a Work to a goroutine that has none.
type Workers interface {
	Borrow() *Work
	// Finish sends the dead letters that a Work has undertaken. No lock may be held.
	Finish(w *Work)
	// Return is Finish, after which the Work may not be used.
	Return(w *Work)
}

// background runs a job on another goroutine, with a Work of its own.
func (e *Env) background(job func(w *Work)) {
	e.Store.Go(func() {
		w := e.Workers.Borrow()
		defer e.Workers.Return(w)
		job(w)
	})
}

// Target is a queue of any kind, as a place to which messages are routed.
type Target interface {
	ID() uint64
	Name() string
	// String names the queue as RabbitMQ's errors do.
	String() string
	// Remote reports whether its answers come from another node, or from a majority of its replicas.
	Remote() bool
	// Rejects reports whether it is known to have no room for a message of some size.
	Rejects(size uint32) bool
}

// Owner is the queue as its vhost has it.
type Owner interface {
	Target
	// DeleteUnused is called without the lock. It calls BeginDeletion with the condition, and deletes the queue if that succeeds.
	DeleteUnused(q *Queue, when Condition)
	// EnsureDeadLetterQueue blocks until the vhost durably has message.DeadLetterQueue.
	EnsureDeadLetterQueue() error
	// Resolve blocks until a transaction for which the queue has waited too long is concluded, or is no longer this copy's concern.
	Resolve(q *Queue, t Transaction)
}

// Router publishes copies of a queue's messages.
type Router interface {
	// Route adds a message to the batch, for those queues that an exchange of the source's vhost picks and keep accepts.
	// It reports whether the exchange had a route for it.
	Route(source Owner, exchange string, p *message.Publishing, keep func(Target) bool) (routed bool)
	// Forward adds a message to the batch for one remote target that Route has found, and reports false if that has been deleted.
	// awaitsRoom says that the message is kept if a queue is full.
	Forward(source Owner, exchange string, p *message.Publishing, target Target, awaitsRoom bool) bool
	// MustCommit reports whether the batch is full.
	MustCommit() bool
	// Commit ends the batch.
	Commit() Receipt
	// CommitCopies is Commit, and may block. Once it returns, settling the originals in the source loses nothing.
	CommitCopies(source *Queue) Receipt
}

// Work is the working memory of one goroutine, which it passes to the queues that it uses.
type Work struct {
	// Now is the time of all that is done with it.
	Now int64
	// MayBlock says that it is on no event loop, and may do long jobs itself.
	MayBlock bool
	Batch    Batch
	Reader   store.Reader
	Router   Router

	items []index.Item
	// pending are the queues whose dead letters it has undertaken to send.
	pending  []*Queue
	rejected []rejectedLetter
}

// NewWork returns a Work whose copies go through a router.
func (e *Env) NewWork(router Router) Work {
	return Work{Batch: Batch{Store: e.Store.NewBatch(), env: e}, Reader: e.Store.NewReader(), Router: router}
}
