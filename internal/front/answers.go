package front

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/netio"
	"github.com/leveretmq/leveret/segment"
)

// ErrRefused is the outcome of a message that a queue would not take.
var ErrRefused = amqperr.Errorf(frame.ResourceError, "a queue refused the message")

// Answers sends a connection's answers in the order of their requests, each
// once the batch that it was added to is durable.
type Answers[T any] struct {
	broker *broker.Broker
	loop   *netio.Loop
	send   func(answer T, err error)

	pending   []pendingAnswer[T]
	committed int    // of pending
	sent      uint64 // since Open

	posted  atomic.Bool
	failure atomic.Pointer[error]
}

type pendingAnswer[T any] struct {
	answer T
	at     segment.Position
	ticket *broker.Future
	err    error
}

// Open sets what sends an answer. Its error is nil, ErrRefused or a failure of storage or of a node. It may call Drop, and nothing else here.
func (a *Answers[T]) Open(b *broker.Broker, loop *netio.Loop, send func(answer T, err error)) {
	a.broker, a.loop, a.send = b, loop, send
}

// Add puts an answer in the open batch.
func (a *Answers[T]) Add(answer T) { a.pending = append(a.pending, pendingAnswer[T]{answer: answer}) }

// NextToken returns the Token for a message whose answer will be the next one added. It is never zero.
func (a *Answers[T]) NextToken() uint64 { return a.sent + uint64(len(a.pending)) + 1 }

// Len counts the answers that have not been sent.
func (a *Answers[T]) Len() int { return len(a.pending) }

// Committed closes the open batch, and sends what needs no wait. A zero Receipt waits only for earlier answers.
func (a *Answers[T]) Committed(receipt broker.Receipt) {
	batch := a.pending[a.committed:]
	if len(batch) == 0 {
		return
	}
	for i := range batch {
		batch[i].at, batch[i].ticket, batch[i].err = receipt.At, receipt.Future, receipt.Err
	}
	a.refuse(receipt.Refused, a.committed, len(a.pending))
	a.committed = len(a.pending)
	receipt.Future.After((*syncWaiter[T])(a))
	a.flush(nil)
	if len(a.pending) > 0 && receipt.At != 0 {
		a.broker.AfterSync(receipt.At, (*syncWaiter[T])(a))
	}
}

// refuse fails those of a range of answers whose messages were refused.
func (a *Answers[T]) refuse(refused []broker.Refusal, start, end int) {
	for _, refusal := range refused {
		if i := refusal.Token - 1 - a.sent; i >= uint64(start) && i < uint64(end) {
			a.pending[i].err = cmp.Or(refusal.Cause, ErrRefused)
		}
	}
}

// redeem takes the outcome of the batch that begins at start from its ticket, which is over.
func (a *Answers[T]) redeem(start int) {
	ticket, end := a.pending[start].ticket, start
	for ; end < a.committed && a.pending[end].ticket == ticket; end++ {
		a.pending[end].ticket, a.pending[end].err = nil, cmp.Or(a.pending[end].err, ticket.Err())
	}
	a.refuse(ticket.Refused(), start, end)
}

// Drop forgets every answer, for a connection that has ended.
func (a *Answers[T]) Drop() {
	a.sent += uint64(len(a.pending))
	a.pending, a.committed = nil, 0
}

func (a *Answers[T]) flush(failure error) {
	done := 0
	for ; done < a.committed; done++ {
		ticket := a.pending[done].ticket
		if ticket.Pending() && failure == nil {
			break
		} else if ticket.Pending() {
			a.pending[done].err = failure
		} else if ticket != nil {
			a.redeem(done)
		}
		p := a.pending[done]
		if p.at != 0 && !a.broker.Synced(p.at) {
			p.err = failure
			if failure == nil {
				break
			}
		}
		a.send(p.answer, p.err)
		if a.pending == nil {
			return
		}
	}
	a.pending, a.committed, a.sent = slices.Delete(a.pending, 0, done), a.committed-done, a.sent+uint64(done)
}

type syncWaiter[T any] Answers[T]

func (w *syncWaiter[T]) Synced(err error) {
	if err != nil {
		var failure error = &amqperr.Error{Code: frame.InternalError, Text: "storage has failed; see the broker's log", Cause: err}
		w.failure.Store(&failure)
	}
	if w.posted.CompareAndSwap(false, true) {
		w.loop.Post(w)
	}
}

func (w *syncWaiter[T]) Run() {
	w.posted.Store(false)
	var failure error
	if stored := w.failure.Swap(nil); stored != nil {
		failure = *stored
	}
	(*Answers[T])(w).flush(failure)
}
