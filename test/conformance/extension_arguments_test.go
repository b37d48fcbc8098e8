package conformance_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestInvalidExtensionArgument(t *testing.T) {
	t.Parallel()
	target.Differs(t, "RabbitMQ does not know or does not check these arguments")
	for _, tc := range []struct {
		key   string
		value any
	}{
		{"x-delivery-limit", "1"},
		{"x-retry-delay", "1"},
		{"x-retry-delay", -1},
		{"x-retry-max-delay", "1"},
		{"x-retry-max-delay", -1},
		{"x-consumer-timeout", "1"},
		{"x-consumer-timeout", 0},
		{"x-consumer-timeout", -1},
		{"x-message-deduplication", 1},
	} {
		runRule(t, fmt.Sprintf("%s=%v", tc.key, tc.value), func(t *testing.T, ch *target.Chan) {
			name := target.Name(t)
			args := mergeArgs(amqp.Table{"x-retry-delay": 1}, amqp.Table{tc.key: tc.value})
			_, _ = ch.QueueDeclare(name, true, false, false, false, args)
			expectPreconditionNaming(t, ch, fmt.Sprintf("invalid arg '%s' for %s", tc.key, describe(t, "queue", name)))
			expectSame(t, "publish to the refused queue", offerMessage(t, ch, "", name, textMessage("m")), outcomeUnroutable)
		})
	}
}

func TestStreamIsRefused(t *testing.T) {
	t.Parallel()
	target.Differs(t, "there are no streams")
	ch := target.Open(t)
	_, _ = ch.QueueDeclare(target.Name(t), true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	expectPreconditionNaming(t, ch, "stream")
}

func expectPreconditionNaming(t *testing.T, ch *target.Chan, part string) {
	t.Helper()
	if reason := ch.CloseReason(); reason.Code != amqp.PreconditionFailed || !strings.Contains(reason.Reason, part) {
		t.Fatalf("closed with %v, want 406 and %q", reason, part)
	}
}
