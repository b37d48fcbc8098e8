package broker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

const (
	// originalPatience is how long a duplicate waits for its original to be stored. Exchanges that are bound in a ring could wait for ever.
	originalPatience = 15 * time.Second
	drainPoll        = 2 * time.Millisecond
)

// errNotStored hides why, or the node that referred the message would take the cause for one of the key queue.
var errNotStored = amqperr.Errorf(frame.ResourceError, "a queue of the deduplicating exchange is out of reach, or could not store the message")

// referee does for a whole cluster what a keyCache does for a lone node. It works on the leader of the exchange's key queue.
// It routes on the messages that are referred to it, in order, and stores a key in that queue once its message is safe.
// The queue's own rules forget the keys.
type referee struct {
	exchange *Exchange
	// underWay counts the batches that it has accepted, and has not answered.
	underWay atomic.Int64

	mu      sync.Mutex // comes before the key queue's lock
	waiting []*referredBatch
	running bool
	claims  map[string]*claim
	answers map[uint32][]*referralAnswer // by node
}

// claim stands for the key of a message that is on its way to its queues.
type claim struct {
	number queue.Number
	done   chan struct{}
	taken  bool // valid once done is closed
}

type referredMessage struct {
	message.Publishing
	verdict
	token    uint64 // in the batch that brought it
	number   queue.Number
	key      string
	claim    *claim // its own or, if it is a duplicate, its original's
	returned error  // a noRoute
	refusals []Refusal
	// resent says that it has been routed before as the original, so it is no duplicate although its key is taken.
	resent bool
	// shared says that it has been routed to several queues, so some may have taken it.
	shared bool
}

func newReferee(x *Exchange) *referee {
	return &referee{exchange: x, claims: map[string]*claim{}, answers: map[uint32][]*referralAnswer{}}
}

func (r *referee) broker() *Broker { return r.exchange.keyQueue.vhost.broker }

func (r *referee) run() {
	for batches := r.take(); len(batches) > 0; batches = r.take() {
		last := batches[len(batches)-1]
		leads := last.keys.Base().Messages().ConfirmLeadership(last.epoch)
		for _, batch := range batches {
			if leads && batch.keys == last.keys && batch.epoch == last.epoch {
				r.begin(batch)
			} else {
				r.bounce(batch)
				r.underWay.Add(-1)
			}
		}
	}
}

func (r *referee) take() (batches []*referredBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batches, r.waiting = r.waiting, nil
	r.running = len(batches) > 0
	return batches
}

// begin routes a batch, and leaves the waiting for its queues to another goroutine.
func (r *referee) begin(batch *referredBatch) {
	b := r.broker()
	r.judge(batch)
	w := b.borrowWorker()
	w.MayBlock = true
	for i := range batch.messages {
		if m := &batch.messages[i]; !m.KeyOnly {
			r.route(w, m, nil)
		}
	}
	w.Batch.Terms, w.Batch.Reserved = batch.terms, batch.terms.Booked
	if batch.terms.AllOrNothing {
		b.store.Go(func() { r.conclude(batch, Commit{worker: w}.Apply()) })
		return
	}
	receipt := w.Commit()
	receipt.Refused = slices.Clone(receipt.Refused)
	b.returnWorker(w)
	b.store.Go(func() { r.conclude(batch, receipt) })
}

// judge finds the duplicates, and claims the keys of the others.
func (r *referee) judge(batch *referredBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range batch.messages {
		m := &batch.messages[i]
		key, keyed := message.DeduplicationKey(m.Decoded.Headers)
		if !keyed {
			continue
		}
		if m.KeyOnly {
			key = message.KeyOfRecord(key)
		}
		m.key, m.claim = key, r.claims[key]
		m.duplicate = m.claim != nil || batch.keys.Base().Messages().HasKey(message.RecordedKey(key))
		switch {
		case m.claim != nil:
			m.resent = m.claim.number.Producer == m.number.Producer && m.claim.number.Value == m.number.Value
		case batch.keys.(repeatJudge).HasStored(m.number):
			m.duplicate, m.resent = true, true
		case !m.duplicate:
			m.claim = &claim{number: m.number, done: make(chan struct{})}
			r.claims[key] = m.claim
		}
	}
}

