package client

import (
	"context"
	"fmt"
	"time"
)

// The ids of receipts. Those of messages are counted, so they can all be the same.
const (
	sendReceipt      = "m"
	subscribeReceipt = "subscribed"
	cancelReceipt    = "cancelled"
	closeReceipt     = "closed"
)

// ConfirmHeader asks for the receipt of a SEND, which arrives as Confirmed.
const ConfirmHeader = "receipt:" + sendReceipt

// STOMPConn is a connection of STOMP 1.2, over TCP or WebSocket.
type STOMPConn struct {
	socket
	stompReceiver
}

// DialSTOMP connects and logs in, and is otherwise like Dial.
func DialSTOMP(ctx context.Context, addr Address, vhost string, timeout time.Duration) (*STOMPConn, error) {
	s, err := dialSocket(ctx, addr, timeout)
	if err != nil {
		return nil, err
	}
	c := &STOMPConn{socket: s, stompReceiver: stompReceiver{buffer: buffer{source: s.stream}}}
	if err := c.call("CONNECT", "accept-version:1.2", "host:"+vhost, "login:"+addr.User, "passcode:"+addr.password); err != nil {
		c.Abort()
		return nil, fmt.Errorf("cannot open a STOMP connection to %s: %w", addr, err)
	}
	return c, nil
}

// AppendSTOMPHead appends a frame up to its body. Each header is NAME:VALUE, already escaped.
func AppendSTOMPHead(dst []byte, command string, headers ...string) []byte {
	dst = append(dst, command...)
	for _, header := range headers {
		dst = append(dst, '\n')
		dst = append(dst, header...)
	}
	return append(dst, "\n\n"...)
}

func appendSTOMP(dst []byte, command string, headers ...string) []byte {
	return append(AppendSTOMPHead(dst, command, headers...), 0)
}

func (c *STOMPConn) call(command string, headers ...string) error {
	c.limit()
	defer c.lift()
	if err := c.Write(appendSTOMP(nil, command, headers...)); err != nil {
		return err
	}
	event, err := next(c)
	if err == nil && event != Reply {
		err = fmt.Errorf("unexpected %v", event)
	}
	if err != nil {
		return fmt.Errorf("waiting for the answer to %s: %w", command, err)
	}
	return nil
}

// Subscribe makes the connection's one subscription.
func (c *STOMPConn) Subscribe(headers ...string) error {
	return c.call("SUBSCRIBE", append(headers, "id:0", "receipt:"+subscribeReceipt)...)
}

// AppendAck appends the ACK of the latest delivery. It needs KeepAckID.
func (c *STOMPConn) AppendAck(dst []byte) []byte {
	dst = append(dst, "ACK\nid:"...)
	dst = append(dst, c.ackID...)
	return append(dst, "\n\n\x00"...)
}

// BeginCancel makes the goroutine that reads see Cancelled. It sends an empty
// transaction and no UNSUBSCRIBE, after which some brokers refuse the last ACK.
func (c *STOMPConn) BeginCancel() error {
	begin := appendSTOMP(nil, "BEGIN", "transaction:last")
	return c.Write(appendSTOMP(begin, "ABORT", "transaction:last", "receipt:"+cancelReceipt))
}

// BeginClose starts the closing handshake. The goroutine that reads will see Closed.
func (c *STOMPConn) BeginClose() error {
	return c.Write(appendSTOMP(nil, "DISCONNECT", "receipt:"+closeReceipt))
}
