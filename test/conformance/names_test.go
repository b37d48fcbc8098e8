package conformance_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestServerNamedQueues(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	form, seen := regexp.MustCompile(`^amq\.gen-[\w-]{22}$`), map[string]bool{}
	var name string
	for range 3 {
		queue, err := ch.QueueDeclare("", false, false, true, false, nil)
		target.Must(t, err)
		name = queue.Name
		if !form.MatchString(name) || seen[name] {
			t.Fatalf("got name %q, want a new one of the form %v", name, form)
		}
		seen[name] = true
	}
	ch.Fill(name, "x")
	expectReady(t, ch, name, 1)
	_ = queueShape{exclusive: true}.declare(ch, name)
	ch.ExpectClose(403, "ACCESS_REFUSED - queue name '"+name+"' contains reserved prefix 'amq.*'")
}

func TestEmptyQueueNameMeansTheLastDeclared(t *testing.T) {
	t.Parallel()
	runParallel(t, "in every method", func(t *testing.T) {
		ch := target.Open(t)
		exchange, queue, later := ch.Exchange("direct", nil), ch.Queue(nil), ch.Queue(nil)
		ch.Inspect(queue) // a passive declare counts
		ch.Fill(queue, "purged")
		target.Must(t, queueActions["purge"](ch, ""))
		ch.Bind("", "", exchange, nil) // so the key is the queue's name too
		ch.Send(exchange, queue, textMessage("bound"))
		target.Must(t, ch.QueueUnbind("", "", exchange, nil))
		ch.Send(exchange, queue, textMessage("unbound"))
		target.ExpectBodies(t, ch.Drain(""), "bound")
		ch.Fill(queue, "consumed")
		target.ExpectBodies(t, target.ReceiveN(t, ch.Subscribe("", true, nil), 1), "consumed")
		_, err := ch.QueueDelete("", false, false, false)
		target.Must(t, err)
		awaitQueueGone(t, queue)
		ch.Inspect(later)
	})
	for name, act := range queueActions {
		runParallel(t, "not on another channel in "+name, func(t *testing.T) {
			declarer := target.Open(t)
			declarer.Queue(nil)
			ch, want := declarer.Conn.Open(), "NOT_FOUND - no previously declared queue"
			if name == "passive declare" {
				want = notFoundText(t, "queue", "")
			}
			_ = act(ch, "")
			ch.ExpectClose(404, want)
		})
	}
}

func TestLineBreaksAreStrippedFromDeclaredNames(t *testing.T) {
	t.Parallel()
	ch, name := target.Open(t), target.Name(t)
	broken := "\n" + name[:4] + "\r\n" + name[4:]
	target.Must(t, exchangeShape{kind: "direct"}.declare(ch, broken))
	target.Must(t, queueShape{durable: true}.declare(ch, broken))
	ch.Bind(broken, "key\n", broken, nil)
	ch.Send(name, "key\n", textMessage("keys keep theirs"))
	ch.Send("", broken, textMessage("so this is unroutable"))
	target.ExpectBodies(t, ch.Drain(name), "keys keep theirs")

	getter := ch.Conn.Open()
	_ = queueActions["get"](getter, broken)
	getter.ExpectClose(404, notFoundText(t, "queue", broken))

	target.Must(t, ch.ExchangeDelete(broken, false, false))
	_, err := ch.QueueDelete(broken, false, false, false)
	target.Must(t, err)
	expectNoExchange(t, name)
	awaitQueueGone(t, name)
}

func TestUnusualNames(t *testing.T) {
	t.Parallel()
	for label, suffix := range map[string]string{
		"255 bytes":   strings.Repeat("n", 255),
		"punctuation": `@host/../ %s%d'"\#*:`,
		"not ASCII":   "é✓🐇",
	} {
		runParallel(t, label, func(t *testing.T) {
			name := target.Name(t) + suffix
			name = target.Claim(t, name[:min(len(name), 255)])
			ch := target.Open(t)
			target.Must(t, exchangeShape{kind: "topic", durable: true}.declare(ch, name))
			target.Must(t, queueShape{durable: true}.declare(ch, name))
			ch.Bind(name, name, name, nil)
			ch.Send(name, name, textMessage("x"))
			got := target.Receive(t, consumeAs(t, ch, name, name))
			if got.Exchange != name || got.RoutingKey != name || got.ConsumerTag != name {
				t.Errorf("got exchange %q, key %q and tag %q, want %q for each", got.Exchange, got.RoutingKey, got.ConsumerTag, name)
			}
		})
	}
}

func TestReplyTextQuotesANameWithin255Bytes(t *testing.T) {
	t.Parallel()
	room := 255 - len(notFoundText(t, "queue", ""))
	for label, name := range map[string]string{
		"format verbs": "%s%d~p", "just fits": strings.Repeat("n", room),
		"one over": strings.Repeat("n", room+1), "255 bytes": strings.Repeat("n", 255),
	} {
		runParallel(t, label, func(t *testing.T) {
			ch, want := target.Open(t), notFoundText(t, "queue", name)
			if len(want) > 255 {
				want = want[:252] + "..."
			}
			_ = queueActions["get"](ch, name)
			ch.ExpectClose(404, want)
		})
	}
	runParallel(t, "not ASCII", func(t *testing.T) {
		target.Differs(t, "RabbitMQ reports an internal error")
		for _, pad := range []string{"", "x"} {
			ch := target.Open(t)
			_ = queueActions["get"](ch, pad+strings.Repeat("é", 127))
			if got := ch.CloseReason(); got.Code != 404 || !utf8.ValidString(got.Reason) || !strings.HasSuffix(got.Reason, "é...") {
				t.Errorf("closed with %d %q, want a 404 cut between characters", got.Code, got.Reason)
			}
		}
	})
}