// route stages a message for the queues beyond the exchange or, if only is not nil, for those of them that have refused it.
func (r *referee) route(w *Worker, m *referredMessage, only []Refusal) {
	route := &w.route
	route.enter(r.exchange.keyQueue.vhost)
	defer route.leave()
	verdict := m.verdict
	verdict.duplicate = m.duplicate && !m.resent
	route.verdict = &verdict
	route.find(r.exchange, &m.Publishing, w.Now)
	route.verdict = nil
	if !route.routed && m.Ticket != 0 {
		m.returned = noRoute(m.Ticket)
	}
	toAll := only == nil || !m.shared
	m.shared = m.shared || len(route.queues) > 1
	route.keep(func(q *Queue) bool {
		owed := toAll || slices.ContainsFunc(only, func(refusal Refusal) bool { return refusal.Queue == nil || refusal.Queue.Name() == q.Name() })
		return owed && !m.resent && !slices.Contains(m.Reached, q.ID()) && !m.Deaths.Cycles(q.Name())
	})
	if len(route.queues) > 0 {
		first := len(w.Batch.Staged)
		w.stage(&m.Publishing)
		w.Batch.SetNumbers(first, m.number)
	}
}

// conclude blocks until a batch's messages and then its keys are safe, and answers it.
func (r *referee) conclude(batch *referredBatch, receipt Receipt) {
	defer r.underWay.Add(-1)
	failure := r.await(batch, receipt)
	for failure == nil && r.mustRetry(batch) {
		failure = r.retry(batch)
	}
	if r.remember(batch, failure == nil) != nil {
		r.bounce(batch) // the next leader stores the keys
		return
	}
	if failure != nil {
		if !errors.Is(failure, ErrCommitRefused) {
			failure = errNotStored
		}
		if batch.terms.AllOrNothing {
			batch.resolve(nil, failure)
			return
		}
	}
	var refused []Refusal
	deadline := time.Now().Add(originalPatience)
	for i := range batch.messages {
		m := &batch.messages[i]
		if refusal, ok := r.answer(m, failure, deadline); ok {
			refusal.Token, refusal.Queue = m.token, r.exchange.keyQueue
			refused = append(refused, refusal)
		}
	}
	batch.resolve(refused, nil)
}

// await gives each message its refusals.
func (r *referee) await(batch *referredBatch, receipt Receipt) error {
	if receipt.Wait != nil {
		receipt.Wait()
	}
	receipt = r.broker().AwaitDurable(receipt)
	for _, refusal := range receipt.Refused {
		if m := &batch.messages[refusal.Token]; ticketOf(refusal) != 0 {
			m.returned = refusal.Cause
		} else {
			m.refusals = append(m.refusals, refusal)
		}
	}
	return receipt.Err
}

// A dead letter or a delayed message is tried again from here. Its source cannot tell which queues have it, and would send it to all.
func (m *referredMessage) outlasts(refusal Refusal) bool {
	return m.Retry && (refusal.Cause != nil || m.AwaitsRoom && !refusal.Final)
}

// mustRetry blocks until it is time for the next try.
func (r *referee) mustRetry(batch *referredBatch) bool {
	owed := slices.ContainsFunc(batch.messages, func(m referredMessage) bool { return slices.ContainsFunc(m.refusals, m.outlasts) })
	keys := batch.keys.Base().Messages()
	return owed && r.broker().sleep(queue.RetryAfter*time.Millisecond, nil) && keys.Lasts() && keys.ConfirmLeadership(batch.epoch)
}

