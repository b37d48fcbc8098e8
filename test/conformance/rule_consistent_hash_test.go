package conformance_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const consistentHash = "x-consistent-hash"

// hashedValue puts value where an exchange hashes it, and returns the routing key.
type hashedValue func(msg *amqp.Publishing, value int) (key string)

func hashedRoutingKey(_ *amqp.Publishing, value int) string { return strconv.Itoa(value) }

// spreadValues publishes the values below n and returns those that each queue got.
func spreadValues(t *testing.T, ch *target.Chan, exchange string, n int, place hashedValue, queues ...string) [][]string {
	t.Helper()
	tx := openTx(t, ch)
	for value := range n {
		msg := textMessage(strconv.Itoa(value))
		key := place(&msg, value)
		target.Must(t, tx.Publish(exchange, key, false, false, msg))
	}
	target.Must(t, tx.TxCommit())
	shares, total := make([][]string, len(queues)), 0
	for i, queue := range queues {
		shares[i] = target.Bodies(ch.Drain(queue))
		total += len(shares[i])
	}
	expectSame(t, "messages routed", total, n)
	return shares
}

func TestConsistentHashIsStable(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args  amqp.Table
		place hashedValue
	}{
		"routing key": {nil, hashedRoutingKey},
		"header": {amqp.Table{"hash-header": "shard"}, func(msg *amqp.Publishing, value int) string {
			msg.Headers = amqp.Table{"shard": strconv.Itoa(value)}
			return ""
		}},
		"message id": {amqp.Table{"hash-property": "message_id"}, func(msg *amqp.Publishing, value int) string {
			msg.MessageId = strconv.Itoa(value)
			return ""
		}},
		"correlation id": {amqp.Table{"hash-property": "correlation_id"}, func(msg *amqp.Publishing, value int) string {
			msg.CorrelationId = strconv.Itoa(value)
			return ""
		}},
		"timestamp": {amqp.Table{"hash-property": "timestamp"}, func(msg *amqp.Publishing, value int) string {
			msg.Timestamp = time.Unix(int64(value+1), 0)
			return ""
		}},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			exchange := ch.Exchange(consistentHash, tc.args)
			a, b := queueBoundTo(ch, exchange, "1"), queueBoundTo(ch, exchange, "1")
			shares := spreadValues(t, ch, exchange, 40, tc.place, a, b)
			if len(shares[0]) == 0 || len(shares[1]) == 0 {
				t.Fatalf("one queue got everything: %v", shares)
			}
			expectSame(t, "second spread", spreadValues(t, ch, exchange, 40, tc.place, a, b), shares)
		})
	}
}

func TestConsistentHashOfMissingHeaderIsConstant(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange := ch.Exchange(consistentHash, amqp.Table{"hash-header": "shard"})
	shares := spreadValues(t, ch, exchange, 40, hashedRoutingKey, queueBoundTo(ch, exchange, "1"), queueBoundTo(ch, exchange, "1"))
	if len(shares[0]) > 0 && len(shares[1]) > 0 {
		t.Fatalf("both queues got messages: %v", shares)
	}
}

func TestConsistentHashWeightsAndGrowth(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange := ch.Exchange(consistentHash, nil)
	expectSame(t, "publish with no binding", offerMessage(t, ch, exchange, "k", textMessage("m")), outcomeUnroutable)
	light, heavy := queueBoundTo(ch, exchange, "1"), queueBoundTo(ch, exchange, "9")
	before := spreadValues(t, ch, exchange, 200, hashedRoutingKey, light, heavy)
	if got := len(before[0]); got < 3 || got > 50 {
		t.Fatalf("a tenth of the weight got %d of 200 messages", got)
	}
	after := spreadValues(t, ch, exchange, 200, hashedRoutingKey, light, heavy, queueBoundTo(ch, exchange, "5"))
	for i := range before {
		for _, value := range after[i] {
			if !slices.Contains(before[i], value) {
				t.Fatalf("a new binding moved %s between the old queues", value)
			}
		}
	}
}

func TestConsistentHashErrors(t *testing.T) {
	t.Parallel()
	for key, text := range map[string]string{
		"a": `The binding key must be an integer: <<"a">>`,
		"0": "The binding key must be greater than 0",
	} {
		runRule(t, "weight "+key, func(_ *testing.T, ch *target.Chan) {
			_ = ch.QueueBind(ch.Queue(nil), key, ch.Exchange(consistentHash, nil), false, nil)
			expectPrecondition(ch, "%s", text)
		})
	}
	for text, args := range map[string]amqp.Table{
		"Unsupported property: app_id":                         {"hash-property": "app_id"},
		"hash-header and hash-property are mutually exclusive": {"hash-header": "h", "hash-property": "message_id"},
	} {
		runRule(t, text, func(t *testing.T, ch *target.Chan) {
			_ = ch.ExchangeDeclare(target.Name(t), consistentHash, true, false, false, false, args)
			expectPrecondition(ch, "%s", text)
		})
	}
}
