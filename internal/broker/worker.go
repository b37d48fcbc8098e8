package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

// fullBatch is where a batch stops gaining by growing, and begins to fall out of the processor's cache.
const fullBatch = 512 << 10

// Worker is the working memory of one goroutine, such as an event loop. It
// gathers publishes and settlements, so that Commit takes each lock once for all of them.
// Between a Publish and the next Commit, it must be given nothing but more of those two.
type Worker struct {
	broker *Broker
	now    int64
	// patient says that it is on no event loop, and may do long jobs itself.
	patient bool

	route    routing
	batch    store.Batch
	staged   []staged
	places   []index.Place
	keys     []string // for deduplication
	targets  []target
	targetOf map[*Queue]int
	current  []int // the targets of route.queues
	instant  bool  // a message with a TTL of zero has been admitted
	extras   bool  // a staged message has a group or a delay
	moving   bool  // the staged messages are safe in another queue, where they stay if there is no room
	// redirected says that a queue has become replicated between a message's routing and its admission.
	redirected bool
	// Of a transaction: whole says that it must not take effect in part, and reserved that its queues have room for it.
	// keepsVerdicts says that its settlements are forgotten if it is refused, for their consumers keep the deliveries.
	whole, reserved, keepsVerdicts bool

	marks     []mark
	tentative bool // the marks are not to be stored
	cargo     cargo
	receipt   Receipt

	settlements  []settlement
	orderMatters bool

	graves  []*Queue // whose doomed messages it has undertaken to bury
	refused []refusedLetter

	tallies tallies
	traces  []trace

	reader   store.Reader
	delivery Delivery
	items    []index.Item
	debts    []debt
}

// staged is what admission needs to know of a message in the batch.
type staged struct {
	token           uint64
	ttl, delay      int64
	withheld        int64  // its Delay; delay is that of a delayed exchange
	group           uint64 // if it is grouped
	ref             store.Ref
	size            uint32
	key             int32 // in Worker.keys, or -1
	priority        uint8
	ranked, grouped bool // it has a priority, and a group
}

type target struct {
	queue    *Queue
	messages []int32
	abroad   bool // they are in the cargo
	named    bool // they came through the default exchange

	reservation reservation
}

// Receipt is the outcome of a Commit.
type Receipt struct {
	// At must be synced before any message of the batch is confirmed.
	At segment.Position
	// Refused lists the messages that a queue would not take. It is valid until the next Commit.
	Refused []Refusal
	// Err means that nothing was stored.
	Err error
	// Wait, if not nil, blocks until the broker has caught up. The publisher should be held until then.
	Wait func()
	// Future must be over, too, before any message of the batch is confirmed.
	Future *Future
}

// Refusal names a message by the Token of its Publishing.
type Refusal struct {
	Token uint64
	// Cause is nil if a queue's rules refused it. Otherwise a node was out of reach or failed, and it may have been stored.
	Cause error
	queue *Queue // nil for a deduplicating exchange, whose refusals come last
	// final says that waiting for room has no use: the message is a duplicate, or has been dead-lettered instead.
	final bool
}

// NewWorker returns a Worker.
func (b *Broker) NewWorker() *Worker {
	w := &Worker{broker: b, batch: b.store.NewBatch(), reader: b.store.NewReader(), targetOf: map[*Queue]int{}}
	w.delivery.reader = &w.reader
	return w
}

func (b *Broker) borrowWorker() *Worker {
	w := b.workers.Get().(*Worker)
	w.now, w.patient = b.clock.now(), false
	return w
}

func (b *Broker) returnWorker(w *Worker) {
	w.whole, w.keepsVerdicts = false, false
	w.finish()
	b.workers.Put(w)
}

// SetTime gives the worker the time for all that it does next. It is steady time, as from Options.Now.
func (w *Worker) SetTime(now int64) { w.now = now + w.broker.clock.shift }

// Idle reports whether Commit has nothing to do.
func (w *Worker) Idle() bool { return w.route.vhost == nil && len(w.staged)+len(w.settlements) == 0 }

// MustCommit reports whether Commit has to come before the next Publish: the
// batch is full, or a settlement could change what a queue does with that message.
func (w *Worker) MustCommit() bool { return w.orderMatters || w.size() >= 2*fullBatch }

func (w *Worker) size() int { return w.batch.Size() + len(w.cargo.buf) }

// stage adds a message to the batch, for the queues that it was just routed to.
func (w *Worker) stage(p *message.Publishing) {
	r := &w.route
	if r.changed {
		w.retarget()
	}
	i := int32(len(w.staged))
	w.staged = append(w.staged, staged{})
	m := &w.staged[i] // filled in place, for a copy of it would stall on the stores just made
	m.token, m.ttl, m.delay, m.size, m.key, m.priority = p.Token, p.TTL, r.delay, uint32(len(p.Body)), -1, p.Decoded.Priority
	durable := r.quorum || r.durable && p.Decoded.DeliveryMode == message.Persistent
	if w.cargo.abroad > 0 {
		w.cargo.add(i, &p.Message, durable)
	}
	if w.cargo.abroad < len(r.queues) {
		m.ref = w.batch.Add(&p.Message, durable, len(r.queues))
	}
	m.ranked = p.Decoded.Present&frame.HasPriority != 0
	if len(p.Decoded.Headers) > len(message.GroupHeader) || p.Delay != 0 {
		w.stageExtras(p, m)
	}
	if r.deduplicates {
		if key, ok := message.DeduplicationKey(p.Decoded.Headers); ok {
			m.key, w.keys = int32(len(w.keys)), append(w.keys, key)
		}
	}
	for _, t := range w.current {
		w.targets[t].messages = append(w.targets[t].messages, i)
	}
}

