package remote

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// cursorPage is how many messages a cursor fetches at once.
const cursorPage = 100

// cursor is a broker.Cursor that goes by the pages of Browse.
type cursor struct {
	proxy    *Proxy
	page     []queue.Listed
	after    message.ID
	left     int // of the messages that the queue had at first
	last     bool
	err      error
	delivery broker.Delivery
}

// OpenCursor implements broker.Backend.
func (p *Proxy) OpenCursor() (broker.Cursor, error) {
	status, err := p.Status(false)
	return &cursor{proxy: p, left: status.Unsettled}, err
}

func (c *cursor) Next(*broker.Worker) (*broker.Delivery, index.Outcome, func(), error) {
	switch {
	case c.err != nil || c.left == 0 || len(c.page) == 0 && c.last:
		return nil, index.Empty, nil, c.err
	case len(c.page) == 0:
		return nil, index.Cold, c.fetch, nil
	}
	m := &c.page[0]
	c.page, c.after = c.page[1:], m.ID
	c.left--
	c.delivery = broker.Delivery{Message: m.Message, Seq: m.ID.Position.Seq, Returns: m.Returns, Redelivered: m.Redelivered}
	return &c.delivery, index.Taken, nil, nil
}

func (c *cursor) fetch() {
	var more bool
	c.page, more, c.err = c.proxy.Browse(c.after, cursorPage, -1)
	c.last = !more
}
