package queue

import (
	"cmp"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// The methods here are an operator's. They read messages without the lock, and block.

const (
	maxPageCount = 1000
	// MaxPageBytes ends a page of messages early.
	MaxPageBytes = 128 << 20
)

// Listed is a copy of an unsettled message.
type Listed struct {
	message.Message
	ID          message.ID
	Size        int  // of the whole body
	Ready       bool // or else a consumer holds it
	Redelivered bool
	Returns     uint16
}

// Copy returns a Listed of a message, with its body cut to maxBody bytes unless that is negative.
// A message is converted before it is cut, which a format with a codec might not survive.
func Copy(m message.Message, maxBody int) Listed {
	if maxBody < 0 {
		return Listed{Message: m.Clone(), Size: len(m.Body)}
	}
	m.ConvertFor(message.AMQP091)
	size := len(m.Body)
	m.Body = m.Body[:min(size, maxBody)]
	return Listed{Message: m.Clone(), Size: size}
}

// walk visits the unsettled messages behind a position, in a consumer's order, until visit returns false.
func (q *Queue) walk(after index.Position, visit func(*index.Listed) bool) error {
	return amqperr.Storage(q.messages.Walk(q, after, func(m *index.Listed) bool {
		// There is no offset for one that damage has lost, or that was settled and compacted meanwhile.
		return m.Item.Offset == 0 || visit(m)
	}))
}

// Browse copies up to count unsettled messages, in the order in which a consumer would get them, and disturbs none.
// It starts behind the message after, which may have gone since, or with the zero id at the head.
func (q *Queue) Browse(after message.ID, count, maxBody int) (page []Listed, more bool, err error) {
	if count < 1 || count > maxPageCount {
		return nil, false, amqperr.Preconditionf("a page holds from 1 to %d messages", maxPageCount)
	}
	reader := q.env.Store.NewReader()
	defer reader.Release()
	var size int
	var failure error
	err = q.walk(after.Position, func(listed *index.Listed) bool {
		more = len(page) == count || size >= MaxPageBytes
		if more {
			return false
		}
		var m Listed
		var found bool
		m, found, failure = q.read(&reader, listed, maxBody)
		if found {
			page = append(page, m)
			size += len(m.Body) + len(m.Properties)
		}
		return failure == nil
	})
	return page, more, cmp.Or(err, failure)
}

// read finds no message that damage has lost.
func (q *Queue) read(reader *store.Reader, listed *index.Listed, maxBody int) (m Listed, found bool, err error) {
	var stored message.Message
	if err := reader.Read(&q.Stored, &listed.Item, &stored); store.IsLoss(err) {
		return m, false, nil
	} else if err != nil {
		return m, false, amqperr.Storage(err)
	}
	m = Copy(stored, maxBody)
	m.ID = q.identify(listed.Position, &stored)
	m.Ready, m.Redelivered, m.Returns = listed.Ready || listed.Waiting, listed.Item.Redelivered, listed.Item.Returns
	return m, true, nil
}

// identify gives a persistent message the same id after a restart, and in every copy of a journaled queue.
func (q *Queue) identify(at index.Position, m *message.Message) message.ID {
	var run, renumbered uint64
	if !q.config.Durable || !q.env.Store.Durable() || !at.Seq.Lane().Durable() {
		run = q.env.RunID
	}
	if q.Journaled() { // a queue that gains a journal numbers its messages anew
		renumbered = 1
	}
	hash := xxhash.New()
	for _, n := range [...]uint64{q.config.ID, run, renumbered, uint64(at.Seq)} {
		_, _ = hash.Write(binary.LittleEndian.AppendUint64(nil, n)) // a hash cannot fail
	}
	for _, part := range [...][]byte{m.Exchange, m.RoutingKey, m.Properties, m.Body} {
		_, _ = hash.Write(part)
	}
	return message.ID{Position: at, Fingerprint: hash.Sum64()}
}

// locate finds the unsettled message that an id names. If there is none, it returns nil.
func (q *Queue) locate(id message.ID, maxBody int) (*Listed, index.Item, error) {
	q.Lock()
	view := q.messages.View(id.Position.Seq)
	q.Unlock()
	if view == nil {
		return nil, index.Item{}, nil
	}
	defer view.Close()
	listed, err := view.List()
	if err != nil || listed[0].Position != id.Position || listed[0].Item.Offset == 0 {
		return nil, index.Item{}, amqperr.Storage(err)
	}
	reader := q.env.Store.NewReader()
	defer reader.Release()
	m, found, err := q.read(&reader, &listed[0], maxBody)
	if !found || m.ID != id {
		return nil, index.Item{}, err
	}
	return &m, listed[0].Item, nil
}

// Message copies one unsettled message, and does not disturb it.
func (q *Queue) Message(id message.ID, maxBody int) (Listed, error) {
	m, _, err := q.locate(id, maxBody)
	if m == nil {
		return Listed{}, cmp.Or(err, amqperr.Errorf(frame.NotFound, "no message %s in %s", id, q))
	}
	return *m, nil
}

// Drop removes one ready message, which is not dead-lettered.
func (q *Queue) Drop(w *Work, id message.ID) error {
	m, item, err := q.locate(id, 0)
	if err != nil {
		return err
	}
	q.Lock()
	defer q.flushAndUnlock(w)
	taken := false
	if m != nil {
		_, taken = q.takeItem(item)
	}
	if !taken {
		return amqperr.Errorf(frame.NotFound, "no ready message %s in %s", id, q)
	}
	q.settle(item.Seq, item.Size)
	q.env.Timers.NoteActivity()
	return nil
}

// takeItem needs the lock. It takes a message that no consumer holds,
// and returns until when that was to wait for a retry or a delay, or zero.
func (q *Queue) takeItem(item index.Item) (until int64, taken bool) {
	if !q.serving {
		return 0, false
	}
	until = q.messages.EndWait(item.Seq)
	return until, q.messages.TakeItem(item)
}
