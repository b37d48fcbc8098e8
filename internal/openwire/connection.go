package openwire

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/netio"
)

type state uint8

const (
	negotiating state = iota
	anonymous         // before a login, or after the client has removed its connection
	running
	closed
)

// objectID names a consumer or a producer within its connection.
type objectID struct{ session, value int64 }

// connection is the netio.Handler of one client.
type connection struct {
	server  *Server
	net     *netio.Conn
	loop    *loopState
	gate    front.Gate
	answers front.Answers[answer]
	state   state

	opened, watchedFrom time.Time
	loggedAt            time.Time     // of its last asynchronous failure
	inactivity          time.Duration // zero turns keep-alive off
	maxFrame            int
	writes              writeMode

	identity
	client *broker.Client
	// sending is the session of every send outside a transaction.
	sending *broker.Session

	producers    map[objectID]*producer
	consumers    map[objectID]*consumer
	transactions map[int64]*transaction
	spare        []*transaction // ended, with sessions to use again
	committing   committing
	temporaries  map[temporary]struct{}
	advisories   advisories
	stalled      []*consumer // with deliveries that wait for the socket
	// lastDispatch numbers the deliveries. It starts from the time, so that it also rises across a failover.
	lastDispatch int64
}

// answer is what a command is owed once its batch is durable.
type answer struct {
	header codec.Header
	// producer, if not nil, gets room for size bytes back.
	producer *producer
	size     int32
}

// worker returns the loop's Worker, set to the loop's time.
func (c *connection) worker() *broker.Worker {
	c.loop.setTime(c.net.Loop().Now())
	return c.loop.worker
}

// Resumed implements front.Tenant.
func (c *connection) Resumed() { c.worker() }

func (c *connection) send(t codec.Type, command codec.Command) {
	c.net.Commit(c.loop.codec.Append(c.net.Buffer(), codec.Header{Type: t}, command))
}

// Receive implements netio.Handler.
func (c *connection) Receive(data []byte) (used, need int) {
	if c.gate.AwaitDisk(c.server.opts.Broker) {
		return 0, 0
	}
	c.worker()
	c.loop.inbound.allowance = largeMessage
	defer c.endRead()
	for !c.gate.Held() && c.state != closed {
		rest := data[used:]
		if len(rest) < codec.PrefixSize {
			return used, codec.PrefixSize
		}
		size := codec.FrameSize(rest)
		if size-codec.PrefixSize > c.maxFrame {
			c.abandon(fmt.Errorf("a frame of %d bytes is over the limit of %d", size, c.maxFrame))
			break
		}
		if size > len(rest) {
			return used, size
		}
		if c.receiveFrame(rest[:size]) {
			used += size
		}
	}
	return used, 1
}

func (c *connection) endRead() {
	c.commit()
	c.steerWrites()
}

// receiveFrame reports whether it has used the frame. If not, it has held the input.
func (c *connection) receiveFrame(frame []byte) (used bool) {
	h, fields, err := codec.Split(frame)
	switch {
	case err != nil:
	case c.state == running && h.Type.IsMessage():
		if c.server.opts.Broker.Alarms.Active() && c.block() {
			return false
		}
		err = c.receiveMessage(h, fields)
	case c.state == running && h.Type == codec.TypeMessageAck:
		if err = c.loop.codec.Decode(fields, &c.loop.ack); err == nil {
			if h.ResponseRequired {
				c.net.Count(true)
			} else {
				c.net.CountAck(int(c.loop.ack.Count))
			}
			c.conclude(h, c.acknowledge(&c.loop.ack))
		}
	default:
		// Whatever came before this command must have taken effect.
		c.commit()
		if c.gate.Held() {
			return false
		}
		if h.Type != codec.TypeKeepAliveInfo {
			c.net.Count(true)
		}
		return c.receiveCommand(h, fields)
	}
	if err != nil {
		c.abandon(fmt.Errorf("a command of type %d: %w", h.Type, err))
	}
	return true
}

// conclude answers a command: a failure at once, and a success with its batch.
func (c *connection) conclude(h codec.Header, err error) {
	switch {
	case errors.Is(err, errLater):
	case err != nil:
		c.sendAnswer(answer{header: h}, err)
	case h.ResponseRequired:
		c.answers.Add(answer{header: h})
	}
}

// concludeWhenDefined answers a command once the definitions that it has changed are durable.
func (c *connection) concludeWhenDefined(h codec.Header) error {
	b := c.server.opts.Broker
	if !b.DefinitionsDirty() {
		return nil
	}
	var err error
	c.gate.Await(func() { err = b.SyncDefinitions() }, func() { c.sendAnswer(answer{header: h}, err) })
	return errLater
}

