package conformance_test

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// deathSummary lists a message's x-death entries as "queue reason count".
func deathSummary(t *testing.T, msg amqp.Delivery) (lines []string) {
	t.Helper()
	for _, record := range deathRecords(t, msg) {
		lines = append(lines, fmt.Sprint(record["queue"], " ", record["reason"], " ", record["count"]))
	}
	return lines
}

func TestDeadLetterHeaders(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args               amqp.Table
		expiration, reason string
		requeue            bool
	}{
		"rejected":        {reason: "rejected"},
		"rejected quorum": {args: quorumArgs(nil), reason: "rejected"},
		"rejected early":  {expiration: "600000", reason: "rejected"},
		"queue ttl":       {args: amqp.Table{"x-message-ttl": 1}, reason: "expired"},
		"expiration":      {expiration: "1", reason: "expired"},
		"maxlen":          {args: amqp.Table{"x-max-length": 0}, reason: "maxlen"},
		"delivery limit":  {args: quorumArgs(amqp.Table{"x-delivery-limit": 0}), reason: "delivery_limit", requeue: true},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			source, dlx := ch.Exchange("direct", nil), ch.Exchange("direct", nil)
			queue, dead := ch.Queue(mergeArgs(tc.args, amqp.Table{"x-dead-letter-exchange": dlx})), queueBoundTo(ch, dlx, "k")
			ch.Bind(queue, "k", source, nil)
			start := time.Now().Truncate(time.Second)
			ch.Send(source, "k", amqp.Publishing{
				Body: []byte("m"), Headers: amqp.Table{"mine": "kept"}, Expiration: tc.expiration,
				MessageId: "id", Priority: 3, DeliveryMode: amqp.Persistent,
			})
			if tc.reason == "rejected" || tc.requeue {
				target.Must(t, ch.Take(queue, false).Reject(tc.requeue))
			}

			msg := expectQueued(t, ch, dead, "m")[0]
			died, _ := deathRecords(t, msg)[0]["time"].(time.Time)
			if died.Before(start) || died.After(time.Now()) {
				t.Fatalf("died at %v, want between %v and now", died, start)
			}
			record := amqp.Table{
				"count": int64(1), "reason": tc.reason, "queue": queue, "time": died,
				"exchange": source, "routing-keys": []any{"k"},
			}
			if tc.expiration != "" {
				record["original-expiration"] = tc.expiration
			}
			expectSame(t, "headers", msg.Headers, amqp.Table{
				"mine": "kept", "x-death": []any{record},
				"x-first-death-reason": tc.reason, "x-first-death-queue": queue, "x-first-death-exchange": source,
				"x-last-death-reason": tc.reason, "x-last-death-queue": queue, "x-last-death-exchange": source,
			})
			expectSame(t, "envelope and properties",
				[]any{msg.Exchange, msg.RoutingKey, msg.Redelivered, msg.Expiration, msg.MessageId, msg.Priority, msg.DeliveryMode},
				[]any{dlx, "k", false, "", "id", uint8(3), amqp.Persistent})
		})
	}
}

func TestDeadLetterRoutingKeys(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args    amqp.Table
		reached []string
	}{
		"original keys": {nil, []string{"k", "cc", "bcc"}},
		"replaced key":  {amqp.Table{"x-dead-letter-routing-key": "new"}, []string{"new"}},
		"empty key":     {amqp.Table{"x-dead-letter-routing-key": ""}, []string{""}},
	} {
		runRule(t, name, func(t *testing.T, ch *target.Chan) {
			source, dlx := ch.Exchange("fanout", nil), ch.Exchange("direct", nil)
			queue := ch.Queue(mergeArgs(tc.args, amqp.Table{"x-dead-letter-exchange": dlx}))
			ch.Bind(queue, "", source, nil)
			byKey := map[string]string{}
			for _, key := range []string{"k", "cc", "bcc", "new", ""} {
				byKey[key] = queueBoundTo(ch, dlx, key)
			}
			ch.Send(source, "k", amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}})
			target.Must(t, ch.Take(queue, false).Reject(false))
			for _, key := range tc.reached {
				msg := expectQueued(t, ch, byKey[key], "m")[0]
				expectSame(t, "routing key", msg.RoutingKey, tc.reached[0])
				expectSame[any](t, "recorded keys", deathRecords(t, msg)[0]["routing-keys"], []any{"k", "cc"})
				expectSame(t, "CC and BCC", []any{msg.Headers["CC"], msg.Headers["BCC"]}, []any{[]any{"cc"}, nil})
			}
			for _, dead := range byKey {
				expectQueued(t, ch, dead)
			}
		})
	}
}

