package bridge

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/tasks"
)

const (
	// drainTimeout is how long a relay that is told to stop goes on with what it has taken. The rest returns to the source.
	drainTimeout = 2 * time.Second
	// logRefusalsEvery keeps a target that is full now and then from filling the log.
	logRefusalsEvery = time.Minute
)

// progress is what outlasts a relay. Other goroutines may read the atomic fields.
type progress struct {
	forwarded, pending atomic.Int64
	// remaining is how many messages are yet to be acknowledged at the source, or negative for no end.
	remaining atomic.Int64
	// refusal says which message the target will not take, and why.
	refusal atomic.Pointer[string]
	target  atomic.Pointer[client.Conn]
	// holding says that a new relay would take the same messages again, and so cost each of them another delivery.
	holding atomic.Bool
	// reconnect asks the relay to connect to its target afresh.
	reconnect tasks.Signal
	// wasFull says that the target has at some time been full.
	wasFull bool
	repeats repeats
}

// waitsForTarget reports whether the relay holds messages that its target does not take.
func (p *progress) waitsForTarget() bool {
	return p.holding.Load() && (p.refusal.Load() != nil || p.target.Load() == nil || p.alarmed())
}

func (p *progress) alarmed() bool {
	target := p.target.Load()
	return target != nil && target.Blocked()
}

// heldMessage is a message that a relay has taken, as the source delivered it.
type heldMessage struct {
	client.Message
	// spooled, if not nil, is where its properties and body are.
	spooled *extent
	settled bool
	// suspect says that the target closed the channel while it was unconfirmed. refused says that the link's status names it.
	suspect, refused bool
}

func (p *heldMessage) size() int { return len(p.Properties) + len(p.Body) }

// relay moves what one connection consumes to another.
//
// A quorum queue counts each message that it gets back toward that message's delivery limit, and then drops it.
// So no trouble at the target makes a relay hand a message back, or leave the source's socket unread for long.
// If the source takes its messages back, as at its consumer timeout, the relay still delivers its copies
// before it ends. Its successor therefore takes nothing that the target is not ready for.
type relay struct {
	in       receiver
	out      sender
	spool    spool
	progress *progress
	log      *slog.Logger

	// fits, if set, may turn a delivery down. That one and all later ones are then kept, and not sent.
	fits func(*client.Message) bool
	// control, if set, is called after each event, and again after the time that it returns. An error stops the relay.
	control func() (time.Duration, error)
	// down and up, if set, are called when an end is lost while the relay goes on, and when the target is back.
	down func(error)
	up   func()

	overflowed bool
	// lost says why the source has gone, and stopping why the relay is about to end.
	lost, stopping error
	deadline       <-chan time.Time
	logged         time.Time
}

// newRelay connects to the target. Give the relay a source with from, and close it after use.
// open is also how it connects again, with pauses of up to longestPause. Zero is for never.
func (m *Manager) newRelay(ctx context.Context, pace spec.Pace, longestPause time.Duration, p *progress, log *slog.Logger,
	open func(context.Context) (end, error),
) (*relay, error) {
	r := &relay{progress: p, log: log, spool: spool{create: m.opts.Broker.TemporaryFile, diskLow: m.opts.Broker.DiskLow}}
	eager := pace.AckMode != spec.OnConfirm
	r.in = receiver{prefetch: pace.Prefetch, remaining: &p.remaining}
	r.out = sender{open: open, longestPause: longestPause, eager: eager, spool: &r.spool, settle: r.settle}
	return r, r.out.start(ctx)
}

// from must come after the last Try on the source, and before the consumer.
func (r *relay) from(ctx context.Context, source end) error {
	return source.wrapError(r.in.start(ctx, source))
}

func (r *relay) close() {
	r.out.close()
	r.spool.close()
}

// run returns nil when no messages remain.
func (r *relay) run(ctx context.Context) error {
	defer r.finish()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		wait := r.act()
		if over, err := r.outcome(); over {
			return err
		}
		if wait > 0 {
			timer.Reset(wait)
		}
		if err := r.await(ctx, timer.C); err != nil {
			return err
		}
	}
}

// act does all that can be done now, and returns how soon it must be called again. Zero is no limit.
func (r *relay) act() (wait time.Duration) {
	if err := r.out.send(); err != nil {
		r.stop(err)
	}
	if r.control != nil && r.stopping == nil {
		var err error
		wait, err = r.control()
		if err != nil {
			r.stop(err)
		}
	}
	if r.lost == nil {
		wait = sooner(wait, r.in.update(r.out.troubled()))
	}
	r.report()
	return sooner(wait, r.spool.measure())
}

func sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (r *relay) outcome() (over bool, err error) {
	switch {
	case r.progress.remaining.Load() == 0:
		return true, nil
	case r.stopping != nil:
		return r.out.stalled() || r.out.drained() && (r.lost != nil || !r.in.consuming), r.stopping
	case r.lost != nil:
		return r.out.empty(), r.lost
	}
	return false, nil
}

