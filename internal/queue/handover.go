package queue

import (
	"slices"

	"github.com/leveretmq/leveret/index"
)

// A queue that becomes replicated hands its consumers over to its first replica. It stops delivering, and each session
// notes what it holds and then gives that back. The replica gets those messages under numbers that the sessions
// can work out, and its first leader hears what they hold as any later one would.

// handOver is the state of a queue between BeginHandOver and EndHandOver.
type handOver struct {
	// parked have come back. They stay taken, so that no limit drops what a consumer still has.
	parked []index.Seq
}

// Follower is a consumer that has yet to be handed over, and its place among the others.
type Follower struct {
	Consumer *Consumer
	Standing
}

// Standing is as in ConsumerOptions and Claim.
type Standing struct {
	Rank   uint64
	Served bool
	Groups []uint64
}

// The first replica has only durable lanes. Transient messages get numbers from scratchOffset on, and those that cannot keep theirs from FirstFreeNumber.
const (
	scratchOffset   = 1 << 50
	FirstFreeNumber = 2 * scratchOffset
)

// ReplicatedSeq returns the Seq that a message which has been handed over has in the first replica.
func ReplicatedSeq(seq index.Seq) index.Seq {
	if seq.Lane().Durable() {
		return seq
	}
	return index.LaneOf(seq.Lane().Priority(), true).Seq(scratchOffset + seq.Number())
}

// BeginHandOver returns the consumers that are subscribed or hold messages. The queue goes on taking messages and outcomes.
func (q *Queue) BeginHandOver() (all []Follower) {
	q.Lock()
	defer q.Unlock()
	q.handOver = new(handOver)
	groups := map[*Consumer][]uint64{}
	if q.filter != nil {
		for key, g := range q.filter.groups.byKey {
			if !g.ended {
				groups[g.owner] = append(groups[g.owner], key)
			}
		}
	}
	for i, c := range q.consumers {
		all = append(all, Follower{c, Standing{Rank: uint64(i + 1), Served: c == q.active, Groups: groups[c]}})
	}
	for c := range q.lingering {
		all = append(all, Follower{Consumer: c})
	}
	return all
}

// linger needs the lock. It remembers a consumer that holds messages and is not subscribed.
func (q *Queue) linger(c *Consumer) {
	if c.unsettled == 0 || c.lingers || c.stale() {
		return
	}
	if q.lingering == nil {
		q.lingering = map[*Consumer]struct{}{}
	}
	c.lingers, q.lingering[c] = true, struct{}{}
}

// HandingOver reports whether the queue is between BeginHandOver and EndHandOver.
func (q *Queue) HandingOver() bool {
	q.Lock()
	defer q.Unlock()
	return q.handOver != nil
}

// HandedOver reports whether every consumer has let go of the queue.
func (q *Queue) HandedOver() bool {
	q.Lock()
	defer q.Unlock()
	return q.handedOver()
}

func (q *Queue) handedOver() bool { return len(q.consumers)+len(q.lingering)+q.withdrawing == 0 }

// Legacy is what a queue leaves its first replica beside its messages.
type Legacy struct {
	// Pinned are the messages that something refers to, and that must therefore get their ReplicatedSeq.
	Pinned []index.Seq
	// These have that Seq already.
	Prepared []Prepared
	Letters  []Letter
}

// EndHandOver is Reset for a queue that serves no more. What a consumer still holds is taken back.
// It also serves a queue that has not begun to hand over, as after a restart.
func (q *Queue) EndHandOver(w *Work) (legacy Legacy) {
	q.Lock()
	defer q.Unlock()
	if q.handOver != nil {
		legacy.Pinned = q.handOver.parked
	}
	pin := func(seq index.Seq) index.Seq {
		legacy.Pinned = append(legacy.Pinned, seq)
		return ReplicatedSeq(seq)
	}
	for _, p := range q.prepared.list() {
		moved := Prepared{Transaction: p.Transaction, Outcome: p.Outcome}
		for item := range p.Items {
			item.Seq = pin(item.Seq)
			moved.Add(item)
		}
		legacy.Prepared = append(legacy.Prepared, moved)
	}
	for _, letter := range q.waitingLetters() {
		record := letter.record()
		record.Seq = pin(record.Seq)
		legacy.Letters = append(legacy.Letters, record)
	}
	if !q.handedOver() {
		for _, end := range q.messages.Ends() {
			q.messages.MarkRedelivered(end)
		}
	}
	q.Reset(w, false)
	return legacy
}

// waitingLetters leaves out those that are under way, and may list one more than once.
func (q *Queue) waitingLetters() []deadLetter {
	letters := slices.Concat(q.refused, q.dead)
	if q.owed() != nil {
		for _, f := range q.forwarding.forwarders {
			for _, letter := range f.letters {
				letters = append(letters, letter.deadLetter)
			}
		}
	}
	return letters
}

// ForgetPrepared follows the copying of a Legacy.
func (q *Queue) ForgetPrepared(legacy *Legacy) {
	q.Lock()
	defer q.Unlock()
	for _, p := range legacy.Prepared {
		q.journal.Conclude(p.Transaction)
	}
}
