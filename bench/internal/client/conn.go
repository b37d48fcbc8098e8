// Package client holds the least clients that a load generator needs, for AMQP 0-9-1,
// STOMP and the HTTP API: one channel a connection, no heartbeats and no goroutines.
//
// Invariants:
//   - One goroutine at a time reads a connection. Any may write to it or abort it.
//   - Receiving a message over AMQP or STOMP allocates nothing, and keeps only the head of its body.
package client

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/leveretmq/leveret/frame"
)

const (
	// Channel is the one channel that a Conn opens.
	Channel = 1

	maxFrameSize = 128 << 10
	// pipelineDepth keeps the replies to one write of CallAll within a socket's buffer.
	pipelineDepth = 256
)

// Method is any method that can be sent.
type Method interface {
	Append(dst []byte, channel uint16) []byte
}

// Conn is a connection with its channel open.
type Conn struct {
	socket
	receiver
	// FrameMax is the negotiated limit on a frame's size.
	FrameMax uint32
}

// Dial connects, logs in and opens the channel. timeout bounds every wait for a
// reply. The connection is aborted when ctx ends.
func Dial(ctx context.Context, addr Address, timeout time.Duration) (*Conn, error) {
	c, err := DialBare(ctx, addr, timeout)
	if err != nil {
		return nil, err
	}
	c.bare = false
	if err := c.handshake(addr); err != nil {
		c.Abort()
		return nil, fmt.Errorf("cannot open an AMQP connection to %s: %w", addr, err)
	}
	return c, nil
}

// DialBare connects to a relay of bytes. There is no handshake, and what another
// connection publishes arrives as deliveries.
func DialBare(ctx context.Context, addr Address, timeout time.Duration) (*Conn, error) {
	s, err := dialSocket(ctx, addr, timeout)
	if err != nil {
		return nil, err
	}
	return &Conn{socket: s, receiver: receiver{buffer: buffer{source: s.stream}, bare: true}, FrameMax: maxFrameSize}, nil
}

func (c *Conn) handshake(addr Address) error {
	if _, err := c.exchange([]byte(frame.ProtocolHeader), frame.IDConnectionStart); err != nil {
		return err
	}
	capabilities := frame.AppendField(nil, "authentication_failure_close", frame.Bool(true))
	capabilities = frame.AppendField(capabilities, "consumer_cancel_notify", frame.Bool(true))
	properties := frame.AppendField(nil, "product", frame.String("leveret bench"))
	login := frame.ConnectionStartOk{
		ClientProperties: frame.AppendField(properties, "capabilities", frame.Nested(capabilities)),
		Mechanism:        "PLAIN",
		Response:         "\x00" + addr.User + "\x00" + addr.password,
		Locale:           "en_US",
	}
	args, err := c.exchange(login.Append(nil, 0), frame.IDConnectionTune)
	if err != nil {
		return err
	}
	var tune frame.ConnectionTune
	if err := tune.Decode(args); err != nil {
		return err
	}
	if tune.FrameMax != 0 {
		c.FrameMax = min(max(tune.FrameMax, frame.MinFrameMax), maxFrameSize)
	}
	out := (&frame.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: c.FrameMax}).Append(nil, 0)
	out = (&frame.ConnectionOpen{VirtualHost: addr.Vhost()}).Append(out, 0)
	if _, err := c.exchange(out, frame.IDConnectionOpenOk); err != nil {
		return err
	}
	return c.Call(&frame.ChannelOpen{}, frame.IDChannelOpenOk)
}

// exchange writes out and awaits one reply. The result borrows the read buffer.
func (c *Conn) exchange(out []byte, reply frame.MethodID) ([]byte, error) {
	c.limit()
	defer c.lift()
	if len(out) > 0 {
		if err := c.Write(out); err != nil {
			return nil, err
		}
	}
	_, err := c.Next()
	switch {
	case err != nil:
		return nil, fmt.Errorf("waiting for %v: %w", reply, err)
	case c.Method != reply:
		return nil, fmt.Errorf("waiting for %v, got %v", reply, c.Method)
	}
	return c.args, nil
}

// Call sends a request and waits for its reply.
func (c *Conn) Call(request Method, reply frame.MethodID) error {
	_, err := c.exchange(request.Append(nil, Channel), reply)
	return err
}

// CallAll makes n requests of one kind without waiting for each in turn. If ctx
// ends, it stops at a point where no request is unanswered.
func (c *Conn) CallAll(ctx context.Context, n int, request func(i int) Method, reply frame.MethodID) error {
	var out []byte
	for first := 0; first < n; first += pipelineDepth {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		end := min(first+pipelineDepth, n)
		for i := first; i < end; i++ {
			out = request(i).Append(out, Channel)
		}
		for range end - first {
			if _, err := c.exchange(out, reply); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	return nil
}

// Declare declares a queue and returns its name and depth.
func (c *Conn) Declare(request *frame.QueueDeclare) (frame.QueueDeclareOk, error) {
	var ok frame.QueueDeclareOk
	args, err := c.exchange(request.Append(nil, Channel), frame.IDQueueDeclareOk)
	if err == nil {
		err = ok.Decode(args)
	}
	return ok, err
}

// Send sends a method and leaves any reply to the goroutine that reads.
func (c *Conn) Send(m Method) error { return c.Write(m.Append(nil, Channel)) }

func goodbye() []byte {
	return (&frame.ConnectionClose{ReplyCode: frame.ReplySuccess}).Append(nil, 0)
}

// BeginClose starts the closing handshake. The goroutine that reads will see Closed.
func (c *Conn) BeginClose() error { return c.Write(goodbye()) }

// Close makes the closing handshake and releases the socket.
func (c *Conn) Close() error {
	defer c.Abort()
	_, err := c.exchange(goodbye(), frame.IDConnectionCloseOk)
	if tcp, ok := c.tcp.(*net.TCPConn); ok && err == nil {
		// Nothing is in flight, and churn would use up the ports in TIME_WAIT.
		_ = tcp.SetLinger(0)
	}
	return err
}
