package conformance_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// fillByPriority publishes bodies whose first digit is their priority.
func fillByPriority(ch *target.Chan, queue string, bodies ...string) {
	for _, body := range bodies {
		ch.Send("", queue, amqp.Publishing{Priority: body[0] - '0', Body: []byte(body)})
	}
}

func TestPriorityOrder(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args       amqp.Table
		sent, want string
	}{
		"highest first":           {amqp.Table{"x-max-priority": 9}, "1 9 0 5", "9 5 1 0"},
		"in order within levels":  {amqp.Table{"x-max-priority": 9}, "1a 2a 1b 2b 1c", "2a 2b 1a 1b 1c"},
		"capped at the maximum":   {amqp.Table{"x-max-priority": 3}, "2 3a 9 3b", "3a 9 3b 2"},
		"maximum 0 acts as 1":     {amqp.Table{"x-max-priority": 0}, "0 1 9", "1 9 0"},
		"ignored on plain queue":  {nil, "1 9 0", "1 9 0"},
		"drop-head drops highest": {amqp.Table{"x-max-priority": 9, "x-max-length": 2}, "1 5 2", "2 1"},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(tc.args)
			fillByPriority(ch, queue, strings.Fields(tc.sent)...)
			for _, msg := range expectQueued(t, ch, queue, strings.Fields(tc.want)...) {
				expectSame(t, "priority property", msg.Priority, msg.Body[0]-'0')
			}
		})
	}
}

func TestPriorityUpTo255(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-max-priority": 255})
	for _, priority := range []uint8{127, 254, 0, 255, 128} {
		ch.Send("", queue, amqp.Publishing{Priority: priority, Body: fmt.Append(nil, priority)})
	}
	expectQueued(t, ch, queue, "255", "254", "128", "127", "0")
}

func TestPriorityRequeueKeepsItsPlace(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-max-priority": 9})
	fillByPriority(ch, queue, "5a", "5b", "1")
	held := ch.Take(queue, false)
	fillByPriority(ch, queue, "9")
	target.Must(t, held.Reject(true))
	expectQueued(t, ch, queue, "9", "5a", "5b", "1")
}

func TestPriorityOvertakesUnderPrefetchOne(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := ch.Queue(amqp.Table{"x-max-priority": 9})
	fillByPriority(ch, queue, "1a", "1b")
	target.Must(t, ch.Qos(1, 0, false))
	deliveries := ch.Subscribe(queue, false, nil)
	held := expectDelivered(t, deliveries, "1a")[0]
	fillByPriority(ch, queue, "5", "9")
	for _, next := range []string{"9", "5", "1b"} {
		target.Must(t, held.Ack(false))
		held = expectDelivered(t, deliveries, next)[0]
	}
}
