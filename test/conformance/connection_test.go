package conformance_test

import (
	"testing"
	"time"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

func dialWithHeartbeat(t *testing.T, seconds uint16) *raw.Conn {
	tuning := raw.Usual
	tuning.Heartbeat = seconds
	return raw.Connect(t, target.URL(t)).Handshake(tuning)
}

func TestHeartbeatsKeepAnIdleConnectionOpen(t *testing.T) {
	t.Parallel()
	c := dialWithHeartbeat(t, 2)
	began := time.Now()
	for time.Since(began) < 7*time.Second {
		if frame, ok := c.Next(); !ok || frame.Type != raw.TypeHeartbeat || frame.Channel != 0 {
			t.Fatalf("got %v (connected: %v), want a heartbeat", frame, ok)
		}
		c.Send(raw.Heartbeat())
	}
	c.Sync(1)
}

func TestSilentClientIsDroppedAndItsMessagesReturn(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 1)
	c := dialWithHeartbeat(t, 1)
	began := time.Now()
	c.Call(raw.Consume(1, queue, "c", raw.None), 1, raw.BasicConsumeOk)
	c.Expect(1, raw.BasicDeliver)
	c.ReadContent()
	c.ExpectHangUp()
	if waited := time.Since(began); waited < 1500*time.Millisecond {
		t.Errorf("dropped after %v, want two missed heartbeats", waited)
	}
	if !ch.Take(queue, true).Redelivered {
		t.Error("the returned message is not marked redelivered")
	}
}

func TestConnectionCloseHandshake(t *testing.T) {
	t.Parallel()
	refused := func(t *testing.T) *raw.Conn {
		c := raw.Dial(t)
		c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk)
		c.Call(raw.OpenChannel(1), 0, raw.ConnectionClose)
		return c
	}
	runParallel(t, "publishes ahead of the close are kept", func(t *testing.T) {
		ch, c := target.Open(t), raw.Dial(t)
		queue := ch.Queue(nil)
		c.Send(raw.Message(1, queue, "a"), raw.Message(1, queue, "b"), raw.CloseConnection())
		c.Expect(0, raw.ConnectionCloseOk)
		ch.AwaitDepth(queue, 2)
	})
	runParallel(t, "frames behind the broker's close are dropped", func(t *testing.T) {
		ch, c := target.Open(t), refused(t)
		queue := ch.Queue(nil)
		c.Send(raw.Qos(2), raw.Message(2, queue, "late"), raw.Method(0, raw.ConnectionCloseOk))
		if got := c.Rest(); got != "" {
			t.Errorf("answered %q, want only a hang-up", got)
		}
		expectReady(t, ch, queue, 0)
	})
	runParallel(t, "crossing closes", func(t *testing.T) {
		c := refused(t)
		c.Call(raw.CloseConnection(), 0, raw.ConnectionCloseOk)
		_ = c.TrySend(raw.Method(0, raw.ConnectionCloseOk))
		c.ExpectHangUp()
	})
}

func TestConnectionErrors(t *testing.T) {
	t.Parallel()
	const (
		unopened   = "CHANNEL_ERROR - expected 'channel.open'"
		running    = "CHANNEL_ERROR - unexpected method in connection state running"
		unexpected = "COMMAND_INVALID - unimplemented method"
		noRequeue  = "NOT_IMPLEMENTED - requeue=false"
		notUTF8    = "FRAME_ERROR - Malformed UTF-8 in shortstr"
	)
	for _, tc := range []struct {
		name   string
		frames []byte
		code   uint16
		text   string
		cause  raw.ID
	}{
		{"second channel.open", raw.OpenChannel(1), 504, "CHANNEL_ERROR - second 'channel.open' seen", raw.ChannelOpen},
		{"method on an unopened channel", raw.Qos(2), 504, unopened, raw.BasicQos},
		{"close of an unopened channel", raw.CloseChannel(2), 504, unopened, raw.ChannelClose},
		{"channel.open on channel 0", raw.OpenChannel(0), 504, running, raw.ChannelOpen},
		{"queue.declare on channel 0", raw.Declare(0, "q", raw.Passive), 504, running, raw.QueueDeclare},
		{"second connection.open", raw.OpenVhost("/"), 504, running, raw.ConnectionOpen},
		{"unasked connection.close-ok", raw.Method(0, raw.ConnectionCloseOk), 504, running, raw.ConnectionCloseOk},
		{"connection method on a channel", raw.Method(1, raw.ConnectionCloseOk), 503, unexpected, raw.ConnectionCloseOk},
		{"broker's method", raw.Method(1, raw.BasicQosOk), 503, unexpected, raw.BasicQosOk},
		{"unasked channel.close-ok", raw.Method(1, raw.ChannelCloseOk), 503, unexpected, raw.ChannelCloseOk},
		{"flow off", raw.Method(1, raw.ChannelFlow, false), 540, "NOT_IMPLEMENTED - active=false", raw.ChannelFlow},
		{"prefetch_size", raw.Method(1, raw.BasicQos, uint32(5), uint16(1), false),
			540, "NOT_IMPLEMENTED - prefetch_size!=0 (5)", raw.BasicQos},
		{"immediate", raw.Encode(raw.Publish(1, "missing", "", raw.Immediate), raw.Content(1, "x")),
			540, "NOT_IMPLEMENTED - immediate=true", raw.BasicPublish},
		{"recover without requeue", raw.Method(1, raw.BasicRecover, false), 540, noRequeue, raw.BasicRecover},
		{"recover-async without requeue", raw.Method(1, raw.BasicRecoverAsync, false), 540, noRequeue, raw.BasicRecoverAsync},
		{"queue name not UTF-8", raw.Declare(1, "a\xff", raw.Exclusive), 501, notUTF8, 0},
		{"consumer tag not UTF-8", raw.Consume(1, "q", "a\xff", raw.None), 501, notUTF8, 0},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			bystander, c := raw.Dial(t), raw.Dial(t)
			c.Send(tc.frames)
			c.ExpectClose(0, tc.code, tc.text, tc.cause)
			_ = c.TrySend(raw.Method(0, raw.ConnectionCloseOk))
			c.ExpectHangUp()
			bystander.Sync(1)
		})
	}
}
