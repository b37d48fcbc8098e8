package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// maxHidden is how many held-back messages a queue lists one by one. For the groups
// beyond that, its consumers look at the whole queue again.
const maxHidden = 256 << 10

// retries holds back each group of which a message waits for its retry time.
type retries struct {
	recalled bool                 // it has been told of the waits from before a restart or a Reset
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

// noteRetry needs the lock. It follows the postponement of a message that has come back.
func (q *Queue) noteRetry(seq index.Seq) {
	if !q.messages.Marked(seq) {
		return
	}
	rs := &q.needFilter().retries
	if rs.bySeq == nil {
		rs.bySeq, rs.byGroup = map[index.Seq]*retry{}, map[uint64]*retry{}
		q.messages.Woken = q.endRetry
	}
	if _, known := rs.bySeq[seq]; !known {
		rs.bySeq[seq] = nil
		rs.unread = append(rs.unread, seq)
	}
}

// learnRetries needs the lock and its filter. It must succeed before a message is handed out.
func (q *Queue) learnRetries() error {
	rs := &q.filter.retries
	if !rs.recalled {
		rs.recalled = true
		for _, seq := range q.messages.Retrying() {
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
	rs := &q.filter.retries
	if known, waiting := rs.bySeq[seq]; known != nil || !waiting {
		return nil
	}
	item, ok, err := q.messages.Lookup(seq)
	if !ok {
		return err
	}
	member, err := q.readGroup(&q.filter.reader, &item)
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
	rs := &q.filter.retries
	r := rs.bySeq[seq]
	delete(rs.bySeq, seq)
	if r != nil {
		rs.release(q.messages, r)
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

// forgetRetries needs the lock and its filter.
func (q *Queue) forgetRetries() {
	q.messages.CloseCursor(q.filter.retries.getter)
	q.filter.retries, q.messages.Woken = retries{}, nil
}

// takeForGet needs the lock. It is the index's Take, past the groups that are held back.
// Cold also stands for a search that goes on at the queue's next progress.
func (q *Queue) takeForGet(now int64, item *index.Item) index.Outcome {
	if !q.messages.HasMarks() {
		return q.messages.Take(now, item)
	}
	if q.brokenUntil != 0 {
		return index.Cold
	}
	f := q.needFilter()
	defer f.reader.Release()
	if err := q.learnRetries(); err != nil {
		q.suspendReads(err, now)
		return index.Cold
	}
	if len(f.retries.byGroup) == 0 {
		return q.messages.Take(now, item)
	}
	return q.takePastRetries(now, item)
}

func (q *Queue) takePastRetries(now int64, item *index.Item) index.Outcome {
	f := q.filter
	if f.retries.getter == nil {
		f.retries.getter = q.messages.NewCursor()
	}
	for range SearchEffort {
		outcome := q.messages.Peek(f.retries.getter, now, item)
		switch outcome {
		case index.Empty:
			return outcome
		case index.Cold:
			q.Stored.PrefetchFor(f.retries.getter)
			return outcome
		}
		member, err := q.readGroup(&f.reader, item)
		if err != nil {
			q.suspendReads(err, now)
			return index.Cold
		}
		if outcome == index.Expired || !f.retries.holdBack(q.messages, member, item.Seq) {
			q.messages.Claim(item.Seq, item.Size)
			return outcome
		}
	}
	if !f.resuming {
		q.resumeSearch()
	}
	return index.Cold
}
