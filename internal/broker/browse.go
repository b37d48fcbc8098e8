package broker

import (
	"bytes"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/store"
)

const maxPageCount = 1000

// walk visits the unsettled messages from a Seq on, until visit returns false. It holds the
// queue's lock only to copy one chunk's state, and never while it reads the disk or calls visit.
func (q *Queue) walk(from index.Seq, visit func(item index.Item, ready bool) bool) error {
	for more := true; more; {
		q.Lock()
		view := q.Index.View(from)
		q.Unlock()
		if view == nil {
			return nil
		}
		err := view.Each(func(item index.Item, ready bool) bool {
			// There is no offset for one that damage has lost, or that was settled and compacted meanwhile.
			more = item.Offset == 0 || visit(item, ready)
			return more
		})
		from = view.End()
		if view.Close(); err != nil {
			return storageError(err)
		}
	}
	return nil
}

// Browse copies up to count unsettled messages, from a Seq on or with zero from the head, and disturbs none.
// It goes by priority, and shows those on disk before the transient ones of each. next is zero after the last page.
func (c *Client) Browse(queue string, from index.Seq, count, maxBody int) (page []QueuedMessage, next index.Seq, err error) {
	q, err := c.readableQueue(queue)
	if err != nil {
		return nil, 0, err
	}
	if q.away.Load() {
		answer, err := c.ask(q, &request{Op: opBrowse, Seq: from, Count: count, MaxBody: maxBody})
		return answer.Page, answer.Next, err
	}
	return q.browse(from, count, maxBody)
}

func (q *Queue) browse(from index.Seq, count, maxBody int) (page []QueuedMessage, next index.Seq, err error) {
	if count < 1 || count > maxPageCount {
		return nil, 0, preconditionf("a page holds from 1 to %d messages", maxPageCount)
	}
	reader := q.vhost.broker.store.NewReader()
	defer reader.Release()
	var size int
	var failure error
	err = q.walk(from, func(item index.Item, ready bool) bool {
		if len(page) == count || size >= maxPageBytes {
			next = item.Seq
			return false
		}
		var stored store.Message
		if err := reader.Read(&q.Queue, &item, &stored); store.IsLoss(err) {
			return true
		} else if err != nil {
			failure = storageError(err)
			return false
		}
		m := copyMessage(&stored, maxBody)
		m.Seq, m.Ready, m.Redelivered, m.Returns = item.Seq, ready, item.Redelivered, int(item.Returns)
		m.Hidden = bytes.Clone(stored.Hidden)
		page, size = append(page, m), size+len(m.Body)+len(stored.Properties)
		return true
	})
	if err == nil {
		err = failure
	}
	return page, next, err
}

// locate finds an unsettled message.
func (q *Queue) locate(seq index.Seq) (found index.Item, ok bool, err error) {
	err = q.walk(seq, func(item index.Item, _ bool) bool {
		found, ok = item, item.Seq == seq
		return false
	})
	return found, ok, err
}

// DeleteMessage drops one ready message, which is not dead-lettered.
func (c *Client) DeleteMessage(queue string, seq index.Seq) error {
	q, err := c.readableQueue(queue)
	if err != nil {
		return err
	}
	if q.away.Load() {
		_, err = c.ask(q, &request{Op: opDrop, Seq: seq})
		return err
	}
	return q.drop(seq)
}

func (q *Queue) drop(seq index.Seq) error {
	b := q.vhost.broker
	item, ok, err := q.locate(seq)
	if err != nil {
		return err
	}
	w := b.borrowWorker()
	defer b.returnWorker(w)
	q.Lock()
	if ok = ok && q.serves() && q.Index.TakeItem(item); ok {
		q.settle(item.Seq, item.Size)
	}
	if q.unlock(w); !ok {
		return Errorf(frame.NotFound, "no ready message %d in %s", seq, q)
	}
	b.timers.stir()
	return q.awaitSettled()
}
