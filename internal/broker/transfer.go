package broker

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// Selection picks messages of a queue: those of IDs or, if that is nil, the
// first Limit that are ready. With a Limit of zero too, it is all that are ready now.
// Either way they are taken in the order in which a consumer would get them.
type Selection struct {
	IDs   []MessageID
	Limit int
}

// Transferred is the outcome of a Move or a Replay. Skipped messages stay where they were.
type Transferred struct{ Moved, Skipped int }

// Move puts messages at the end of another queue. A crash may leave one in both queues, and never in neither.
// A full queue refuses them whatever its overflow, so a move drops and dead-letters nothing.
func (c *Client) Move(queue, target string, which Selection) (Transferred, error) {
	q, err := c.transferSource(queue)
	if err != nil {
		return Transferred{}, err
	}
	if q.away.Load() {
		answer, err := c.ask(q, &request{Op: opMove, Target: target, Which: which, Picked: which.IDs != nil})
		return answer.Transferred, err
	}
	return q.move(target, which)
}

func (q *Queue) move(target string, which Selection) (Transferred, error) {
	to := q.vhost.broker.Queue(q.vhost.name, target)
	if to == nil {
		return Transferred{}, q.vhost.queueName(target).NotFound()
	}
	if to == q.public() {
		return Transferred{}, amqperr.Preconditionf("cannot move messages from %s to itself", q)
	}
	return q.transfer(which, func(*message.Publishing) *Queue { return to })
}

// Replay is Move, of each dead letter to the queue in which it last died, under the exchange and key
// that it had there. It is not routed again, for other queues have had their copies.
func (c *Client) Replay(queue string, which Selection) (Transferred, error) {
	q, err := c.transferSource(queue)
	if err != nil {
		return Transferred{}, err
	}
	if q.away.Load() {
		answer, err := c.ask(q, &request{Op: opReplay, Which: which, Picked: which.IDs != nil})
		return answer.Transferred, err
	}
	return q.replay(which)
}

func (q *Queue) replay(which Selection) (Transferred, error) {
	return q.transfer(which, func(p *message.Publishing) *Queue {
		if name, died := p.Revive(); died {
			return q.vhost.broker.Queue(q.vhost.name, name)
		}
		return nil
	})
}

// transferSource asks for the rights that it would take to get the messages and publish them to a queue by name.
func (c *Client) transferSource(queue string) (*Queue, error) {
	q, err := c.readableQueue(queue)
	return q, cmp.Or(err, c.CheckExchangeAccess(Write, ""))
}

// transfer moves messages in rounds, so that it holds neither a lock nor many messages for long.
type transfer struct {
	Transferred
	source   *Queue
	worker   *Worker
	targetOf func(*message.Publishing) *Queue // nil skips the message
	round    []index.Item
	bytes    int
	err      error
}

func (q *Queue) transfer(which Selection, targetOf func(*message.Publishing) *Queue) (Transferred, error) {
	b := q.vhost.broker
	t := transfer{source: q, worker: b.borrowWorker(), targetOf: targetOf}
	defer b.returnWorker(t.worker)
	t.worker.patient = true
	var err error
	if which.IDs != nil {
		err = t.addEach(which.IDs)
	} else {
		err = t.addFirst(which.Limit)
	}
	t.flush()
	return t.Transferred, cmp.Or(err, t.err, b.Sync(), q.replica.await())
}

func (t *transfer) addEach(ids []MessageID) error {
	inOrder := func(a, b MessageID) int { return a.Position.Compare(b.Position) }
	for _, id := range slices.SortedFunc(slices.Values(ids), inOrder) {
		m, item, err := t.source.locate(id, 0)
		switch {
		case err != nil:
			return err
		case m == nil:
			t.Skipped++
		case !t.add(item):
			return nil
		}
	}
	return nil
}

// addFirst stops at the queue's present length, or it would chase letters that die again at once.
func (t *transfer) addFirst(limit int) error {
	q := t.source
	q.Lock()
	left := q.Index.Ready().Count
	q.Unlock()
	if limit > 0 {
		left = min(left, limit)
	}
	return q.walk(index.Position{}, func(m *index.Listed) bool {
		if !m.Ready && !m.Waiting {
			return true
		}
		left--
		return left >= 0 && t.add(m.Item)
	})
}

