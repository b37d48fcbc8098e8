package conformance_test

import (
	"testing"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestChannelMaxLimitsTheCountNotTheNumber(t *testing.T) {
	t.Parallel()
	c := raw.Connect(t, target.URL(t)).Handshake(raw.Tuning{ChannelMax: 2, FrameMax: raw.Usual.FrameMax})
	c.Call(raw.OpenChannel(65535), 65535, raw.ChannelOpenOk)
	c.Call(raw.CloseChannel(65535), 65535, raw.ChannelCloseOk)
	c.Call(raw.OpenChannel(7), 7, raw.ChannelOpenOk)
	c.Send(raw.OpenChannel(2))
	c.ExpectClose(0, 530, "NOT_ALLOWED - number of channels opened (2) has reached the negotiated channel_max (2)", 0)
}

func TestChannelAnswersObsoleteMethods(t *testing.T) {
	t.Parallel()
	c := raw.Dial(t)
	c.Send(raw.Method(1, raw.ChannelFlow, true))
	c.ExpectArgs(1, raw.ChannelFlowOk, true)
	c.Send(raw.Method(1, raw.AccessRequest, "/data", raw.None))
	c.ExpectArgs(1, raw.AccessRequestOk, uint16(1))
}

func TestReopenedChannelStartsAfresh(t *testing.T) {
	t.Parallel()
	ch, c := target.Open(t), raw.Dial(t)
	queue := filledQueue(ch, 2)
	c.Call(raw.Method(1, raw.ConfirmSelect, false), 1, raw.ConfirmSelectOk)
	c.Call(raw.Declare(1, queue, raw.Passive), 1, raw.QueueDeclareOk)
	for _, left := range []uint32{1, 0} {
		c.Send(raw.Get(1, queue))
		c.ExpectArgs(1, raw.BasicGetOk, uint64(1), false, "", queue, left)
		c.ReadContent()
		c.Call(raw.CloseChannel(1), 1, raw.ChannelCloseOk)
		c.Call(raw.OpenChannel(1), 1, raw.ChannelOpenOk)
	}
	// Neither confirm mode nor the last declared queue is remembered.
	c.Send(raw.Message(1, target.Name(t), "unroutable"))
	c.Sync(1)
	c.Send(raw.Get(1, ""))
	c.ExpectClose(1, 404, "NOT_FOUND - no previously declared queue", raw.BasicGet)
}

func TestChannelErrorNamesItsMethod(t *testing.T) {
	t.Parallel()
	const gone = "no-such-thing"
	for cause, frames := range map[raw.ID][]byte{
		raw.ExchangeDeclare: raw.Method(1, raw.ExchangeDeclare, raw.Ticket, gone, "direct", raw.Passive, raw.Table()),
		raw.ExchangeDelete:  raw.Method(1, raw.ExchangeDelete, raw.Ticket, "amq.direct", raw.None),
		raw.QueueDeclare:    raw.Declare(1, gone, raw.Passive),
		raw.QueueBind:       raw.Method(1, raw.QueueBind, raw.Ticket, gone, gone, "", raw.None, raw.Table()),
		raw.QueueUnbind:     raw.Method(1, raw.QueueUnbind, raw.Ticket, gone, "", "", raw.Table()),
		raw.QueuePurge:      raw.Method(1, raw.QueuePurge, raw.Ticket, gone, raw.None),
		raw.QueueDelete:     raw.Method(1, raw.QueueDelete, raw.Ticket, "", raw.None),
		raw.BasicConsume:    raw.Consume(1, gone, "", raw.None),
		raw.BasicPublish:    raw.Encode(raw.Publish(1, gone, "", raw.None), raw.Content(1, "x")),
		raw.BasicGet:        raw.Get(1, gone),
		raw.BasicAck:        raw.Method(1, raw.BasicAck, uint64(1), raw.None),
		raw.BasicReject:     raw.Method(1, raw.BasicReject, uint64(1), raw.None),
		raw.BasicNack:       raw.Method(1, raw.BasicNack, uint64(1), raw.None),
	} {
		runParallel(t, cause.String(), func(t *testing.T) {
			c := raw.Dial(t)
			c.Send(frames)
			if got := c.ReadClose(1); got.Cause != cause {
				t.Errorf("closed with %+v, want cause %v", got, cause)
			}
		})
	}
}

func TestFramesBehindAChannelError(t *testing.T) {
	t.Parallel()
	mistake := raw.Declare(1, "no-such-queue", raw.Passive)
	closeOk := raw.Method(1, raw.ChannelCloseOk)

	runParallel(t, "are dropped, while other channels go on", func(t *testing.T) {
		ch, c := target.Open(t), raw.Dial(t)
		queue, undeclared := ch.Queue(nil), target.Name(t)
		c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk)
		c.Send(raw.Message(1, queue, "before"), mistake, raw.Message(1, queue, "behind"), raw.Qos(1),
			raw.Method(1, raw.BasicAck, uint64(9), raw.None), raw.Declare(1, undeclared, raw.Exclusive))
		c.ReadClose(1)
		c.Sync(2)
		c.Send(raw.Message(1, queue, "later still"), closeOk)
		c.Call(raw.OpenChannel(1), 1, raw.ChannelOpenOk)
		c.Send(raw.Message(1, queue, "reopened"), raw.Declare(1, undeclared, raw.Passive))
		c.ExpectClose(1, 404, notFoundText(t, "queue", undeclared), raw.QueueDeclare)
		ch.AwaitDepth(queue, 2)
		target.ExpectBodies(t, ch.Drain(queue), "before", "reopened")
	})
	runParallel(t, "may be a message that straddles the close", func(t *testing.T) {
		c := raw.Dial(t)
		c.Send(mistake, raw.Publish(1, "", "k", raw.Mandatory), raw.Header(1, 2, raw.NoProperties), raw.Body(1, "a"))
		c.ReadClose(1)
		c.Send(raw.Body(1, "b"), closeOk)
		c.Call(raw.OpenChannel(1), 1, raw.ChannelOpenOk)
	})
	runParallel(t, "may be more publishes to the missing exchange", func(t *testing.T) {
		c := raw.Dial(t)
		for range 100 {
			c.Send(raw.Publish(1, "no-such-exchange", "", raw.None), raw.Content(1, "x"))
		}
		c.ExpectClose(1, 404, notFoundText(t, "exchange", "no-such-exchange"), raw.BasicPublish)
		c.Call(raw.Encode(closeOk, raw.OpenChannel(1)), 1, raw.ChannelOpenOk)
	})
	runParallel(t, "may be a crossing close", func(t *testing.T) {
		c := raw.Dial(t)
		c.Send(mistake, raw.CloseChannel(1))
		c.ReadClose(1)
		c.Expect(1, raw.ChannelCloseOk)
		c.Call(raw.Encode(closeOk, raw.OpenChannel(1)), 1, raw.ChannelOpenOk)
	})
	runParallel(t, "may be a connection close", func(t *testing.T) {
		c := raw.Dial(t)
		c.Call(mistake, 1, raw.ChannelClose)
		c.Call(raw.CloseConnection(), 0, raw.ConnectionCloseOk)
	})
	runParallel(t, "may not be channel.open", func(t *testing.T) {
		c := raw.Dial(t)
		c.Call(mistake, 1, raw.ChannelClose)
		c.Send(raw.OpenChannel(1))
		c.ExpectClose(0, 504, "CHANNEL_ERROR - second 'channel.open' seen", raw.ChannelOpen)
	})
}

func TestNoWaitMethodsGetNoReply(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, queue := target.Name(t), target.Name(t)
	target.Must(t, ch.ExchangeDeclare(exchange, "fanout", true, false, false, true, nil))
	_, err := ch.QueueDeclare(queue, true, false, false, true, nil)
	target.Must(t, err)
	target.Must(t, ch.QueueBind(queue, "", exchange, true, nil))
	ch.Send(exchange, "", textMessage("purged"))
	_, err = ch.QueuePurge(queue, true)
	target.Must(t, err)
	deliveries, err := ch.Consume(queue, "tag", true, false, false, true, nil)
	target.Must(t, err)
	ch.Send(exchange, "", textMessage("kept"))
	target.ExpectBodies(t, target.ReceiveN(t, deliveries, 1), "kept")
	target.Must(t, ch.Cancel("tag", true))
	target.Must(t, ch.ExchangeDelete(exchange, false, true))
	_, err = ch.QueueDelete(queue, true, false, true)
	target.Must(t, err)
	// A stray reply to any of the above would be taken for the reply to this.
	target.Must(t, ch.Qos(0, 0, false))
	awaitQueueGone(t, queue)
}
