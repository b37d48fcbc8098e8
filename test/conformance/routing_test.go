package conformance_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestRoutingByKey(t *testing.T) {
	t.Parallel()
	keys := []string{"", "a", "A", "b", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a.", ".", "*", "ab"}
	for kind, matches := range map[string]map[string][]string{
		"direct": {"": {""}, "a": {"a"}, "a.b": {"a.b"}, "*": {"*"}, "#": nil},
		"fanout": {"": keys, "a": keys},
		"topic": {
			"":      {""},
			"a":     {"a"},
			"#":     keys,
			"#.#":   keys,
			"*":     {"a", "A", "b", "*", "ab"},
			"*.#":   keys[1:],
			"*.*":   {"a.b", "a.c", "a.", "."},
			"a.*":   {"a.b", "a.c", "a."},
			"a.#":   {"a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a."},
			"#.c":   {"a.c", "a.b.c", "a.b.b.c", "a..c"},
			"a.*.c": {"a.b.c", "a..c"},
			"a.#.c": {"a.c", "a.b.c", "a.b.b.c", "a..c"},
			"#.b.#": {"b", "a.b", "a.b.c", "a.b.b.c"},
			"a..c":  {"a..c"},
			"a*":    nil,
			"a#":    nil,
		},
	} {
		runParallel(t, kind, func(t *testing.T) {
			ch := target.Open(t)
			exchange, queues := ch.Exchange(kind, nil), map[string]string{}
			for pattern := range matches {
				queues[pattern] = ch.Queue(nil)
				ch.Bind(queues[pattern], pattern, exchange, nil)
			}
			for _, key := range keys {
				ch.Send(exchange, key, textMessage(key))
			}
			for pattern, want := range matches {
				t.Run("bound by "+pattern, func(t *testing.T) {
					got := target.Open(t).Drain(queues[pattern])
					target.ExpectBodies(t, got, want...)
					for _, msg := range got {
						if msg.Exchange != exchange || msg.RoutingKey != string(msg.Body) {
							t.Errorf("%q came from %q with key %q", msg.Body, msg.Exchange, msg.RoutingKey)
						}
					}
				})
			}
		})
	}
}

func TestTopicPatternDoesNotBlowUp(t *testing.T) {
	t.Parallel()
	target.Differs(t, "only Leveret promises to match a pattern with many # in bounded time")
	ch := target.Open(t)
	exchange, queue := ch.Exchange("topic", nil), ch.Queue(nil)
	ch.Bind(queue, strings.Repeat("#.a.", 40)+"z", exchange, nil)
	ch.Send(exchange, strings.Repeat("a.", 120)+"y", textMessage("miss"))
	ch.Send(exchange, strings.Repeat("a.", 120)+"z", textMessage("hit"))
	target.ExpectBodies(t, ch.Drain(queue), "hit")
}

func TestRoutingByHeaders(t *testing.T) {
	t.Parallel()
	type table = amqp.Table
	for _, tc := range []struct {
		name             string
		binding, headers table
		routed           int
	}{
		{"all by default", table{"a": "1", "b": "2"}, table{"a": "1"}, 0},
		{"all with extras", table{"x-match": "all", "a": "1", "b": "2"}, table{"a": "1", "b": "2", "c": "3"}, 1},
		{"all with one wrong", table{"x-match": "all", "a": "1", "b": "2"}, table{"a": "1", "b": "3"}, 0},
		{"all of nothing", nil, nil, 1},
		{"all without headers", table{"a": "1"}, nil, 0},
		{"any with one right", table{"x-match": "any", "a": "1", "b": "2"}, table{"a": "0", "b": "2"}, 1},
		{"any with both right", table{"x-match": "any", "a": "1", "b": "2"}, table{"a": "1", "b": "2"}, 1},
		{"any with none right", table{"x-match": "any", "a": "1"}, table{"a": "2"}, 0},
		{"any of nothing", table{"x-match": "any"}, table{"a": "1"}, 0},
		{"void wants presence", table{"a": nil}, table{"a": int32(7)}, 1},
		{"void and absent", table{"a": nil}, table{"b": int32(7)}, 0},
		{"integer widths", table{"a": int16(1)}, table{"a": int64(1)}, 1},
		{"integer and float", table{"a": int32(1)}, table{"a": float64(1)}, 0},
		{"integer and string", table{"a": int32(1)}, table{"a": "1"}, 0},
		{"string and bytes", table{"a": "s"}, table{"a": []byte("s")}, 1},
		{"all skips x-", table{"x-a": "1"}, table{"x-a": "2"}, 1},
		{"any skips x-", table{"x-match": "any", "x-a": "1"}, table{"x-a": "1"}, 0},
		{"all-with-x wrong", table{"x-match": "all-with-x", "x-a": "1"}, table{"x-a": "2"}, 0},
		{"all-with-x right", table{"x-match": "all-with-x", "x-a": "1"}, table{"x-a": "1"}, 1},
		{"any-with-x", table{"x-match": "any-with-x", "x-a": "1"}, table{"x-a": "1"}, 1},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch := target.Open(t)
			exchange, queue := ch.Exchange("headers", nil), ch.Queue(nil)
			ch.Bind(queue, "ignored", exchange, tc.binding)
			ch.Send(exchange, "also ignored", amqp.Publishing{Headers: tc.headers})
			expectReady(t, ch, queue, tc.routed)
		})
	}
}

func TestFannedOutCopiesAreSettledApart(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange := ch.Exchange("fanout", nil)
	drained, purged, deleted, kept := ch.Queue(nil), ch.Queue(nil), ch.Queue(nil), ch.Queue(nil)
	for _, queue := range []string{drained, purged, deleted, kept} {
		ch.Bind(queue, "", exchange, nil)
	}
	ch.Send(exchange, "", amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("shared")})
	target.Must(t, ch.Take(drained, false).Reject(true))
	target.ExpectBodies(t, ch.Drain(drained), "shared")
	_, err := ch.QueuePurge(purged, false)
	target.Must(t, err)
	_, err = ch.QueueDelete(deleted, false, false, false)
	target.Must(t, err)
	if got := ch.Take(kept, true); string(got.Body) != "shared" || got.Redelivered {
		t.Errorf("got %q with redelivered %v, want the message untouched", got.Body, got.Redelivered)
	}
}

func TestPublishedKeyNeedNotBeUTF8(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	exchange, queue := ch.Exchange("topic", nil), ch.Queue(nil)
	ch.Bind(queue, "a.*", exchange, nil)
	ch.Send(exchange, "a.\xff", textMessage("x"))
	if got := ch.Take(queue, true).RoutingKey; got != "a.\xff" {
		t.Errorf("got key %q", got)
	}
}
