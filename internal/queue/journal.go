package queue

import (
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/store"
)

// Journal is the way by which a queue's messages come and go. The rules decide on each change, and the journal carries it out.
// The default one writes to the store at once. Another may take its time, as Raft does, and then calls Insert or changes Stored itself.
//
// Its methods are called under the queue's lock, except Repair, and must not block.
type Journal interface {
	// BeginBatch, Append for each message that the rules admit, and EndBatch, take a queue's share of a batch.
	// Unless the verdict on its ticket is Fresh, the share ends with BeginBatch.
	BeginBatch(w *Work, share *Share) Verdict
	// Append returns the Seq that the message will have.
	Append(w *Work, staged int32, a Admission) index.Seq
	EndBatch(w *Work, share *Share)
	// Pending is what has been appended, and is not in the queue yet.
	Pending() index.Totals

	// Settle and SettleAll remove messages that have been taken.
	Settle(seq index.Seq, size uint32)
	SettleAll(items []index.Item)
	// Purge removes every message that has not been taken. It tells settled of each run that stays in the index for now.
	Purge(settled func(first index.Seq, count int))
	// Return records how often a message has come back, and its retry time if it has one.
	Return(item index.Item, returns uint16, until int64)
	// Kill records that a message which has been taken is on its way to a dead-letter target.
	Kill(l Letter)
	// Prepare records an outcome that awaits its transaction. The Work's batch has begun in the store. Conclude undoes that.
	Prepare(w *Work, p Prepared)
	Conclude(t Transaction)
	// Seal records that the queue takes no more messages, for any copy that serves later. Sealed reports whether that has taken effect.
	Seal()
	Sealed() bool
	// Condemn records that the queue is to be deleted, for any copy that serves later. Condemned reports whether that has taken effect.
	Condemn()
	Condemned() bool

	// Flush comes before the queue is unlocked.
	Flush()
	// Notify resolves one part of a future once all changes so far have taken effect.
	Notify(f *Future)
	// BeginAtomic keeps the changes that follow together, until the matching EndAtomic.
	BeginAtomic()
	EndAtomic()
	// Repair hears that a stored message is damaged, and reports whether a sound copy will replace it.
	Repair() bool
}

// Ticket numbers a share that another node may send more than once. The zero value is for one that is sent only once.
type Ticket struct {
	From Origin
	// Serial counts the origin's shares for the queue. Floor is the lowest for which it still awaited an answer.
	Serial, Floor uint64
}

// SerialBits are those of a serial that count. The rest rise if a node begins to count anew, so its serials never fall within a run.
const SerialBits = 40

// Origin is one run of a node.
type Origin struct {
	Node uint32
	Run  uint64
}

// Verdict is what a Journal makes of a Ticket.
type Verdict uint8

// The verdicts.
const (
	// Fresh is for the next share of its origin.
	Fresh Verdict = iota
	// Repeated is for one that has been taken before. The journal gives it the outcome that it had then.
	Repeated
	// Untimely is for one that must be sent again, as when an earlier one is missing.
	Untimely
)

// Admission is what the rules have decided for a message.
type Admission struct {
	// Deadline is when it expires, and Until when its delay ends. Zero is none.
	Deadline, Until int64
	Size            uint32
	Priority        uint8
	Grouped         bool
}

// Journaled reports whether the queue was given a Journal. If not, it has the default one, and shares the store's log with all such queues.
func (q *Queue) Journaled() bool { return q.config.Journal != nil }

// Update runs a journal's change under the lock, and then does whatever that has made due.
func (q *Queue) Update(w *Work, change func()) {
	q.Lock()
	defer q.flushAndUnlock(w)
	change()
}