func (r *referee) retry(batch *referredBatch) error {
	b := r.broker()
	w := b.borrowWorker()
	defer b.returnWorker(w)
	w.MayBlock = true
	for i := range batch.messages {
		m := &batch.messages[i]
		owed := slices.DeleteFunc(slices.Clone(m.refusals), func(refusal Refusal) bool { return !m.outlasts(refusal) })
		if len(owed) > 0 {
			m.refusals = slices.DeleteFunc(m.refusals, m.outlasts)
			r.route(w, m, owed)
		}
	}
	return r.await(batch, w.Commit())
}

// answer returns the refusal of a message, if it has one. A duplicate is confirmed only when its original is safe.
func (r *referee) answer(m *referredMessage, failure error, deadline time.Time) (_ Refusal, refused bool) {
	switch {
	case failure != nil || slices.ContainsFunc(m.refusals, func(refusal Refusal) bool { return refusal.Cause != nil }):
		return Refusal{Cause: errNotStored}, true
	case len(m.refusals) > 0:
		return Refusal{Final: !slices.ContainsFunc(m.refusals, func(refusal Refusal) bool { return !refusal.Final })}, true
	case m.duplicate && m.claim != nil && !m.KeyOnly && !r.isTaken(m.claim, deadline):
		return Refusal{Cause: errNotStored}, true
	}
	return Refusal{Cause: m.returned}, m.returned != nil
}

func (r *referee) isTaken(original *claim, deadline time.Time) bool {
	r.broker().sleep(time.Until(deadline), original.done)
	select {
	case <-original.done:
		return original.taken
	default:
		return false
	}
}

// remember blocks while it stores the keys of the messages that every queue has taken, and ends the batch's claims.
func (r *referee) remember(batch *referredBatch, stored bool) error {
	b := r.broker()
	w := b.borrowWorker()
	defer b.returnWorker(w)
	var claimants []*referredMessage
	for i := range batch.messages {
		m := &batch.messages[i]
		if m.claim == nil || m.duplicate {
			continue
		}
		claimants = append(claimants, m)
		m.claim.taken = stored && len(m.refusals) == 0
		if !m.claim.taken {
			continue
		}
		w.stageFor([]*Queue{r.exchange.keyQueue}, r.recordOf(m), true)
		w.targets[0].backend = batch.keys
		w.Batch.SetNumbers(len(w.Batch.Staged)-1, m.number)
	}
	err := commitKeys(w)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range claimants {
		delete(r.claims, m.key)
		close(m.claim.done)
	}
	return err
}

func (r *referee) recordOf(m *referredMessage) *message.Publishing {
	if m.KeyOnly {
		return message.KeyRecord(m.key, m.TTL)
	}
	return message.KeyRecord(m.key, r.exchange.seen.ttlOf(m.Decoded.Headers))
}

// commitKeys blocks until the key records of a batch are stored. One that is there already is no failure.
func commitKeys(w *Worker) error { return causeOf(w.Commit().Await()) }

// moveCachedKeys blocks while it gives the leader the keys that this node remembered by itself, oldest first.
func (r *referee) moveCachedKeys() error {
	b, cache := r.broker(), r.exchange.seen
	w := b.borrowWorker()
	defer b.returnWorker(w)
	for keys := range slices.Chunk(cache.takenKeys(), queue.RoundSize) {
		w.ReadClock()
		for _, key := range keys {
			if key.until > w.Now {
				w.refer(r.exchange.keyQueue, message.KeyRecord(key.key, key.until-w.Now), message.Referral{KeyOnly: true})
			}
		}
		if err := commitKeys(w); err != nil {
			return err
		}
		cache.removeAll(keys)
	}
	r.broker().timers.NoteActivity()
	return nil
}

// sleep waits for a time, or less if wake, which may be nil, is ready first. It reports false if the broker is stopping.
func (b *Broker) sleep(d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-b.done:
	}
	return !b.env.Stopping()
}
