package load

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/pace"
)

const (
	// sampleEvery thins the latencies of an unthrottled flood. It is prime, so as
	// not to fall in step with a batch or a cycle of routes.
	sampleEvery = 61
	// earlyTolerance allows for coarse clocks: LavinMQ's moves in steps of 100 ms.
	earlyTolerance = 250 * time.Millisecond
	// backgroundPause is long enough to park a goroutine, and no longer.
	backgroundPause = 10 * time.Microsecond
	// trialMessages is how many deliveries, beyond two of each stream, show whether a broker has a rule at all.
	trialMessages = 1000
)

// consumer receives, checks and acks on one connection.
type consumer struct {
	flow   *flow
	sink   *sink
	conn   consumeLink
	reader *check.Reader

	skip      int // deliveries before the next latency sample
	latencies []time.Duration
	credit    int // not yet given to the window
	ackEvery  int
	unacked   int
	acks      []byte
	ackEnds   []int // where each write of them ends
}

// consume runs until the consumer is cancelled and its connection closed.
func (c *consumer) consume() error {
	yield := func() error { runtime.Gosched(); return nil }
	if c.flow.background {
		// Gosched lets only runnable goroutines in. Parking makes the runtime poll
		// the sockets too, so that a flood does not delay the flow being timed.
		timer, err := pace.NewTimer()
		if err != nil {
			return err
		}
		defer timer.Close()
		yield = func() error { return timer.Sleep(backgroundPause) }
	}
	for {
		event, err := c.receive()
		switch {
		case err != nil:
		case event == client.NeedMore:
			// The publisher must spend its new credit now, or the broker runs dry.
			if err = yield(); err == nil {
				err = c.conn.Fill()
			}
		case event == client.Cancelled:
			if c.unacked > 0 {
				c.ack()
			}
			if err = c.flush(); err == nil {
				err = c.conn.BeginClose()
			}
		case event == client.Closed:
			return nil
		default:
			err = fmt.Errorf("unexpected %v", event)
		}
		if err != nil {
			return fmt.Errorf("consuming %s: %w", c.sink.queue, err)
		}
	}
}

// receive handles the buffered deliveries and returns the event that follows them.
func (c *consumer) receive() (client.Event, error) {
	f, now := c.flow, clock()
	c.latencies = c.latencies[:0]
	n, event, err := c.checkBuffered(now)
	if n == 0 || err != nil {
		return event, err
	}
	if c.sink.rejects {
		return event, c.flush()
	}
	f.delivered.add(n, now, c.latencies...)
	f.round.progress.done.Add(int64(n))
	c.credit += n
	if c.credit >= f.refill {
		f.window.Give(c.credit)
		c.credit = 0
	}
	return event, c.flush()
}

func (c *consumer) checkBuffered(now time.Duration) (n int, event client.Event, err error) {
	f, message := c.flow, &c.conn.Latest().Message
	c.sink.mu.Lock()
	defer c.sink.mu.Unlock()
	for ; ; n++ {
		event, err = c.conn.Poll()
		if event != client.Delivered || err != nil {
			return n, event, err
		}
		if size := f.spec.Size; message.Size != uint64(size) && (size != 0 || message.Size < check.StampSize) {
			return n, event, fmt.Errorf("foreign or damaged message of %d bytes", message.Size)
		}
		stamp := check.ReadStamp(message.Head[:])
		if err := c.reader.Record(stamp.Stream, stamp.Seq); err != nil {
			return n, event, c.explain(err)
		}
		c.skip--
		if c.skip < 0 && f.stride > 0 && !c.sink.rejects {
			latency := now - time.Duration(stamp.Time)
			if latency < -earlyTolerance {
				return n, event, fmt.Errorf("a message came %v before it was due", -latency)
			}
			c.skip = f.stride - 1
			c.latencies = append(c.latencies, latency)
		}
		if c.ackEvery > 0 {
			c.unacked++
			if c.unacked == c.ackEvery {
				c.ack()
			}
		}
	}
}

// explain takes a message at the wrong consumer for a lack of the flow's rule, if that happens
// at the start. A broker that ignores a selector or a group gives no other sign.
func (c *consumer) explain(err error) error {
	f := c.flow
	if f.rule != "" && errors.Is(err, check.ErrMisdirected) && f.delivered.count.Load() < int64(trialMessages+2*f.streams) {
		return Lack(f.rule)
	}
	return err
}

func (c *consumer) ack() {
	c.acks = c.conn.appendAck(c.acks, c.unacked > 1)
	c.unacked = 0
	if c.flow.spec.Unbatched {
		c.ackEnds = append(c.ackEnds, len(c.acks))
	}
}

// flush sends the acks together or, when unbatched, in a write each.
func (c *consumer) flush() error {
	if len(c.acks) > 0 && !c.flow.spec.Unbatched {
		c.ackEnds = append(c.ackEnds, len(c.acks))
	}
	start := 0
	for _, end := range c.ackEnds {
		if err := c.conn.Write(c.acks[start:end]); err != nil {
			return err
		}
		start = end
	}
	c.acks, c.ackEnds = c.acks[:0], c.ackEnds[:0]
	return nil
}
