package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// Cursor goes through the messages that a queue had when it was opened, those that consumers
// hold included, and takes none. Unlike Browse it is for an event loop. It needs no closing.
type Cursor struct {
	queue *Queue
	at    *index.Cursor
}

// NewCursor returns a Cursor at the head of the queue.
func (q *Queue) NewCursor() (*Cursor, error) {
	q.Lock()
	defer q.Unlock()
	if !q.serving {
		return nil, ErrNotServing
	}
	return &Cursor{q, q.messages.Snapshot()}, nil
}

// Next borrows the next message if the outcome is index.Taken. With index.Cold it returns a function that waits until that is read.
func (c *Cursor) Next(w *Work, item *index.Item, m *message.Message) (outcome index.Outcome, wait func(), err error) {
	q := c.queue
	q.Lock() // while it reads too, for nothing else keeps the message from being settled and its space reused
	defer q.Unlock()
	if q.deleted {
		return index.Empty, nil, nil
	}
	outcome = q.messages.Peek(c.at, w.Now, item)
	switch outcome {
	case index.Empty:
		return outcome, nil, nil
	case index.Cold:
		if q.brokenUntil == 0 {
			q.Stored.PrefetchFor(c.at)
		}
		return outcome, q.awaitProgress(), nil
	case index.Taken:
		err = w.Reader.Read(&q.Stored, item, m)
	}
	if err == nil || store.IsLoss(err) {
		q.messages.Skip(c.at, item.Seq)
	}
	return outcome, nil, amqperr.Storage(err)
}
