package broker

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/store"
)

// siftEffort is about how many small messages are passed over under one hold of a queue's lock.
const siftEffort = 1024

// sieve takes over a queue's dispatch for as long as not every consumer may have
// every message: under selectors, message groups or a preferred consumer. Each
// consumer then has a cursor, so that it looks only once at what is not for it.
type sieve struct {
	choosy    int         // consumers with a selector
	preferred []*Consumer // oldest first
	groups    groups
	retries   retries

	reader   store.Reader
	fields   message.Fields
	effort   int
	idle     []*Consumer // out of the rotation until this round ends
	resuming bool        // a round has run out of effort, and the next is on its way
}

// choice is what a sieve knows of a consumer.
type choice struct {
	selector  *selector.Selector
	preferred bool
	cursor    *index.Cursor
	cold      bool // its next message is being loaded
	// opening lists the messages in the inbox that gave it a group, and opened those in the outbox.
	opening, opened []index.Seq
}

func (q *Queue) needSieve() *sieve {
	if q.sieve == nil {
		q.sieve = &sieve{reader: q.vhost.broker.store.NewReader()}
	}
	return q.sieve
}

// joinSieve and leaveSieve follow each change to the queue's consumers.
func (q *Queue) joinSieve(c *Consumer) {
	if c.selector != nil {
		q.needSieve().choosy++
	}
	if c.preferred {
		s := q.needSieve()
		s.preferred = append(s.preferred, c)
	}
}

func (q *Queue) leaveSieve(c *Consumer) {
	s := q.sieve
	if s == nil {
		return
	}
	if c.selector != nil {
		s.choosy--
	}
	s.preferred = slices.DeleteFunc(s.preferred, func(other *Consumer) bool { return other == c })
	q.closeCursor(c)
	s.groups.leave(&q.Index, c)
}

func (q *Queue) closeCursor(c *Consumer) {
	if c.cursor != nil {
		q.Index.CloseCursor(c.cursor)
		c.cursor, c.cold = nil, false
	}
}

// sift is dispatch with a sieve. It reports false if the queue no longer needs one.
func (q *Queue) sift(now int64) bool {
	s := q.needSieve()
	s.groups.releaseLeavers(&q.Index)
	q.freeGroupLanes()
	if s.choosy+len(s.preferred)+len(s.groups.byKey) == 0 && !q.Index.HasMarks() {
		for _, c := range q.consumers {
			q.closeCursor(c)
		}
		q.forgetRetries()
		q.sieve = nil
		return false
	}
	if s.resuming { // or each message of a batch would buy a round of the search, on its publisher's loop
		return true
	}
	if len(q.rotations) > 0 && q.dispatches() {
		if err := q.learnRetries(); err != nil {
			q.breakDown(err, now)
		}
	}
	for s.effort = siftEffort; len(q.rotations) > 0 && q.Index.HasReady() && q.dispatches(); {
		if s.effort <= 0 {
			q.resumeSifting()
			break
		}
		r := &q.rotations[0]
		c := r.head
		r.head = c.next
		if !c.hasCredit() || len(s.preferred) > 0 && s.preferred[0] != c || !q.serve(c, now) {
			q.park(c)
			s.idle = append(s.idle, c)
		}
	}
	for _, c := range s.idle {
		q.unpark(c)
	}
	clear(s.idle)
	s.idle, s.fields = s.idle[:0], message.Fields{}
	s.reader.Release()
	return true
}

// serve looks for one message for a consumer. It reports false if there is no use in looking again now.
func (q *Queue) serve(c *Consumer, now int64) bool {
	s := q.sieve
	if c.cursor == nil {
		c.cursor = q.Index.NewCursor()
	}
	for s.effort > 0 {
		var item index.Item
		outcome := q.Index.Peek(c.cursor, now, &item)
		c.cold = outcome == index.Cold
		if c.cold {
			q.PrefetchFor(c.cursor)
		}
		switch outcome {
		case index.Empty, index.Cold:
			return false
		case index.Expired:
			q.Index.Claim(item.Seq, item.Size)
			q.doom(item, message.Expired)
			s.effort--
			continue
		}
		member, wanted, err := q.examine(c, &item)
		if err != nil {
			q.breakDown(err, now)
			return false
		}
		if !wanted {
			continue
		}
		if !c.claimCredit() {
			return false
		}
		q.Index.Claim(item.Seq, item.Size)
		c.assign(&item)
		if member.Grouped && s.groups.assign(&q.Index, member, c, item.Seq) {
			c.opening = append(c.opening, item.Seq)
		}
		break
	}
	return true
}

// examine reports whether a message is for a consumer. If not, the consumer's cursor has moved.
func (q *Queue) examine(c *Consumer, item *index.Item) (member message.Group, wanted bool, err error) {
	s := q.sieve
	// One consumer that gets everything keeps every group in order.
	grouping := len(s.preferred) == 0 && !q.rules.singleActive && q.Index.Marked(item.Seq)
	retrying := len(s.retries.byGroup) > 0
	if c.selector == nil && !grouping && !retrying {
		return member, true, nil
	}
	var m message.Message
	if err := s.reader.Read(&q.Queue, item, &m); store.IsLoss(err) {
		return member, true, nil // delivery settles it
	} else if err != nil {
		return member, false, err
	}
	s.fields.Show(&m, time.Now().UnixMilli())
	s.fields.ShowPlace(q.def.Name, item.Returns, item.Redelivered)
	if retrying && s.retries.holdBack(&q.Index, s.fields.Group(), item.Seq) {
		s.effort -= effortOf(&m, nil)
		return member, false, nil
	}
	if grouping {
		member = s.fields.Group()
	}
	switch owner, moved := s.groups.owner(&q.Index, member, c); {
	case moved: // earlier messages of the group may have come back into view
	case owner != c:
		for _, other := range q.consumers {
			if other != owner && other.cursor != nil {
				q.Index.Pass(other.cursor, item.Seq)
			}
		}
	case c.selector == nil || c.selector.Matches(&s.fields):
		return member, true, nil
	default:
		q.Index.Pass(c.cursor, item.Seq)
	}
	s.effort -= effortOf(&m, c.selector)
	return member, false, nil
}

// effortOf weighs the reading of a message and the evaluation of a selector, in small messages.
func effortOf(m *message.Message, s *selector.Selector) int {
	effort := 1 + len(m.Properties)/256
	if s != nil {
		effort *= 1 + len(s.String())/64
	}
	return effort + len(m.Body)/1024
}

// resumeSifting goes on in the background, so that a long search holds up no event loop.
func (q *Queue) resumeSifting() {
	s, b := q.sieve, q.vhost.broker
	if b.interrupted() {
		return
	}
	s.resuming = true
	b.store.Go(func() {
		w := b.borrowWorker()
		defer b.returnWorker(w)
		q.Lock()
		s.resuming = false
		q.signalProgress()
		q.unlock(w)
	})
}
