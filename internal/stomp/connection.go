package stomp

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/netio"
)

type state uint8

const (
	awaitingLogin state = iota
	running
	ending // its last answer may still be waiting for a sync
)

// connection is the netio.Handler of one client.
type connection struct {
	server   *Server
	net      *netio.Conn
	loop     *loopState
	gate     front.Gate
	answers  front.Answers[answer]
	splitter Splitter
	state    state
	version  Version
	protocol string
	local    bool // it may log in as a user who is confined to this machine

	client    *broker.Client
	session   *broker.Session
	sessionID string

	sendEvery, expectEvery time.Duration
	watching               bool // a consumer timeout is running

	subscriptions map[string]*subscription // by consumer tag
	replyQueues   map[string]string        // by temporary destination
	declared      map[string]struct{}      // queues that SEND has made sure of
	transactions  map[string]*transaction
	deferredBytes int // of the acknowledgements and receipts in those
}

// answer is a RECEIPT, an ERROR, the end of the connection, or one of the first two and then the end.
type answer struct {
	receipt []byte // nil for none
	problem *problem
	last    bool
}

// receiptOf returns a copy of a frame's receipt header, or nil.
func receiptOf(f *Frame) []byte {
	receipt, _ := f.Get("receipt")
	return bytes.Clone(receipt)
}

// worker returns the loop's Worker, set to the loop's time.
func (c *connection) worker() *broker.Worker {
	c.loop.worker.SetTime(clock.At(c.net.Loop().Now()))
	return c.loop.worker
}

// Resumed implements front.Tenant.
func (c *connection) Resumed() { c.worker() }

// Receive implements netio.Handler.
func (c *connection) Receive(data []byte) (used, need int) {
	if c.gate.AwaitDisk(c.server.opts.Broker) {
		return 0, 0
	}
	c.worker()
	defer c.commit()
	f := &c.loop.frame
	for c.state != ending && !c.gate.Held() {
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
		} else if !c.blocks(f) {
			if whole := data[used : used+size]; !c.handle(f) {
				c.handleSuspendable(bytes.Clone(whole), head)
			}
			used += size
		}
	}
	if c.state == ending {
		used = len(data)
	}
	return used, 1
}

// blocks holds a connection that wants to send while an alarm rings, and reports whether the frame must be offered again.
func (c *connection) blocks(f *Frame) bool {
	if !c.server.opts.Broker.Alarms.Active() || c.state != running || string(f.Command) != "SEND" {
		return false
	}
	c.commit()
	if c.state != running {
		return true
	}
	_, blocked := c.gate.Block(c.client.Alarms(), func() { c.client.SetBlocked(false) })
	c.client.SetBlocked(blocked)
	return c.gate.Held()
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
	if c.server.opts.Broker.Clustered() && !c.gate.Suspending() {
		return errMayWait
	}
	return nil
}

func (c *connection) handleSuspendable(whole []byte, head int) {
	f := new(Frame)
	_ = f.Decode(whole, head, c.version) // it has been decoded once
	c.gate.Suspendable(func() {
		c.handle(f)
		c.commit()
	})
}

// handle reports false for errMayWait.
func (c *connection) handle(f *Frame) bool {
	var err error
	switch command := f.Command; {
	case c.state == awaitingLogin:
		err = c.login(f)
	case string(command) == "SEND":
		err = c.send(f)
	case string(command) == "ACK" || string(command) == "NACK":
		err = c.settle(f)
	case handlers[string(command)] == nil:
		err = problemf("Bad command", "Could not interpret command %.100q\n", command)
	default: // whatever came before must have taken effect, and be seen to have
		c.commit()
		if c.state == running {
			c.Run()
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
	if receipt != nil && c.state == running {
		c.answers.Add(answer{receipt: receipt})
	}
}

func (c *connection) report(err error, receipt []byte) {
	if p := problemOf(err); p.fatal || c.state == awaitingLogin {
		c.end(answer{receipt: receipt, problem: p})
	} else if c.state == running {
		c.answers.Add(answer{receipt: receipt, problem: p})
	}
}

// commit ends the batch, and sends the answers that need not wait.
func (c *connection) commit() {
	var receipt broker.Receipt
	if w := c.loop.worker; !w.Idle() {
		receipt = c.gate.Commit(w)
	}
	c.committed(receipt)
}

func (c *connection) committed(receipt broker.Receipt) {
	c.answers.Committed(receipt)
	if receipt.Err != nil {
		c.report(receipt.Err, nil)
	} else if receipt.Wait != nil && c.state == running {
		c.gate.Await(receipt.Wait, nil)
	}
}

func (c *connection) sendAnswer(a answer, err error) {
	if err != nil && a.problem == nil {
		a.problem = problemOf(err)
		a.last = a.last || !errors.Is(err, front.ErrRefused)
	}
	if a.problem != nil {
		c.net.Commit(appendError(c.net.Buffer(), c.version, a.problem, a.receipt))
	} else if a.receipt != nil {
		out := AppendHeader(append(c.net.Buffer(), "RECEIPT\n"...), c.version, "receipt-id", a.receipt)
		c.net.Commit(append(endHead(out, 0), frameEnd...))
	}
	if !a.last {
		return
	}
	if a.problem != nil && a.problem != errShutdown {
		c.logEnd(errors.Join(a.problem, a.problem.cause))
	}
	c.state = ending
	c.answers.Drop()
	c.net.Close()
}

// end gives back what the connection holds, and closes it after a last answer.
func (c *connection) end(last answer) {
	if c.state == ending {
		return
	}
	c.state, last.last = ending, true
	c.commit()
	c.gate.End()
	c.answers.Add(last)
	c.answers.Committed(broker.Receipt{})
}

func (c *connection) disconnect(f *Frame) error {
	c.end(answer{receipt: receiptOf(f)})
	return errAnswered
}

func (c *connection) logEnd(err error) {
	c.server.opts.Logger.Warn("closing a STOMP connection", "peer", c.net.RemoteAddr(), "error", err)
}

// Shutdown implements netio.Handler.
func (c *connection) Shutdown() { c.report(errShutdown, nil) }

var errShutdown = problemOf(amqperr.Errorf(frame.ConnectionForced, "broker forced connection closure with reason 'shutdown'"))

// Disconnect implements broker.Link.
func (c *connection) Disconnect(reason *amqperr.Error) {
	c.net.Loop().Post(netio.TaskFunc(func() { c.report(reason, nil) }))
}

// Abort implements broker.Aborter.
func (c *connection) Abort() { c.gate.Abort() }

// Traffic implements broker.Link.
func (c *connection) Traffic() broker.Traffic { return broker.Traffic(c.net.Stats()) }

// Closed implements netio.Handler.
func (c *connection) Closed(err error) {
	if c.state == running && err != nil && !errors.Is(err, io.EOF) {
		c.logEnd(err)
	}
	c.state = ending
	c.answers.Drop()
	c.gate.End()
}

// Release implements front.Tenant.
func (c *connection) Release() {
	if c.client == nil {
		return
	}
	w := c.worker()
	for _, t := range c.transactions {
		t.session.Close(w)
	}
	c.session.Close(w)
	c.client.Close()
	c.client, c.session, c.transactions, c.subscriptions = nil, nil, nil, nil
}
