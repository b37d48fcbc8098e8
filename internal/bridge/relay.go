package bridge

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
)

const (
	// A relay stops reading its source at either of these, whatever its prefetch.
	windowBytes    = 32 << 20
	windowMessages = math.MaxUint16
	// drainTimeout is how long a relay that is told to stop waits for confirms. What it does not get is sent again later.
	drainTimeout = 2 * time.Second
	// retryPause is the wait before messages that the target has refused are offered again.
	retryPause = 250 * time.Millisecond
)

// progress is what others may read of a relay.
type progress struct {
	forwarded, pending atomic.Int64
	// remaining is how many messages are yet to be acknowledged at the source, or negative for no end.
	remaining atomic.Int64
	refused   atomic.Bool
	target    atomic.Pointer[client.Conn]
}

func (p *progress) blocked() bool {
	target := p.target.Load()
	return p.refused.Load() || target != nil && target.Blocked()
}

// relay moves what one connection consumes to another.
//
// A message that the target refuses is kept and offered again. Handing it back would count
// toward a quorum queue's delivery limit, and so lose it if the target stayed full.
type relay struct {
	source, target end
	pace           spec.Pace
	progress       *progress
	// toQueue says that a message without a route is a failure, and not the will of an exchange.
	toQueue bool
	// rewrite, if set, makes a delivery into a publish, and reports whether it is to be sent.
	rewrite func(*client.Message) bool
	// steer, if set, is called after each event, and again after the time that it returns.
	steer func() (time.Duration, error)

	window  []*parcel // not yet acknowledged, in the order of delivery
	bytes   int       // of those that are not settled
	flights []*parcel // published; nil once answered
	answers uint64    // the number of the publish before flights[0]
	refused []*parcel
}

type parcel struct {
	client.Message
	settled bool
}

func (p *parcel) size() int { return len(p.Properties) + len(p.Body) }

// eager says that a message is acknowledged as soon as it is sent.
func (r *relay) eager() bool { return r.pace.AckMode != spec.OnConfirm }

// prepare must come after the last Try on either end, and before the consumer.
func (r *relay) prepare(ctx context.Context) error {
	prefetch := r.pace.Prefetch
	if left := r.progress.remaining.Load(); left > 0 && left <= windowMessages && (left < prefetch || prefetch == 0) {
		prefetch = left
	}
	if err := r.source.Call(ctx, frame.BasicQos{PrefetchCount: uint16(prefetch)}); err != nil {
		return r.source.blame(err)
	}
	return r.target.blame(r.target.Call(ctx, frame.ConfirmSelect{}))
}

// run returns nil when no messages remain.
func (r *relay) run(ctx context.Context) (err error) {
	r.progress.target.Store(r.target.Conn)
	defer r.wind()
	var retry, steer <-chan time.Time
	for r.progress.remaining.Load() != 0 {
		if len(r.refused) > 0 && retry == nil {
			retry = time.After(retryPause)
		}
		if r.steer != nil {
			next, err := r.steer()
			if err != nil {
				return err
			}
			steer = time.After(next)
		}
		deliveries := r.source.Deliveries
		if r.bytes >= windowBytes || max(len(r.window), len(r.flights)) >= windowMessages || len(r.refused) > 0 {
			deliveries = nil
		}
		select {
		case batch := <-deliveries:
			r.take(batch)
		case <-r.target.Confirmed:
			r.hear()
		case <-retry:
			for _, p := range r.refused {
				r.publish(p)
			}
			r.refused, retry = nil, nil
		case <-steer:
		case <-r.source.Done():
			return r.source.blame(r.source.Err())
		case <-r.target.Done():
			return r.target.blame(r.target.Err())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		r.acknowledge()
	}
	return nil
}

// take leaves messages beyond the last that is wanted, which return to their queue when the connection closes.
func (r *relay) take(batch []client.Message) {
	if left := r.progress.remaining.Load(); left >= 0 {
		batch = batch[:min(int64(len(batch)), left-int64(len(r.window)))]
	}
	for _, m := range batch {
		p := &parcel{Message: m}
		r.window = append(r.window, p)
		if p.settled = r.rewrite != nil && !r.rewrite(&p.Message); !p.settled {
			r.bytes += p.size()
			r.publish(p)
		}
	}
}

func (r *relay) publish(p *parcel) {
	r.target.Publish(&p.Message, r.toQueue)
	r.flights = append(r.flights, p)
}

func (r *relay) hear() {
	for _, c := range r.target.TakeConfirms() {
		if c.Number <= r.answers || c.Number-r.answers > uint64(len(r.flights)) {
			continue
		}
		answered := r.flights[:c.Number-r.answers]
		if !c.Multiple {
			answered = answered[len(answered)-1:]
		}
		for i, p := range answered {
			if answered[i] = nil; p != nil {
				r.settle(p, c.Taken)
			}
		}
		for len(r.flights) > 0 && r.flights[0] == nil {
			r.flights, r.answers = r.flights[1:], r.answers+1
		}
	}
	r.progress.refused.Store(len(r.refused) > 0)
}

func (r *relay) settle(p *parcel, taken bool) {
	if taken {
		r.progress.forwarded.Add(1)
	} else if !r.eager() {
		r.refused = append(r.refused, p)
		return
	}
	r.bytes -= p.size()
	p.settled, p.Body = true, nil
}

// acknowledge covers the settled messages at the head of the window with one frame.
func (r *relay) acknowledge() {
	n := 0
	for n < len(r.window) && (r.window[n].settled || r.eager()) {
		n++
	}
	if n > 0 {
		r.ack(r.window[n-1].Tag, n)
		clear(r.window[:n])
		r.window = r.window[n:]
	}
	r.progress.pending.Store(int64(len(r.window)))
}

func (r *relay) ack(tag uint64, count int) {
	if left := r.progress.remaining.Load(); left > 0 {
		r.progress.remaining.Store(left - int64(count))
	}
	r.source.Send(frame.BasicAck{DeliveryTag: tag, Multiple: count > 1})
}

// wind acknowledges all that it safely can, since the rest will be sent twice.
func (r *relay) wind() {
	timeout := time.After(drainTimeout)
	for waiting := true; waiting && len(r.flights) > 0; r.hear() {
		select {
		case <-r.target.Confirmed:
		case <-r.target.Done():
			waiting = false
		case <-timeout:
			waiting = false
		}
	}
	r.acknowledge()
	for _, p := range r.window {
		if p.settled {
			r.ack(p.Tag, 1)
		}
	}
	r.progress.pending.Store(0)
	r.progress.refused.Store(false)
	r.progress.target.Store(nil)
}
