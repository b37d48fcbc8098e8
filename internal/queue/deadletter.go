package queue

import (
	"slices"
	"sync"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	// MaxDeadLetters is the backlog of dead letters at which a queue's publishers, and its expiry, wait.
	MaxDeadLetters = 64 << 10
	// RoundSize is the most messages that are copied to other queues in one round, which also ends at about a full batch of bytes.
	RoundSize = 1024
)

// deadLetters are the messages that have been taken, and are on their way out of a queue.
// Those of a delayed exchange leave the same way, when their delay expires.
type deadLetters struct {
	dead []deadLetter
	// borrowed, if not nil, is the list from letterLists in which dead began.
	borrowed *[]deadLetter
	refused  []deadLetter // by their targets
	refusing []Target     // those that have done so since the last retry
	retryAt  int64
	// sending says that a goroutine has undertaken to send them. There is one at a time, which keeps them in order.
	sending bool
	// held says that the sender has ended without clearing sending, to wait for the forwarders.
	held       bool
	forwarding *forwarding
	// rejectedSent is closed once the rejected letters so far have been dealt with. It may be nil.
	rejectedSent chan struct{}
	leaving      index.Totals // all that are taken, and that no consumer holds
	numbers      letterNumbers
}

type deadLetter struct {
	item   index.Item
	reason message.Reason
	// shared says that it has been routed to several targets, so some may have taken it.
	shared bool
	// only, if not nil, are the targets that have yet to take it.
	only []Target
	// These are as in Letter.
	producer uint64
	value    int64
}

var letterLists = sync.Pool{New: func() any { return new([]deadLetter) }}

// makeRoomForDead spares a mass expiry a new list for each slice.
func (q *Queue) makeRoomForDead(count int) {
	if count >= RoundSize && len(q.dead) == 0 && q.borrowed == nil {
		q.borrowed = letterLists.Get().(*[]deadLetter)
		*q.borrowed = slices.Grow((*q.borrowed)[:0], count)[:count]
		q.dead = (*q.borrowed)[:0:count]
	}
}

// returnDeadList does nothing while a letter or a round may be in the list.
func (q *Queue) returnDeadList() {
	if q.borrowed != nil && len(q.dead) == 0 && !q.sending {
		clear(*q.borrowed)
		letterLists.Put(q.borrowed)
		q.dead, q.borrowed = nil, nil
	}
}

// markDead notes that a taken message must leave. flushAndUnlock sees to the rest.
func (q *Queue) markDead(item index.Item, why message.Reason) {
	if len(q.dead) == cap(q.dead) { // append would copy a long list five times over
		q.dead = slices.Grow(q.dead, len(q.dead))
	}
	q.dead = append(q.dead, deadLetter{item: item, reason: why})
	q.noteLeaving(item, 1)
	q.releaseKey(item.Seq)
}

func (q *Queue) noteLeaving(item index.Item, sign int) {
	q.leaving.Count += sign
	q.leaving.Bytes += int64(sign) * int64(item.Size)
}

// settleLeaving removes a message that was leaving.
func (q *Queue) settleLeaving(item index.Item) {
	q.noteLeaving(item, -1)
	q.settle(item.Seq, item.Size)
}

// hasExchange reports whether the messages that leave the queue go to an exchange.
func (q *Queue) hasExchange(r *policy.Rules) bool { return r.DeadLetters || q.config.Delays }

// startDeadLettering needs the lock. It drops the dead messages, or sees to it that they are sent.
func (q *Queue) startDeadLettering(w *Work) {
	switch {
	case q.deleted:
		q.dropDead()
	case q.sending:
	case q.hasExchange(q.rules):
		q.sending = true
		w.pending = append(w.pending, q)
	case !slices.ContainsFunc(q.dead, func(letter deadLetter) bool { return q.mayBeExpiredJMS(letter, q.rules) }):
		q.dropDead()
	case !q.env.Stopping(): // or else they expire again after the restart
		q.sending = true
		q.sendInBackground() // it may have to create a queue, which no event loop can wait for
	}
}

func (q *Queue) dropDead() {
	for i := range q.dead {
		q.finishLetter(q.dead[i])
	}
	if q.deleted {
		q.dropForwarded()
	}
	q.dead = q.dead[:0]
	if cap(q.dead) > 16 {
		q.dead = nil
	}
	q.returnDeadList()
}

