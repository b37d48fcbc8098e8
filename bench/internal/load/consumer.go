package load

import (
	"fmt"
	"runtime"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/pace"
	"github.com/leveretmq/leveret/frame"
)

const (
	consumerTag = "bench"
	// sampleEvery thins the latencies of an unthrottled flood. It is prime, so as
	// not to fall in step with a batch or a cycle of routes.
	sampleEvery = 61
	// earlyTolerance allows for coarse clocks: LavinMQ's moves in steps of 100 ms.
	earlyTolerance = 250 * time.Millisecond
	// backgroundPause is long enough to park a goroutine, and no longer.
	backgroundPause = 10 * time.Microsecond
)

// consumer receives, checks and acks on one connection.
type consumer struct {
	flow   *flow
	sink   *sink
	conn   *client.Conn
	reader *check.Reader

	skip      int // deliveries before the next latency sample
	latencies []time.Duration
	unacked   int
	acks      []byte
}

func (c *consumer) subscribe() error {
	s := c.flow.spec
	if s.Prefetch > 0 {
		if err := c.conn.Call(&frame.BasicQos{PrefetchCount: uint16(s.Prefetch)}, frame.IDBasicQosOk); err != nil {
			return err
		}
	}
	return c.conn.Call(&frame.BasicConsume{Queue: c.sink.queue, ConsumerTag: consumerTag, NoAck: s.AckEvery == 0}, frame.IDBasicConsumeOk)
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
		case c.conn.Method == frame.IDBasicCancelOk:
			if c.unacked > 0 {
				c.ack()
			}
			if err = c.flush(); err == nil {
				err = c.conn.BeginClose()
			}
		case c.conn.Method == frame.IDConnectionCloseOk:
			return nil
		default:
			err = fmt.Errorf("unexpected %v", c.conn.Method)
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
	f.delivered.add(n, now, c.latencies...)
	f.round.progress.done.Add(int64(n))
	f.window.Give(n)
	return event, c.flush()
}

func (c *consumer) checkBuffered(now time.Duration) (n int, event client.Event, err error) {
	f, message := c.flow, &c.conn.Message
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
			return n, event, err
		}
		c.skip--
		if c.skip < 0 && f.stride > 0 {
			latency := now - time.Duration(stamp.Time)
			if latency < -earlyTolerance {
				return n, event, fmt.Errorf("a message came %v before it was due", -latency)
			}
			c.skip = f.stride - 1
			c.latencies = append(c.latencies, latency)
		}
		if f.spec.AckEvery > 0 {
			c.unacked++
			if c.unacked == f.spec.AckEvery {
				c.ack()
			}
		}
	}
}

func (c *consumer) ack() {
	ack := frame.BasicAck{DeliveryTag: c.conn.Message.Tag, Multiple: c.unacked > 1}
	c.acks = ack.Append(c.acks, client.Channel)
	c.unacked = 0
}

// flush sends the acks together or, when unbatched, in a write each.
func (c *consumer) flush() error {
	for rest := c.acks; len(rest) > 0; {
		n := len(rest)
		if c.flow.spec.Unbatched {
			n = frame.Size(rest)
		}
		if err := c.conn.Write(rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	c.acks = c.acks[:0]
	return nil
}
