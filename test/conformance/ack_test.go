package conformance_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

// marked returns each body, followed by * if it is a redelivery.
func marked(msgs []amqp.Delivery) []string {
	bodies := target.Bodies(msgs)
	for i, msg := range msgs {
		if msg.Redelivered {
			bodies[i] += "*"
		}
	}
	return bodies
}

func expectMarked(t *testing.T, msgs []amqp.Delivery, want ...string) {
	t.Helper()
	if got := marked(msgs); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q (* is redelivered)", got, want)
	}
}

type settlement func(*target.Chan) error

func ackOf(tag uint64, multiple bool) settlement {
	return func(ch *target.Chan) error { return ch.Ack(tag, multiple) }
}

func nackOf(tag uint64, multiple, requeue bool) settlement {
	return func(ch *target.Chan) error { return ch.Nack(tag, multiple, requeue) }
}

func rejectOf(tag uint64, requeue bool) settlement {
	return func(ch *target.Chan) error { return ch.Reject(tag, requeue) }
}

// holdFour declares a queue of a to e, and gets a to d under tags 1 to 4.
func holdFour(ch *target.Chan) string {
	queue := ch.Queue(nil)
	ch.Fill(queue, "a", "b", "c", "d", "e")
	for range 4 {
		ch.Take(queue, false)
	}
	return queue
}

func TestSettlement(t *testing.T) {
	t.Parallel()
	type steps = []settlement
	for _, tc := range []struct {
		name        string
		steps       steps
		ready, held []string
	}{
		{"nothing", nil, nil, []string{"a*", "b*", "c*", "d*"}},
		{"ack", steps{ackOf(2, false)}, nil, []string{"a*", "c*", "d*"}},
		{"ack backwards", steps{ackOf(4, false), ackOf(3, false), ackOf(1, false)}, nil, []string{"b*"}},
		{"ack multiple", steps{ackOf(3, true)}, nil, []string{"d*"}},
		{"ack multiple over a gap", steps{ackOf(2, false), ackOf(3, true)}, nil, []string{"d*"}},
		{"ack multiple over a requeue", steps{rejectOf(2, true), ackOf(3, true)}, []string{"b*"}, []string{"d*"}},
		{"ack all, twice", steps{ackOf(0, true), ackOf(0, true)}, nil, nil},
		{"reject", steps{rejectOf(2, false)}, nil, []string{"a*", "c*", "d*"}},
		{"requeue out of order", steps{rejectOf(3, true), rejectOf(1, true), nackOf(4, false, true)}, []string{"a*", "c*", "d*"}, []string{"b*"}},
		{"nack", steps{nackOf(2, false, false)}, nil, []string{"a*", "c*", "d*"}},
		{"nack multiple", steps{nackOf(3, true, false)}, nil, []string{"d*"}},
		{"requeue multiple over a gap", steps{ackOf(2, false), nackOf(3, true, true)}, []string{"a*", "c*"}, []string{"d*"}},
		{"requeue all", steps{nackOf(0, true, true)}, []string{"a*", "b*", "c*", "d*"}, nil},
		{"recover", steps{ackOf(2, false), func(ch *target.Chan) error { return ch.Recover(true) }}, []string{"a*", "c*", "d*"}, nil},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch := target.Open(t)
			queue := holdFour(ch)
			for _, step := range tc.steps {
				target.Must(t, step(ch))
			}
			expectMarked(t, ch.Drain(queue), append(tc.ready, "e")...)
			target.Must(t, ch.Close())
			ch = ch.Conn.Open()
			ch.AwaitDepth(queue, len(tc.held))
			expectMarked(t, ch.Drain(queue), tc.held...)
		})
	}
}

