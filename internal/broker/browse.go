package broker

import (
	"bytes"
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

const maxPageCount = 1000

// walk visits the unsettled messages behind a position, in a consumer's order, until visit returns false.
// It must be called without the queue's lock.
func (q *Queue) walk(after index.Position, visit func(*index.Listed) bool) error {
	return amqperr.Storage(q.Index.Walk(q, after, func(m *index.Listed) bool {
		// There is no offset for one that damage has lost, or that was settled and compacted meanwhile.
		return m.Item.Offset == 0 || visit(m)
	}))
}

// Browse copies up to count unsettled messages, in the order in which a consumer would get them, and disturbs none.
// It starts behind the message after, which may have gone since, or with the zero id at the head.
func (c *Client) Browse(queue string, after MessageID, count, maxBody int) (page []QueuedMessage, more bool, err error) {
	q, err := c.readableQueue(queue)
	if err != nil {
		return nil, false, err
	}
	if q.away.Load() {
		answer, err := c.ask(q, &request{Op: opBrowse, Message: after, Count: count, MaxBody: maxBody})
		return answer.Page, answer.More, err
	}
	return q.browse(after, count, maxBody)
}

func (q *Queue) browse(after MessageID, count, maxBody int) (page []QueuedMessage, more bool, err error) {
	if count < 1 || count > maxPageCount {
		return nil, false, amqperr.Preconditionf("a page holds from 1 to %d messages", maxPageCount)
	}
	reader := q.vhost.broker.store.NewReader()
	defer reader.Release()
	var size int
	var failure error
	err = q.walk(after.Position, func(listed *index.Listed) bool {
		more = len(page) == count || size >= maxPageBytes
		if more {
			return false
		}
		var stored message.Message
		if err := reader.Read(&q.Queue, &listed.Item, &stored); store.IsLoss(err) {
			return true
		} else if err != nil {
			failure = amqperr.Storage(err)
			return false
		}
		m := q.describeMessage(listed, &stored, maxBody)
		page = append(page, m)
		size += len(m.Body) + len(stored.Properties)
		return true
	})
	return page, more, cmp.Or(err, failure)
}

func (q *Queue) describeMessage(listed *index.Listed, stored *message.Message, maxBody int) QueuedMessage {
	m := copyMessage(stored, maxBody)
	m.ID, m.Annotations = q.identify(listed.Position, stored), bytes.Clone(stored.Annotations)
	m.Ready, m.Redelivered, m.Returns = listed.Ready || listed.Waiting, listed.Item.Redelivered, int(listed.Item.Returns)
	return m
}

// locate finds the unsettled message that an id names. If there is none, it returns nil.
func (q *Queue) locate(id MessageID, maxBody int) (*QueuedMessage, index.Item, error) {
	q.Lock()
	view := q.Index.View(id.Position.Seq)
	q.Unlock()
	if view == nil {
		return nil, index.Item{}, nil
	}
	defer view.Close()
	listed, err := view.List()
	if err != nil || listed[0].Position != id.Position || listed[0].Item.Offset == 0 {
		return nil, index.Item{}, amqperr.Storage(err)
	}
	reader := q.vhost.broker.store.NewReader()
	defer reader.Release()
	var stored message.Message
	if err := reader.Read(&q.Queue, &listed[0].Item, &stored); store.IsLoss(err) {
		return nil, index.Item{}, nil
	} else if err != nil {
		return nil, index.Item{}, amqperr.Storage(err)
	}
	m := q.describeMessage(&listed[0], &stored, maxBody)
	if m.ID != id {
		return nil, index.Item{}, nil
	}
	return &m, listed[0].Item, nil
}

// Message copies one unsettled message, and does not disturb it.
func (c *Client) Message(queue string, id MessageID, maxBody int) (QueuedMessage, error) {
	q, err := c.readableQueue(queue)
	if err != nil {
		return QueuedMessage{}, err
	}
	if q.away.Load() {
		answer, err := c.ask(q, &request{Op: opMessage, Message: id, MaxBody: maxBody})
		return answer.Message, err
	}
	return q.message(id, maxBody)
}

func (q *Queue) message(id MessageID, maxBody int) (QueuedMessage, error) {
	m, _, err := q.locate(id, maxBody)
	if m == nil {
		return QueuedMessage{}, cmp.Or(err, amqperr.Errorf(frame.NotFound, "no message %s in %s", id, q))
	}
	return *m, nil
}

// takeForOperator needs the queue's lock. It takes a message that no consumer holds,
// and returns until when that was to wait for a retry or a delay, or zero.
func (q *Queue) takeForOperator(item index.Item) (until int64, taken bool) {
	if !q.serves() {
		return 0, false
	}
	until = q.Index.EndWait(item.Seq)
	return until, q.Index.TakeItem(item)
}

// DeleteMessage drops one ready message, which is not dead-lettered.
func (c *Client) DeleteMessage(queue string, id MessageID) error {
	q, err := c.readableQueue(queue)
	if err != nil {
		return err
	}
	if q.away.Load() {
		_, err = c.ask(q, &request{Op: opDrop, Message: id})
		return err
	}
	return q.drop(id)
}

func (q *Queue) drop(id MessageID) error {
	b := q.vhost.broker
	m, item, err := q.locate(id, 0)
	if err != nil {
		return err
	}
	w := b.borrowWorker()
	defer b.returnWorker(w)
	q.Lock()
	taken := false
	if m != nil {
		_, taken = q.takeForOperator(item)
	}
	if taken {
		q.settle(item.Seq, item.Size)
	}
	q.unlock(w)
	if !taken {
		return amqperr.Errorf(frame.NotFound, "no ready message %s in %s", id, q)
	}
	b.timers.stir()
	return q.awaitSettled()
}
