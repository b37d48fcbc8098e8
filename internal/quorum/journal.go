package quorum

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/queue"
)

const (
	// Changes gather into one entry while this many are on their way to a majority, until it has entryBytes.
	entriesAhead = 2
	entryBytes   = 256 << 10
	// maxShareRecord is the most that the record of a ticket takes.
	maxShareRecord = 2 + 4*binary.MaxVarintLen64
)

// journal is the leader's side of a replica: the queue.Journal that turns changes into proposals. The queue's lock guards it.
type journal struct {
	replica *Replica
	// term is zero unless the replica leads.
	term    uint64
	retired bool
	// clients are the machine's, with the notes that have not been applied. inherited is where the lanes ended when the term began.
	clients   clients
	inherited []index.Seq

	next     []index.Seq // of each lane to which this term has appended
	open     draft
	proposed []draft
	pending  index.Totals
	atomics  int
	tokens   []uint64 // of the messages that the present batch has appended
	// refusedBefore is how many refusals the batch had when this queue's share began.
	refusedBefore int
}

// draft is an entry that has not been applied.
type draft struct {
	entry
	messages index.Totals
	counted  []index.Seq // whose returns the queue has counted already
	since    int64       // when its first message was admitted
	waiters  []waiter
}

// waiter is a part of a future, and the messages that it is for, if any.
type waiter struct {
	future *queue.Future
	target queue.Target
	tokens []uint64
}

func (w waiter) fail(cause error) {
	if len(w.tokens) == 0 {
		w.future.Resolve(nil, cause)
		return
	}
	refused := make([]queue.Refusal, len(w.tokens))
	for i, token := range w.tokens {
		refused[i] = queue.Refusal{Token: token, Cause: cause, Queue: w.target}
	}
	w.future.Resolve(refused, nil)
}

// reset begins a term, or with zero ends one. What has not been applied by now may yet be, under another leader.
func (j *journal) reset(term uint64) {
	for _, d := range append(j.proposed, j.open) {
		for _, w := range d.waiters {
			w.fail(queue.ErrUnknownOutcome)
		}
		for _, seq := range d.counted {
			j.replica.messages.Stored.Index.UndoReturn(seq)
		}
	}
	*j = journal{replica: j.replica, term: term, atomics: j.atomics}
}

// inherit begins a term with what the machine knows, and returns the nodes that may hold messages.
func (j *journal) inherit(from *clients) []queue.Origin {
	whole := from.whole()
	j.clients.apply(whole)
	j.inherited = j.replica.messages.Stored.Index.Ends()
	if !from.known && j.replica.messages.Stored.Index.Live().Count > 0 {
		j.markInherited()
		j.note(new(note))
	}
	return whole.consuming
}

// markInherited has all that earlier leaders could have delivered count as perhaps delivered.
func (j *journal) markInherited() {
	for _, end := range j.inherited {
		j.replica.messages.Stored.Index.MarkRedelivered(end)
		j.open.mark(end)
	}
	j.inherited = nil
}

func (j *journal) note(n *note) {
	j.clients.apply(n)
	j.open.note(n)
}

func (j *journal) BeginBatch(w *queue.Work, share *queue.Share) queue.Verdict {
	verdict, refusals := j.clients.judge(share.Ticket)
	switch verdict {
	case queue.Fresh:
		j.beginFresh(w, share)
	case queue.Repeated:
		j.answerAgain(w, share, refusals)
	case queue.Untimely:
	}
	return verdict
}

// answerAgain waits as the first answer did, for the share's entry may not have been committed yet.
func (j *journal) answerAgain(w *queue.Work, share *queue.Share, refusals []refusal) {
	var tokens []uint64
	for _, i := range share.Messages {
		token := w.Batch.Staged[i].Token
		if len(refusals) > 0 && refusals[0].token == token {
			w.Batch.Refuse(share.Target, i, refusals[0].final)
			refusals = refusals[1:]
		}
		tokens = append(tokens, token)
	}
	j.notify(waiter{w.Batch.Expect(), share.Target, tokens})
}

func (j *journal) beginFresh(w *queue.Work, share *queue.Share) {
	j.refusedBefore = len(w.Batch.Receipt.Refused)
	size := maxShareRecord
	for _, i := range share.Messages {
		encoded, _ := w.Batch.Encoded(i)
		size += maxEnqueueHead + len(encoded)
	}
	j.open.data = buffers.Grow(j.open.data, size)
	j.tokens = make([]uint64, 0, len(share.Messages))
	if w.Batch.Numbered() {
		j.dropResent(&w.Batch, share)
	}
}

func (j *journal) Append(w *queue.Work, staged int32, a queue.Admission) index.Seq {
	seq := j.nextSeq(index.LaneOf(a.Priority, true))
	encoded, _ := w.Batch.Encoded(staged)
	j.open.enqueue(seq, j.wall(a.Deadline), j.wall(a.Until), a.Grouped, encoded)
	j.open.messages.Count++
	j.open.messages.Bytes += int64(a.Size)
	j.pending.Count++
	j.pending.Bytes += int64(a.Size)
	j.tokens = append(j.tokens, w.Batch.Staged[staged].Token)
	return seq
}

