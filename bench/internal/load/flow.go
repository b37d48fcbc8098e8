package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/pace"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

// plan says who sends what where.
type plan struct {
	cycles  [][]route // for each publisher, the routes that it takes in turn
	sinks   []*sink
	streams int

	copies     int           // queues that each message reaches, if several
	limit      uint64        // messages for each publisher, or 0 to run until stopped
	backlog    uint64        // messages of stream 0 that an earlier flow sent
	grace      time.Duration // how long the broker may rightly hold a message
	rule       string        // the feature that decides which consumer gets a message, if any
	unordered  bool
	fresh      bool // bodies do not repeat, since they will be stored and perhaps compressed
	background bool // another flow is being timed meanwhile
}

// sink is a queue that is consumed.
type sink struct {
	queue    string
	selector string
	rejects  bool // its consumers reject each message, which is then owed to another sink

	mu     sync.Mutex
	ledger *check.Ledger
}

func newSink(queue string, firstStream, streams int) *sink {
	return &sink{queue: queue, ledger: check.NewLedger(uint32(firstStream), streams)}
}

// ackEvery returns how many messages its consumers settle at once, or 0 if they do not.
func (q *sink) ackEvery(s Spec) int {
	if q.rejects {
		return 1
	}
	return s.AckEvery
}

// flow is a plan at work: publishers and consumers with a window between them.
type flow struct {
	plan
	round      *round
	spec       Spec
	window     *pace.Gate
	stride     int // one delivery in this many is timed, or none if 0
	refill     int // the credit that a consumer gathers before it gives any, so that publishing does not drown out polling
	publishers []*publisher
	consumers  []*consumer

	sent                            []uint64 // for each stream; only its publisher touches it until that ends
	published, confirmed, delivered meter
	owed                            atomic.Int64 // deliveries that the broker should make in all
	stopped                         atomic.Bool
	sending, reading                atomic.Int64 // goroutines at work
}

// newFlow opens the connections of a plan whose queues exist. Nothing moves until start.
func (r *round) newFlow(s Spec, p plan) (*flow, error) {
	if s.CommitEvery > 0 {
		s.Confirms = s.CommitEvery // a commit confirms its messages, and the next transaction waits for it
	}
	f := &flow{plan: p, round: r, spec: s, sent: make([]uint64, p.streams), stride: 1}
	f.copies = max(f.copies, 1)
	f.sent[0] = p.backlog
	f.owed.Store(int64(p.backlog))
	if s.Window > 0 {
		f.window = pace.NewGate(s.Window, f.copies)
	}
	if p.backlog > 0 {
		f.stride = 0 // its stamps may be from another process's clock
	} else if s.Rate == 0 && s.Confirms == 0 && s.Window > 1000 {
		f.stride = sampleEvery
	}
	for _, queue := range p.sinks {
		for range max(s.Consumers, 1) {
			conn, err := r.dialConsumer(s, queue)
			if err != nil {
				return nil, err
			}
			f.consumers = append(f.consumers, &consumer{
				flow: f, sink: queue, conn: conn, reader: queue.ledger.Reader(!p.unordered), ackEvery: queue.ackEvery(s),
				skip: len(f.consumers) % max(f.stride, 1), // staggered, so that many slow consumers still give samples
			})
		}
	}
	if r.transport.polls {
		f.refill = s.Window / (2 * len(f.consumers))
	}
	if err := f.connectPublishers(); err != nil {
		return nil, err
	}
	context.AfterFunc(r.ctx, f.stop)
	return f, nil
}

func (f *flow) connectPublishers() error {
	span := batchBytes
	if f.fresh {
		span = poolBytes
	}
	bodies := newBodyPool(f.spec, span)
	for i, cycle := range f.cycles {
		conn, err := f.round.dialPublisher(f.spec)
		if err != nil {
			return err
		}
		p := &publisher{
			flow: f, conn: conn, ring: newRing(f.spec, cycle, conn, bodies),
			schedule: pace.Schedule{Rate: f.spec.Rate, Publishers: len(f.cycles), Index: i},
		}
		if f.fresh {
			own := *bodies
			p.bodies = &own
		}
		if f.spec.Confirms > 0 {
			p.confirms = pace.NewGate(f.spec.Confirms, 1)
		}
		f.publishers = append(f.publishers, p)
	}
	return nil
}

func (f *flow) start() error {
	r := f.round
	for _, c := range f.consumers {
		if !r.target.Bare {
			if err := c.conn.subscribe(); err != nil {
				return err
			}
		}
		r.spawn(&f.reading, c.consume)
	}
	now := clock()
	for _, p := range f.publishers {
		p.schedule.Start = now
		r.spawn(&f.sending, p.publish)
		if !r.target.Bare {
			r.spawn(&f.reading, p.listen)
		}
	}
	return nil
}

