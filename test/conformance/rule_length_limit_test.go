package conformance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestOverflow(t *testing.T) {
	t.Parallel()
	const length, bytes = "x-max-length", "x-max-length-bytes"
	for name, tc := range map[string]struct {
		mode                     string
		limits                   amqp.Table
		sent, nacked, kept, dead string
	}{
		"default drops the head": {"", amqp.Table{length: 2}, "a b c d", "", "c d", "a b"},
		"length zero":            {"drop-head", amqp.Table{length: 0}, "a b", "", "", "a b"},
		"bytes":                  {"drop-head", amqp.Table{bytes: 4}, "a b cc ddd", "", "ddd", "a b cc"},
		"bytes exactly":          {"drop-head", amqp.Table{bytes: 4}, "aa bb", "", "aa bb", ""},
		"body above the limit":   {"drop-head", amqp.Table{bytes: 2}, "a bbb", "", "", "a bbb"},
		"both limits":            {"drop-head", amqp.Table{length: 2, bytes: 4}, "a b c dddd", "", "dddd", "a b c"},
		"quorum":                 {"drop-head", quorumArgs(amqp.Table{length: 2}), "a b c d", "", "c d", "a b"},
		"quorum bytes":           {"drop-head", quorumArgs(amqp.Table{bytes: 4}), "aa bb cc", "", "bb cc", "aa"},
		"reject":                 {"reject-publish", amqp.Table{length: 2}, "a b c d", "c d", "a b", ""},
		"reject bytes":           {"reject-publish", amqp.Table{bytes: 4}, "aaa bb c", "bb", "aaa c", ""},
		"reject and dead-letter": {"reject-publish-dlx", amqp.Table{length: 2}, "a b c d", "c d", "a b", "c d"},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			args := mergeArgs(tc.limits)
			if tc.mode != "" {
				args["x-overflow"] = tc.mode
			}
			queue, dead := queueWithDeadLetters(ch, args)
			for body := range strings.FieldsSeq(tc.sent) {
				want := publishOutcome{acked: !slices.Contains(strings.Fields(tc.nacked), body)}
				msg := amqp.Publishing{Body: []byte(body), AppId: "properties do not count as bytes"}
				expectSame(t, "publish of "+body, offerMessage(t, ch, "", queue, msg), want)
			}
			expectQueued(t, ch, queue, strings.Fields(tc.kept)...)
			expectDeadLetters(t, ch, dead, "maxlen", strings.Fields(tc.dead)...)
		})
	}
}

func TestRequeueOverTheLimit(t *testing.T) {
	t.Parallel()
	for mode, tc := range map[string]struct{ kept, dead []string }{
		"drop-head":          {[]string{"new"}, []string{"held"}},
		"reject-publish":     {[]string{"held", "new"}, nil},
		"reject-publish-dlx": {[]string{"held", "new"}, nil},
	} {
		runRule(t, mode, func(t *testing.T, ch *target.Chan) {
			queue, dead := queueWithDeadLetters(ch, amqp.Table{"x-max-length": 1, "x-overflow": mode})
			ch.Fill(queue, "held")
			held := ch.Take(queue, false)
			ch.Fill(queue, "new") // fits, since unacknowledged messages do not count
			target.Must(t, held.Reject(true))
			expectDeadLetters(t, ch, dead, "maxlen", tc.dead...)
			expectQueued(t, ch, queue, tc.kept...)
		})
	}
}

func TestLengthZeroWithAConsumer(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]publishOutcome{"drop-head": outcomeTaken, "reject-publish": outcomeRefused} {
		runRule(t, mode, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(amqp.Table{"x-max-length": 0, "x-overflow": mode})
			deliveries := ch.Subscribe(queue, true, nil)
			expectSame(t, "publish", offerMessage(t, ch, "", queue, textMessage("m")), want)
			if want.acked {
				expectDelivered(t, deliveries, "m")
			}
		})
	}
}

func TestOneFullQueueNacksAFanout(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange := ch.Exchange("fanout", nil)
	ch.Bind(ch.Queue(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}), "", exchange, nil)
	roomy := queueBoundTo(ch, exchange, "")
	expectSame(t, "publish", offerMessage(t, ch, exchange, "", textMessage("m")), outcomeRefused)
	expectQueued(t, ch, roomy, "m")
}

// A cumulative ack must not cover a refused message, nor a cumulative nack a kept one.
func TestNacksAmongPipelinedAcks(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	roomy, full := ch.Queue(nil), ch.Queue(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	target.Must(t, ch.Confirm(false))
	confirms := make([]*amqp.DeferredConfirmation, 300)
	refused := func(i int) bool { return i%7 >= 5 }
	for i := range confirms {
		queue := roomy
		if refused(i) {
			queue = full
		}
		var err error
		confirms[i], err = ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: uint8(1 + i%2)})
		target.Must(t, err)
	}
	for i, confirm := range confirms {
		expectSame(t, fmt.Sprint("publish ", i+1, " acked"), target.Confirmed(t, confirm), !refused(i))
	}
}
