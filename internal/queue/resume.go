package queue

import (
	"iter"
	"math"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// Which consumer holds a message is not in a queue's journal. The consumer's node remembers it, and tells each new leader.

// Holding names a delivery that an earlier leader has made.
type Holding struct {
	Seq index.Seq
	// Returns is how often the message had come back by then.
	Returns uint16
	// Committing says that a transaction may have settled it.
	Committing bool
}

// UnknownReturns is the Returns of a delivery that a classic queue has made. By it no outcome seems to have been recorded.
const UnknownReturns = math.MaxUint16

// Replay applies an outcome that an earlier leader may not have recorded. It does no harm if that one has.
func (q *Queue) Replay(w *Work, outcome Outcome, all []Holding) error {
	q.Lock()
	defer q.flushAndUnlock(w)
	if !q.serving && !q.recovering {
		return ErrNotServing
	}
	for _, h := range all {
		item, live, err := q.messages.Lookup(h.Seq)
		if err != nil {
			return amqperr.Storage(err)
		}
		counted := item.Returns > h.Returns
		if !live || outcome == Release || outcome == Requeue && counted {
			continue
		}
		if q.reclaim(&item, h) {
			q.apply(outcome, []index.Item{item}, w.Now)
		}
	}
	return nil
}

// reclaim takes a message unless it is out already. It restores a count of returns that the earlier leader did not record.
func (q *Queue) reclaim(item *index.Item, h Holding) bool {
	q.messages.EndWait(h.Seq)
	if !q.messages.TakeItem(*item) {
		return false
	}
	if item.Returns < h.Returns && h.Returns != UnknownReturns {
		item.Returns = h.Returns
		q.messages.SetReturns(h.Seq, item.Size, h.Returns, 0)
		q.journal.Return(*item, h.Returns, 0)
	}
	return true
}

// Claim is what a consumer had from an earlier leader.
type Claim struct {
	// Subscribed is false for one that has been cancelled, and for the holder of messages from Get.
	Subscribed bool
	// Served says that it has had a message, and Fetched that it gets them by Get.
	Served, Fetched bool
	Held            []Holding
	// Groups are the keys of those that it owns, whether or not it holds a message of them.
	Groups []uint64
}

// Resume is Subscribe for a consumer that an earlier leader had. It returns an item for each message that the consumer holds.
// That of a message which has been settled is zero. If another consumer has one of them, complete is false.
// The consumer holds the other items even after an error.
func (c *Consumer) Resume(w *Work, claim *Claim, siblings iter.Seq[*Consumer]) (items []index.Item, complete bool, err error) {
	q := c.queue
	q.Lock()
	defer q.flushAndUnlock(w)
	if !q.serving && !q.recovering {
		return nil, false, ErrNotServing
	}
	c.epoch, c.usesShared = q.epoch, !c.options.AutoAck && !claim.Fetched
	items, complete = c.reclaimAll(claim.Held)
	if !claim.Fetched {
		c.reclaimGroups(w, claim, items)
	}
	if claim.Subscribed {
		err = c.join(siblings)
	}
	switch {
	case !c.subscribed:
		if q.filter != nil {
			q.filter.groups.leave(q.messages, c)
		}
	case q.recovering && q.rules.SingleActive && (c.unsettled > 0 || claim.Served && q.rules.Type != policy.Quorum):
		q.active = c
		q.unpark(c)
	}
	return items, complete, err
}

func (c *Consumer) reclaimAll(held []Holding) (items []index.Item, complete bool) {
	q := c.queue
	items, complete = make([]index.Item, len(held)), true
	for i, h := range held {
		item, live, err := q.messages.Lookup(h.Seq)
		if h.Committing && (q.prepared.has(h.Seq) || item.Returns > h.Returns) { // the transaction has prepared or requeued it
			continue
		}
		if live && q.reclaim(&item, h) {
			items[i] = item
			c.unsettled++
		} else if live || err != nil {
			complete = false
		}
	}
	if c.usesShared {
		c.channel.used.Add(int64(c.unsettled))
	}
	if c.options.Credited {
		c.prefetch += c.unsettled
	}
	return items, complete
}

// reclaimGroups gives a group to whoever holds a message of it, or else to the first who asks.
func (c *Consumer) reclaimGroups(w *Work, claim *Claim, items []index.Item) {
	q := c.queue
	for i := range items {
		if items[i].Seq == 0 || !q.messages.Marked(items[i].Seq) {
			continue
		}
		member, err := q.readGroup(&w.Reader, &items[i])
		if err != nil {
			q.suspendReads(err, w.Now)
		}
		if member.Grouped {
			q.needFilter().groups.restore(q.messages, member, c, items[i].Seq)
		}
	}
	for i := 0; i < len(claim.Groups) && q.recovering; i++ {
		q.needFilter().groups.restore(q.messages, message.Group{Key: claim.Groups[i], Grouped: true}, c, 0)
	}
}

// restore takes the Seq of a message that the consumer holds, or zero.
func (gs *groups) restore(messages *index.Queue, m message.Group, c *Consumer, held index.Seq) {
	g := gs.byKey[m.Key]
	switch {
	case g == nil:
	case g.owner == c && held == 0: // it has begun anew, if it had ended
		g.ended = false
		return
	case g.owner != c && (held == 0 || g.busy(messages)):
		return
	default:
		g.owner = c
	}
	gs.assign(messages, m, c, held)
}
