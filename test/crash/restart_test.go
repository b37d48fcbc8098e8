package crash_test

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

// restartFunc ends the broker and starts another on the same data directory.
type restartFunc func() *process.Broker

// afterKillAndStop runs test once with restarts by SIGKILL and once by SIGTERM.
func afterKillAndStop(t *testing.T, test func(*testing.T, *process.Broker, restartFunc)) {
	t.Parallel()
	for name, end := range map[string]func(*process.Broker){"SIGKILL": (*process.Broker).Kill, "SIGTERM": (*process.Broker).Stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			broker := process.Start(t, "--data-dir", dir)
			test(t, broker, func() *process.Broker {
				end(broker)
				broker = process.Start(t, "--data-dir", dir)
				return broker
			})
		})
	}
}

func TestDurableTopologySurvives(t *testing.T) {
	afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
		const queue = "../a queue/é"
		kinds, match := []string{"direct", "fanout", "topic", "headers"}, amqp.Table{"colour": "red"}
		declare := func(ch *target.Chan) {
			_, err := ch.QueueDeclare(queue, true, true, false, false, amqp.Table{"x-message-ttl": int32(600_000)})
			target.Must(t, err)
			target.Must(t, ch.ExchangeDeclare("internal", "topic", true, true, true, false, nil))
		}
		ch := broker.Open()
		declare(ch)
		for _, kind := range kinds {
			target.Must(t, ch.ExchangeDeclare(kind, kind, true, false, false, false, nil))
			ch.Bind(queue, "k", kind, match)
		}
		ch.Bind(queue, "k", "amq.direct", nil)

		restart()
		ch = restart().Open()
		target.Must(t, ch.ExchangeDeclarePassive("internal", "", false, false, false, false, nil))
		for _, exchange := range append(kinds, "amq.direct") {
			ch.Send(exchange, "k", amqp.Publishing{Headers: match, Body: []byte(exchange)})
			ch.Send(exchange, "other", amqp.Publishing{Body: []byte("unmatched")})
		}
		target.ExpectBodies(t, ch.Drain(queue), "direct", "fanout", "unmatched", "topic", "headers", "amq.direct")
		declare(ch) // refused if a flag or argument was forgotten
	})
}

func TestTransientThingsDoNotSurvive(t *testing.T) {
	afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
		ch := broker.Open()
		declareQueue(t, ch, "durable")
		_, err := ch.QueueDeclare("transient", false, false, false, false, nil)
		target.Must(t, err)
		_, err = ch.QueueDeclare("exclusive", true, false, true, false, nil)
		target.Must(t, err)
		target.Must(t, ch.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
		for _, queue := range []string{"durable", "transient", "exclusive"} {
			ch.Bind(queue, "", "transient", nil)
		}
		store(ch, "transient", "", "first")
		ch.Fill("durable", "transient message")
		store(ch, "", "durable", "second")

		broker = restart()
		expectNoQueue(broker, "transient")
		expectNoQueue(broker, "exclusive")
		expectNoExchange(broker, "transient")
		ch = broker.Open()
		target.Must(t, ch.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
		store(ch, "transient", "", "no longer bound")
		declareQueue(t, ch, "transient")
		target.ExpectBodies(t, ch.Drain("transient"))
		target.ExpectBodies(t, ch.Drain("durable"), "first", "second")
	})
}

func TestWhatWasRemovedStaysRemoved(t *testing.T) {
	for name, tc := range map[string]struct {
		remove func(*target.Chan) error
		want   []string // in the queue after the restart and a publish of "new" to the exchange
	}{
		"purge": {func(ch *target.Chan) error {
			_, err := ch.QueuePurge("q", false)
			return err
		}, []string{"new"}},
		"queue": {func(ch *target.Chan) error {
			_, err := ch.QueueDelete("q", false, false, false)
			return err
		}, nil},
		"binding":  {func(ch *target.Chan) error { return ch.QueueUnbind("q", "", "x", nil) }, []string{"old"}},
		"exchange": {func(ch *target.Chan) error { return ch.ExchangeDelete("x", false, false) }, []string{"old"}},
	} {
		t.Run(name, func(t *testing.T) {
			afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
				declare := func(ch *target.Chan) *target.Chan {
					declareQueue(t, ch, "q")
					target.Must(t, ch.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
					return ch
				}
				ch := declare(broker.Open())
				ch.Bind("q", "", "x", nil)
				store(ch, "x", "", "old")
				target.Must(t, tc.remove(ch))

				broker = restart()
				switch name {
				case "queue":
					expectNoQueue(broker, "q")
				case "exchange":
					expectNoExchange(broker, "x")
				}
				store(declare(broker.Open()), "x", "", "new")
				target.ExpectBodies(t, restart().Open().Drain("q"), tc.want...)
			})
		})
	}
}

// A broker that numbered new messages from what is left in the queue would
// take them for the settled ones at the next restart.
func TestMessagesStoredAfterAnEmptyRestartSurvive(t *testing.T) {
	afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
		ch := broker.Open()
		declareQueue(t, ch, "q")
		store(ch, "", "q", "a", "b", "c")
		ch.Drain("q")
		ch = restart().Open()
		_, err := ch.QueuePurge("q", false) // a kill may have lost the settlements
		target.Must(t, err)
		store(ch, "", "q", "d", "e")
		target.ExpectBodies(t, restart().Open().Drain("q"), "d", "e")
	})
}

func TestUnfinishedMessageIsNotStored(t *testing.T) {
	afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
		ch := broker.Open()
		declareQueue(t, ch, "q")
		store(ch, "", "q", "before")
		persistent := raw.Encode(uint16(1<<12), amqp.Persistent)
		part := raw.Body(1, strings.Repeat("p", 100_000))
		for _, hangUp := range []bool{true, false} {
			for _, size := range []uint64{2_000_001, 100 << 20} {
				c := raw.Connect(t, broker.AMQPURL).Handshake(raw.Usual)
				c.Send(raw.Publish(1, "", "q", raw.None), raw.Header(1, size, persistent), bytes.Repeat(part, 20))
				c.Call(raw.OpenChannel(2), 2, raw.ChannelOpenOk) // so the broker has read it all
				if hangUp {
					c.HangUp()
				}
			}
		}
		store(ch, "", "q", "after")
		target.ExpectBodies(t, restart().Open().Drain("q"), "before", "after")
	})
}

func TestLargeMessageSurvives(t *testing.T) {
	afterKillAndStop(t, func(t *testing.T, broker *process.Broker, restart restartFunc) {
		ch, large := broker.Open(), strings.Repeat("0123456789", 2<<20)
		declareQueue(t, ch, "q")
		store(ch, "", "q", "", large, "last")
		got := target.Bodies(restart().Open().Drain("q"))
		if len(got) != 3 || got[0] != "" || got[1] != large || got[2] != "last" {
			t.Errorf("got %.20q, want an empty body, the large one and the last", got)
		}
	})
}
