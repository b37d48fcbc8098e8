package bridge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

const (
	// pullPatience is how long a pull waits for messages that were counted and have not come: they have expired, or another consumer has them.
	pullPatience = 5 * time.Second
	reportEvery  = 500 * time.Millisecond
	pullPrefetch = 2000
)

var (
	errDry     = errors.New("no more messages come")
	errFull    = errors.New("the queue here refuses messages, as when it is at its length limit")
	errClosing = errors.New("the broker is stopping")
	errItself  = errors.New("that address leads back to this broker; give the other one's, with migrate's --from-amqp")
)

// Origin is the queue of another broker that a pull empties.
type Origin struct {
	spec.Address
	// AutoDelete has its messages fetched one by one. A consumer that was interrupted would take the queue, and the rest, with it.
	AutoDelete bool
}

// Pulled is how far a pull has got.
type Pulled struct {
	Moved int64
	// Left counts the messages that are ready at the source, and Consumers the others there, who may hold more.
	Left, Consumers int64
	// Blocked says that an alarm here holds it.
	Blocked bool
	// Err says why it ended early.
	Err error
}

// Pull moves the messages that are now in another broker's queue to the one of its name here, with their exchange, routing key and properties.
// It calls report now and then, from the calling goroutine.
func (m *Manager) Pull(ctx context.Context, from Origin, vhost, queue string, report func(Pulled)) Pulled {
	m.mu.Lock()
	if m.ctx.Err() != nil {
		m.mu.Unlock()
		return Pulled{Err: errClosing}
	}
	m.running.Add(1)
	m.mu.Unlock()
	defer m.running.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.ctx, func() { cancel(errClosing) })()

	p := &pull{manager: m, from: from, vhost: vhost, queue: queue, report: report}
	source, err := p.count(ctx)
	if err == nil && p.Left > 0 {
		err = p.move(ctx, source)
		if source.Close(); err == nil || errors.Is(err, errDry) {
			source, err = p.count(ctx)
		}
	}
	if source.Conn != nil {
		source.Close()
	}
	p.Err = err
	return p.Pulled
}

type pull struct {
	Pulled
	manager *Manager
	from    Origin
	vhost   string
	queue   string
	report  func(Pulled)
}

const pullName = "Migration"

func (p *pull) count(ctx context.Context) (end, error) {
	source, err := p.manager.open(ctx, p.from.Address, pullName, "")
	if err != nil {
		return source, err
	}
	if p.loopsBack(source) {
		return source, source.blame(errItself)
	}
	found, err := source.depth(ctx, p.queue)
	p.Left, p.Consumers = int64(found.MessageCount), int64(found.ConsumerCount)
	return source, source.blame(err)
}

// loopsBack reports whether the source is the target, whose empty queue would pass for one that has been moved.
// Neither an address nor a name tells: ports are forwarded, and two brokers on one host have the same name by default.
func (p *pull) loopsBack(source end) bool {
	opts := p.manager.opts
	return source.Cluster == opts.ClusterName() &&
		slices.ContainsFunc(opts.Broker.Connections(p.vhost), func(c *broker.Client) bool { return source.Sent(c.Info().Properties) })
}

func (p *pull) move(ctx context.Context, source end) error {
	target, err := p.manager.inside(ctx, p.vhost, pullName, p.queue)
	if err != nil {
		return err
	}
	defer target.Close()
	r := relay{source: source, target: target, pace: spec.Pace{Prefetch: pullPrefetch, AckMode: spec.OnConfirm}, progress: new(progress), toQueue: true}
	r.progress.remaining.Store(p.Left)
	if err := r.prepare(ctx); err != nil {
		return err
	}
	unasked := p.Left
	if !p.from.AutoDelete {
		if unasked, err = 0, source.Call(ctx, frame.BasicConsume{Queue: p.queue}); err != nil {
			return source.blame(err)
		}
	}
	note := func() {
		p.Moved, p.Left, p.Blocked = r.progress.forwarded.Load(), r.progress.remaining.Load(), target.Blocked()
	}
	defer note()
	active, reported, received := time.Now(), time.Now(), source.Received()
	r.steer = func() (time.Duration, error) {
		for ; unasked > 0 && r.progress.remaining.Load()-unasked < pullPrefetch; unasked-- {
			source.Send(frame.BasicGet{Queue: p.queue})
		}
		now := time.Now()
		if len(r.window) > 0 || source.Received() != received {
			active, received = now, source.Received()
		}
		if now.Sub(reported) >= reportEvery {
			note()
			p.report(p.Pulled)
			reported = now
		}
		switch {
		case len(r.refused) > 0:
			return 0, errFull
		case now.Sub(active) > pullPatience:
			return 0, errDry
		}
		return reportEvery, nil
	}
	return r.run(ctx)
}