// mayBeExpiredJMS reports whether a letter must be read to see if it belongs in message.DeadLetterQueue.
// What expires in a subscription that ends with its subscriber is dropped, as it would be at that end.
func (q *Queue) mayBeExpiredJMS(letter deadLetter, r *policy.Rules) bool {
	if letter.reason != message.Expired || q.config.Name == message.DeadLetterQueue || q.config.AutoDelete && !q.config.Durable {
		return false
	}
	return letter.item.Seq.Lane().Durable() || r.JMSPriority || !q.env.Store.Durable()
}

// HasDeadLetters reports whether SendDeadLetters has anything to do.
func (w *Work) HasDeadLetters() bool { return len(w.pending)+len(w.rejected) > 0 }

// SendDeadLetters does the dead-lettering that the Work has undertaken. No lock may be held.
//
// On an event loop it does one small round for each queue, so that the usual few letters have arrived before the
// client's next command, and leaves the rest to the background. If the router's commits block, it leaves them all.
func (w *Work) SendDeadLetters(commitsBlock bool) {
	workers := w.Batch.env.Workers
	sender := workers.Borrow() // for this Work's Receipt is not yet read
	defer workers.Return(sender)
	sender.MayBlock = w.MayBlock
	sendRejected(sender, w.rejected)
	for _, q := range w.pending {
		if commitsBlock || !q.sendDeadLetters(sender) {
			q.sendInBackground()
		}
	}
	clear(w.pending)
	w.pending, w.rejected = w.pending[:0], nil
}

func (q *Queue) sendInBackground() {
	q.env.background(func(w *Work) {
		w.MayBlock = true
		q.sendDeadLetters(w)
	})
}

// sendDeadLetters is for the goroutine that has set sending. It reports whether it has finished, and cleared that.
func (q *Queue) sendDeadLetters(w *Work) (finished bool) {
	for first := true; ; first = false {
		round, finished := q.takeRound(w, first)
		if len(round.letters) == 0 {
			return finished
		}
		if !q.ConfirmLeadership(round.epoch) { // so the letters have been taken back, or the node is stopping
			round.letters = nil
		}
		for len(round.letters) > 0 {
			if wait := q.sendBatch(w, &round); wait != nil && w.MayBlock {
				q.env.Store.CatchUp() // not wait, for two queues that dead-letter to each other would wait for ever
			}
		}
		w.Now = q.env.Clock.Now()
	}
}

// round is some dead letters, and the state of their queue when they were taken.
type round struct {
	letters []deadLetter
	rules   *policy.Rules
	epoch   uint64
	floor   int64 // of their numbers
}

// takeRound returns no letters if there is nothing more to do, or nothing more that an event loop may do.
func (q *Queue) takeRound(w *Work, first bool) (r round, finished bool) {
	q.Lock()
	defer q.Unlock()
	if len(q.dead) == 0 || q.env.Stopping() { // what is left stays in its queue, and dies again after the restart
		q.sending = false
		q.returnDeadList()
		q.signalProgress()
		return round{}, true
	}
	if until := q.routingHeldUntil(w.Now); until > w.Now {
		q.held, q.retryAt = true, sooner(q.retryAt, until)
		q.schedule()
		return round{}, true
	}
	count := 0
	for size := 0; count < min(len(q.dead), RoundSize) && size < FullBatch; count++ {
		size += int(q.dead[count].item.Size)
	}
	if !w.MayBlock && (!first || !q.hasExchange(q.rules) || q.dead[count-1].item.Size > FullBatch) {
		return round{}, false
	}
	q.numberLetters(q.dead[:count])
	r = round{q.dead[:count:count], q.rules, q.epoch, q.numbers.floor()}
	q.dead = q.dead[count:]
	if all := q.owed(); all != nil {
		all.drainQuota -= count
	}
	if len(q.dead) == 0 {
		q.dead = nil
	}
	return r, false
}

