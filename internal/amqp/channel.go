package amqp

import (
	"bytes"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// channel is one AMQP channel.
type channel struct {
	conn       *connection
	id         uint16
	session    *broker.Session
	dispatcher front.Dispatcher
	// closing says that the session has ended. All but the close handshake is dropped.
	closing bool
	// busy says that a reply is being waited for, so later frames must wait too.
	// Other channels go on until one of those frames comes up and holds the connection.
	busy, holding bool
	confirming    bool

	expects  frame.Type
	partial  *partial
	confirms front.Confirms
	returns  []byte // encoded, for the next tx.commit
	late     lateReturns

	lastQueue string // declared on this channel, which an empty name stands for
}

func (c *connection) openChannel(f frame.Frame) error {
	if !wellFormed(f) {
		return strayFrame(f)
	}
	if f.Type != frame.TypeMethod {
		return errExpectedMethod
	}
	id, args, _ := frame.SplitMethod(f.Payload)
	if id != frame.IDChannelOpen {
		return during(id, amqperr.Errorf(frame.ChannelError, "expected 'channel.open'"))
	}
	if err := decode(new(frame.ChannelOpen), args); err != nil {
		return during(id, err)
	}
	if len(c.channels) >= int(c.channelMax) {
		return amqperr.Errorf(frame.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)",
			len(c.channels), c.channelMax)
	}
	ch := &channel{conn: c, id: f.Channel, expects: frame.TypeMethod}
	ch.confirms.Open(&c.Conn, ch.id, ch)
	ch.dispatcher.Open(&c.Conn, ch)
	var err error
	ch.session, err = c.Client.OpenChannel(ch.id, &ch.dispatcher)
	if err != nil {
		return err
	}
	ch.dispatcher.OnConsumerTimeout(ch.session, ch.timedOut)
	c.channels[ch.id] = ch
	ch.send(frame.ChannelOpenOk{})
	return nil
}

func (ch *channel) send(m method) { ch.conn.send(ch.id, m) }

func (ch *channel) receive(f frame.Frame) error {
	if !wellFormed(f) {
		return strayFrame(f)
	}
	if ch.expects != frame.TypeMethod {
		return during(frame.IDBasicPublish, ch.receiveContent(f))
	}
	if f.Type != frame.TypeMethod {
		return errExpectedMethod
	}
	id, args, _ := frame.SplitMethod(f.Payload)
	if ch.closing {
		return during(id, ch.receiveWhileClosing(id))
	}
	if id == frame.IDBasicAck || id == frame.IDBasicNack || id == frame.IDBasicReject {
		return during(id, ch.settle(id, args))
	}
	// Whatever came before this method must have taken effect, and be seen to have.
	c := ch.conn
	c.Commit()
	if !c.Running() {
		return nil
	}
	ch.dispatcher.Run()
	if c.Broker.Clustered() && asksOtherNodes(id) {
		ch.callSuspendable(id, bytes.Clone(args))
		return nil
	}
	return during(id, ch.call(id, args))
}

func asksOtherNodes(id frame.MethodID) bool {
	const exchangeClass, queueClass = 40, 50
	return id>>16 == exchangeClass || id>>16 == queueClass || id == frame.IDBasicConsume || id == frame.IDBasicGet
}

func (ch *channel) callSuspendable(id frame.MethodID, args []byte) {
	ch.conn.Suspendable(func() {
		if err := ch.call(id, args); !ch.closing {
			ch.conn.report(ch, during(id, err))
		}
	})
}

var (
	errSecondOpen    = amqperr.Errorf(frame.ChannelError, "second 'channel.open' seen")
	errUnimplemented = amqperr.Errorf(frame.CommandInvalid, "unimplemented method")
)

func (ch *channel) receiveWhileClosing(id frame.MethodID) error {
	switch id {
	case frame.IDChannelOpen:
		return errSecondOpen
	case frame.IDChannelClose: // it crossed ours, which the client has yet to answer
		ch.send(frame.ChannelCloseOk{})
	case frame.IDChannelCloseOk:
		ch.forget()
	case frame.IDBasicPublish:
		ch.expects = frame.TypeHeader
	}
	return nil
}

