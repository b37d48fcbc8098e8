package conformance_test

import (
	"regexp"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

// consumeAs starts a consumer that must ack.
func consumeAs(t *testing.T, ch *target.Chan, queue, tag string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, tag, false, false, false, false, nil)
	target.Must(t, err)
	return deliveries
}

func TestGeneratedConsumerTag(t *testing.T) {
	t.Parallel()
	queue, c := filledQueue(target.Open(t), 1), raw.Dial(t)
	tag := string(c.Call(raw.Consume(1, queue, "", raw.None), 1, raw.BasicConsumeOk)[1:])
	if form := regexp.MustCompile(`^amq\.ctag-[\w-]{22}$`); !form.MatchString(tag) {
		t.Errorf("got tag %q, want the form %v", tag, form)
	}
	c.ExpectArgs(1, raw.BasicDeliver, tag, uint64(1), false, "", queue)
	c.ReadContent()
	if second := string(c.Call(raw.Consume(1, queue, "", raw.None), 1, raw.BasicConsumeOk)[1:]); second == tag {
		t.Errorf("two consumers got tag %q", tag)
	}
}

func TestConsumerTagIsUniqueWithinItsChannel(t *testing.T) {
	t.Parallel()
	queue, c := target.Open(t).Queue(nil), raw.Dial(t)
	c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk)
	c.Call(raw.Consume(2, queue, "tag", raw.None), 2, raw.BasicConsumeOk)
	c.Call(raw.Consume(1, queue, "tag", raw.None), 1, raw.BasicConsumeOk)
	for range 2 { // the second cancel is of an unknown tag
		c.Send(raw.Method(1, raw.BasicCancel, "tag", false))
		c.ExpectArgs(1, raw.BasicCancelOk, "tag")
	}
	c.Call(raw.Consume(1, queue, "tag", raw.None), 1, raw.BasicConsumeOk)
	c.Send(raw.Consume(1, "no-such-queue", "tag", raw.None))
	c.ExpectClose(0, 530, "NOT_ALLOWED - attempt to reuse consumer tag 'tag'", raw.BasicConsume)
}

func TestCancelStopsDeliveriesButKeepsUnacked(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 2)
	held := target.ReceiveN(t, consumeAs(t, ch, queue, "tag"), 2)
	target.Must(t, ch.Cancel("tag", false))
	ch.Fill(queue, "later")
	expectReady(t, ch, queue, 1)
	target.Must(t, held[0].Ack(false))
	target.Must(t, held[1].Reject(true))
	target.ExpectBodies(t, ch.Drain(queue), "1", "later")
}

func TestCancelInMidStreamLosesNothing(t *testing.T) {
	t.Parallel()
	const total = 2000
	ch, c := target.Open(t), raw.Dial(t)
	queue := filledQueue(ch, total)
	c.Call(raw.Consume(1, queue, "tag", raw.NoAck), 1, raw.BasicConsumeOk)
	c.Send(raw.Method(1, raw.BasicCancel, "tag", false))
	delivered := 0
	for ; c.Read().ID() == raw.BasicDeliver; delivered++ {
		if _, body := c.ReadContent(); body != strconv.Itoa(delivered) {
			t.Fatalf("delivery %d is %q", delivered, body)
		}
	}
	c.Sync(1) // nothing follows cancel-ok
	expectReady(t, ch, queue, total-delivered)
}

func TestQueueDeleteCancelsConsumersThatAskToBeTold(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, other := ch.Queue(nil), ch.Queue(nil)
	told := raw.Connect(t, target.URL(t)).Handshake(raw.Usual, "consumer_cancel_notify")
	untold := raw.Dial(t)
	untold.Call(raw.Consume(1, queue, "tag", raw.None), 1, raw.BasicConsumeOk)
	told.Call(raw.Consume(1, queue, "tag", raw.None), 1, raw.BasicConsumeOk)
	_, err := ch.QueueDelete(queue, false, false, false)
	target.Must(t, err)
	told.ExpectArgs(1, raw.BasicCancel, "tag", true)
	told.Call(raw.Consume(1, other, "tag", raw.None), 1, raw.BasicConsumeOk)
	untold.Sync(1)
}

