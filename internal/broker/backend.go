package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Backend is what holds a queue's messages: Local on this node, a replica in package quorum, or a proxy in package remote.
// The broker crosses it once for each queue of a batch, and never for one message.
//
// A method that returns queue.ErrNotServing has had no effect. If the queue has a new Backend by then, that is asked instead.
type Backend interface {
	Producing
	Consuming
	Managing
	Deciding
	// Destroy follows the queue's deletion.
	Destroy()
}

// Producing is the way into a Backend. Only Site may block.
type Producing interface {
	// UsesStoreBatch reports whether it takes messages from the store's batch. If not, the batch keeps them encoded.
	UsesStoreBatch() bool
	// Reserve is queue.Queue.Reserve, if the room can be known here.
	Reserve(w *Worker, share *queue.Share) (refused *queue.Staged)
	// Enqueue takes the queue's share of a batch, which has begun in the store, and notes the outcome in the batch's Receipt.
	// It reports false if another Backend has replaced it, which is then given the share. In that case it has encoded the messages for that one.
	Enqueue(w *Worker, share *queue.Share) (served bool)
	// Site returns where a transaction's messages for the queue would be committed.
	Site() (Site, error)
}

// Consuming is the way out of a Backend. Subscribe and Get wait only through Session.Block.
type Consuming interface {
	// Subscribe starts a consumer. Its messages come through Session.Deliver, never during this call.
	Subscribe(w *Worker, c *Consumer) (Source, error)
	// Get is as Session.Get.
	Get(w *Worker, s *Session, autoAck bool, got func(d *Delivery, remaining int)) (wait func(), err error)
	// Consumers returns those whose clients are on this node, oldest first.
	Consumers() []ConsumerState
}

// ConsumerState is a snapshot of a consumer, which any goroutine may read.
type ConsumerState struct {
	Consumer *Consumer
	Source   Source
	queue.ConsumerStats
}

// Managing is what else is asked of a Backend. Most methods are as those of queue.Queue.
type Managing interface {
	// Remote reports whether every method below, except Depth and Stats, waits for another node.
	Remote() bool
	// Status may count as a use of the queue.
	Status(use bool) (queue.Status, error)
	// Purge with mustSync survives a crash only after Broker.Sync.
	Purge() (count int, mustSync bool, err error)
	// Delete begins the queue's deletion if a condition holds, and sees to it that the definition goes.
	Delete(when queue.Condition) (ready int, err error)
	OpenCursor() (Cursor, error)

	// These block on any Backend, and return once their effect is durable.
	Browse(after message.ID, count, maxBody int) (page []queue.Listed, more bool, err error)
	Message(id message.ID, maxBody int) (queue.Listed, error)
	Drop(id message.ID) error
	Move(target string, which Selection) (Transferred, error)
	Replay(which Selection) (Transferred, error)

	// These answer from memory.
	Depth() queue.Depth
	Stats() queue.Stats
}

// Deciding is the end of a transaction over several sites. Its methods block, and may be repeated.
type Deciding interface {
	// Decide is for a transaction log. It commits a transaction by its intent or, with none, aborts it, unless it has been decided before.
	Decide(t queue.Transaction, intent []byte, token Token) (Decision, error)
	// Fence is for a transaction log. From now on, an intent for the queue needs a new token.
	// It reports whether the log has one already, and still has it after fencePatience.
	Fence(queue uint64) (awaited bool, err error)
	// Conclude is queue.Queue.Conclude, and returns once that is durable.
	Conclude(t queue.Transaction, committed bool) error
}

// Decision is a transaction log's answer.
type Decision struct {
	// Neither is set with Newer, or for a transaction that has been concluded, and so forgotten.
	Committed, Aborted bool
	// Newer, if not zero, says that this request has decided nothing. The intent may come again with this token, once its bookings have been renewed.
	Newer Token
}

// Hosted is a Backend that keeps its messages on this node, and so can serve the clients of other nodes.
type Hosted interface {
	Backend
	Base() *Local
}

// Adopter is a Backend that takes over the consumers of the one that it has replaced, unnoticed by their clients.
type Adopter interface {
	Backend
	// TakeOver does not block. It also takes over all that the session holds of the queue, and returns the Source of each consumer.
	TakeOver(w *Worker, s *Session, r queue.Renumbering, subscribed []Follower) []Source
	// Adopt is for a consumer whose deliveries have been taken back. It takes the credit that a Credited one has left.
	Adopt(c *Consumer, credit int) Source
}

// Booker is a Backend whose queue is served elsewhere, where a transaction over several sites can book room beforehand.
type Booker interface {
	// Booking returns one for a share, which has yet to be made. For an empty share it takes no room, and renews the worker's earlier one.
	Booking(w *Worker, share *queue.Share) Booking
}

// Booking is room for a transaction's share in a queue, which is meanwhile not deleted for being empty.
type Booking interface {
	// Make blocks. Any goroutine may call it. The token is the one that the intent will have.
	Make(token Token) (Availability, error)
	// Release gives the room back, unless the share has been sent.
	Release()
}

// Availability is what a Booking has found.
type Availability uint8

const (
	// HasRoom is for a queue that will take the share.
	HasRoom Availability = iota
	// NoRoom is for one that is full, or is about to be deleted for being empty.
	NoRoom
	// Discarded is for one that has been deleted with whatever it held.
	Discarded
	// Deleted is for one that may have been deleted for being empty.
	Deleted
)

// Site is a place that commits its part of a transaction whole or not at all. Nil is this node. Sites are only compared.
type Site any

// Source is a Backend's side of one consumer. The consumer's session calls it.
type Source interface {
	// Grant and Drained are as those of Session.
	Grant(w *Worker, count int)
	Drained(w *Worker) (drained bool, wait func())
	// Withdraw stops deliveries. Close follows, once the session has put back whatever it is going to.
	Withdraw(w *Worker)
	Close(w *Worker)
	// Expel ends the consumer as if its queue had been deleted. Any goroutine may call it.
	Expel()
}

// Settler is a Backend's side of the deliveries that one Holder has.
type Settler interface {
	// Settle applies the first settlement, which is its own, and as many of the next as it can in one step. It returns how many.
	// With inBatch they are part of the worker's batch, which has begun in the store.
	Settle(w *Worker, settlements []Settlement, inBatch bool) (count int)
	// Read blocks for a message that is held.
	Read(w *Worker, item *index.Item, m *message.Message) error
	// Site returns where a transaction's outcomes would be committed, and whether the messages are known to have been taken back.
	Site() (site Site, lost bool)
}

// Cursor is a Backend's side of a Browser.
type Cursor interface {
	// Next borrows a message if the outcome is index.Taken. With index.Cold it returns a function to run off the loop.
	Next(w *Worker) (d *Delivery, outcome index.Outcome, wait func(), err error)
}

// Outbox gathers what one Worker's batch has for other nodes, so that each gets it in one piece.
type Outbox interface {
	// Send passes on all that has been gathered, and adds the outcome to the future of the batch's Receipt.
	Send(w *Worker, atomic bool)
}

// Relay brings one session the deliveries of queues that are served elsewhere. The session calls it.
type Relay interface {
	// Deliver is as Session.Deliver.
	Deliver(w *Worker, sink Sink) (done bool)
	SetSharedPrefetch(count int64)
	// Close has all that the session holds put back.
	Close()
}
