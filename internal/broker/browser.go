package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/store"
)

// Browser goes through the messages that a queue had when it was opened, those
// that consumers hold included, and takes none. It is for an event loop, and needs no closing.
type Browser struct {
	queue    *Queue
	cursor   Cursor
	selector *selector.Selector
	format   message.Format
	fields   message.Fields
}

// OpenBrowser returns a Browser of the messages that match a selector, which may be nil.
func (s *Session) OpenBrowser(name string, matching *selector.Selector) (*Browser, error) {
	q, err := s.client.readableQueue(name)
	if err != nil {
		return nil, err
	}
	b := &Browser{queue: q, selector: matching, format: s.client.format}
	err = s.client.manage(q, func(backend Backend) (err error) {
		b.cursor, err = backend.OpenCursor()
		return err
	})
	return b, err
}

// Next gives messages, with no Tag, until give wants no more or they are done.
// If it returns a function instead, that must be run off the loop, and then Next again.
func (b *Browser) Next(w *Worker, give func(d *Delivery) (more bool)) (done bool, wait func(), err error) {
	defer w.finish()
	for effort := queue.SearchEffort; effort > 0; effort-- {
		d, outcome, wait, err := b.cursor.Next(w)
		if outcome == index.Expired || store.IsLoss(err) {
			continue
		}
		if outcome != index.Taken || err != nil {
			return outcome == index.Empty, wait, b.queue.missingIfDeleted(err)
		}
		if !b.matches(d, w.broker.clock.wall(w.Now)) {
			effort -= queue.EffortOf(&d.Message, b.selector)
			continue
		}
		d.ConvertFor(b.format)
		if !give(d) {
			return false, nil, nil
		}
	}
	return false, func() {}, nil
}

func (b *Browser) matches(d *Delivery, now int64) bool {
	if b.selector == nil {
		return true
	}
	b.fields.Show(&d.Message, now)
	b.fields.ShowPlace(b.queue.def.Name, d.Returns, d.Redelivered)
	return b.selector.Matches(&b.fields)
}

// OpenCursor implements Backend.
func (l *Local) OpenCursor() (Cursor, error) {
	cursor, err := l.messages.NewCursor()
	return localCursor{cursor}, err
}

type localCursor struct{ cursor *queue.Cursor }

func (c localCursor) Next(w *Worker) (*Delivery, index.Outcome, func(), error) {
	var item index.Item
	d := &w.delivery
	outcome, wait, err := c.cursor.Next(&w.Work, &item, &d.Message)
	d.Tag, d.Seq, d.Returns, d.Redelivered, d.FirstOfGroup = 0, item.Seq, item.Returns, item.Redelivered, false
	return d, outcome, wait, err
}
