package conformance_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// longestTTL is ten years in milliseconds.
const longestTTL = int64(315_360_000_000)

func TestInvalidQueueArgument(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind, key string
		value     any
		why       string
	}{
		{"classic", "x-queue-type", "z", `"unsupported queue type 'z'"`},
		{"classic", "x-queue-type", int32(1), "{unacceptable_type,signedint}"},
		{"classic", "x-expires", "1", `"expected integer, got longstr"`},
		{"classic", "x-expires", 0, "{value_zero,0}"},
		{"classic", "x-expires", -1, "{value_negative,-1}"},
		{"classic", "x-expires", longestTTL + 1, "{value_too_large,315360000001}"},
		{"classic", "x-message-ttl", 1.5, `"expected integer, got double"`},
		{"classic", "x-message-ttl", nil, `"expected integer, got void"`},
		{"classic", "x-message-ttl", -1, "{value_negative,-1}"},
		{"quorum", "x-message-ttl", longestTTL + 1, "{value_too_large,315360000001}"},
		{"classic", "x-dead-letter-routing-key", "k", "routing_key_but_no_dlx_defined"},
		{"classic", "x-dead-letter-routing-key", int64(1), "{unacceptable_type,long}"},
		{"quorum", "x-dead-letter-strategy", "z", "invalid_dlx_strategy"},
		{"classic", "x-max-length", -1, "{value_negative,-1}"},
		{"classic", "x-max-length-bytes", true, `"expected integer, got bool"`},
		{"classic", "x-max-priority", 256, "{max_value_exceeded,256}"},
		{"classic", "x-max-priority", -1, "{value_negative,-1}"},
		{"classic", "x-overflow", "z", "invalid_overflow"},
		{"classic", "x-queue-mode", "z", `"unsupported queue mode 'z'"`},
		{"classic", "x-queue-version", 3, `"unsupported queue version '3'"`},
		{"classic", "x-single-active-consumer", "true", "{unacceptable_type,longstr}"},
		{"classic", "x-queue-leader-locator", "z", "invalid_queue_locator_arg"},
		{"quorum", "x-quorum-initial-group-size", 0, "{value_zero,0}"},
	} {
		runRule(t, fmt.Sprintf("%s=%v", tc.key, tc.value), func(t *testing.T, ch *target.Chan) {
			name := target.Name(t)
			args := mergeArgs(amqp.Table{"x-queue-type": tc.kind}, amqp.Table{tc.key: tc.value})
			_, _ = ch.QueueDeclare(name, true, false, false, false, args)
			expectPrecondition(ch, "invalid arg '%s' for %s: %s", tc.key, describe(t, "queue", name), tc.why)
			expectSame(t, "publish to the refused queue", offerMessage(t, ch, "", name, textMessage("m")), outcomeUnroutable)
		})
	}
}

func TestDeadLetterExchangeMustBeAString(t *testing.T) {
	t.Parallel()
	ch, name := target.Open(t), target.Name(t)
	_, _ = ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-dead-letter-exchange": true})
	expectPrecondition(ch, "invalid type 'bool' for arg 'x-dead-letter-exchange' in %s", describe(t, "queue", name))
}

func TestArgumentOfAnotherQueueType(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind, key string
		value     any
	}{
		{"classic", "x-dead-letter-strategy", "at-most-once"},
		{"classic", "x-quorum-initial-group-size", 1},
		{"classic", "x-max-age", "1D"},
		{"quorum", "x-max-priority", 5},
		{"quorum", "x-queue-mode", "lazy"},
	} {
		runRule(t, tc.key, func(t *testing.T, ch *target.Chan) {
			name := target.Name(t)
			_, _ = ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": tc.kind, tc.key: tc.value})
			expectPrecondition(ch, "invalid arg '%s' for %s of queue type rabbit_%s_queue", tc.key, describe(t, "queue", name), tc.kind)
		})
	}
}