// stop ends publishing.
func (f *flow) stop() {
	f.stopped.Store(true)
	f.window.Close()
	for _, p := range f.publishers {
		p.confirms.Close()
	}
}

func (f *flow) work() int64 {
	return f.published.count.Load() + f.confirmed.count.Load() + f.delivered.count.Load()
}

// settled reports whether publishing is over and the broker owes nothing.
func (f *flow) settled() bool {
	return f.sending.Load() == 0 && f.delivered.count.Load() >= f.owed.Load() &&
		(f.spec.Confirms == 0 || f.confirmed.count.Load() >= f.published.count.Load())
}

// finish waits for all that the broker owes, closes the connections and checks
// that nothing is missing.
func (f *flow) finish() error {
	if err := f.round.await(f.settled, f.work, f.grace); err != nil {
		return f.explain(err)
	}
	for _, p := range f.publishers {
		var err error
		if f.round.target.Bare {
			// The relay hands this to the consumer, behind the last message.
			err = p.conn.Write((&frame.ConnectionCloseOk{}).Append(nil, 0))
		} else {
			err = p.conn.BeginClose()
		}
		if err != nil {
			return err
		}
	}
	for _, c := range f.consumers {
		if !f.round.target.Bare {
			if err := c.conn.beginCancel(); err != nil {
				return err
			}
		}
	}
	if err := f.round.join(&f.reading); err != nil {
		return fmt.Errorf("closing: %w", err)
	}
	return f.verify()
}

// explain adds to a stall what the broker still owes.
func (f *flow) explain(err error) error {
	if !errors.Is(err, errStalled) {
		return err
	}
	f.stop()
	err = fmt.Errorf("%w, with %d published, %d confirmed and %d of %d delivered", err,
		f.published.count.Load(), f.confirmed.count.Load(), f.delivered.count.Load(), f.owed.Load())
	if f.round.sleep(2*maxPause) == nil && f.sending.Load() > 0 {
		return fmt.Errorf("%w: the broker is not reading from publishers", err)
	}
	return errors.Join(err, f.verify())
}

func (f *flow) verify() error {
	if f.sending.Load() > 0 {
		return nil // only when the round has already failed
	}
	for _, queue := range f.sinks {
		queue.mu.Lock()
		err := queue.ledger.Verify(func(stream uint32) uint64 { return f.sent[stream] })
		queue.mu.Unlock()
		if err != nil {
			return fmt.Errorf("%s: %w", queue.queue, err)
		}
	}
	return nil
}

// runTimed runs the flow for the duration. begin is called as measuring starts.
func (f *flow) runTimed(begin func()) (report.Sample, error) {
	if err := f.start(); err != nil {
		return nil, err
	}
	sample, err := f.round.measure(f.spec, &f.delivered, func() {
		f.confirmed.on.Store(true)
		begin()
	})
	if err != nil {
		return nil, f.explain(err)
	}
	f.stop()
	if err := f.finish(); err != nil {
		return nil, err
	}
	f.addLatencies(sample)
	return sample, nil
}

// runCounted runs a flow that ends by itself, and measures all of it.
func (f *flow) runCounted(phase string) (report.Sample, error) {
	f.round.enter(phase)
	f.confirmed.on.Store(true)
	f.delivered.on.Store(true)
	defer f.round.record(f.lastStep())()
	from := f.round.mark()
	if err := f.start(); err != nil {
		return nil, err
	}
	if err := f.finish(); err != nil {
		return nil, err
	}
	to := f.round.mark()
	if last := max(f.confirmed.last.Load(), f.delivered.last.Load()); last > 0 {
		to.at = time.Duration(last) // closing is no part of the work
	}
	sample := f.round.sample(from, to, max(f.published.count.Load(), f.delivered.count.Load()))
	f.addLatencies(sample)
	return sample, nil
}

// lastStep returns the meter of the furthest point that messages reach.
func (f *flow) lastStep() *meter {
	switch {
	case len(f.consumers) > 0:
		return &f.delivered
	case f.spec.Confirms > 0:
		return &f.confirmed
	}
	return &f.published
}

func (f *flow) addLatencies(sample report.Sample) {
	f.delivered.latencies(sample)
	f.confirmed.percentiles(sample, report.ConfirmP50, report.ConfirmP99, report.ConfirmP999)
	f.round.trace.Latency, f.round.trace.Confirm = f.delivered.curve(), f.confirmed.curve()
}