func TestRetryLoopCountsDeaths(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, ch *target.Chan, kind amqp.Table) {
		work := target.Name(t)
		wait := ch.Queue(mergeArgs(kind, deadLetterTo(work), amqp.Table{"x-message-ttl": 1}))
		_, err := ch.QueueDeclare(work, true, false, false, false, mergeArgs(kind, deadLetterTo(wait)))
		target.Must(t, err)
		ch.Fill(work, "m")
		for range 3 {
			target.Must(t, ch.Take(work, false).Reject(false))
		}
		msg := ch.Take(work, true)
		expectSame(t, "x-death", deathSummary(t, msg), []string{wait + " expired 3", work + " rejected 3"})
		expectSame(t, "first and last deaths",
			[]any{msg.Headers["x-first-death-queue"], msg.Headers["x-first-death-reason"], msg.Headers["x-last-death-queue"], msg.Headers["x-last-death-reason"]},
			[]any{work, "rejected", wait, "expired"})
	})
}

func TestDeadLetterCycleIsCut(t *testing.T) {
	t.Parallel()
	for reason, args := range map[string]amqp.Table{
		"expired": {"x-message-ttl": 1},
		"maxlen":  {"x-max-length": 0},
	} {
		runRule(t, reason, func(t *testing.T, ch *target.Chan) {
			toFirst := ch.Exchange("fanout", nil)
			second := ch.Queue(mergeArgs(args, amqp.Table{"x-dead-letter-exchange": toFirst}))
			first := ch.Queue(mergeArgs(args, deadLetterTo(second)))
			ch.Bind(first, "", toFirst, nil)
			laps := ch.Subscribe(queueBoundTo(ch, toFirst, ""), true, nil)
			// A second lap of either message would come before the next one's first.
			for _, body := range []string{"a", "b", "c"} {
				ch.Fill(first, body)
				expectSame(t, "x-death", deathSummary(t, expectDelivered(t, laps, body)[0]),
					[]string{second + " " + reason + " 1", first + " " + reason + " 1"})
			}
		})
	}
}

func TestPublishedDeathHistoryIsReplaced(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch)
	headers := amqp.Table{"x-first-death-queue": "old", "x-death": []any{amqp.Table{"queue": queue, "reason": "rejected", "count": int64(5)}}}
	ch.Send("", queue, amqp.Publishing{Headers: headers})
	msg := ch.Take(queue, false)
	expectSame(t, "headers before any death", msg.Headers, headers)
	target.Must(t, msg.Reject(false))
	msg = ch.Take(dead, true)
	expectSame(t, "x-death", deathSummary(t, msg), []string{queue + " rejected 1"})
	expectSame[any](t, "x-first-death-queue", msg.Headers["x-first-death-queue"], queue)
}

func TestNackOfSeveralDeadLettersInOrder(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch)
	ch.Fill(queue, "a", "b", "c", "d")
	target.Must(t, expectDelivered(t, ch.Subscribe(queue, false, nil), "a", "b", "c", "d")[2].Nack(true, false))
	expectDeadLetters(t, ch, dead, "rejected", "a", "b", "c")
}

func TestDeadLetterExchangeIsLookedUpEachTime(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	dlx := target.Name(t)
	queue := ch.Queue(amqp.Table{"x-dead-letter-exchange": dlx})
	ch.Fill(queue, "lost", "kept")
	target.Must(t, ch.Take(queue, false).Reject(false))
	held := ch.Take(queue, false)
	target.Must(t, ch.ExchangeDeclare(dlx, "fanout", true, false, true, false, nil))
	dead := queueBoundTo(ch, dlx, "")
	target.Must(t, held.Reject(false))
	expectDeadLetters(t, ch, dead, "rejected", "kept")
}

func TestPurgeAndDeleteLeaveNoDeadLetters(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue, dead := queueWithDeadLetters(ch)
	ch.Fill(queue, "purged")
	_, err := ch.QueuePurge(queue, false)
	target.Must(t, err)
	ch.Fill(queue, "deleted")
	_, err = ch.QueueDelete(queue, false, false, false)
	target.Must(t, err)
	ch.Fill(dead, "marker")
	expectQueued(t, ch, dead, "marker")
}
