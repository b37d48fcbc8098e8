package queue

import (
	"slices"

	"github.com/leveretmq/leveret/internal/policy"
)

// When a target refuses the copy of a message that is leaving its queue, the message may stay stored where it is, to be tried again.

// mustRetry reports whether a message that leaves a queue with some rules is kept after a refusal.
// An ordinary dead letter is not, as in RabbitMQ. A delayed message is, and so is one for message.DeadLetterQueue.
func mustRetry(r *policy.Rules, refusal Refusal) bool {
	return refusal.Cause != nil || r.AtLeastOnce || !r.DeadLetters && !refusal.Final
}

// noteRefusals marks in again the letters that need another try, and tells each which targets have yet to take it.
// It appends to refusing the targets that had no room.
func noteRefusals(refusals []Refusal, r *policy.Rules, letters []deadLetter, again []bool, refusing []Target) []Target {
	for _, refusal := range refusals {
		if !mustRetry(r, refusal) {
			continue
		}
		letter := &letters[refusal.Token]
		if !again[refusal.Token] || refusal.Queue == nil {
			again[refusal.Token], letter.only = true, nil
		}
		if refusal.Queue == nil {
			continue
		}
		letter.only = append(letter.only, refusal.Queue)
		if !refusal.Final && !slices.Contains(refusing, refusal.Queue) {
			refusing = append(refusing, refusal.Queue)
		}
	}
	return refusing
}

// isOwedTo takes a queue that has been deleted and declared again for the same target.
// A letter that no target can have taken goes wherever it is routed now, such as to an alternate exchange.
func (letter deadLetter) isOwedTo(target Target) bool {
	return !letter.shared || letter.only == nil || slices.ContainsFunc(letter.only, func(t Target) bool { return t.Name() == target.Name() })
}

// stillRefused reports whether a retry would only read and write the message for nothing.
func (letter deadLetter) stillRefused(refusing []Target) bool {
	for _, target := range letter.only {
		if !slices.Contains(refusing, target) && !target.Rejects(letter.item.Size) {
			return false
		}
	}
	return len(letter.only) > 0
}

// keepForRetry needs the lock. The more messages there are to go through, the longer it waits.
func (q *Queue) keepForRetry(letter deadLetter, now int64) {
	q.refused = append(q.refused, letter)
	q.retryAt = sooner(q.retryAt, now+RetryAfter*int64(1+q.leaving.Count/(2*MaxDeadLetters)))
}

func (q *Queue) retryRefused() {
	q.dead = append(q.refused, q.dead...)
	q.refused, q.refusing, q.retryAt = nil, nil, 0
	q.resumeRouting()
	q.retryForwarders()
}

// backedUp reports whether expiry must wait for the messages that are leaving.
// In a delayed exchange the refused ones do not count, or one full queue would stop the messages of all others.
func (q *Queue) backedUp() bool {
	if q.config.Delays {
		return len(q.dead) >= MaxDeadLetters
	}
	return len(q.dead)+len(q.refused) >= MaxDeadLetters
}
