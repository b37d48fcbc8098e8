package broker

import (
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/store"
)

// Browser goes through the messages that a queue had when it was opened, those
// that consumers hold included, and takes none. It is for an event loop, and needs no closing.
type Browser struct {
	queue    *Queue
	cursor   *index.Cursor
	selector *selector.Selector
	fields   message.Fields
	pages    *pages // in place of the cursor, if the queue is behind a link
}

// pages is a browse that goes by Client.Browse's pages.
type pages struct {
	page  []QueuedMessage
	after MessageID
	left  int // of the messages that the queue had at first
	last  bool
	err   error
}

// browserPage is how many messages a Browser fetches from another node at once.
const browserPage = 100

// OpenBrowser returns a Browser of the messages that match a selector, which may be nil.
func (s *Session) OpenBrowser(queue string, matching *selector.Selector) (*Browser, error) {
	q, err := s.client.readableQueue(queue)
	if err != nil {
		return nil, err
	}
	if q.away.Load() {
		answer, err := s.client.ask(q, &request{Op: opCount})
		return &Browser{queue: q, selector: matching, pages: &pages{left: answer.Count}}, err
	}
	q.Lock()
	defer q.Unlock()
	return &Browser{queue: q, cursor: q.Index.Snapshot(), selector: matching}, nil
}

// Next gives messages, with no Tag, until give wants no more or they are done.
// If it returns a function instead, that must be run off the loop, and then Next again.
func (b *Browser) Next(w *Worker, give func(d *Delivery) (more bool)) (done bool, wait func(), err error) {
	defer w.finish()
	d, read := &w.delivery, b.read
	if b.pages != nil {
		d = new(Delivery)
		read = func(*Worker) (index.Outcome, func(), error) { return b.pages.read(b.queue, d) }
	}
	for effort := siftEffort; effort > 0; effort-- {
		outcome, wait, err := read(w)
		if outcome == index.Expired || store.IsLoss(err) {
			continue
		}
		if outcome != index.Taken || err != nil {
			return outcome == index.Empty, wait, err
		}
		b.fields.Show(&d.Message, time.Now().UnixMilli())
		b.fields.ShowPlace(b.queue.def.Name, d.Returns, d.Redelivered)
		if b.selector != nil && !b.selector.Matches(&b.fields) {
			effort -= effortOf(&d.Message, b.selector)
		} else if !give(d) {
			return false, nil, nil
		}
	}
	return false, func() {}, nil
}

// read fills w.delivery under the queue's lock, for nothing else keeps the message from being settled and its space reused.
func (b *Browser) read(w *Worker) (outcome index.Outcome, wait func(), err error) {
	q, d := b.queue, &w.delivery
	q.Lock()
	defer q.Unlock()
	if q.deleted {
		return index.Empty, nil, nil
	}
	var item index.Item
	outcome = q.Index.Peek(b.cursor, w.now, &item)
	switch outcome {
	case index.Empty:
		return outcome, nil, nil
	case index.Cold:
		if q.brokenUntil == 0 {
			q.PrefetchFor(b.cursor)
		}
		return outcome, q.awaitProgress(), nil
	case index.Taken:
		err = w.reader.Read(&q.Queue, &item, &d.Message)
		d.Tag, d.Seq, d.Returns, d.Redelivered, d.FirstOfGroup = 0, item.Seq, item.Returns, item.Redelivered, false
	}
	if err == nil || store.IsLoss(err) {
		q.Index.Pass(b.cursor, item.Seq)
	}
	return outcome, nil, amqperr.Storage(err)
}

func (p *pages) read(q *Queue, d *Delivery) (outcome index.Outcome, wait func(), err error) {
	switch {
	case p.err != nil || p.left == 0 || len(p.page) == 0 && p.last:
		return index.Empty, nil, p.err
	case len(p.page) == 0:
		return index.Cold, func() {
			answer, err := q.ask(&request{Op: opBrowse, Message: p.after, Count: browserPage, MaxBody: -1})
			p.page, p.last, p.err = answer.Page, !answer.More, q.missingIf(err)
		}, nil
	}
	m := &p.page[0]
	p.page, p.after, p.left = p.page[1:], m.ID, p.left-1
	*d = Delivery{Seq: m.ID.Position.Seq, Returns: uint16(m.Returns), Redelivered: m.Redelivered, Message: message.Message{
		Format: m.Format, Exchange: []byte(m.Exchange), RoutingKey: []byte(m.RoutingKey), Annotations: m.Annotations, Properties: m.Properties.Append(nil), Body: m.Body,
	}}
	return index.Taken, nil, nil
}