func (c *connection) sendAnswer(a answer, err error) {
	switch {
	case err != nil && a.header.ResponseRequired:
		c.send(codec.TypeExceptionResponse, &codec.ExceptionResponse{Command: a.header.ID, Exception: exceptionOf(err)})
	case err != nil:
		c.logUnawaited(err)
		c.sendError(err)
	case a.header.ResponseRequired:
		c.loop.response.Command = a.header.ID
		c.send(codec.TypeResponse, &c.loop.response)
	}
	if a.producer != nil {
		a.producer.ack.Size = a.size
		c.send(codec.TypeProducerAck, &a.producer.ack)
	}
}

// logUnawaited is for the failure of an asynchronous command, of which a program without an ExceptionListener hears nothing.
func (c *connection) logUnawaited(err error) {
	now := c.net.Loop().Now()
	if c.loggedAt.IsZero() || now.Sub(c.loggedAt) >= time.Minute {
		c.loggedAt = now
		c.server.opts.Logger.Warn("an asynchronous JMS send or acknowledgement failed", "peer", c.net.RemoteAddr(), "error", err)
	}
}

// sendError reaches the program's ExceptionListener.
func (c *connection) sendError(err error) {
	c.send(codec.TypeConnectionError, &codec.ConnectionError{Exception: exceptionOf(err)})
}

// commit ends the batch, and gives consumers the credit that its acknowledgements have freed.
func (c *connection) commit() {
	var receipt broker.Receipt
	if w := c.loop.worker; !w.Idle() {
		receipt = c.gate.Commit(w)
	}
	c.committed(receipt)
	for _, k := range c.loop.touched {
		k.touched = false
		k.replenish()
	}
	clear(c.loop.touched)
	c.loop.touched = c.loop.touched[:0]
}

func (c *connection) committed(receipt broker.Receipt) {
	c.answers.Committed(receipt)
	if receipt.Wait != nil && c.state == running {
		c.gate.Await(receipt.Wait, nil)
	}
}

// block holds a connection that wants to send while an alarm rings, and reports whether it did.
func (c *connection) block() bool {
	c.commit()
	client := c.client
	_, blocked := c.gate.Block(client.Alarms(), func() { client.SetBlocked(false) })
	client.SetBlocked(blocked)
	return blocked
}

// Drained implements netio.Handler. Consumers take turns, so that one endless backlog cannot starve the others.
func (c *connection) Drained() {
	c.sendAdvisories()
	for turns := len(c.stalled); turns > 0 && len(c.stalled) > 0 && !c.net.Congested(); turns-- {
		k := c.stalled[0]
		c.stalled, k.stalled = append(c.stalled[:0], c.stalled[1:]...), false
		k.Run()
	}
}

// Shutdown implements netio.Handler. The end of the socket is what makes a client fail over.
func (c *connection) Shutdown() { c.hangUp() }

// Closed implements netio.Handler.
func (c *connection) Closed(err error) {
	if c.state == running && err != nil {
		if errors.Is(err, io.EOF) {
			err = errors.New("the client closed the socket without closing its connection")
		}
		c.logEnd(err)
	}
	c.state = closed
	c.answers.Drop()
	c.gate.End()
}

// Disconnect implements broker.Link.
func (c *connection) Disconnect(reason *amqperr.Error) {
	c.net.Loop().Post(netio.TaskFunc(func() {
		if c.state == running {
			c.sendError(reason)
			c.hangUp()
		}
	}))
}

// Abort implements broker.Aborter.
func (c *connection) Abort() { c.gate.Abort() }

// Traffic implements broker.Link.
func (c *connection) Traffic() broker.Traffic { return broker.Traffic(c.net.Stats()) }

func (c *connection) hangUp() {
	c.state = closed
	c.net.Close()
}

// reject refuses a command. From a client that has not logged in, it is also the last.
func (c *connection) reject(h codec.Header, err error) {
	c.conclude(h, err)
	if c.state != running {
		c.logEnd(err)
		c.hangUp()
	}
}

// abandon ends a connection whose bytes make no sense.
func (c *connection) abandon(err error) {
	c.logEnd(err)
	c.commit()
	if c.state != negotiating {
		c.sendError(err)
	}
	c.hangUp()
}

func (c *connection) logEnd(err error) {
	c.server.opts.Logger.Warn("closing an OpenWire connection", "peer", c.net.RemoteAddr(), "error", err)
}

// Release implements front.Tenant.
func (c *connection) Release() {
	if c.client == nil {
		return
	}
	w := c.worker()
	c.finishCommit()
	for _, t := range c.transactions {
		t.session.Close(w)
	}
	for _, t := range c.spare {
		t.session.Close(w)
	}
	for id := range c.consumers {
		c.removeConsumer(id, codec.LastDeliveredUnknown)
	}
	for t := range c.temporaries {
		c.server.temporaries.change(t, false)
	}
	if c.sending != nil {
		c.sending.Close(w)
	}
	c.client.Close()
	c.client, c.sending, c.spare, c.stalled = nil, nil, nil, nil
	c.producers, c.consumers, c.transactions, c.temporaries = nil, nil, nil, nil
	c.server.vacate(c)
}
