package client

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// stompReceiver turns the bytes of STOMP into events.
type stompReceiver struct {
	buffer
	Arrival
	// KeepAckID asks for a copy of what each message is acknowledged by.
	KeepAckID bool

	ackID  []byte
	inside Event // that of the frame whose body is being passed over, if any
	left   int   // its bytes that are still to come, with the closing NUL
}

// Poll returns the next buffered event. An ERROR is an error, since no load expects one.
func (r *stompReceiver) Poll() (Event, error) {
	if r.inside == NeedMore {
		if err := r.head(); err != nil || r.inside == NeedMore {
			return NeedMore, err
		}
	}
	n := min(r.left, r.end-r.start)
	r.start += n
	r.left -= n
	if r.left > 0 {
		return NeedMore, nil
	}
	if r.buf[r.start-1] != 0 {
		return NeedMore, errors.New("a STOMP frame does not end where its length says")
	}
	event := r.inside
	r.inside = NeedMore
	return event, nil
}

// head enters the next frame, once its headers and the start of its body are there.
func (r *stompReceiver) head() error {
	for r.start < r.end && r.buf[r.start] == '\n' {
		r.start++
	}
	rest := r.unread()
	var command, length, ackID, receipt, reason []byte
	for {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			return nil
		}
		line := rest[:end]
		rest = rest[end+1:]
		if end == 0 {
			break
		}
		switch {
		case command == nil:
			command = line
		case line[0] == 'c':
			length = valueOr(line, "content-length:", length)
		case line[0] == 'a':
			ackID = valueOr(line, "ack:", ackID)
		case line[0] == 'r':
			receipt = valueOr(line, "receipt-id:", receipt)
		case line[0] == 'm':
			reason = valueOr(line, "message:", reason)
		}
	}
	size, err := bodySize(length)
	if err != nil || len(rest) < min(size, HeadSize) {
		return err
	}
	switch string(command) {
	case "MESSAGE":
		r.inside = Delivered
		r.Message.Size = uint64(size)
		copy(r.Message.Head[:], rest)
		if r.KeepAckID {
			r.ackID = append(r.ackID[:0], ackID...)
		}
	case "RECEIPT":
		r.inside = r.receipt(receipt)
	case "CONNECTED":
		r.inside = Reply
	case "ERROR":
		detail, _, _ := bytes.Cut(rest, []byte{0})
		return fmt.Errorf("the broker refused: %q %.200q", reason, detail)
	default:
		return fmt.Errorf("not STOMP: %.20q", command)
	}
	r.start = r.end - len(rest)
	r.left = size + 1
	return nil
}

// valueOr returns the value of a line that has the prefix, unless an earlier line gave one.
func valueOr(line []byte, prefix string, earlier []byte) []byte {
	if earlier == nil && len(line) >= len(prefix) && string(line[:len(prefix)]) == prefix {
		return line[len(prefix):]
	}
	return earlier
}

// bodySize takes a frame that gives no length for empty, since bodies are binary.
func bodySize(length []byte) (int, error) {
	if length == nil {
		return 0, nil
	}
	size, err := strconv.ParseUint(string(length), 10, 31)
	return int(size), err
}

func (r *stompReceiver) receipt(id []byte) Event {
	switch string(id) {
	case sendReceipt:
		r.Confirm.DeliveryTag++
		return Confirmed
	case cancelReceipt:
		return Cancelled
	case closeReceipt:
		return Closed
	}
	return Reply
}