func (w *Worker) retarget() {
	w.current, w.route.changed, w.cargo.abroad = w.current[:0], false, 0
	for _, q := range w.route.queues {
		t, ok := w.targetOf[q]
		if !ok {
			t = len(w.targets)
			w.targetOf[q] = t
			if t < cap(w.targets) {
				w.targets = w.targets[:t+1] // with the buffer of an earlier batch
			} else {
				w.targets = append(w.targets, target{})
			}
			w.targets[t].queue, w.targets[t].abroad = q, q.replica != nil || q.away.Load()
			w.targets[t].named = len(w.route.exchanges) > 0 && w.route.exchanges[0].def.Name == ""
		}
		w.current = append(w.current, t)
		if w.targets[t].abroad {
			w.cargo.abroad++
		}
	}
}

func (w *Worker) refuse(q *Queue, m *staged, final bool) {
	w.receipt.Refused = append(w.receipt.Refused, Refusal{Token: m.token, queue: q, final: final})
}

// Commit stores and enqueues what has been published, and then applies the settlements.
func (w *Worker) Commit() Receipt { return w.commit(false) }

// commit with atomic puts the acknowledgements in the same group as the messages. If that fails, they stay to be undone.
func (w *Worker) commit(atomic bool) Receipt { return w.commitUnder(nil, atomic) }

// commitUnder takes over one part of a ticket, which may be nil.
func (w *Worker) commitUnder(ticket *Future, atomic bool) Receipt {
	w.route.leave()
	clear(w.receipt.Refused)
	w.receipt = Receipt{Refused: w.receipt.Refused[:0], Future: ticket}
	if active := w.broker.faults.Active(); active != nil {
		w.suffer(active)
	}
	if atomic {
		w.storeTransaction()
	} else if len(w.staged) > 0 {
		w.store(false)
	}
	return w.conclude()
}

// storeTransaction applies no settlement unless there is room for every message, so that none ends up in no queue.
func (w *Worker) storeTransaction() {
	refusal, ok := w.reserve()
	switch {
	case ok:
	case w.whole:
		w.forgetStaged()
		w.receipt.Refused, w.receipt.Err = nil, refusedCommit(refusal)
		return
	case len(w.settlements) > 0:
		w.undoSettlements(ErrPartialCommit)
		w.receipt.Refused = append(w.receipt.Refused, refusal) // even if room has come meanwhile
	}
	w.store(true)
}

// fail ends a batch as if storage had refused it.
func (w *Worker) fail(err error) Receipt {
	w.forgetStaged()
	w.receipt = Receipt{Err: err}
	return w.conclude()
}

func (w *Worker) conclude() Receipt {
	w.settleSightings(w.receipt.Err == nil)
	w.receipt.Future.resolve(nil, nil)
	if w.receipt.Err != nil {
		w.undoSettlements(w.receipt.Err)
	}
	w.applySettlements(false)
	w.broker.timers.stir()
	w.finish()
	return w.receipt
}

func (w *Worker) store(atomic bool) {
	defer w.forgetStaged()
	if atomic && w.broker.Clustered() {
		w.loadVerdicts()
	}
	w.storeHere(atomic)
	if w.receipt.Err != nil {
		w.settlements = append(w.settlements, w.cargo.verdicts...)
	} else if len(w.cargo.buf)+len(w.cargo.verdicts) > 0 {
		w.ship(atomic)
	}
	if len(w.marks) > 0 && w.tentative {
		w.broker.tentative.follow(w.marks, &w.receipt)
	}
}

func (w *Worker) storeHere(atomic bool) {
	if atomic {
		count := 0
		for _, s := range w.settlements {
			if s.item.Seq.Lane().Durable() {
				count++
			}
		}
		w.batch.PlanSettles(count)
	}
	if len(w.marks) > 0 && !w.tentative {
		w.stageMarks()
	}
	if err := w.batch.Begin(); err != nil {
		w.receipt.Err = amqperr.Storage(err)
		return
	}
	defer w.endBatch() // also after a panic, or no other batch could ever begin
	if atomic {
		w.releaseSettledKeys()
	}
	for i := range w.targets {
		if t := &w.targets[i]; !t.abroad && !t.queue.admit(w, t.messages) {
			w.redirect(t)
		}
	}
	w.admitMarks()
	if atomic {
		w.applySettlements(true)
	}
}

func (w *Worker) endBatch() {
	s := w.broker.store
	w.receipt.At = w.batch.Commit()
	if w.receipt.At != 0 && s.Behind() {
		w.receipt.Wait = w.broker.catchUp
	}
}

func (b *Broker) catchUp() { b.store.CatchUp() }

func (w *Worker) forgetStaged() {
	w.batch.Reset()
	w.cargo.reset()
	for i := range w.targets {
		w.targets[i].reservation.release()
		delete(w.targetOf, w.targets[i].queue)
		w.targets[i] = target{messages: w.targets[i].messages[:0]}
	}
	clear(w.keys)
	w.marks = w.marks[:0]
	w.extras, w.moving, w.reserved = false, false, false
	w.staged, w.keys, w.targets, w.route.changed = w.staged[:0], w.keys[:0], w.targets[:0], true
	if cap(w.staged) > 64<<10 {
		w.staged, w.targets, w.places = nil, nil, nil
	}
}

// finish does what had to wait until no lock was held, and lets go of mapped files.
func (w *Worker) finish() {
	w.reader.Release()
	w.tallies.report()
	if len(w.traces) > 0 {
		w.sendTraces()
	}
	if len(w.graves)+len(w.refused) > 0 {
		w.buryAll()
	}
}
