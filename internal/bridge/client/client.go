// Package client is the AMQP 0-9-1 client of bridges: one connection with one channel.
// It leaves properties encoded, because client libraries drop some and reorder headers.
//
// Invariants:
//   - Send and Publish never block. Their caller bounds what it has unconfirmed.
//   - Reading waits only for the receiver of Deliveries.
//   - No confirm is reported after a message has been returned, for the next would be that message's.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/tasks"
)

const (
	channel = 1
	// closeTimeout is how long the peer gets to answer connection.close.
	closeTimeout = 2 * time.Second
	// keptBuffer is the most output space that a connection holds once it has little to write.
	keptBuffer = 256 << 10
)

// Refusal is the peer's reason for closing the channel or the connection.
type Refusal struct {
	Code frame.ReplyCode
	Text string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%d %s", r.Code, r.Text) }

// Refused reports whether err is a Refusal with a code.
func Refused(err error, code frame.ReplyCode) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}

// Method is a frame that can be sent.
type Method interface {
	Append(dst []byte, channel uint16) []byte
}

// Message is a delivery, and then a publish. It owns its slices.
type Message struct {
	Tag                  uint64
	Redelivered          bool
	Exchange, RoutingKey []byte
	Properties, Body     []byte
}

// Confirm is the peer's answer to one publish or, if Multiple, on all up to it.
type Confirm struct {
	Number          uint64
	Multiple, Taken bool
}

// Conn is an open connection. It is safe for concurrent use, except that calls must not overlap.
type Conn struct {
	// Cluster is the peer's name for itself.
	Cluster string
	// Deliveries has what the consumer or basic.get brings, as it was read.
	Deliveries chan []Message
	// Confirmed is signalled when TakeConfirms has something.
	Confirmed tasks.Signal

	socket    net.Conn
	token     string
	frameMax  uint32
	heartbeat time.Duration
	life      context.Context
	end       context.CancelCauseFunc
	closing   chan struct{}
	running   sync.WaitGroup
	replies   chan reply
	writable  tasks.Signal
	trying    atomic.Bool
	blocked   atomic.Bool
	received  atomic.Int64

	mu       sync.Mutex
	earlier  []part // go before output
	output   []byte
	confirms []Confirm
}

// part is frames, and then a body that is too large to copy. The writer frames it bit by bit.
type part struct{ frames, body []byte }

type reply struct {
	args []byte
	err  error
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err says why it has.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Blocked reports whether an alarm of the peer's holds our publishes.
func (c *Conn) Blocked() bool { return c.blocked.Load() }

// Received counts the frames of content that have come, by which a slow, large message shows as progress.
func (c *Conn) Received() int64 { return c.received.Load() }

// Send queues a method that has no answer, or basic.get.
func (c *Conn) Send(m Method) { c.sendOn(channel, m) }

func (c *Conn) sendOn(channel uint16, m Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.output = m.Append(c.output, channel)
	c.writable.Notify()
}

// Publish queues a message, whose body must then not change. If it is mandatory and has no route, the connection ends.
func (c *Conn) Publish(m *Message, mandatory bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.output = (&frame.BasicPublish{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Mandatory: mandatory}).Append(c.output, channel)
	c.output = frame.AppendHeader(c.output, channel, uint64(len(m.Body)), m.Properties)
	if len(m.Body) > keptBuffer {
		c.earlier = append(c.earlier, part{c.output, m.Body})
		c.output = nil
	} else {
		c.output = frame.AppendBody(c.output, channel, m.Body, c.frameMax)
	}
	c.writable.Notify()
}

// TakeConfirms returns those that have arrived since the last call.
func (c *Conn) TakeConfirms() (confirms []Confirm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	confirms, c.confirms = c.confirms, nil
	return confirms
}

// AwaitConfirms waits until the peer has taken the connection's first count publishes.
func (c *Conn) AwaitConfirms(ctx context.Context, count int) error {
	taken := make([]bool, count)
	for slices.Contains(taken, false) {
		select {
		case <-c.Confirmed:
		case <-c.Done():
			return c.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, confirm := range c.TakeConfirms() {
			if !confirm.Taken {
				return errors.New("a message was refused")
			}
			for i := range taken {
				number := uint64(i + 1)
				taken[i] = taken[i] || number == confirm.Number || confirm.Multiple && number < confirm.Number
			}
		}
	}
	return nil
}

// Call sends methods, each after the answer to the last. A refusal ends the connection, and so does ctx.
func (c *Conn) Call(ctx context.Context, methods ...Method) error {
	for _, m := range methods {
		c.Send(m)
		if _, err := c.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Try sends a method, and returns the arguments of its answer. If the peer closes the channel,
// it opens another, so it is for the time before the channel has a consumer or confirms.
func (c *Conn) Try(ctx context.Context, m Method) ([]byte, error) {
	c.trying.Store(true)
	c.Send(m)
	args, err := c.await(ctx)
	c.trying.Store(false)
	if err != nil && c.Err() == nil {
		if failed := c.Call(ctx, frame.ChannelOpen{}); failed != nil {
			return nil, failed
		}
	}
	return args, err
}

func (c *Conn) await(ctx context.Context) ([]byte, error) {
	select {
	case r := <-c.replies:
		return r.args, r.err
	case <-ctx.Done():
		c.Close() // or the answer would pass for that of the next call
		return nil, ctx.Err()
	case <-c.Done():
		return nil, c.Err()
	}
}

// Close says goodbye, so that the peer has taken every acknowledgement, and waits for the end. It can be called again.
func (c *Conn) Close() {
	c.mu.Lock()
	select {
	case <-c.closing:
	default:
		close(c.closing)
		// RabbitMQ may drop what a channel has yet to handle when its connection closes, so that follows the channel's close-ok.
		c.output = frame.ChannelClose{ReplyCode: goodbye}.Append(c.output, channel)
		c.writable.Notify()
	}
	c.mu.Unlock()
	defer time.AfterFunc(closeTimeout, func() { c.end(net.ErrClosed) }).Stop()
	c.running.Wait()
}

const goodbye frame.ReplyCode = 200

func (c *Conn) write() error {
	var beats <-chan time.Time
	if c.heartbeat > 0 {
		ticker := time.NewTicker(c.heartbeat / 2)
		defer ticker.Stop()
		beats = ticker.C
	}
	var spare []byte
	for {
		var earlier []part
		select {
		case <-c.Done():
			return nil
		case <-beats:
			spare = frame.AppendHeartbeat(spare)
		case <-c.writable:
			c.mu.Lock()
			spare, c.output = c.output, spare
			earlier, c.earlier = c.earlier, nil
			c.mu.Unlock()
		}
		if err := c.writeParts(append(earlier, part{frames: spare})); err != nil {
			select { // the peer's reason, if it gave one, says more
			case <-c.Done():
			case <-time.After(100 * time.Millisecond):
			}
			return err
		}
		if cap(spare) > keptBuffer && len(spare) < cap(spare)/16 { // a busy link would only grow it again
			spare = nil
		}
		spare = spare[:0]
	}
}

func (c *Conn) writeParts(parts []part) error {
	var framed []byte
	for _, p := range parts {
		if _, err := c.socket.Write(p.frames); err != nil {
			return err
		}
		for piece := range slices.Chunk(p.body, int(c.frameMax)-frame.Overhead) {
			framed = frame.AppendBody(framed[:0], channel, piece, c.frameMax)
			if _, err := c.socket.Write(framed); err != nil {
				return err
			}
		}
	}
	return nil
}
