package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// The methods here serve requests from outside any connection. They block, so no event loop may call them.

// Browse copies up to count unsettled messages, in the order in which a consumer would get them, and disturbs none.
// It starts behind the message after, which may have gone since, or with the zero id at the head.
func (c *Client) Browse(name string, after message.ID, count, maxBody int) (page []QueuedMessage, more bool, err error) {
	q, err := c.readableQueue(name)
	if err != nil {
		return nil, false, err
	}
	var listed []queue.Listed
	err = c.manage(q, func(backend Backend) (err error) {
		listed, more, err = backend.Browse(after, count, maxBody)
		return err
	})
	page = slices.Grow(page, len(listed))
	for _, m := range listed {
		page = append(page, newQueuedMessage(m))
	}
	return page, more, err
}

// Message copies one unsettled message, and does not disturb it.
func (c *Client) Message(name string, id message.ID, maxBody int) (QueuedMessage, error) {
	q, err := c.readableQueue(name)
	if err != nil {
		return QueuedMessage{}, err
	}
	var listed queue.Listed
	err = c.manage(q, func(backend Backend) (err error) {
		listed, err = backend.Message(id, maxBody)
		return err
	})
	return newQueuedMessage(listed), err
}

// DeleteMessage drops one ready message, which is not dead-lettered.
func (c *Client) DeleteMessage(name string, id message.ID) error {
	q, err := c.readableQueue(name)
	if err != nil {
		return err
	}
	return c.manage(q, func(backend Backend) error { return backend.Drop(id) })
}
