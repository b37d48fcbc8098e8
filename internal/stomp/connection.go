package stomp

import (
	"bytes"
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// connection is the front.Protocol of one client.
type connection struct {
	front.Conn
	server     *Server
	loop       *loopState
	replies    front.Replies[reply]
	dispatcher front.Dispatcher
	splitter   Splitter
	version    Version
	protocol   string

	session   *broker.Session
	sessionID string

	subscriptions map[string]*subscription // by consumer tag
	replyQueues   map[string]string        // by temporary destination
	declared      map[string]struct{}      // queues that SEND has made sure of
	head          messageHead
	target        target
	transactions  map[string]*transaction
	deferredBytes int // of the acknowledgements and receipts in those
}

// reply is a RECEIPT, an ERROR, the end of the connection, or one of the first two and then the end.
type reply struct {
	receipt []byte // nil for none
	problem *problem
	last    bool
}

// receiptOf returns a copy of a frame's receipt header, or nil.
func receiptOf(f *Frame) []byte {
	receipt, _ := f.Get("receipt")
	return bytes.Clone(receipt)
}

// Parse implements front.Protocol.
func (c *connection) Parse(data []byte) (used, need int) {
	f := &c.loop.frame
	for c.Reading() && !c.Ended() {
		used += LineBreaks(data[used:])
		if used == len(data) {
			break
		}
		head, size, need, err := c.splitter.Next(data[used:])
		if err == nil && size == 0 {
			return used, need
		}
		if err == nil {
			err = f.Decode(data[used:used+size], head, c.version)
		}
		if err != nil {
			c.report(err, nil)
			break
		}
		if string(f.Command) == "SEND" && c.Running() && c.PublishMustWait() {
			break
		}
		if !c.handle(f) {
			c.handleSuspendable(bytes.Clone(data[used:used+size]), head)
		}
		used += size
	}
	if c.Ended() { // the last reply may still be waiting for a sync
		used = len(data)
	}
	return used, 1
}

// A handler returns errAnswered if the frame's receipt is its own business.
var (
	errAnswered = errors.New("the handler sends the receipt")
	handlers    = map[string]func(*connection, *Frame) error{
		"SUBSCRIBE": (*connection).subscribe, "UNSUBSCRIBE": (*connection).unsubscribe,
		"BEGIN": (*connection).begin, "COMMIT": (*connection).commitTransaction, "ABORT": (*connection).abort,
		"DISCONNECT": (*connection).disconnect, "CONNECT": (*connection).secondLogin, "STOMP": (*connection).secondLogin,
	}
)

// errMayWait is from a handler that has done nothing, because it would have to wait for other nodes.
var errMayWait = errors.New("the frame must be handled where it can be suspended")

// mayAskNodes comes before a step that uses definitions or subscribes.
func (c *connection) mayAskNodes() error {
	if c.Broker.Clustered() && !c.Suspending() {
		return errMayWait
	}
	return nil
}

func (c *connection) handleSuspendable(whole []byte, head int) {
	f := new(Frame)
	_ = f.Decode(whole, head, c.version) // it has been decoded once
	c.Suspendable(func() {
		c.handle(f)
		c.Commit()
	})
}

// handle reports false for errMayWait.
func (c *connection) handle(f *Frame) bool {
	var err error
	switch command := f.Command; {
	case !c.Running():
		err = c.login(f)
	case string(command) == "SEND":
		err = c.send(f)
	case string(command) == "ACK" || string(command) == "NACK":
		err = c.settle(f)
	case handlers[string(command)] == nil:
		err = problemf("Bad command", "Could not interpret command %.100q\n", command)
	default: // whatever came before must have taken effect, and be seen to have
		c.Commit()
		if c.Running() {
			c.dispatcher.Run()
			err = handlers[string(command)](c, f)
		}
	}
	if err == nil {
		c.addReceipt(receiptOf(f))
	} else if errors.Is(err, errMayWait) {
		return false
	} else if !errors.Is(err, errAnswered) {
		c.report(err, receiptOf(f))
	}
	return true
}

func (c *connection) addReceipt(receipt []byte) {
	if receipt != nil && c.Running() {
		c.replies.Add(reply{receipt: receipt})
	}
}

func (c *connection) report(err error, receipt []byte) {
	if p := problemOf(err); p.fatal || !c.Running() {
		c.EndsWith(err)
		c.end(reply{receipt: receipt, problem: p})
	} else {
		c.replies.Add(reply{receipt: receipt, problem: p})
	}
}

// BatchDone implements front.Protocol.
func (c *connection) BatchDone(err error) {
	if err != nil {
		c.report(err, nil)
	}
}

func (c *connection) sendReply(a reply, err error) {
	if err != nil && a.problem == nil {
		a.problem = problemOf(err)
		a.last = a.last || !errors.Is(err, front.ErrRefused)
	}
	if a.problem != nil {
		c.Send(appendError(c.Net.Buffer(), c.version, a.problem, a.receipt))
	} else if a.receipt != nil {
		out := AppendHeader(append(c.Net.Buffer(), "RECEIPT\n"...), c.version, "receipt-id", a.receipt)
		c.Send(append(endHead(out, 0), frameEnd...))
	}
	if !a.last {
		return
	}
	c.EndsWith(err)
	if a.problem != nil && a.problem != errShutdown {
		c.LogClose(errors.Join(a.problem, a.problem.cause))
	}
	c.Close()
}

// end gives back what the connection holds, and closes it after a last reply, which may have to wait for a sync.
func (c *connection) end(last reply) {
	if c.Ended() {
		return
	}
	c.End()
	last.last = true
	c.replies.Add(last)
	c.Commit()
}

func (c *connection) disconnect(f *Frame) error {
	c.end(reply{receipt: receiptOf(f)})
	return errAnswered
}

var errShutdown = problemOf(front.ErrShutdown)

// CloseWith implements front.Protocol.
func (c *connection) CloseWith(reason error) {
	if errors.Is(reason, front.ErrShutdown) {
		reason = errShutdown
	} else if errors.Is(reason, front.ErrHandshakeTimeout) {
		reason = fatalf("Bad CONNECT", "No CONNECT frame came in time")
	}
	c.report(reason, nil)
}

// SendHeartbeat implements front.Protocol.
func (c *connection) SendHeartbeat() { c.Send(append(c.Net.Buffer(), '\n')) }

// Release implements front.Protocol.
func (c *connection) Release() {
	for _, t := range c.transactions {
		t.session.Close(c.Worker)
	}
	if c.session != nil {
		c.session.Close(c.Worker)
	}
	c.session, c.transactions, c.subscriptions = nil, nil, nil
	c.head = messageHead{}
}