func TestUnknownDeliveryTag(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name string
		step settlement
		tag  uint64
	}{
		{"not yet issued", ackOf(6, false), 6},
		{"not yet issued, multiple", ackOf(6, true), 6},
		{"largest", ackOf(1<<64-1, true), 1<<64 - 1},
		{"zero", ackOf(0, false), 0},
		{"acked already", ackOf(2, false), 2},
		{"acked already, multiple", ackOf(2, true), 2},
		{"needed no ack", ackOf(5, false), 5},
		{"nack", nackOf(2, true, false), 2},
		{"reject", rejectOf(2, true), 2},
		{"reject zero", rejectOf(0, false), 0},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch := target.Open(t)
			queue := holdFour(ch)
			ch.Take(queue, true)
			target.Must(t, ch.Ack(2, false))
			target.Must(t, tc.step(ch))
			ch.ExpectClose(406, fmt.Sprintf("PRECONDITION_FAILED - unknown delivery tag %d", tc.tag))
			ch = ch.Conn.Open()
			ch.AwaitDepth(queue, 3)
			expectMarked(t, ch.Drain(queue), "a*", "c*", "d*")
		})
	}
}

func TestMultipleAckSpansQueues(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	first, second := filledQueue(ch, 2), filledQueue(ch, 2)
	for _, queue := range []string{first, second, first, second} {
		ch.Take(queue, false)
	}
	target.Must(t, ch.Ack(3, true))
	target.Must(t, ch.Recover(true))
	expectMarked(t, ch.Drain(first))
	expectMarked(t, ch.Drain(second), "1*")
}

func TestRecoverRedeliversUnderNewTags(t *testing.T) {
	t.Parallel()
	for _, method := range []raw.ID{raw.BasicRecover, raw.BasicRecoverAsync} {
		queue, c := filledQueue(target.Open(t), 1), raw.Dial(t)
		c.Call(raw.Consume(1, queue, "c", raw.None), 1, raw.BasicConsumeOk)
		c.ExpectArgs(1, raw.BasicDeliver, "c", uint64(1), false, "", queue)
		c.ReadContent()
		c.Send(raw.Method(1, method, true))
		if method == raw.BasicRecover {
			c.Expect(1, raw.BasicRecoverOk)
		}
		c.ExpectArgs(1, raw.BasicDeliver, "c", uint64(2), true, "", queue)
		c.ReadContent()
		c.Send(raw.Method(1, raw.BasicAck, uint64(1), false))
		c.ExpectClose(1, 406, "PRECONDITION_FAILED - unknown delivery tag 1", raw.BasicAck)
	}
}

func TestAckAheadOfACloseCounts(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string][]byte{
		"channel close":    raw.CloseChannel(1),
		"connection close": raw.CloseConnection(),
		"channel error":    raw.Get(1, "no-such-queue"),
		"connection error": raw.Method(1, raw.ChannelFlow, false),
		"hang-up":          nil,
	} {
		runParallel(t, name, func(t *testing.T) {
			ch, c := target.Open(t), raw.Dial(t)
			queue := filledQueue(ch, 3)
			c.Call(raw.Consume(1, queue, "c", raw.None), 1, raw.BasicConsumeOk)
			for range 3 {
				c.Expect(1, raw.BasicDeliver)
				c.ReadContent()
			}
			successor := ch.Subscribe(queue, true, nil)
			c.Send(raw.Method(1, raw.BasicAck, uint64(2), true), ending)
			if ending == nil {
				c.HangUp()
			}
			expectMarked(t, target.ReceiveN(t, successor, 1), "2*")
		})
	}
}

func TestSettlingAfterTheQueueIsReplacedTouchesNothing(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := holdFour(ch)
	_, err := ch.QueueDelete(queue, false, false, false)
	target.Must(t, err)
	target.Must(t, queueShape{durable: true}.declare(ch, queue))
	target.Must(t, ch.Ack(1, false))
	target.Must(t, ch.Reject(2, true))
	target.Must(t, ch.Recover(true))
	ch.Fill(queue, "new")
	expectMarked(t, ch.Drain(queue), "new")
}

func TestRequeueKeepsOrderAcrossDeliveryModes(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(nil)
	for i, body := range numerals(4) {
		ch.Send("", queue, amqp.Publishing{DeliveryMode: uint8(1 + i%2), Body: []byte(body)})
	}
	for range 3 {
		ch.Take(queue, false)
	}
	target.Must(t, ch.Nack(0, true, true))
	expectMarked(t, ch.Drain(queue), "0*", "1*", "2*", "3")
}