// await handles one event.
func (r *relay) await(ctx context.Context, timer <-chan time.Time) error {
	var deliveries <-chan []client.Message
	var sourceDone, confirmed, targetDone, cancelled <-chan struct{}
	if r.lost == nil {
		sourceDone = r.in.Done()
	}
	if r.spool.hasRoom() {
		deliveries = r.in.Deliveries
	}
	if r.out.Conn != nil {
		confirmed, targetDone = r.out.Confirmed, r.out.Done()
	}
	if r.stopping == nil {
		cancelled = ctx.Done()
	}
	select {
	case batch := <-deliveries:
		r.take(batch)
	case <-confirmed:
		r.out.handleConfirms()
	case <-r.out.resume:
		r.out.resume = nil
	case <-r.out.recall:
		r.out.recallAside()
	case <-targetDone:
		return r.loseTarget()
	case o := <-r.out.opened:
		return r.regainTarget(o)
	case <-r.progress.reconnect:
		r.reconnectTarget()
	case <-sourceDone:
		r.loseSource()
	case <-cancelled:
		r.stop(context.Cause(ctx))
	case <-r.deadline:
		return r.stopping
	case <-timer:
	}
	return nil
}

func (r *relay) stop(why error) {
	if r.stopping == nil {
		r.stopping = why
		r.deadline = time.After(drainTimeout)
		r.in.wanted = false
	}
}

func (r *relay) take(batch []client.Message) {
	for _, m := range r.in.limit(batch) {
		p := &heldMessage{Message: m}
		r.in.window = append(r.in.window, p)
		if r.progress.repeats.has(&p.Message) {
			p.settled = true
			p.Properties = nil
			p.Body = nil
			continue
		}
		r.overflowed = r.overflowed || r.fits != nil && !r.fits(&p.Message)
		r.spool.keep(p)
		if !r.overflowed {
			r.out.waiting = append(r.out.waiting, p)
		}
	}
}

// settle is the sender's call for a message that needs nothing more.
func (r *relay) settle(p *heldMessage, taken bool) {
	if taken {
		r.progress.forwarded.Add(1)
	}
	if r.lost != nil && !p.settled {
		r.progress.repeats.add(&p.Message)
	}
	p.settled = true
	r.spool.release(p)
}

func (r *relay) loseSource() {
	r.lost = r.in.wrapError(r.in.Err())
	if errors.Is(r.lost, client.ErrCancelled) { // the queue has gone, and nobody wants what the target refuses of it
		r.stop(r.lost)
	} else if r.down != nil && !r.out.empty() {
		r.down(r.lost)
	}
}

func (r *relay) loseTarget() error {
	refused, err := r.out.disconnect()
	return r.retryTarget(err, refused)
}

// retryTarget follows a failure, and returns it if there is to be no other try.
func (r *relay) retryTarget(err error, refused bool) error {
	if r.out.longestPause == 0 {
		return err
	}
	if !refused {
		r.out.failure = err
		if r.down != nil {
			r.down(err)
		}
	}
	r.out.reopen()
	return nil
}

func (r *relay) reconnectTarget() {
	r.out.recallAside()
	r.out.resume = nil
	r.out.reopenPause = 0
	if r.out.Conn != nil {
		_, _ = r.out.disconnect() // the reason is this call
		r.out.reopen()
	}
}

func (r *relay) regainTarget(o dialResult) error {
	r.out.opened = nil
	if o.err != nil {
		return r.retryTarget(o.err, false)
	}
	news := r.out.failure != nil || o.address.String() != r.out.address.String()
	r.out.end = o.end
	r.out.failure = nil
	if news && r.up != nil && r.lost == nil {
		r.up()
	}
	return nil
}

func (r *relay) report() {
	p, refusal := r.progress, r.out.refusal
	p.pending.Store(int64(len(r.in.window)))
	p.target.Store(r.out.Conn)
	p.wasFull = p.wasFull || !r.out.fullSince.IsZero()
	// Once the source has taken back what is set aside, an operator may have removed it there.
	p.holding.Store(!r.out.drained() || r.lost == nil && !r.out.empty())
	if p.refusal.Swap(refusal) != refusal && refusal != nil && time.Since(r.logged) >= logRefusalsEvery {
		r.logged = time.Now()
		r.log.Warn("a link holds a message that its target refuses", "error", *refusal)
	}
}

// finish acknowledges all that it safely can, since the rest will be sent twice.
func (r *relay) finish() {
	if r.lost == nil {
		r.in.cancel()
		r.in.acknowledge(len(r.in.window), true)
	}
	r.progress.holding.Store(false)
	r.progress.pending.Store(0)
	r.progress.refusal.Store(nil)
	r.progress.target.Store(nil)
}

// idleTimeout is how long a relay waits for messages that were counted and have not come: they have expired, or another consumer has them.
const idleTimeout = 5 * time.Second

var errIdle = errors.New("no more messages come")

// watchForIdle returns a function for control, which fails with errIdle.
func (r *relay) watchForIdle() func() error {
	active, received := time.Now(), r.in.Received()
	return func() error {
		if !r.out.drained() || r.in.Received() != received {
			active, received = time.Now(), r.in.Received()
		}
		if time.Since(active) > idleTimeout {
			return errIdle
		}
		return nil
	}
}
