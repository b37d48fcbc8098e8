package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
)

const (
	// pullRetryTimeout is how long a pull offers a message that the queue here refuses.
	pullRetryTimeout = 5 * time.Second
	reportEvery      = 500 * time.Millisecond
)

var (
	errFull    = errors.New("the queue here is at its length limit, and more messages would push others out")
	errClosing = errors.New("the broker is stopping")
	errItself  = errors.New("that address leads back to this broker; give the other one's, with migrate's --from-amqp")
)

// Origin is the queue of another broker that a pull empties.
type Origin struct {
	spec.Address
	// AutoDelete has its messages fetched one by one. A consumer that was interrupted would take the queue, and the rest, with it.
	AutoDelete bool
	// DeliveryLimit is how often a message may come back to it before it is dropped, or negative for no limit.
	DeliveryLimit int64
}

// Pulled is how far a pull has got.
type Pulled struct {
	Moved int64
	// Left counts the messages that are ready at the source, and Consumers the others there, who may hold more.
	Left, Consumers int64
	// Returned counts those that were taken and went back, and Republished those of them that went to the end of their queue.
	Returned, Republished int64
	// Blocked says that an alarm here holds it.
	Blocked bool
	// Behind says that it waits for another pull into the same queue.
	Behind bool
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

	done, err := m.awaitTurn(ctx, key{vhost: vhost, name: queue}, func() { report(Pulled{Behind: true}) })
	if err != nil {
		return Pulled{Err: err}
	}
	defer done()

	p := &pull{manager: m, from: from, vhost: vhost, queue: queue, report: report}
	source, err := p.count(ctx)
	if err == nil && p.Left > 0 {
		err = p.move(ctx, source)
		source.Close()
		if err == nil || errors.Is(err, errIdle) {
			source, err = p.count(ctx)
		}
	}
	if source.Conn != nil {
		source.Close()
	}
	p.Err = err
	return p.Pulled
}

// awaitTurn lets one pull at a time into a queue, since each counts on the room that it has made there.
// Two meet when migrate is run again while the pull that it was interrupted in still winds up.
func (m *Manager) awaitTurn(ctx context.Context, queue key, waiting func()) (done func(), err error) {
	ours := make(chan struct{})
	for {
		m.mu.Lock()
		earlier := m.pulls[queue]
		if earlier == nil {
			m.pulls[queue] = ours
		}
		m.mu.Unlock()
		if earlier == nil {
			break
		}
		select {
		case <-earlier:
		case <-time.After(reportEvery):
			waiting()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.pulls, queue)
		close(ours)
	}, nil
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
		return source, source.wrapError(errItself)
	}
	found, err := source.depth(ctx, p.queue)
	p.Left, p.Consumers = int64(found.MessageCount), int64(found.ConsumerCount)
	return source, source.wrapError(err)
}

// loopsBack reports whether the source is the target, whose empty queue would pass for one that has been moved.
// Neither an address nor a name tells: ports are forwarded, and two brokers on one host have the same name by default.
func (p *pull) loopsBack(source end) bool {
	opts := p.manager.opts
	return source.Cluster == opts.ClusterName() &&
		slices.ContainsFunc(opts.Broker.Connections(p.vhost), func(c *broker.Client) bool { return source.Sent(c.Info().Properties) })
}

// move takes no more messages than the queue here has room for, so that none has to go back.
func (p *pull) move(ctx context.Context, source end) error {
	q := p.manager.opts.Broker.Queue(p.vhost, p.queue)
	if q == nil {
		return errGone
	}
	room, done := q.MakeRoom()
	defer done()
	counted, pace := p.Left, spec.Pace{AckMode: spec.OnConfirm}
	wanted := min(counted, room.Messages)
	if wanted == 0 {
		return errFull
	}
	if room.Tight {
		pace.Prefetch = 1
	}
	progress := new(progress)
	progress.remaining.Store(wanted)
	log := p.manager.opts.Logger.With("vhost", p.vhost, "queue", p.queue)
	r, err := p.manager.newRelay(ctx, pace, time.Second, progress, log, func(ctx context.Context) (end, error) {
		return p.manager.connectLocal(ctx, p.vhost, pullName, p.queue)
	})
	if err != nil {
		return err
	}
	defer r.close()
	if err := r.from(ctx, source); err != nil {
		return err
	}
	if !p.from.AutoDelete {
		if err := r.in.subscribe(ctx, frame.BasicConsume{Queue: p.queue}); err != nil {
			return err
		}
	}
	r.out.mandatory = always
	r.fits = func(m *client.Message) bool {
		room.Bytes -= int64(len(m.Body))
		return room.Bytes >= 0
	}
	r.control = p.controller(r, counted)
	err = r.run(ctx)
	p.note(r, counted)
	if err == nil && wanted < counted {
		return errFull
	}
	return errors.Join(err, p.giveBack(r))
}

