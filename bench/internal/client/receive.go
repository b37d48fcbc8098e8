package client

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/frame"
)

// Refusal is the broker's reason for closing the channel or the connection.
type Refusal struct {
	Code frame.ReplyCode
	Text string
}

func (r *Refusal) Error() string { return fmt.Sprintf("the broker refused: %d %q", r.Code, r.Text) }

// receiver turns bytes into events. Each field is valid until the next event.
type receiver struct {
	buffer
	Arrival
	Method frame.MethodID
	// KeepProperties asks for a copy of each message's encoded properties.
	KeepProperties bool

	bare     bool
	content  frame.Type // the content frame that must come next, if any
	bodyRead uint64
	args     []byte
}

// Next waits for an event.
func (r *receiver) Next() (Event, error) { return next(r) }

// Poll returns the next buffered event. A close, a nack, a returned message and
// a cancelled consumer are errors, since no load expects them.
func (r *receiver) Poll() (Event, error) {
	for {
		f, n, err := frame.Next(r.unread(), maxFrameSize)
		if err != nil {
			return NeedMore, fmt.Errorf("not AMQP 0-9-1: %w", err)
		}
		if n == 0 {
			return NeedMore, nil
		}
		r.start += n
		switch {
		case f.Type == frame.TypeMethod:
			if event, err := r.method(f.Payload); event != NeedMore || err != nil {
				return event, err
			}
			continue
		case f.Type == frame.TypeHeartbeat:
			continue
		case f.Type != r.content || r.content == 0:
			return NeedMore, fmt.Errorf("unexpected frame of type %d", f.Type)
		case f.Type == frame.TypeHeader:
			if err := r.header(f.Payload); err != nil {
				return NeedMore, err
			}
		default:
			r.body(f.Payload)
		}
		if r.bodyRead > r.Message.Size {
			return NeedMore, errors.New("a body is longer than its header says")
		}
		if r.bodyRead == r.Message.Size {
			r.content = 0
			return Delivered, nil
		}
	}
}

func (r *receiver) header(payload []byte) error {
	_, size, properties, err := frame.DecodeHeader(payload)
	if r.KeepProperties {
		r.Message.Properties = append(r.Message.Properties[:0], properties...)
	}
	r.Message.Size = size
	r.bodyRead = 0
	r.content = frame.TypeBody
	return err
}

func (r *receiver) body(payload []byte) {
	if r.bodyRead == 0 && len(payload) >= HeadSize {
		r.Message.Head = [HeadSize]byte(payload)
	} else if r.bodyRead < HeadSize {
		copy(r.Message.Head[r.bodyRead:], payload)
	}
	r.bodyRead += uint64(len(payload))
}

func (r *receiver) method(payload []byte) (Event, error) {
	id, args, err := frame.SplitMethod(payload)
	if err != nil {
		return NeedMore, err
	}
	r.Method = id
	switch {
	case id != frame.IDBasicDeliver && id != frame.IDBasicGetOk && (id != frame.IDBasicPublish || !r.bare):
		return r.control(id, args)
	case r.content != 0:
		return NeedMore, errors.New("a delivery began inside another")
	case !r.bare:
		// Only the tag is needed. In a delivery it follows the consumer's name.
		at := 0
		if id == frame.IDBasicDeliver && len(args) > 0 {
			at = 1 + int(args[0])
		}
		if len(args) < at+8 {
			return NeedMore, frame.ErrMalformed
		}
		r.Message.Tag = binary.BigEndian.Uint64(args[at:])
	}
	r.content = frame.TypeHeader
	return NeedMore, nil
}

func (r *receiver) control(id frame.MethodID, args []byte) (Event, error) {
	switch id {
	case frame.IDBasicAck:
		return Confirmed, r.Confirm.Decode(args)
	case frame.IDTxCommitOk:
		return Committed, nil
	case frame.IDBasicCancelOk:
		return Cancelled, nil
	case frame.IDConnectionCloseOk:
		return Closed, nil
	case frame.IDBasicNack:
		return NeedMore, errors.New("the broker nacked a publish")
	case frame.IDBasicReturn:
		return NeedMore, errors.New("the broker returned a message as unroutable")
	case frame.IDBasicCancel:
		return NeedMore, errors.New("the broker cancelled the consumer")
	case frame.IDConnectionBlocked, frame.IDConnectionUnblocked:
		return NeedMore, nil
	case frame.IDChannelClose, frame.IDConnectionClose:
		var m frame.ChannelClose // both have the same fields
		if err := m.Decode(args); err != nil {
			return NeedMore, err
		}
		return NeedMore, &Refusal{Code: m.ReplyCode, Text: m.ReplyText}
	}
	r.args = args
	return Reply, nil
}