func (t *transfer) add(item index.Item) (more bool) {
	t.round, t.bytes = append(t.round, item), t.bytes+int(item.Size)
	if len(t.round) == buryRound || t.bytes >= fullBatch {
		t.flush()
	}
	return t.err == nil
}

// flush settles a message only after its copy is stored, and puts back the rest.
func (t *transfer) flush() {
	q, w := t.source, t.worker
	w.now = w.broker.clock.now()
	if w.broker.interrupted() {
		t.err = amqperr.Errorf(frame.ConnectionForced, "the broker is stopping")
		return
	}
	items, term := t.take()
	targets := make([]*Queue, len(items)) // nil for those that stay
	for i := range items {
		targets[i] = t.stage(&items[i], uint64(i))
	}
	// No message may be settled on the strength of a queue that a crash would forget.
	if err := w.broker.SyncDefinitions(); err != nil {
		t.err = err
		w.forgetStaged()
		clear(targets)
	}
	receipt := w.commitCopies(q)
	t.err = cmp.Or(t.err, receipt.Err)
	if receipt.Err != nil {
		clear(targets)
	}
	for _, refusal := range receipt.Refused {
		targets[refusal.Token], t.err = nil, cmp.Or(t.err, refusal.Cause)
	}
	forgetDeleted(targets)
	q.Lock()
	for i, item := range items {
		if q.term != term {
			t.err = errUnsure
		} else if targets[i] != nil {
			t.Moved++
			q.depart(item.Item)
		} else {
			t.Skipped++
			q.restore(item)
		}
	}
	q.unlock(w)
	w.finish()
	if receipt.Wait != nil {
		receipt.Wait()
	}
}

// moving is a message that a transfer has taken.
type moving struct {
	index.Item
	until int64 // when its retry or its delay was due, or zero
}

// restore needs the queue's lock. It puts a message back as the transfer found it.
func (q *Queue) restore(m moving) {
	q.noteLeaving(m.Item, -1)
	if m.until == 0 || q.deleted {
		q.putBack(m.Seq, m.Size)
		return
	}
	q.Index.Postpone(m.Seq, m.Size, m.until)
	if m.Returns > 0 {
		q.noteRetry(m.Seq)
	}
}

// take empties the round, and returns those of its messages that were still ready.
func (t *transfer) take() (taken []moving, term uint64) {
	q := t.source
	q.Lock()
	defer q.Unlock()
	for _, item := range t.round {
		until, ok := q.takeForOperator(item)
		if !ok {
			t.Skipped++
			continue
		}
		q.noteLeaving(item, 1)
		taken = append(taken, moving{item, until})
	}
	t.round, t.bytes = t.round[:0], 0
	return taken, q.term
}

// stage returns the queue for which it has staged a copy, or nil.
func (t *transfer) stage(item *moving, token uint64) *Queue {
	w, p := t.worker, message.Publishing{Token: token}
	if item.until != 0 && item.Returns == 0 { // a delay is the message's own, and a retry its queue's
		p.Delay = max(item.until-w.now, 0)
	}
	if err := w.reader.Read(&t.source.Queue, &item.Item, &p.Message); err != nil {
		if !store.IsLoss(err) {
			t.err = amqperr.Storage(err)
		}
		return nil
	}
	if p.Reopen() != nil {
		return nil
	}
	target := t.targetOf(&p)
	if target == nil {
		return nil
	}
	_ = p.ReadTTL() // it was checked on its way in
	p.ForgetDeaths()
	r := &w.route
	r.queues, r.delay, r.exchange = append(r.queues[:0], target), 0, nil
	r.summarize()
	r.quorum = r.quorum || target.durable && item.Seq.Lane().Durable() // what was on disk stays there, whatever its delivery mode
	w.moving = true
	w.stage(&p)
	r.summarize()
	return target
}

// forgetDeleted clears the targets that may have been deleted before they were offered their copies.
func forgetDeleted(targets []*Queue) {
	for i, q := range targets {
		if q != nil {
			q.Lock()
			if q.deleted {
				targets[i] = nil
			}
			q.Unlock()
		}
	}
}