// Insert needs the lock, and the store's batch begun. It puts an admitted message at the end of its lane.
func (q *Queue) Insert(w *Work, ref store.Ref, a Admission) index.Seq {
	seq := w.Batch.Store.Append(&q.Stored, ref, a.Priority, a.Size, a.Deadline, w.Now)
	if a.Grouped {
		q.messages.Mark(seq)
	}
	if a.Until != 0 {
		q.messages.Delay(seq, a.Size, a.Until)
		q.Stored.NoteReturn(seq, 0, a.Until)
	}
	q.counts[Published]++
	return seq
}

// Arrived needs the lock. It follows the Insert of messages that were admitted at an earlier time.
func (q *Queue) Arrived(w *Work, admitted int64) {
	q.dispatch(admitted) // as of then, for a TTL of zero is one chance to be delivered
	q.expire(w)
	q.trim(w)
}

// PutBack needs the lock. It undoes a Take from Stored.
func (q *Queue) PutBack(item index.Item) { q.putBack(item.Seq, item.Size) }

// Barrier blocks until all changes so far have taken effect.
func (q *Queue) Barrier() error {
	f := q.env.NewFuture(1)
	q.Lock()
	q.journal.Notify(f)
	q.Unlock()
	return Receipt{Future: f}.Await().Err
}

// BeginAtomic makes one atomic step of all the changes until EndAtomic. It returns the queue's epoch, for that.
func (q *Queue) BeginAtomic() (epoch uint64) {
	q.Lock()
	defer q.Unlock()
	q.journal.BeginAtomic()
	return q.epoch
}

// EndAtomic resolves one part of a future by what becomes of the changes since BeginAtomic.
func (q *Queue) EndAtomic(epoch uint64, f *Future) {
	q.Lock()
	defer q.Unlock()
	q.journal.EndAtomic()
	if q.epoch == epoch {
		q.journal.Notify(f)
	} else {
		f.Resolve(nil, ErrUnknownOutcome)
	}
	q.journal.Flush()
}

// direct is the Journal of a queue that has none of its own. The store's batch is what keeps its changes together.
type direct struct{ q *Queue }

func (d direct) Append(w *Work, staged int32, a Admission) index.Seq {
	return d.q.Insert(w, w.Batch.Staged[staged].ref, a)
}

func (d direct) EndBatch(w *Work, _ *Share) {
	w.Batch.Store.Log(&d.q.Stored)
	if w.Batch.extras {
		w.Batch.Store.LogWaits(&d.q.Stored)
	}
}

func (d direct) Purge(func(index.Seq, int)) {
	d.q.Stored.Purge()
	d.q.Stored.Flush()
	d.q.forgetPurgedKeys()
	d.q.env.Timers.NoteActivity()
}

func (d direct) Return(item index.Item, returns uint16, until int64) {
	d.q.Stored.NoteReturn(item.Seq, returns, until)
}

func (d direct) Prepare(w *Work, p Prepared) {
	if d.q.config.Durable {
		d.q.env.Prepared.add(w, d.q.config.ID, p)
	}
}

// Conclude logs the outcomes first, since a crash keeps a prefix of the log.
func (d direct) Conclude(t Transaction) {
	d.q.Stored.Flush()
	d.q.env.Prepared.remove(preparedKey{d.q.config.ID, t})
}

func (d direct) Settle(seq index.Seq, size uint32) { d.q.Stored.Settle(seq, size) }
func (d direct) SettleAll(items []index.Item)      { d.q.Stored.SettleAll(items) }
func (direct) Notify(f *Future)                    { f.Resolve(nil, nil) }
func (direct) Pending() index.Totals               { return index.Totals{} }
func (direct) Repair() bool                        { return false }
func (direct) Sealed() bool                        { return false }
func (direct) Seal()                               {}
func (direct) Condemned() bool                     { return false }
func (direct) Kill(Letter)                         {}
func (direct) Condemn()                            {}
func (direct) BeginBatch(*Work, *Share) Verdict    { return Fresh }
func (direct) Flush()                              {}
func (direct) BeginAtomic()                        {}
func (direct) EndAtomic()                          {}
