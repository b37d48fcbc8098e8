package conformance_test

import (
	"encoding/binary"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestConfirmStyles(t *testing.T) {
	t.Parallel()
	const count = 200
	for name, window := range map[string]int{"one by one": 1, "in batches": 50, "asynchronous": count} {
		runParallel(t, name, func(t *testing.T) {
			ch := target.Open(t)
			queue := ch.Queue(nil)
			target.Must(t, ch.Confirm(false))
			confirms := ch.NotifyPublish(make(chan amqp.Confirmation, count))
			for sent, confirmed := 1, 0; sent <= count; sent++ {
				msg := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(sent - 1))}
				target.Must(t, ch.Publish("", queue, false, false, msg))
				for ; sent%window == 0 && confirmed < sent; confirmed++ {
					if got := target.Receive(t, confirms); !got.Ack || got.DeliveryTag != uint64(confirmed+1) {
						t.Fatalf("got %+v, want an ack of %d", got, confirmed+1)
					}
				}
			}
			target.ExpectBodies(t, target.Open(t).Drain(queue), numerals(count)...)
		})
	}
}

// readConfirm reads a basic.ack and returns its arguments.
func readConfirm(c *raw.Conn) (tag uint64, multiple bool) {
	args := c.Expect(1, raw.BasicAck)
	return binary.BigEndian.Uint64(args), args[8]&1 != 0
}

// expectEachAckedOnce reads the acks of the publishes from 1 to count. It fails at a nack, or at any further confirm.
// It takes a raw connection because amqp091-go sorts confirms by tag, which hides wrong and repeated ones.
func expectEachAckedOnce(t *testing.T, c *raw.Conn, count uint64) {
	t.Helper()
	pending := map[uint64]bool{}
	for i := range count {
		pending[i+1] = true
	}
	for len(pending) > 0 {
		tag, multiple := readConfirm(c)
		if !pending[tag] {
			t.Fatalf("got an ack of %d, which is not outstanding", tag)
		}
		for other := range pending {
			if other == tag || multiple && other < tag {
				delete(pending, other)
			}
		}
	}
	c.Sync(1)
}

func TestEveryPublishIsConfirmedExactlyOnce(t *testing.T) {
	t.Parallel()
	const count = 600
	ch, c := target.Open(t), raw.Dial(t)
	transient := target.Name(t)
	target.Must(t, queueShape{exclusive: true}.declare(ch, transient))
	routes := []string{ch.Queue(nil), transient, target.Name(t)}
	c.Call(raw.Method(1, raw.ConfirmSelect, false), 1, raw.ConfirmSelectOk)
	for i := range count {
		mode := raw.Encode(uint16(1<<12), uint8(1+i%2))
		c.Send(raw.Publish(1, "", routes[i%3], raw.None), raw.Header(1, 0, mode))
	}
	expectEachAckedOnce(t, c, count)
}

func TestConfirmsCountFromTheFirstSelect(t *testing.T) {
	t.Parallel()
	queue, c := target.Open(t).Queue(nil), raw.Dial(t)
	c.Send(raw.Message(1, queue, "not counted"))
	for want := uint64(1); want <= 2; want++ {
		const noWait = true
		c.Send(raw.Method(1, raw.ConfirmSelect, noWait), raw.Message(1, queue, "counted"))
		if tag, _ := readConfirm(c); tag != want {
			t.Fatalf("got an ack of %d, want %d", tag, want)
		}
	}
}

// A message that is deleted with its queue is acked, like one that has no route.
func TestConfirmsArriveWhileTheQueueIsDeleted(t *testing.T) {
	t.Parallel()
	admin, c := target.Open(t), raw.Dial(t)
	queue := admin.Queue(nil)
	c.Call(raw.Method(1, raw.ConfirmSelect, false), 1, raw.ConfirmSelectOk)
	const burst = 200
	publishBurst := func() {
		persistent := raw.Encode(uint16(1<<12), amqp.Persistent)
		for range burst {
			c.Send(raw.Publish(1, "", queue, raw.None), raw.Header(1, 0, persistent))
		}
	}

	publishBurst()
	const noWait = true
	_, err := admin.QueueDelete(queue, false, false, noWait)
	target.Must(t, err)
	publishBurst()
	awaitQueueGone(t, queue)
	publishBurst()
	expectEachAckedOnce(t, c, 3*burst)
}

func TestMandatory(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, queue := ch.Exchange("direct", nil), ch.Queue(nil)
	ch.Bind(queue, "bound", exchange, nil)
	for _, tc := range []struct {
		name, exchange, key string
		flags               raw.Flags
		returned            bool
	}{
		{"no binding", exchange, "unbound", raw.Mandatory, true},
		{"no queue", "", "no-such-queue", raw.Mandatory, true},
		{"routed to a queue without consumers", exchange, "bound", raw.Mandatory, false},
		{"not mandatory", exchange, "unbound", raw.None, false},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			c := raw.Dial(t)
			c.Call(raw.Method(1, raw.ConfirmSelect, false), 1, raw.ConfirmSelectOk)
			c.Send(raw.Publish(1, tc.exchange, tc.key, tc.flags), raw.Header(1, 4, raw.NoProperties), raw.Body(1, "bo"), raw.Body(1, "dy"))
			if tc.returned {
				c.ExpectArgs(1, raw.BasicReturn, uint16(312), "NO_ROUTE", tc.exchange, tc.key)
				if _, body := c.ReadContent(); body != "body" {
					t.Errorf("returned %q, want body", body)
				}
			}
			if tag, _ := readConfirm(c); tag != 1 {
				t.Errorf("got an ack of %d, want 1", tag)
			}
			c.Sync(1)
		})
	}
}

func TestLargeMessageIsReturnedWhole(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	body := noiseBytes(t, 3<<20)
	target.Must(t, ch.Publish("", target.Name(t), true, false, amqp.Publishing{Body: body}))
	if got := target.Receive(t, returns); string(got.Body) != string(body) {
		t.Errorf("returned %d bytes that differ from the %d sent", len(got.Body), len(body))
	}
}
