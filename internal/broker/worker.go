package broker

import (
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Worker is the working memory of one goroutine, such as an event loop. It
// gathers publishes and settlements, so that Commit takes each lock once for all of them.
// Between a Publish and the next Commit, it must be given nothing but more of those two.
type Worker struct {
	queue.Work
	// Outbox is nil until a Backend gives it one.
	Outbox Outbox

	broker *Broker
	// hosting says that its messages were routed on another node, and go to each queue's Admitting.
	hosting bool

	route    routing
	targets  []target
	targetOf map[*Queue]int
	foreseen foreseen
	// current are the targets of route.queues. Their shares do not list the staged messages from unshared on, until share.
	current  []int
	unshared int
	// keepsOutcomes says that a transaction's settlements are forgotten if it is refused, for their consumers keep the deliveries.
	keepsOutcomes bool

	sequences []sequenceUpdate
	numbered  []numberedMessage

	settlements  []Settlement
	orderMatters bool

	tallies tallies
	traces  []trace

	delivery Delivery
	taken    []unacked
	items    []index.Item
	held     []queue.Held
}

// target is a queue's share of a batch, and the Backend for which that was staged.
type target struct {
	queue.Share
	queue   *Queue
	backend Backend
}

// NewWorker returns a Worker.
func (b *Broker) NewWorker() *Worker {
	w := &Worker{broker: b, targetOf: map[*Queue]int{}}
	w.Work = b.env.NewWork((*copyRouter)(w))
	w.delivery.Source = &w.Reader
	return w
}

func (b *Broker) borrowWorker() *Worker {
	w := b.workers.Get().(*Worker)
	w.Now, w.MayBlock = b.clock.Now(), false
	return w
}

func (b *Broker) returnWorker(w *Worker) {
	w.Batch.Terms, w.keepsOutcomes = queue.Terms{}, false
	w.finish()
	b.workers.Put(w)
}

// Store runs publish, which ends with a commit, on a spare Worker. It is for a goroutine that has none.
func (b *Broker) Store(lent []byte, publish func(*Worker) Receipt) Receipt {
	w := b.borrowWorker()
	w.Lend(lent)
	receipt := publish(w)
	receipt.Refused = slices.Clone(receipt.Refused)
	w.Lend(nil)
	b.returnWorker(w)
	return receipt
}

// workerPool is the broker as queue.Workers.
type workerPool struct{ broker *Broker }

func (p workerPool) Borrow() *queue.Work  { return &p.broker.borrowWorker().Work }
func (p workerPool) Finish(w *queue.Work) { workerOf(w).finish() }
func (p workerPool) Return(w *queue.Work) { p.broker.returnWorker(workerOf(w)) }

func workerOf(w *queue.Work) *Worker { return (*Worker)(w.Router.(*copyRouter)) }

// SetTime gives the worker the time for all that it does next. It is steady time, as from Options.Now.
func (w *Worker) SetTime(now int64) { w.Now = now + w.broker.clock.shift }

// ReadClock is SetTime with the present time.
func (w *Worker) ReadClock() { w.Now = w.broker.clock.Now() }

// Lend promises that some bytes stay as they are until the next Commit, so that bodies among them need not be copied into the batch.
// The caller takes the promise back, with nil, after that Commit.
func (w *Worker) Lend(bytes []byte) { w.Batch.Store.Lend(bytes) }

// Idle reports whether Commit has nothing to do.
func (w *Worker) Idle() bool {
	return w.route.vhost == nil && len(w.Batch.Staged)+len(w.settlements) == 0
}

// MustCommit reports whether Commit has to come before the next Publish: the
// batch is full, or a settlement could change what a queue does with that message.
func (w *Worker) MustCommit() bool { return w.orderMatters || w.Batch.Size() >= 2*queue.FullBatch }

// stage adds a message to the batch, for the queues that it was just routed to.
func (w *Worker) stage(p *message.Publishing) {
	if w.route.changed {
		if w.route.referTo != nil {
			w.stageReferred(p)
			return
		}
		w.retarget()
	}
	w.Batch.Add(p, &w.route.summary)
}

// share brings the targets' shares up to date. Doing so once for a run of messages with one route is cheaper than for each.
func (w *Worker) share() {
	first, end := w.unshared, len(w.Batch.Staged)
	w.unshared = end
	for i := 0; i < len(w.current) && first < end; i++ {
		t := &w.targets[w.current[i]]
		messages := t.Messages
		for m := first; m < end; m++ {
			messages = append(messages, int32(m))
		}
		t.Messages = messages
	}
}

// stageFor is stage for queues that the caller has chosen. With durable, the message is synced whatever its delivery mode.
func (w *Worker) stageFor(queues []*Queue, p *message.Publishing, durable bool) {
	r := &w.route
	if r.changed || !slices.Equal(r.queues, queues) {
		r.queues = append(r.queues[:0], queues...)
		r.exchanges, r.exchange, r.referTo = r.exchanges[:0], nil, nil
		r.summarize()
	}
	if r.delays {
		r.summary.ExchangeDelay = p.DelayLeft()
	}
	always := r.summary.AlwaysDurable
	r.summary.AlwaysDurable = always || durable && r.summary.Durable
	w.stage(p)
	r.summary.AlwaysDurable = always
}

func (w *Worker) retarget() {
	w.share()
	r := &w.route
	w.current, r.changed = w.current[:0], false
	r.summary.Stored, r.summary.Encoded = 0, 0
	for _, q := range r.queues {
		i, known := w.targetOf[q]
		if !known {
			i = w.addTarget(q)
		}
		w.current = append(w.current, i)
		if w.targets[i].backend.UsesStoreBatch() {
			r.summary.Stored++
		} else {
			r.summary.Encoded++
		}
	}
}

func (w *Worker) addTarget(q *Queue) int {
	i := len(w.targets)
	w.targetOf[q] = i
	w.targets = slices.Grow(w.targets, 1)[:i+1] // with the buffer of an earlier batch
	t := &w.targets[i]
	t.Target, t.queue, t.backend = q, q, q.Backend()
	t.Named = len(w.route.exchanges) > 0 && w.route.exchanges[0].def.Name == ""
	if !w.hosting {
		return i
	}
	if hosted := q.Admitting(); hosted != nil && q.referee != nil {
		t.backend = refereeBackend{hosted, q.referee}
	} else if hosted != nil {
		t.backend = hosted
	}
	return i
}

func (w *Worker) forgetStaged() {
	for i := range w.targets {
		t := &w.targets[i]
		t.Unreserve()
		delete(w.targetOf, t.queue)
		*t = target{Share: queue.Share{Messages: t.Messages[:0]}}
	}
	w.targets, w.sequences, w.numbered = w.targets[:0], w.sequences[:0], w.numbered[:0]
	w.unshared, w.route.changed, w.foreseen = 0, true, nil
	if cap(w.Batch.Staged) > 64<<10 {
		w.targets, w.sequences, w.numbered = nil, nil, nil
	}
	w.Batch.Reset()
}

// finish does what had to wait until no lock was held, and lets go of mapped files.
func (w *Worker) finish() {
	w.Reader.Release()
	w.tallies.report()
	if len(w.traces) > 0 {
		w.sendTraces()
	}
	if w.HasDeadLetters() {
		w.SendDeadLetters(w.broker.Clustered()) // there, another node's answer may have to be waited for
	}
}
