package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/leveretmq/leveret/frame"
)

const (
	// The input buffer starts small, since most links are idle, and grows while reads fill it.
	minRead, maxRead = 4 << 10, 256 << 10
	// maxBody is the most that a RabbitMQ or a Leveret can be set to take.
	maxBody = 512 << 20
)

// Besides a Refusal, these end a connection.
var (
	ErrCancelled = errors.New("the consumer was cancelled, as when its queue is deleted")
	ErrReturned  = errors.New("a message was returned, because no queue is there for it")
)

// reader turns a socket's bytes into frames, and frames into messages.
type reader struct {
	*Conn
	buffer, unread []byte

	batch    []Message
	arriving *Message // the last of batch, until it is whole
	size     int      // of its body
}

// next borrows the frame until the call after.
func (r *reader) next() (frame.Frame, error) {
	for {
		f, n, err := frame.Next(r.unread, r.frameMax)
		r.unread = r.unread[n:]
		if n > 0 || err != nil {
			return f, err
		}
		if err := r.fill(); err != nil {
			return f, err
		}
	}
}

func (r *reader) fill() error {
	r.handOver()
	size := max(cap(r.buffer), minRead, frame.Size(r.unread))
	if len(r.buffer) == size && size < maxRead {
		size *= 2
	}
	if size > cap(r.buffer) {
		r.buffer = make([]byte, size)
	}
	kept := copy(r.buffer[:size], r.unread)
	if r.heartbeat > 0 {
		_ = r.socket.SetReadDeadline(time.Now().Add(3 * r.heartbeat)) // the read reports a closed socket
	}
	n, err := r.socket.Read(r.buffer[kept:size])
	r.buffer = r.buffer[:kept+n]
	r.unread = r.buffer
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the connection was closed")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errors.New("no answer came in time")
	}
	return err
}

// handOver passes on the messages that are whole.
func (r *reader) handOver() {
	whole := r.batch
	if r.arriving != nil {
		whole = whole[:len(whole)-1]
	}
	if len(whole) == 0 {
		return
	}
	r.batch = nil
	if r.arriving != nil {
		r.batch = []Message{*r.arriving}
		r.arriving = &r.batch[0]
	}
	select {
	case r.Deliveries <- whole:
	case <-r.closing:
	case <-r.Done():
	}
}

func (r *reader) run() error {
	for {
		f, err := r.next()
		switch {
		case err != nil:
		case f.Type == frame.TypeHeartbeat:
		case f.Type == frame.TypeMethod && (r.arriving == nil || f.Channel == 0):
			err = r.method(f.Payload)
		default:
			err = r.content(f)
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) begin(tag uint64, redelivered bool, exchange, key []byte) {
	r.batch = append(r.batch, Message{Tag: tag, Redelivered: redelivered, Exchange: bytes.Clone(exchange), RoutingKey: bytes.Clone(key)})
	r.arriving = &r.batch[len(r.batch)-1]
}

func (r *reader) content(f frame.Frame) error {
	m := r.arriving
	r.received.Add(1)
	switch {
	case m != nil && m.Properties == nil && f.Type == frame.TypeHeader:
		_, size, properties, err := frame.DecodeHeader(f.Payload)
		if err != nil {
			return err
		} else if size > maxBody {
			return fmt.Errorf("a message of %d bytes is over the limit of %d", size, maxBody)
		}
		m.Properties = bytes.Clone(properties)
		r.size = int(size)
	case m != nil && m.Properties != nil && f.Type == frame.TypeBody && len(f.Payload) <= r.size-len(m.Body):
		m.Body = append(slices.Grow(m.Body, r.size-len(m.Body)), f.Payload...)
	default:
		return fmt.Errorf("a frame of type %d came out of turn", f.Type)
	}
	if len(m.Body) == r.size {
		r.arriving = nil
	}
	return nil
}

func (r *reader) method(payload []byte) error {
	id, args, err := frame.SplitMethod(payload)
	switch id {
	case frame.IDBasicDeliver:
		var m frame.BasicDeliver
		err = m.Decode(args)
		r.begin(m.DeliveryTag, m.Redelivered, m.Exchange, m.RoutingKey)
	case frame.IDBasicGetOk:
		var m frame.BasicGetOk
		err = m.Decode(args)
		r.begin(m.DeliveryTag, m.Redelivered, m.Exchange, m.RoutingKey)
	case frame.IDBasicAck, frame.IDBasicNack:
		var m frame.BasicNack // which is an ack with one more bit
		if err = m.Decode(args); err == nil {
			r.mu.Lock()
			r.confirms = append(r.confirms, Confirm{m.DeliveryTag, m.Multiple, id == frame.IDBasicAck})
			r.mu.Unlock()
			r.Confirmed.Notify()
		}
	case frame.IDBasicReturn:
		return ErrReturned
	case frame.IDBasicCancel:
		return ErrCancelled
	case frame.IDConnectionBlocked, frame.IDConnectionUnblocked:
		r.blocked.Store(id == frame.IDConnectionBlocked)
	case frame.IDChannelClose:
		err = refusalIn(args)
		if r.trying.Load() {
			r.Send(frame.ChannelCloseOk{})
			return r.answer(reply{err: err})
		}
	case frame.IDConnectionClose:
		return refusalIn(args)
	case frame.IDChannelCloseOk:
		r.sendOn(0, frame.ConnectionClose{ReplyCode: goodbye})
	case frame.IDConnectionCloseOk:
		return net.ErrClosed
	case frame.IDBasicCancelOk, frame.IDBasicGetEmpty, frame.IDChannelFlow:
	default:
		if err == nil {
			err = r.answer(reply{args: bytes.Clone(args)})
		}
	}
	return err
}

func (r *reader) answer(with reply) error {
	select {
	case r.replies <- with:
		return nil
	default:
		return errors.New("an answer came that nothing had asked for")
	}
}

// refusalIn reads channel.close or connection.close, which have the same arguments.
func refusalIn(args []byte) error {
	var m frame.ConnectionClose
	if err := m.Decode(args); err != nil {
		return err
	}
	return &Refusal{m.ReplyCode, m.ReplyText}
}