var handlers = map[frame.MethodID]func(ch *channel, args []byte) error{
	frame.IDChannelOpen:       func(*channel, []byte) error { return errSecondOpen },
	frame.IDChannelFlow:       (*channel).flow,
	frame.IDChannelClose:      (*channel).close,
	frame.IDAccessRequest:     (*channel).accessRequest,
	frame.IDExchangeDeclare:   (*channel).exchangeDeclare,
	frame.IDExchangeDelete:    (*channel).exchangeDelete,
	frame.IDExchangeBind:      (*channel).exchangeBind,
	frame.IDExchangeUnbind:    (*channel).exchangeUnbind,
	frame.IDQueueDeclare:      (*channel).queueDeclare,
	frame.IDQueueBind:         (*channel).queueBind,
	frame.IDQueueUnbind:       (*channel).queueUnbind,
	frame.IDQueuePurge:        (*channel).queuePurge,
	frame.IDQueueDelete:       (*channel).queueDelete,
	frame.IDBasicQos:          (*channel).qos,
	frame.IDBasicConsume:      (*channel).consume,
	frame.IDBasicCancel:       (*channel).cancel,
	frame.IDBasicGet:          (*channel).get,
	frame.IDBasicRecover:      (*channel).recover,
	frame.IDBasicRecoverAsync: (*channel).recoverAsync,
	frame.IDConfirmSelect:     (*channel).confirmSelect,
	frame.IDTxSelect:          (*channel).txSelect,
	frame.IDTxCommit:          (*channel).txCommit,
	frame.IDTxRollback:        (*channel).txRollback,
}

func (ch *channel) call(id frame.MethodID, args []byte) error {
	handle := handlers[id]
	if handle == nil {
		return errUnimplemented
	}
	return handle(ch, args)
}

func (ch *channel) flow(args []byte) error {
	var m frame.ChannelFlow
	if err := decode(&m, args); err != nil {
		return err
	}
	if !m.Active {
		return amqperr.Errorf(frame.NotImplemented, "active=false")
	}
	ch.send(frame.ChannelFlowOk{Active: true})
	return nil
}

// accessRequest answers clients from before 0-9-1, which send access.request first.
func (ch *channel) accessRequest(args []byte) error {
	if err := decode(new(frame.AccessRequest), args); err != nil {
		return err
	}
	ch.send(frame.AccessRequestOk{Ticket: 1})
	return nil
}

func (ch *channel) close(args []byte) error {
	if err := decode(new(frame.ChannelClose), args); err != nil {
		return err
	}
	ch.release()
	ch.forget()
	ch.send(frame.ChannelCloseOk{})
	return nil
}

// release ends the session. It can be called again.
func (ch *channel) release() {
	if ch.closing {
		return
	}
	ch.closing, ch.returns = true, nil
	ch.confirms.Drop()
	ch.dispatcher.Stop()
	ch.dropPartial()
	ch.endWait()
	ch.session.Close(ch.conn.Worker)
}

func (ch *channel) forget() {
	delete(ch.conn.channels, ch.id)
	ch.conn.recent = nil
}

// runOffLoop runs a job that blocks on another goroutine, and then calls then on the loop, unless the channel has closed.
func (ch *channel) runOffLoop(id frame.MethodID, job, then func() error) {
	ch.busy = true
	var err error
	ch.conn.OffLoop(func() { err = job() }, func() { ch.finishWait(id, err, then) })
}

func (ch *channel) finishWait(id frame.MethodID, err error, then func() error) {
	if ch.closing {
		return
	}
	ch.endWait()
	if err == nil {
		err = then()
	}
	ch.conn.report(ch, during(id, err))
}

func (ch *channel) stall() {
	ch.holding = true
	ch.conn.Hold()
}

func (ch *channel) endWait() {
	if ch.holding {
		ch.conn.Resume()
	}
	ch.busy, ch.holding = false, false
}

// replyAfter sends a reply once a job has succeeded.
func (ch *channel) replyAfter(id frame.MethodID, job func() error, reply method) {
	ch.runOffLoop(id, job, func() error {
		ch.send(reply)
		return nil
	})
}
