package broker

import (
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// A queue that becomes replicated turns into a stub where it is, and hands its messages to a replica on the same node.

func (q *Queue) holdsMessages() bool {
	q.Lock()
	defer q.Unlock()
	return q.Index.Live().Count > 0
}

// fill moves the messages that the queue had before it was replicated into its first replica, which starts only then.
func (r *replica) fill() {
	c := r.cluster
	r.stub.Lock()
	waits := r.stub.Index.Waits()
	r.stub.Index.Wake(unlimited)
	r.stub.Unlock()
	for r.stub.holdsMessages() && !r.retired.Load() && c.ctx.Err() == nil {
		if err := r.fillRound(waits); err != nil {
			c.broker.log.Error("cannot copy messages into a replica; will try again", "queue", r.queue.String(), "error", err)
			c.pause(time.Second, nil)
		}
	}
	for c.broker.Sync() != nil {
		if !c.pause(time.Second, nil) {
			break
		}
	}
	r.filling.Store(false)
	c.entrust(r)
}

// fillRound stores the copies before it settles the originals, so a crash can only repeat a message.
func (r *replica) fillRound(waits map[index.Seq]int64) error {
	q, b := r.stub, r.cluster.broker
	items, deadlines, err := q.takeRound()
	if err != nil {
		return err
	}
	reader := b.store.NewReader()
	defer reader.Release()
	var e entry
	skew := b.clock.skew.Load() // entries have wall time
	next := map[index.Lane]index.Seq{}
	for i := 0; i < len(items) && err == nil; i++ {
		var p message.Publishing
		item := &items[i]
		err = reader.Read(&q.Queue, item, &p.Message)
		if store.IsLoss(err) {
			err = nil
		} else if err == nil {
			lane := index.LaneOf(item.Seq.Lane().Priority(), true)
			if next[lane] == 0 {
				r.queue.Lock()
				next[lane] = r.queue.Index.Next(lane)
				r.queue.Unlock()
			}
			e.enqueue(next[lane], shifted(deadlines[i], -skew), shifted(waits[item.Seq], -skew), p.Reopen() == nil && message.GroupOf(p.Decoded.Headers).Grouped, p.AppendTo(nil))
			if item.Returns > 0 {
				e.returned(next[lane], item.Size, item.Returns, 0)
			}
			next[lane]++
		}
	}
	if err == nil && !e.empty() {
		_, err = r.Apply(0, e.end(), false)
	}
	q.Lock()
	defer q.Unlock()
	defer q.Flush()
	for _, item := range items {
		if err == nil {
			q.Settle(item.Seq, item.Size)
		} else {
			q.putBack(item.Seq, item.Size)
		}
	}
	return err
}

// takeRound takes a stub's next messages, whatever their deadlines.
func (q *Queue) takeRound() (items []index.Item, deadlines []int64, err error) {
	q.Lock()
	defer q.Unlock()
	for size := 0; len(items) < buryRound && size < fullBatch; {
		var item index.Item
		switch q.Index.Take(0, &item) {
		case index.Empty:
			return items, deadlines, nil
		case index.Cold:
			if len(items) > 0 {
				return items, deadlines, nil
			}
			if err := q.Index.LoadHead(); err != nil {
				return nil, nil, err
			}
		default:
			items, deadlines, size = append(items, item), append(deadlines, q.Index.Deadline(item.Seq)), size+int(item.Size)
		}
	}
	return items, deadlines, nil
}

// awaitHandOver blocks briefly while a queue that this node has served becomes replicated, so that its publishers are not refused.
func (r *replica) awaitHandOver() {
	c := r.cluster
	if p := r.stub.placement.Load(); !p.Converted || p.Home != c.self {
		return
	}
	for time.Since(r.born) < patience {
		r.queue.Lock()
		led := r.queue.term > 0
		r.queue.Unlock()
		if led || !c.pause(retryPause/10, nil) {
			return
		}
	}
}