// sendBatch publishes as many of a round's letters as fill a batch, and then settles those that need no second try.
func (q *Queue) sendBatch(w *Work, r *round) (wait func()) {
	q.Lock()
	refusing := slices.Clip(q.refusing)
	q.Unlock()
	again, remote := q.routeLetters(w, r, refusing)
	letters := r.letters[:len(again)]
	r.letters = r.letters[len(again):]
	receipt := w.Router.CommitCopies(q)
	refusing = noteRefusals(receipt.Refused, r.rules, letters, again, refusing)

	q.Lock()
	defer q.flushAndUnlock(w)
	q.refusing = refusing
	for i := 0; i < len(remote) && q.epoch == r.epoch && receipt.Err == nil && !q.deleted; i++ {
		at := remote[i].letter
		if letter := letters[at]; !again[at] || letter.only != nil { // or else its retry is for every target
			q.forward(remote[i].target, forwarded{letter, r.rules})
		}
	}
	for i := 0; i < len(letters) && q.epoch == r.epoch; i++ {
		if (again[i] || receipt.Err != nil) && !q.deleted {
			q.keepForRetry(letters[i], w.Now)
		} else {
			q.finishLetter(letters[i])
		}
	}
	if len(q.dead) < MaxDeadLetters/2 {
		q.signalProgress()
	}
	return receipt.Wait
}

// routeLetters stages the copies for this node's queues until the batch is full, and lists those for remote targets.
// It returns, for each letter that it has dealt with, whether that needs another try.
func (q *Queue) routeLetters(w *Work, r *round, refusing []Target) (again []bool, remote []handOff) {
	again = make([]bool, len(r.letters))
	hasDeadLetterQueue := sync.OnceValue(q.ensureDeadLetterQueue)
	var p message.Publishing
	var targets int // of the present letter
	keep := func(target Target) bool {
		targets++
		if !r.letters[p.Token].isOwedTo(target) || p.Deaths.Cycles(target.Name()) {
			return false
		}
		if target.Remote() {
			remote = append(remote, handOff{p.Token, target})
			return false
		}
		return true
	}
	for i, letter := range r.letters {
		if i > 0 && w.Router.MustCommit() {
			return again[:i], remote
		}
		if !q.hasExchange(r.rules) && !q.mayBeExpiredJMS(letter, r.rules) {
			continue
		}
		if letter.stillRefused(refusing) {
			again[i] = true
			continue
		}
		p.Recycle()
		p.Token = uint64(i)
		exchange, leaves, err := q.readLetter(w, r.rules, letter, &p)
		switch {
		case !leaves:
			again[i] = err != nil
		case !q.hasExchange(r.rules) && !hasDeadLetterQueue():
			again[i] = true
		default:
			first, remoteBefore := len(w.Batch.Staged), len(remote)
			targets = 0
			routed := w.Router.Route(q.config.Owner, exchange, &p, keep)
			r.letters[i].shared = letter.shared || targets > 1
			// Any other letter is settled in the same log as its copies, and at once, so no replica will route it again.
			if q.Journaled() || len(remote) > remoteBefore || r.rules.AtLeastOnce {
				w.Batch.SetNumbers(first, letter.number(r.floor))
			}
			again[i] = !routed && (r.rules.AtLeastOnce || !q.hasExchange(r.rules))
		}
	}
	return again, remote
}

// readLetter is address for a stored message. One that damage has lost does not leave, and is no error.
func (q *Queue) readLetter(w *Work, r *policy.Rules, letter deadLetter, p *message.Publishing) (exchange string, leaves bool, err error) {
	if err := w.Reader.Read(&q.Stored, &letter.item, &p.Message); store.IsLoss(err) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	exchange, leaves = q.address(w, r, letter.reason, p)
	return exchange, leaves, nil
}

// address turns a message into the copy that leaves the queue, and returns the exchange for that.
func (q *Queue) address(w *Work, r *policy.Rules, reason message.Reason, p *message.Publishing) (exchange string, leaves bool) {
	switch {
	case p.Reopen() != nil: // properties were checked on their way in, so there is nothing to try again
		return "", false
	case q.config.Delays: // its owner knows the exchange
		p.EndDelay()
		return "", true
	case r.DeadLetters:
		p.RecordDeath(message.Death{Queue: q.config.Name, Reason: reason, Time: q.env.wall(w.Now), Exchange: r.DeadExchange, Key: r.DeadKey})
		return r.DeadExchange, true
	}
	cause, belongs := p.ExpiredAsJMS()
	if belongs {
		p.RecordFailure(q.config.Name, cause)
	}
	return "", belongs
}

func (q *Queue) ensureDeadLetterQueue() bool {
	err := q.config.Owner.EnsureDeadLetterQueue()
	if err != nil {
		q.env.Log.Error("cannot create "+message.DeadLetterQueue+" for expired messages; will try again", "queue", q.String(), "error", err)
	}
	return err == nil
}