func (p *pull) note(r *relay, counted int64) {
	p.Moved, p.Blocked = r.progress.forwarded.Load(), r.progress.alarmed()
	p.Left = counted - p.Moved
}

// controller reports progress, fetches from an auto-delete queue, and ends a pull that cannot go on.
func (p *pull) controller(r *relay, counted int64) func() (time.Duration, error) {
	var unasked int64
	if p.from.AutoDelete {
		unasked = r.progress.remaining.Load()
	}
	idle, reported, moving := r.watchForIdle(), time.Now(), time.Now()
	return func() (time.Duration, error) {
		remaining := r.progress.remaining.Load()
		for ; unasked > 0 && remaining-unasked < r.in.prefetch; unasked-- {
			r.in.Send(frame.BasicGet{Queue: p.queue})
		}
		if !r.out.troubled() || r.progress.forwarded.Load() != p.Moved {
			moving = time.Now()
		}
		p.note(r, counted)
		if time.Since(reported) >= reportEvery {
			p.report(p.Pulled)
			reported = time.Now()
		}
		onlyAsideIsLeft := len(r.out.aside) > 0 && r.out.drained() && len(r.in.window) == int(remaining)
		switch {
		case r.overflowed && r.out.drained():
			return 0, errFull
		case onlyAsideIsLeft || time.Since(moving) > pullRetryTimeout:
			return 0, r.out.trouble()
		}
		return reportEvery, idle()
	}
}

// giveBack sees to the messages that a pull has taken and not moved. They return to their queue when the connection closes,
// and that would drop those which are at the delivery limit. So each of those is published to the queue anew.
func (p *pull) giveBack(r *relay) error {
	p.Returned = int64(len(r.in.window))
	if p.Returned == 0 || p.from.DeliveryLimit < 0 || r.lost != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout) // the pull may have been interrupted
	defer cancel()
	back, err := p.manager.open(ctx, p.from.Address, pullName, "")
	if err == nil {
		defer back.Close()
		err = back.Call(ctx, frame.ConfirmSelect{})
	}
	var sent []uint64
	for _, held := range r.in.window {
		if err == nil {
			err = r.spool.load(held)
		}
		if again := held.Message; err == nil && p.renew(&again) {
			back.Publish(&again, true)
			sent = append(sent, held.Tag)
		}
		r.spool.release(held)
	}
	if err == nil {
		err = back.AwaitConfirms(ctx, len(sent))
	}
	if err != nil {
		return fmt.Errorf("of the %d messages that went back, the queue may have dropped those that were at its delivery limit: %w", p.Returned, err)
	}
	for _, tag := range sent {
		r.in.Send(frame.BasicAck{DeliveryTag: tag})
	}
	p.Republished = int64(len(sent))
	return nil
}

// renew makes a message ready to be published to its own queue, and reports whether it is at the delivery limit.
func (p *pull) renew(m *client.Message) bool {
	due := edit(m, func(properties *frame.Properties) bool {
		header, _ := properties.Headers.Get(deliveryCountHeader)
		returns, _ := header.Int()
		properties.Headers = renameCC(properties.Headers.Without(deliveryCountHeader))
		if len(m.Exchange) > 0 {
			properties.Headers = noteRoute(m, properties.Headers)
		}
		return returns >= p.from.DeliveryLimit
	})
	m.Exchange, m.RoutingKey = nil, []byte(p.queue)
	return due
}