func TestConsumersTakeTurns(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(nil)
	consumers := []<-chan amqp.Delivery{
		consumeAs(t, ch, queue, "same channel"),
		consumeAs(t, ch.Conn.Open(), queue, "same connection"),
		consumeAs(t, target.Open(t), queue, "other connection"),
	}
	ch.Fill(queue, numerals(9)...)
	for i, want := range [][]string{{"0", "3", "6"}, {"1", "4", "7"}, {"2", "5", "8"}} {
		target.ExpectBodies(t, target.ReceiveN(t, consumers[i], 3), want...)
	}
}

func TestGetReportsWhatRemains(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 3)
	for i, autoAck := range []bool{false, true, false} {
		got := ch.Take(queue, autoAck)
		if string(got.Body) != strconv.Itoa(i) || int(got.MessageCount) != 2-i || got.Redelivered {
			t.Errorf("get %d gave %q, %d remaining, redelivered %v", i, got.Body, got.MessageCount, got.Redelivered)
		}
	}
	target.ExpectBodies(t, ch.Drain(queue))
}

func TestDeliveryTagsCountPerChannel(t *testing.T) {
	t.Parallel()
	conn := target.Dial(t)
	for range 2 {
		ch := conn.Open()
		queue := filledQueue(ch, 3)
		for i, got := range []amqp.Delivery{
			ch.Take(queue, true),
			ch.Take(queue, false),
			target.Receive(t, ch.Subscribe(queue, true, nil)),
			target.Receive(t, ch.Subscribe(filledQueue(ch, 1), false, nil)),
		} {
			if got.DeliveryTag != uint64(i+1) {
				t.Errorf("delivery %d has tag %d", i+1, got.DeliveryTag)
			}
		}
	}
}

func TestStalledConsumerHoldsUpNobody(t *testing.T) {
	t.Parallel()
	// Far more than the sockets between the broker and the stalled consumer hold.
	const count, size = 600, 64 << 10
	ch, stalled := target.Open(t), raw.Dial(t)
	exchange, stuck, flowing := ch.Exchange("fanout", nil), ch.Queue(nil), ch.Queue(nil)
	ch.Bind(stuck, "", exchange, nil)
	ch.Bind(flowing, "", exchange, nil)
	stalled.Call(raw.Consume(1, stuck, "never reads", raw.None), 1, raw.BasicConsumeOk)
	deliveries := target.Open(t).Subscribe(flowing, true, nil)
	body := noiseBytes(t, size)
	for range count {
		ch.Send(exchange, "", amqp.Publishing{Body: body})
		target.Receive(t, deliveries)
	}

	ready := ch.Inspect(stuck).Messages
	if ready == 0 {
		t.Fatal("the broker buffered the whole backlog for a consumer that does not read")
	}
	rescued := target.Open(t).Subscribe(stuck, true, nil)
	target.Receive(t, rescued)
	stalled.HangUp()
	for range count - 1 {
		target.Receive(t, rescued)
	}
}

func TestSlowConsumerResumesInOrder(t *testing.T) {
	t.Parallel()
	const count = 300
	ch, slow := target.Open(t), raw.Dial(t)
	queue, padding := ch.Queue(nil), string(noiseBytes(t, 64<<10))
	slow.Call(raw.Consume(1, queue, "reads late", raw.NoAck), 1, raw.BasicConsumeOk)
	for _, n := range numerals(count) {
		ch.Fill(queue, n+padding)
	}
	for _, n := range numerals(count) {
		slow.Expect(1, raw.BasicDeliver)
		if _, body := slow.ReadContent(); body != n+padding {
			t.Fatalf("delivery %s is %.10q", n, body)
		}
	}
}
