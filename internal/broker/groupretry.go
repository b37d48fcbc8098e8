package broker

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// maxHidden is how many held-back messages a queue lists one by one. For the groups
// beyond that, its consumers look at the whole queue again.
const maxHidden = 256 << 10

// retries holds back each group of which a message waits for its retry time.
type retries struct {
	recalled bool                 // it has been told of the waits from before a restart or a change of leader
	unread   []index.Seq          // waiting messages whose group is not known yet
	bySeq    map[index.Seq]*retry // has every waiting message; nil for those that are unread
	byGroup  map[uint64]*retry
	hidden   int           // in all groups
	getter   *index.Cursor // for Get
}

// retry is one group that is held back.
type retry struct {
	group   uint64
	waiting int
	// hidden are the group's messages that cursors have passed over. With unlisted there are more.
	hidden   map[index.Seq]struct{}
	unlisted bool
}

// noteRetry needs the queue's lock. It follows the postponement of a message that has come back.
func (q *Queue) noteRetry(seq index.Seq) {
	if !q.Index.Marked(seq) {
		return
	}
	rs := &q.needSieve().retries
	if rs.bySeq == nil {
		rs.bySeq, rs.byGroup = map[index.Seq]*retry{}, map[uint64]*retry{}
		q.Index.Woken = q.endRetry
	}
	if _, known := rs.bySeq[seq]; !known {
		rs.bySeq[seq] = nil
		rs.unread = append(rs.unread, seq)
	}
}

// learnRetries needs the queue's lock and its sieve. It must succeed before a message is handed out.
func (q *Queue) learnRetries() error {
	rs := &q.sieve.retries
	if !rs.recalled {
		rs.recalled = true
		for _, seq := range q.Index.Retrying() {
			q.noteRetry(seq)
		}
	}
	for ; len(rs.unread) > 0; rs.unread = rs.unread[1:] {
		if err := q.learnRetry(rs.unread[0]); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) learnRetry(seq index.Seq) error {
	rs := &q.sieve.retries
	if known, waiting := rs.bySeq[seq]; known != nil || !waiting {
		return nil
	}
	item, ok, err := q.Index.Lookup(seq)
	if !ok {
		return err
	}
	member, err := q.readMembership(&q.sieve.reader, &item)
	if !member.Grouped {
		return err
	}
	r := rs.byGroup[member.Key]
	if r == nil {
		r = &retry{group: member.Key, hidden: map[index.Seq]struct{}{}}
		rs.byGroup[member.Key] = r
	}
	r.waiting++
	rs.bySeq[seq] = r
	return nil
}

// holdBack reports whether a message must wait for a retry in its group. If so, every cursor has passed over it.
func (rs *retries) holdBack(messages *index.Queue, member message.Group, seq index.Seq) bool {
	r := rs.byGroup[member.Key]
	if !member.Grouped || r == nil {
		return false
	}
	messages.Hide(seq)
	if _, listed := r.hidden[seq]; listed {
		return true
	}
	if rs.hidden < maxHidden {
		r.hidden[seq] = struct{}{}
		rs.hidden++
	} else {
		r.unlisted = true
	}
	return true
}

// endRetry is the index's call, for a message that has ended its wait.
func (q *Queue) endRetry(seq index.Seq) {
	rs := &q.sieve.retries
	r := rs.bySeq[seq]
	delete(rs.bySeq, seq)
	if r != nil {
		rs.release(&q.Index, r)
	}
	if len(rs.bySeq) == 0 {
		recalled := rs.recalled
		q.forgetRetries()
		rs.recalled = recalled
	}
}

func (rs *retries) release(messages *index.Queue, r *retry) {
	r.waiting--
	if r.waiting > 0 {
		return
	}
	delete(rs.byGroup, r.group)
	rs.hidden -= len(r.hidden)
	if r.unlisted {
		messages.Rewind()
		return
	}
	for seq := range r.hidden {
		messages.Reveal(seq)
	}
}

// forgetRetries needs the queue's lock and its sieve.
func (q *Queue) forgetRetries() {
	q.Index.CloseCursor(q.sieve.retries.getter)
	q.sieve.retries, q.Index.Woken = retries{}, nil
}

// takeForGet needs the queue's lock. It is the index's Take, past the groups that are held back.
// Cold also stands for a search that goes on at the queue's next progress.
func (q *Queue) takeForGet(now int64, item *index.Item) index.Outcome {
	if !q.Index.HasMarks() {
		return q.Index.Take(now, item)
	}
	if q.brokenUntil != 0 {
		return index.Cold
	}
	s := q.needSieve()
	defer s.reader.Release()
	if err := q.learnRetries(); err != nil {
		q.breakDown(err, now)
		return index.Cold
	}
	if len(s.retries.byGroup) == 0 {
		return q.Index.Take(now, item)
	}
	return q.takePastRetries(now, item)
}

func (q *Queue) takePastRetries(now int64, item *index.Item) index.Outcome {
	s := q.sieve
	if s.retries.getter == nil {
		s.retries.getter = q.Index.NewCursor()
	}
	for range siftEffort {
		outcome := q.Index.Peek(s.retries.getter, now, item)
		switch outcome {
		case index.Empty:
			return outcome
		case index.Cold:
			q.PrefetchFor(s.retries.getter)
			return outcome
		}
		member, err := q.readMembership(&s.reader, item)
		if err != nil {
			q.breakDown(err, now)
			return index.Cold
		}
		if outcome == index.Expired || !s.retries.holdBack(&q.Index, member, item.Seq) {
			q.Index.Claim(item.Seq, item.Size)
			return outcome
		}
	}
	if !s.resuming {
		q.resumeSifting()
	}
	return index.Cold
}