func TestEquivalentQueueArguments(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ first, second amqp.Table }{
		"integer widths":    {amqp.Table{"x-max-length": int8(5)}, amqp.Table{"x-max-length": int64(5)}},
		"unsigned integers": {amqp.Table{"x-max-priority": uint8(255)}, amqp.Table{"x-max-priority": int16(255)}},
		"classic implied":   {nil, amqp.Table{"x-queue-type": "classic"}},
		"classic stated":    {amqp.Table{"x-queue-type": "classic"}, nil},
		"unknown keys":      {amqp.Table{"x-team": "a"}, amqp.Table{"x-team": "b", "other": 1}},
		"consumer timeout":  {amqp.Table{"x-consumer-timeout": 60_000}, nil},
		"longest times": {
			amqp.Table{"x-message-ttl": longestTTL, "x-expires": longestTTL},
			amqp.Table{"x-message-ttl": longestTTL, "x-expires": longestTTL},
		},
		"older declarations": {
			amqp.Table{"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "min-masters"},
			amqp.Table{"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "min-masters"},
		},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(tc.first)
			ch.Fill(queue, "m")
			state, err := ch.QueueDeclare(queue, true, false, false, false, tc.second)
			target.Must(t, err)
			expectSame(t, "messages", state.Messages, 1)
		})
	}
}

func TestInequivalentQueueArguments(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind, key         string
		first, second     any // nil leaves the argument out
		received, current string
	}{
		{"classic", "x-message-ttl", 1, 2, "'2'", "'1'"},
		{"classic", "x-message-ttl", int32(1), nil, "none", "the value '1' of type 'signedint'"},
		{"classic", "x-message-ttl", nil, "a", "the value 'a' of type 'longstr'", "none"},
		{"classic", "x-expires", 60_000, 70_000, "'70000'", "'60000'"},
		{"classic", "x-dead-letter-exchange", "a", "b", "'b'", "'a'"},
		{"classic", "x-max-length", nil, int64(1), "the value '1' of type 'long'", "none"},
		{"classic", "x-max-length-bytes", 1, 2, "'2'", "'1'"},
		{"classic", "x-max-priority", 1, 2, "'2'", "'1'"},
		{"classic", "x-overflow", nil, "drop-head", "the value 'drop-head' of type 'longstr'", "none"},
		{"classic", "x-single-active-consumer", nil, false, "the value 'false' of type 'bool'", "none"},
		{"classic", "x-queue-type", nil, "quorum", "'quorum'", "'classic'"},
		{"quorum", "x-queue-type", nil, "classic", "'classic'", "'quorum'"},
		{"quorum", "x-delivery-limit", 1, 2, "'2'", "'1'"},
	} {
		runRule(t, fmt.Sprintf("%s %v then %v", tc.key, tc.first, tc.second), func(t *testing.T, ch *target.Chan) {
			args := func(value any) amqp.Table {
				table := amqp.Table{"x-queue-type": tc.kind}
				if value != nil {
					table[tc.key] = value
				}
				return table
			}
			queue := ch.Queue(args(tc.first))
			_, _ = ch.QueueDeclare(queue, true, false, false, false, args(tc.second))
			expectPrecondition(ch, "inequivalent arg '%s' for %s: received %s but current is %s",
				tc.key, describe(t, "queue", queue), tc.received, tc.current)
			_, err := ch.Conn.Open().QueueDeclare(queue, true, false, false, false, args(tc.first))
			target.Must(t, err)
		})
	}
}

func TestInvalidConsumerArgument(t *testing.T) {
	t.Parallel()
	for key, why := range map[string]string{
		"x-priority":      `: "expected integer, got longstr"`,
		"x-stream-offset": " of queue type rabbit_classic_queue",
	} {
		runRule(t, key, func(t *testing.T, ch *target.Chan) {
			queue := ch.Queue(nil)
			_, _ = ch.Consume(queue, "", false, false, false, false, amqp.Table{key: "first"})
			expectPrecondition(ch, "invalid arg '%s' for %s%s", key, describe(t, "queue", queue), why)
			expectSame(t, "consumers", ch.Conn.Open().Inspect(queue).Consumers, 0)
		})
	}
}