func (j *journal) nextSeq(lane index.Lane) index.Seq {
	i := laneIndex(j.next, lane)
	if i < 0 {
		i = len(j.next)
		j.next = append(j.next, j.replica.messages.Stored.Index.Next(lane))
	}
	j.next[i]++
	return j.next[i] - 1
}

func (j *journal) EndBatch(w *queue.Work, share *queue.Share) {
	if j.open.since == 0 || w.Now < j.open.since {
		j.open.since = w.Now
	}
	if share.Ticket.Serial != 0 || w.Batch.Numbered() {
		j.noteShare(&w.Batch, share)
	}
	j.notify(waiter{w.Batch.Expect(), share.Target, j.tokens})
	j.tokens = nil
}

// noteShare records what a later leader needs in order to answer a repeat of the share.
func (j *journal) noteShare(b *queue.Batch, share *queue.Share) {
	s := sender{Ticket: share.Ticket}
	var changes []producer
	refused := b.Receipt.Refused[j.refusedBefore:]
	for k := 0; k < len(share.Messages) && (len(refused) > 0 || b.Numbered()); k++ {
		i := share.Messages[k]
		token := b.Staged[i].Token
		isRefused := len(refused) > 0 && token == refused[0].Token
		if isRefused {
			s.refusals = append(s.refusals, refusal{s.Serial, token, refused[0].Final})
			j.tokens = append(j.tokens, token) // the refusal holds only if the note is committed
			refused = refused[1:]
		}
		changes = j.clients.producers.changed(changes, b.Number(i), isRefused)
	}
	switch {
	case s.Serial == 0:
		j.note(&note{producers: changes})
	case len(s.refusals)+len(changes) > 0:
		j.note(&note{senders: []sender{s}, producers: changes})
	default:
		j.clients.advance(&s)
		j.open.share(s.Ticket)
	}
}

// wall converts a deadline for the open entry.
func (j *journal) wall(deadline int64) int64 {
	if deadline != 0 && !j.open.timed {
		j.open.author = j.replica.author()
	}
	return j.open.wall(deadline)
}

func (j *journal) Pending() index.Totals { return j.pending }

func (j *journal) Settle(seq index.Seq, _ uint32) {
	if j.term != 0 {
		j.open.settle(seq, 1)
	}
}

func (j *journal) SettleAll(items []index.Item) {
	for i := range items {
		j.Settle(items[i].Seq, 0)
	}
}

func (j *journal) Purge(settled func(first index.Seq, count int)) {
	j.replica.messages.Stored.Index.TakeAll(func(first index.Seq, count int) {
		j.open.settle(first, uint64(count))
		settled(first, count)
	})
}

func (j *journal) Return(item index.Item, returns uint16, until int64) {
	if j.term != 0 {
		j.open.returned(item.Seq, item.Size, returns, j.wall(until))
		j.open.counted = append(j.open.counted, item.Seq)
	}
}

func (j *journal) Kill(l queue.Letter) {
	if j.term != 0 {
		j.open.letter(l)
	}
}

// sealSeq is beyond any that a message gets. A seal is a lane that ends there, which the store and snapshots keep like any other end.
var sealSeq = index.LaneOf(0, true).Seq(1 << 54)

func (j *journal) Seal() {
	j.open.placeholder(sealSeq)
	j.open.settle(sealSeq, 1)
}

func (j *journal) Sealed() bool {
	return slices.Contains(j.replica.messages.Stored.Index.Ends(), sealSeq+1)
}

func (j *journal) Condemn() { j.note(&note{standing: standing{condemned: true}}) }

func (j *journal) Condemned() bool { return j.replica.machine.clients.condemned }

// Flush proposes the open entry, unless it is better left to grow.
func (j *journal) Flush() {
	if j.open.empty() || j.atomics > 0 || len(j.proposed) >= entriesAhead && len(j.open.data) < entryBytes {
		return
	}
	g := j.replica.Group()
	if g == nil { // Start will call again
		return
	}
	g.Propose(j.term, j.open.end())
	j.open.entry = entry{author: j.open.author}
	j.proposed = append(j.proposed, j.open)
	j.open = draft{}
}

func (j *journal) Notify(f *queue.Future) { j.notify(waiter{future: f}) }

func (j *journal) notify(w waiter) {
	switch {
	case j.term == 0:
		w.fail(queue.ErrUnknownOutcome)
	case !j.open.empty():
		j.open.waiters = append(j.open.waiters, w)
	case len(j.proposed) > 0:
		last := &j.proposed[len(j.proposed)-1]
		last.waiters = append(last.waiters, w)
	default:
		w.future.Resolve(nil, nil)
	}
}

// applied follows the oldest proposal into the queue.
func (j *journal) applied(w *queue.Work) {
	d := j.proposed[0]
	j.proposed[0] = draft{}
	j.proposed = j.proposed[1:]
	j.pending.Count -= d.messages.Count
	j.pending.Bytes -= d.messages.Bytes
	if d.messages.Count > 0 {
		j.replica.messages.Arrived(w, d.since)
	}
	for _, waiter := range d.waiters {
		waiter.future.Resolve(nil, nil)
	}
}

func (j *journal) BeginAtomic() { j.atomics++ }
func (j *journal) EndAtomic()   { j.atomics-- }
func (j *journal) Repair() bool { return j.replica.supervisor.Damaged() }
