package bridge

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// awaitNewConnection waits until the broker has accepted more connections than before a change.
func (s *site) awaitNewConnection(change func()) {
	created := func() float64 { return s.list("nodes")[0]["connection_created"].(float64) }
	before := created()
	change()
	target.Eventually(s.t, "a new connection", func() bool { return created() > before })
}

func TestRestartingAShovelThatWaitsHandsNothingBack(t *testing.T) {
	for name, block := range map[string]func(*site){
		"full":  func(s *site) { s.limit("b", 0) },
		"alarm": func(s *site) { s.must("PUT faults/hold", object{"kind": "alarm"}) },
	} {
		t.Run(name, func(t *testing.T) {
			other, host := source(t), startLeveret(t)
			other.queue("a", fragile)
			other.open().Fill("a", numbers(1, 5)...)
			block(host)
			host.set("shovel", "s", inner(object{"src-uri": other.uri(), "reconnect-delay": 0}))
			host.awaitText("shovels", `"pending":5}`, `"state":"blocked"`)
			host.awaitNewConnection(func() { host.must("DELETE shovels/vhost/$V/s/restart", nil) })
			host.limit("b", 100)
			host.must("DELETE faults", nil)
			expectInOrder(t, host.open().Subscribe("b", true, nil), numbers(1, 5))
		})
	}
}

func TestRestartForgetsARefusedMessageThatTheSourceHasTakenBack(t *testing.T) {
	s := alone(t)
	other, _ := startStrict(t)
	s.queue("a", object{"x-consumer-timeout": 1})
	ch := s.open()
	ch.Send("", "a", tooLarge)
	s.set("shovel", "s", inner(object{"dest-uri": other.uri()}))
	s.awaitText("shovels", "timed out", "2000 bytes")
	ch.Take("a", true)
	ch.Fill("a", "next")
	target.Eventually(t, "the shovel to forget it", func() bool {
		s.must("DELETE shovels/vhost/$V/s/restart", nil) // one may fall in a new offer of the refused message
		return !strings.Contains(s.must("GET shovels", nil), "2000 bytes")
	})
	expectInOrder(t, other.open().Subscribe("b", true, nil), []string{"next"})
}

func TestAShovelThatTimedOutInAnAlarmSaysSo(t *testing.T) {
	other, host := alone(t), startLeveret(t)
	other.queue("a", object{"x-consumer-timeout": 1})
	other.open().Fill("a", "1")
	host.must("PUT faults/hold", object{"kind": "alarm"})
	host.set("shovel", "s", inner(object{"src-uri": other.uri()}))
	host.awaitText("shovels", "timed out", "its target has an alarm")
}

func TestAFullQueueDoesNotFillItsNeighboursWithCopies(t *testing.T) {
	other, host := source(t), startLeveret(t)
	host.topic("k")
	host.queue("neighbour", object{})
	host.must("POST bindings/$V/e/x/q/neighbour", object{"routing_key": "k"})
	host.limit("q", 1)
	host.federate("exchanges", "x", object{"uri": other.uri()})
	there, here := other.open(), host.open()
	there.Send("x", "k", text("1"))
	there.Send("x", "k", text("2"))
	host.awaitText("federation-links", "length limit")
	for _, body := range numbers(3, 10) {
		there.Send("x", "k", text(body))
	}
	for _, want := range numbers(1, 10) {
		here.AwaitDepth("q", 1)
		target.ExpectBodies(t, []amqp.Delivery{here.Take("q", true)}, want)
	}
	host.await(1, "federation-links", "forwarded", 10.0)
	// Only the first refusal comes as a surprise.
	target.ExpectBodies(t, here.Drain("neighbour"), append([]string{"1", "2"}, numbers(2, 10)...)...)
}

func TestAFederatedQueueTakesOnlyWhatFits(t *testing.T) {
	for name, c := range map[string]struct {
		limit object
		// holds says that the link cannot tell beforehand how many messages fit.
		holds bool
	}{
		"drop-head":      {object{"x-max-length": 3}, false},
		"reject-publish": {object{"x-max-length": 3, "x-overflow": "reject-publish"}, false},
		"bytes":          {object{"x-max-length-bytes": 3}, true},
	} {
		t.Run(name, func(t *testing.T) {
			other, host := source(t), startLeveret(t)
			other.queue("q", fragile)
			there, here := other.open(), host.open()
			there.Fill("q", numbers(1, 20)...)
			host.queue("q", c.limit)
			host.federate("queues", "q", object{"uri": other.uri()})
			target.Must(t, here.Qos(1, 0, false))
			deliveries := here.Subscribe("q", false, nil)
			for i, want := range numbers(1, 20) {
				m := target.Receive(t, deliveries)
				target.ExpectBodies(t, []amqp.Delivery{m}, want)
				if i == 0 && c.holds {
					host.awaitText("federation-links", "length limit")
				} else if i == 0 {
					target.Eventually(t, "the link to cancel", func() bool { return there.Inspect("q").Consumers == 0 })
					if left := there.Inspect("q").Messages; left < 16 {
						t.Errorf("the upstream's consumers are left only %d messages", left)
					}
				}
				target.Must(t, m.Ack(false))
			}
		})
	}
}
