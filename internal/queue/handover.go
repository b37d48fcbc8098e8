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
	parked      []index.Seq
	renumbering Renumbering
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

// Renumbering says which Seq a message has in the first replica, which has only durable lanes.
type Renumbering struct {
	// Transient is added to the number of a transient message. Those that cannot keep their order so are numbered from Free on.
	Transient, Free uint64
	// Run is the RunID of the queue's node. The numbers hold only if that run completes the replica, since a restart can lose messages.
	Run uint64
}

// Seq returns the new one.
func (r Renumbering) Seq(old index.Seq) index.Seq {
	if old.Lane().Durable() {
		return old
	}
	return index.LaneOf(old.Lane().Priority(), true).Seq(r.Transient + old.Number())
}

// planRenumbering needs the lock. The lanes of a queue that was once a replica may end anywhere.
func (q *Queue) planRenumbering() Renumbering {
	const margin = 1 << 32 // for what the queue takes while it hands over
	var durable, transient uint64
	for _, end := range q.messages.Ends() {
		if end.Lane().Durable() {
			durable = max(durable, end.Number())
		} else {
			transient = max(transient, end.Number())
		}
	}
	return Renumbering{Transient: durable + margin, Free: durable + transient + 2*margin}
}

// BeginHandOver returns the consumers that are subscribed or hold messages. The queue goes on taking messages and outcomes.
func (q *Queue) BeginHandOver() (all []Follower, _ Renumbering) {
	q.Lock()
	defer q.Unlock()
	q.handOver = &handOver{renumbering: q.planRenumbering()}
	q.handOver.renumbering.Run = q.env.RunID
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
	return all, q.handOver.renumbering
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
	// Renumbering has no Run unless the queue has handed over.
	Renumbering
	// Pinned are the messages that something refers to, and that must therefore get the Seq which that says.
	Pinned []index.Seq
	// These have that Seq already. Prepared has the persistent messages of each prepared outcome, and Transient the others.
	Prepared, Transient []Prepared
	Letters             []Letter
}

// EndHandOver is Reset for a queue that serves no more. What a consumer still holds is taken back.
// It also serves a queue that has not begun to hand over, as after a restart.
func (q *Queue) EndHandOver(w *Work) (legacy Legacy) {
	q.Lock()
	defer q.Unlock()
	legacy.Renumbering = q.planRenumbering()
	if q.handOver != nil {
		legacy.Pinned, legacy.Renumbering = q.handOver.parked, q.handOver.renumbering
	}
	pin := func(seq index.Seq) index.Seq {
		legacy.Pinned = append(legacy.Pinned, seq)
		return legacy.Seq(seq)
	}
	for _, p := range q.prepared.list() {
		durable := Prepared{Transaction: p.Transaction, Outcome: p.Outcome}
		transient := durable
		for item := range p.Items {
			part := &transient
			if item.Seq.Lane().Durable() {
				part = &durable
			}
			item.Seq = pin(item.Seq)
			part.Add(item)
		}
		legacy.Prepared = append(legacy.Prepared, durable)
		legacy.Transient = append(legacy.Transient, transient)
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
