package bridge

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
)

const (
	// maxPrefetch stands in for a prefetch of zero, as it does on RabbitMQ's quorum queues. Nothing else bounds what a link holds.
	maxPrefetch = 2000
	// A source that has credit and sends nothing is taken to be empty: after quietTime, or after wakeTime if it had no credit before.
	quietTime, wakeTime = 50 * time.Millisecond, 250 * time.Millisecond
	// longestWithholding bounds the wait for that, which a steady trickle of messages would prolong.
	longestWithholding = time.Second
)

// receiver is a relay's side of its source: the consumer, and the messages that are not yet acknowledged.
//
// RabbitMQ's quorum queues count a delivery that crosses a basic.cancel as failed. So a receiver that wants no more
// first withholds its acknowledgements, which are the source's credit, and cancels once nothing can be on its way.
type receiver struct {
	end
	prefetch  int64
	remaining *atomic.Int64
	// wanted says that there should be a consumer, which consume would start.
	wanted  bool
	consume frame.BasicConsume

	consuming bool
	window    []*heldMessage // in the order of delivery
	// quietAt is when the source counts as empty, and withheld since when it has been denied credit.
	quietAt, withheld time.Time
}

func (in *receiver) start(ctx context.Context, source end) error {
	in.end = source
	in.prefetch = cmp.Or(in.prefetch, maxPrefetch)
	if left := in.remaining.Load(); left > 0 {
		in.prefetch = min(in.prefetch, left)
	}
	return in.Call(ctx, frame.BasicQos{PrefetchCount: uint16(in.prefetch)})
}

// subscribe starts a consumer that lasts as long as the relay.
func (in *receiver) subscribe(ctx context.Context, consume frame.BasicConsume) error {
	consume.ConsumerTag = cmp.Or(consume.ConsumerTag, "leveret-link")
	in.consume = consume
	in.wanted = true
	in.consuming = true
	in.expect(wakeTime)
	return in.wrapError(in.Call(ctx, consume))
}

// limit leaves out deliveries beyond the last that is wanted. They return to their queue when the connection closes.
func (in *receiver) limit(batch []client.Message) []client.Message {
	in.expect(quietTime)
	if left := in.remaining.Load(); left >= 0 {
		return batch[:min(int64(len(batch)), left-int64(len(in.window)))]
	}
	return batch
}

// update starts or cancels the consumer, acknowledges, and returns how soon it must be called again. Zero is no limit.
// scattered says that settled messages may long stay behind one that is not.
func (in *receiver) update(scattered bool) (wait time.Duration) {
	left, held := in.remaining.Load(), int64(len(in.window))
	complete := left >= 0 && held >= left
	if complete || !in.wanted && held >= in.prefetch {
		in.cancel()
	}
	most := len(in.window)
	switch {
	case !in.consuming:
	case !in.wanted:
		most = 0
	case left >= 0:
		most = int(min(held, max(left-in.prefetch, 0))) // more would let the source send more than remain
	}
	in.acknowledge(most, scattered)
	if in.consuming && (!in.wanted || len(in.window) > 0 && in.window[0].settled) {
		return in.withhold(scattered)
	}
	in.withheld = time.Time{}
	if in.wanted && !in.consuming && !complete && len(in.window) == 0 {
		in.Send(in.consume)
		in.consuming = true
		in.expect(wakeTime)
	}
	return 0
}

// withhold keeps back the acknowledgements until the source seems to be empty, and returns how long that may still take.
func (in *receiver) withhold(scattered bool) (wait time.Duration) {
	if in.withheld.IsZero() {
		in.withheld = time.Now()
	}
	wait = min(time.Until(in.quietAt), longestWithholding-time.Since(in.withheld))
	if wait > 0 {
		return wait
	}
	if !in.wanted {
		in.cancel()
	}
	in.acknowledge(len(in.window), scattered)
	in.withheld = time.Time{}
	return 0
}

// expect notes that a delivery may come within some time.
func (in *receiver) expect(within time.Duration) {
	if at := time.Now().Add(within); at.After(in.quietAt) {
		in.quietAt = at
	}
}

func (in *receiver) cancel() {
	if in.consuming {
		in.Send(frame.BasicCancel{ConsumerTag: in.consume.ConsumerTag, NoWait: true})
		in.consuming = false
	}
}

// acknowledge covers the settled messages at the head of the window with one frame and, if scattered, the others with one each.
func (in *receiver) acknowledge(most int, scattered bool) {
	n := 0
	for n < most && in.window[n].settled {
		n++
	}
	if n > 0 {
		in.ack(in.window[n-1].Tag, n)
		clear(in.window[:n])
		in.window = in.window[n:]
	}
	if !scattered {
		return
	}
	in.window = slices.DeleteFunc(in.window, func(p *heldMessage) bool {
		if !p.settled || n == most {
			return false
		}
		in.ack(p.Tag, 1)
		n++
		return true
	})
}

func (in *receiver) ack(tag uint64, count int) {
	if left := in.remaining.Load(); left > 0 {
		in.remaining.Store(left - int64(count))
	}
	in.Send(frame.BasicAck{DeliveryTag: tag, Multiple: count > 1})
	if int64(len(in.window)) >= in.prefetch {
		in.expect(wakeTime)
	}
}
