package queue

import (
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// Another node may take long to answer, or be down. So the letters for each remote target wait in a line of their own,
// and hold up no others. One batch of a line is under way at a time, which keeps the order through a refusal.

// forwarding is the letters that a queue owes to remote targets. It lapses with the queue's epoch.
type forwarding struct {
	epoch      uint64
	forwarders map[Target]*forwarder
	// further counts the letters of a message beyond its first. The message is settled with the last.
	further map[index.Seq]int
	// Until drainEnd, only so many more letters are routed, and none is tried again.
	drainEnd   int64
	drainQuota int
	// halted says that until then no line sends another batch either.
	halted bool
}

// forwarder is the line of one target.
type forwarder struct {
	target  Target
	letters []forwarded
	// window is the most letters in the next batch. It starts again from one after a refusal, so that retries are cheap.
	window  int
	sending bool
	since   int64 // when the batch that is under way began
	// stalled says that the last batch was refused, and full that this was for lack of room.
	stalled, full bool
}

// forwarded is a letter, and the rules by which it was routed.
type forwarded struct {
	deadLetter
	rules *policy.Rules
}

// handOff names a letter of a round by its place there, and a remote target that it is routed to.
type handOff struct {
	letter uint64
	target Target
}

// owed needs the lock. It returns nil if the queue has forwarded nothing in this epoch.
func (q *Queue) owed() *forwarding {
	if q.forwarding != nil && q.forwarding.epoch != q.epoch {
		q.forwarding = nil
	}
	return q.forwarding
}

func (q *Queue) beginForwarding() *forwarding {
	if q.owed() == nil {
		q.forwarding = &forwarding{epoch: q.epoch, forwarders: map[Target]*forwarder{}, further: map[index.Seq]int{}}
	}
	return q.forwarding
}

// forward needs the lock. It adds a further letter of a message to a target's line.
func (q *Queue) forward(target Target, letter forwarded) {
	all := q.beginForwarding()
	f := all.forwarders[target]
	if f == nil {
		f = &forwarder{target: target, window: RoundSize}
		all.forwarders[target] = f
	}
	all.further[letter.item.Seq]++
	f.letters = append(f.letters, letter)
	if !f.stalled {
		q.startForwarder(f)
	}
}

// finishLetter needs the lock. It settles a message unless that has another letter.
func (q *Queue) finishLetter(letter deadLetter) {
	all, seq := q.owed(), letter.item.Seq
	if all == nil || all.further[seq] == 0 {
		q.settleLeaving(letter.item)
		q.numbers.finish(letter.value)
		return
	}
	all.further[seq]--
	if all.further[seq] == 0 {
		delete(all.further, seq)
	}
}

func (q *Queue) startForwarder(f *forwarder) {
	if f.sending {
		return
	}
	f.sending, f.since = true, q.env.Clock.Now()
	q.env.background(func(w *Work) {
		w.MayBlock = true
		for q.forwardBatch(w, f) {
			q.env.Workers.Finish(w)
		}
	})
}

// retryForwarders needs the lock.
func (q *Queue) retryForwarders() {
	all := q.owed()
	if all == nil {
		return
	}
	if all.drainEnd > q.env.Clock.Now() {
		q.retryAt = sooner(q.retryAt, all.drainEnd)
		return
	}
	for _, f := range all.forwarders {
		q.startForwarder(f)
	}
}

// dropForwarded needs the lock. It follows the queue's deletion, and leaves a batch that is under way to its forwarder.
func (q *Queue) dropForwarded() {
	if q.owed() == nil {
		return
	}
	for _, f := range q.forwarding.forwarders {
		for _, letter := range f.letters {
			q.finishLetter(letter.deadLetter)
		}
		f.letters = nil
	}
}

// forwardBatch blocks while it sends the first letters of a line, and reports whether more should follow at once.
func (q *Queue) forwardBatch(w *Work, f *forwarder) (more bool) {
	w.Now = q.env.Clock.Now()
	letters, epoch, floor := q.takeForwarded(f, w.Now)
	if len(letters) == 0 || !q.ConfirmLeadership(epoch) {
		return false
	}
	refusals, gone := q.stageForwarded(w, f.target, letters, floor)
	receipt := w.Router.CommitCopies(q)
	for _, refusal := range receipt.Refused {
		refusals[refusal.Token] = &refusal
	}
	oversized := make([]bool, len(letters))
	for i, letter := range letters {
		if receipt.Err != nil {
			refusals[i] = &Refusal{Cause: receipt.Err}
		}
		oversized[i] = refusals[i] != nil && f.target.Rejects(letter.item.Size)
	}
	w.Now = q.env.Clock.Now()

	q.Lock()
	defer q.flushAndUnlock(w)
	if q.epoch != epoch {
		return false
	}
	var again []forwarded
	f.full = false
	for i, letter := range letters {
		switch refusal := refusals[i]; {
		case q.deleted || !gone[i] && (refusal == nil || !mustRetry(letter.rules, *refusal)):
			q.finishLetter(letter.deadLetter)
		case gone[i] || oversized[i]: // it is routed again, and holds up no other meanwhile
			letter.only = []Target{f.target}
			q.keepForRetry(letter.deadLetter, w.Now)
		default:
			again = append(again, letter)
			f.full = f.full || refusal.Cause == nil
		}
	}
	q.resumeRouting()
	f.stalled, f.window = len(again) > 0, min(2*f.window, RoundSize)
	if f.stalled {
		f.putBack(again)
		f.sending, f.window = false, 1
		q.retryAt = sooner(q.retryAt, w.Now+RetryAfter)
	}
	return !f.stalled
}

// takeForwarded returns no letters if the forwarder is to end.
func (q *Queue) takeForwarded(f *forwarder, now int64) (letters []forwarded, epoch uint64, floor int64) {
	q.Lock()
	defer q.Unlock()
	all := q.owed()
	if all == nil || all.forwarders[f.target] != f {
		return nil, 0, 0
	}
	if len(f.letters) == 0 || q.env.Stopping() {
		delete(all.forwarders, f.target)
		return nil, 0, 0
	}
	if all.halted && all.drainEnd > now {
		f.sending, q.retryAt = false, sooner(q.retryAt, all.drainEnd)
		q.schedule()
		return nil, 0, 0
	}
	for size := 0; len(letters) < min(len(f.letters), f.window) && size < FullBatch; {
		letter := f.letters[len(letters)]
		letters = append(letters, letter)
		size += int(letter.item.Size)
	}
	f.letters, f.since = f.letters[len(letters):], now
	return letters, q.epoch, q.numbers.floor()
}

func (f *forwarder) putBack(letters []forwarded) { f.letters = slices.Insert(f.letters, 0, letters...) }

// stageForwarded returns, for each letter, why it could not be read, and whether its target has been deleted.
func (q *Queue) stageForwarded(w *Work, target Target, letters []forwarded, floor int64) (refusals []*Refusal, gone []bool) {
	refusals, gone = make([]*Refusal, len(letters)), make([]bool, len(letters))
	var p message.Publishing
	for i, letter := range letters {
		p.Token = uint64(i)
		exchange, leaves, err := q.readLetter(w, letter.rules, letter.deadLetter, &p)
		if err != nil {
			refusals[i] = &Refusal{Cause: err}
		} else if leaves {
			first := len(w.Batch.Staged)
			gone[i] = !w.Router.Forward(q.config.Owner, exchange, &p, target, mustRetry(letter.rules, Refusal{}))
			w.Batch.SetNumbers(first, letter.number(floor))
		}
	}
	return refusals, gone
}

// routingHeldUntil needs the lock. Routing waits for a long line, but only for as long as that moves.
func (q *Queue) routingHeldUntil(now int64) (until int64) {
	all := q.owed()
	if all == nil {
		return 0
	}
	if all.drainEnd > now && all.drainQuota <= 0 {
		return all.drainEnd
	}
	for _, f := range all.forwarders {
		if len(f.letters) >= MaxDeadLetters && !f.stalled {
			until = max(until, f.since+RetryAfter)
		}
	}
	return until
}

// resumeRouting needs the lock, and flushAndUnlock to follow.
func (q *Queue) resumeRouting() {
	if q.held {
		q.held, q.sending = false, false
	}
}

// refusedElsewhere needs the lock. It counts the letters that take up room because a remote target does not take them.
// A target that is only down costs publishers nothing, unless the queue has asked for at-least-once.
func (q *Queue) refusedElsewhere() (count int) {
	if q.owed() == nil {
		return 0
	}
	for _, f := range q.forwarding.forwarders {
		if f.full || f.stalled && q.rules.AtLeastOnce {
			count = max(count, len(f.letters))
		}
	}
	return count
}
