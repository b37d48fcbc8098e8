package broker

import (
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
)

// A node sends a batch again if the leader changes before it has answered, and the next leader routes it again.
// Each message goes on with a number that is the same both times, so its queues store it once.

// referredBatch is the key queue's share of a batch from another node.
type referredBatch struct {
	keys     Hosted
	epoch    uint64 // of keys
	messages []referredMessage
	future   *Future
	answer   *referralAnswer
	terms    queue.Terms
}

// referralAnswer is kept for a batch that is sent to the same leader again, until its node no longer waits for it.
type referralAnswer struct {
	ticket queue.Ticket
	epoch  uint64
	done   chan struct{}
	// These are valid once done is closed.
	refused []Refusal
	err     error
	bounced bool
}

func (batch *referredBatch) resolve(refused []Refusal, err error) {
	batch.answer.refused, batch.answer.err = refused, err
	close(batch.answer.done)
	batch.future.Resolve(refused, err)
}

func (a *referralAnswer) given() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// repeatJudge is a replica, as it knows which shares and messages it has taken.
type repeatJudge interface {
	Judge(t queue.Ticket) queue.Verdict
	HasStored(n queue.Number) bool
}

// refereeBackend is a key queue's replica as other nodes' batches reach it.
type refereeBackend struct {
	Hosted
	referee *referee
}

func (b refereeBackend) Enqueue(w *Worker, share *queue.Share) bool {
	r, keys, batch := b.referee, b.Base().Messages(), b.copyShare(w, share)
	r.underWay.Add(1) // first, so that whoever drains the queue either sees this or is seen
	if keys.Draining() {
		r.underWay.Add(-1)
		w.broker.store.Go(func() { r.holdForSuccessor(batch) })
		return true
	}
	verdict := b.Hosted.(repeatJudge).Judge(share.Ticket)
	if share.Ticket.Serial == 0 || verdict == queue.Untimely || verdict == queue.Fresh && !b.noteTicket(share) {
		r.bounce(batch)
		r.underWay.Add(-1)
		return true
	}
	r.accept(batch)
	return true
}

func (b refereeBackend) copyShare(w *Worker, share *queue.Share) *referredBatch {
	keys := b.Base().Messages()
	epoch := keys.LoadEpoch()
	batch := &referredBatch{
		keys: b.Hosted, epoch: epoch, messages: make([]referredMessage, len(share.Messages)), future: w.Batch.Expect(),
		terms: w.Batch.Terms, answer: &referralAnswer{ticket: share.Ticket, epoch: epoch, done: make(chan struct{})},
	}
	for i, at := range share.Messages {
		m, staged := &batch.messages[i], &w.Batch.Staged[at]
		borrowed, _ := w.Batch.Message(at)
		m.Message = borrowed.Clone()
		_ = m.Reopen() // it has just been decoded
		m.verdict = verdict{Referral: m.TakeReferral(), exchange: b.referee.exchange}
		m.token, m.Token, m.TTL, m.Delay = staged.Token, uint64(i), staged.TTL, staged.Delay
		m.number = w.Batch.Number(at)
	}
	return batch
}

// noteTicket gives the key queue a share's ticket without its messages, so that the next share is in turn.
func (b refereeBackend) noteTicket(share *queue.Share) (leads bool) {
	broker := b.referee.broker()
	w := broker.borrowWorker()
	defer broker.returnWorker(w)
	w.resetReceipt()
	return b.Base().Messages().Enqueue(&w.Work, &queue.Share{Target: share.Target, Ticket: share.Ticket})
}

// accept takes over the batch's count in underWay.
func (r *referee) accept(batch *referredBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := batch.answer.ticket
	known := slices.DeleteFunc(r.answers[t.From.Node], func(a *referralAnswer) bool {
		return a.ticket.From != t.From || a.epoch != batch.epoch || a.given() && (a.ticket.Serial < t.Floor || a.bounced)
	})
	i := slices.IndexFunc(known, func(a *referralAnswer) bool { return a.ticket.Serial == t.Serial })
	if i >= 0 {
		first := known[i]
		r.answers[t.From.Node] = known
		r.broker().store.Go(func() {
			defer r.underWay.Add(-1)
			<-first.done
			batch.resolve(first.refused, first.err)
		})
		return
	}
	for _, a := range known { // its node may have given up on one that is still being routed
		t.Floor = min(t.Floor, a.ticket.Serial)
	}
	batch.number(t, r.exchange.keyQueue)
	r.answers[t.From.Node] = append(known, batch.answer)
	r.waiting = append(r.waiting, batch)
	if !r.running {
		r.running = true
		r.broker().store.Go(r.run)
	}
}

// placeNumber returns the number of one message among those that have another in common.
func placeNumber(common queue.Number, place int) queue.Number {
	const placeBits = 23 // enough for the largest transaction
	return queue.Number{Producer: common.Producer, Value: common.Value<<placeBits + int64(place), Floor: common.Floor << placeBits}
}

// number gives each message the number with which it goes on. A copy keeps its own, since its sender may change too.
func (batch *referredBatch) number(t queue.Ticket, keys *Queue) {
	const serialMask = 1<<queue.SerialBits - 1
	share := queue.Number{
		Producer: queue.ProducerID(uint64(t.From.Node), t.From.Run, t.Serial>>queue.SerialBits),
		Value:    int64(t.Serial & serialMask), Floor: int64(t.Floor & serialMask),
	}
	for i := range batch.messages {
		n := &batch.messages[i].number
		if !n.IsCopy() {
			*n = placeNumber(share, i)
		}
		n.Producer = queue.ProducerID(n.Producer, keys.ID())
	}
}

// holdForSuccessor blocks through a hand-over. An earlier bounce would have its node ignore the answers to the batches before it.
func (r *referee) holdForSuccessor(batch *referredBatch) {
	for batch.keys.Base().Messages().Draining() {
		if !r.broker().sleep(drainPoll, nil) {
			break
		}
	}
	r.bounce(batch)
}

// bounce has a batch sent again.
func (r *referee) bounce(batch *referredBatch) {
	refused := make([]Refusal, len(batch.messages))
	for i := range refused {
		refused[i] = Refusal{Token: batch.messages[i].token, Cause: ErrUnreachable, Queue: r.exchange.keyQueue}
	}
	batch.answer.bounced = true
	batch.resolve(refused, nil)
}
