package bridge

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// fragile is a queue that drops a message the first time that it comes back.
var fragile = object{"x-queue-type": "quorum", "x-delivery-limit": 0}

// source returns a broker to take messages from: the RabbitMQ, if there is one.
func source(t *testing.T) *site {
	if withRabbitMQ() {
		return useRabbitMQ(t)
	}
	return alone(t)
}

// startStrict starts a Leveret that refuses messages of over 1000 bytes, until relax restarts it.
func startStrict(t *testing.T) (s *site, relax func()) {
	file := filepath.Join(t.TempDir(), "rabbitmq.conf")
	target.Must(t, os.WriteFile(file, []byte("max_message_size = 1000\n"), 0o600))
	s = startLeveret(t, "--config", file)
	return s, func() {
		target.Must(t, os.WriteFile(file, nil, 0o600))
		s.process.Stop()
		s.revive()
	}
}

var tooLarge = amqp.Publishing{MessageId: "big", DeliveryMode: amqp.Persistent, Body: []byte(strings.Repeat("x", 2000))}

func numbers(from, to int) (bodies []string) {
	for i := from; i <= to; i++ {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func (s *site) limit(queue string, length int) {
	s.must("PUT policies/$V/limit", object{"pattern": "^" + queue + "$", "definition": object{"max-length": length, "overflow": "reject-publish"}})
}

// awaitText waits for the answer to a GET to contain some texts.
func (s *site) awaitText(path string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		target.Eventually(s.t, text+" in "+path, func() bool { return strings.Contains(s.must("GET "+path, nil), text) })
	}
}

// expectInOrder allows for repeats, which a broken connection may cause.
func expectInOrder(t *testing.T, deliveries <-chan amqp.Delivery, want []string) {
	t.Helper()
	seen := map[string]bool{}
	for len(want) > 0 {
		body := string(target.Receive(t, deliveries).Body)
		if body == want[0] {
			seen[body], want = true, want[1:]
		} else if !seen[body] {
			t.Fatalf("got %.20q, want %.20q", body, want[0])
		}
	}
}

func TestARefusedMessageIsHeldAndShown(t *testing.T) {
	for name, c := range map[string]struct {
		link                 func(host, other *site)
		exchange, path, verb string
	}{
		"shovel": {func(host, other *site) {
			other.queue("q", fragile)
			host.set("shovel", "s", inner(object{"src-uri": other.uri(), "src-queue": "q", "dest-queue": "q"}))
		}, "", "shovels", "shovel_status"},
		"federated exchange": {func(host, other *site) {
			other.must("PUT policies/$V/p", object{"pattern": "^federation", "apply-to": "queues", "definition": object{"delivery-limit": 0}})
			host.federate("exchanges", "x", object{"uri": other.uri(), "queue-type": "quorum"})
		}, "x", "federation-links/state/down", "federation_status"},
		"federated queue": {func(host, other *site) {
			other.queue("q", fragile)
			host.federate("queues", "q", object{"uri": other.uri()})
		}, "", "federation-links/state/down", "federation_status"},
	} {
		t.Run(name, func(t *testing.T) {
			other := source(t)
			host, _ := startStrict(t)
			host.topic("q")
			c.link(host, other)
			there := other.open()
			there.Send(c.exchange, "q", tooLarge)
			for _, body := range numbers(1, 20) {
				there.Send(c.exchange, "q", text(body))
			}
			expectInOrder(t, host.open().Subscribe("q", true, nil), numbers(1, 20))
			host.awaitText(c.path, `"pending":1}`, `2000 bytes`, `id \"big\"`, "406 PRECONDITION_FAILED")
			if out, _ := host.ctl(c.verb); !strings.Contains(out, "2000 bytes") {
				t.Errorf("%s:\n%s", c.verb, out)
			}
			other.await(1, "queues/$V", "messages_unacknowledged", 1.0)
		})
	}
}

func TestShovelHoldsWhatItTookWhileItsTargetIsDown(t *testing.T) {
	host := alone(t)
	other, relax := startStrict(t)
	host.queue("a", fragile)
	host.set("shovel", "s", inner(object{"dest-uri": other.uri(), "reconnect-delay": 0.2}))
	here := host.open()
	here.Send("", "a", tooLarge)
	host.awaitText("shovels", `"state":"blocked"`, "2000 bytes")
	relax()
	host.await(1, "shovels", "forwarded", 1.0)

	other.must("PUT faults/hold", object{"kind": "alarm"})
	here.Fill("a", numbers(1, 5)...)
	host.await(1, "shovels", "pending", 5.0)
	other.kill()
	host.awaitText("shovels", `"state":"terminated"`, "connection refused")
	other.revive()
	expectInOrder(t, other.open().Subscribe("b", true, nil), append([]string{string(tooLarge.Body)}, numbers(1, 5)...))
	if status := host.await(1, "shovels", "state", "running")[0]; status["reason"] != nil {
		t.Errorf("got %v", status)
	}
}

func TestNoMessageIsPassedWhenAllAreRefused(t *testing.T) {
	s := alone(t)
	s.must("PUT users/ann", object{"password": "ann", "tags": ""})
	s.must("PUT permissions/$V/ann", object{"configure": ".*", "write": ".*", "read": ".*"})
	s.queue("a", fragile)
	ch := s.open()
	for _, body := range numbers(1, 40) {
		ch.Send("", "a", amqp.Publishing{UserId: "guest", MessageId: body, Body: []byte(body)})
	}
	s.set("shovel", "s", inner(object{"dest-uri": "amqp://ann@", "reconnect-delay": 0.02}))
	target.Eventually(t, "the shovel to go back to the first message", func() bool {
		churn := s.list("nodes")[0]["connection_created"].(float64)
		return churn > 25 && strings.Contains(s.must("GET shovels", nil), `id \"1\"`)
	})
	s.must("PUT users/ann", object{"password": "ann", "tags": "impersonator"})
	target.ExpectBodies(t, target.ReceiveN(t, ch.Subscribe("b", true, nil), 40), numbers(1, 40)...)
}

// RabbitMQ cuts off a client that leaves its socket unread, and takes its messages back.
func TestShovelReadsItsWholePrefetchWhileItsTargetIsFull(t *testing.T) {
	other, host := source(t), startLeveret(t)
	other.queue("a", fragile)
	host.limit("b", 0)
	bodies := numbers(1, 60)
	for i := range bodies {
		bodies[i] += strings.Repeat(" ", 1<<20) + bodies[i]
	}
	other.open().Fill("a", bodies...)
	host.set("shovel", "s", inner(object{"src-uri": other.uri(), "src-prefetch-count": 55}))
	host.await(1, "shovels", "pending", 55.0)
	host.awaitText("shovels", `"state":"blocked"`, "length limit")
	host.must("DELETE policies/$V/limit", nil)
	expectInOrder(t, host.open().Subscribe("b", true, nil), bodies)
}

func TestAConsumerTimeoutCostsOneDeliveryAndRepeatsNothing(t *testing.T) {
	s := alone(t)
	s.queue("a", object{"x-queue-type": "quorum", "x-delivery-limit": 1, "x-consumer-timeout": 1})
	s.limit("b", 0)
	ch, bodies := s.open(), []string{"1", "same", "same", "4"}
	ch.Fill("a", bodies...)
	s.set("shovel", "s", inner(nil))
	s.awaitText("shovels", `"state":"terminated"`, "timed out")
	if status := s.list("shovels")[0]; status["pending"] != 4.0 || !strings.Contains(status["reason"].(string), "length limit") {
		t.Fatalf("the shovel does not wait for its target: %v", status)
	}
	ch.Fill("a", "same")
	s.must("DELETE policies/$V/limit", nil)
	s.await(1, "shovels", "forwarded", 5.0)
	ch.AwaitDepth("a", 0)
	target.ExpectBodies(t, ch.Drain("b"), append(bodies, "same")...)
}

func TestShovelTakesNoMoreThanItWillMove(t *testing.T) {
	other, host := source(t), startLeveret(t)
	other.queue("a", fragile)
	there := other.open()
	there.Fill("a", numbers(1, 60)...)
	for _, count := range []int{2, 25, 10} {
		host.set("shovel", "s", inner(object{"src-uri": other.uri(), "src-delete-after": count, "src-prefetch-count": 10}))
		host.await(0, "parameters/shovel/$V", "name", "s")
	}
	target.ExpectBodies(t, host.open().Drain("b"), numbers(1, 37)...)
	target.ExpectBodies(t, there.Drain("a"), numbers(38, 60)...)
}

func TestAShovelThatIsDeletedHandsNothingBack(t *testing.T) {
	other, host := source(t), startLeveret(t)
	other.queue("a", fragile)
	there := other.open()
	there.Fill("a", numbers(1, 100)...)
	host.must("PUT faults/slow", object{"kind": "delay", "delay_ms": 100})
	host.set("shovel", "s", inner(object{"src-uri": other.uri(), "src-prefetch-count": 5}))
	host.await(1, "shovels", "pending", 5.0)
	host.must("DELETE shovels/vhost/$V/s", nil)
	host.await(0, "connections", "user_provided_name", "Shovel s")
	host.must("DELETE faults", nil)
	target.ExpectBodies(t, append(host.open().Drain("b"), there.Drain("a")...), numbers(1, 100)...)
}

func TestShovelWaitsForItsOnlyRoute(t *testing.T) {
	s := alone(t)
	s.topic("other")
	s.queue("a", fragile)
	ch := s.open()
	ch.Fill("a", "1", "2", "3")
	s.set("shovel", "s", inner(object{"dest-queue": nil, "dest-exchange": "x", "dest-exchange-key": "k"}))
	s.awaitText("shovels", `"state":"blocked"`, "was returned")
	ch.Bind("q", "k", "x", nil)
	target.ExpectBodies(t, target.ReceiveN(t, ch.Subscribe("q", true, nil), 3), "1", "2", "3")

	// Under their own keys, some messages may well be meant to go nowhere.
	s.set("shovel", "s", inner(object{"dest-queue": nil, "dest-exchange": "x"}))
	s.await(0, "shovels", "dest_exchange_key", "k")
	s.await(1, "shovels", "state", "running")
	ch.Fill("a", "4")
	s.await(1, "shovels", "forwarded", 1.0)
}

// relayFrames copies AMQP frames, and shows the id of each method to see first.
func relayFrames(from, to net.Conn, see func(frame.MethodID)) {
	defer func() { _ = to.Close() }()
	var unread []byte
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		unread = append(unread, buffer[:n]...)
		if strings.HasPrefix(string(unread), frame.ProtocolHeader) {
			_, _ = to.Write(unread)
			unread = nil
		}
		for f, n, _ := frame.Next(unread, 1<<20); n > 0; f, n, _ = frame.Next(unread, 1<<20) {
			if id, _, _ := frame.SplitMethod(f.Payload); f.Type == frame.TypeMethod {
				see(id)
			}
			_, _ = to.Write(unread[:n])
			unread = unread[n:]
		}
	}
}

// slowLine returns a URI that leads to a site, and delays each delivery. It counts the cancels, and the deliveries that cross one.
func slowLine(t *testing.T, to *site) (uri string, cancels, crossed *atomic.Int64) {
	listener, port := process.Listen(t)
	t.Cleanup(func() { _ = listener.Close() })
	u, err := url.Parse(to.uri())
	target.Must(t, err)
	cancels, crossed = new(atomic.Int64), new(atomic.Int64)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", u.Host)
			if err != nil {
				return
			}
			var cancelled atomic.Bool
			go relayFrames(near, far, func(id frame.MethodID) {
				if id == frame.IDBasicCancel {
					cancels.Add(1)
				}
				if id == frame.IDBasicCancel || id == frame.IDBasicConsume {
					cancelled.Store(id == frame.IDBasicCancel)
				}
			})
			go relayFrames(far, near, func(id frame.MethodID) {
				if id != frame.IDBasicDeliver {
					return
				}
				time.Sleep(time.Millisecond)
				if cancelled.Load() {
					crossed.Add(1)
				}
			})
		}
	}()
	return strings.Replace(to.uri(), u.Host, "127.0.0.1:"+port, 1), cancels, crossed
}

// RabbitMQ's quorum queues count a delivery that crosses a cancel as failed.
func TestFederatedQueueCancelsOnlyWhenNothingIsOnItsWay(t *testing.T) {
	other, host := source(t), startLeveret(t)
	other.queue("q", fragile)
	other.open().Fill("q", numbers(1, 100)...)
	uri, cancels, crossed := slowLine(t, other)
	host.queue("q", object{})
	host.federate("queues", "q", object{"uri": uri, "prefetch-count": 10})
	here := host.open()
	target.Must(t, here.Qos(1, 0, false))
	deliveries := here.Subscribe("q", false, nil)
	for i, want := range numbers(1, 100) {
		m := target.Receive(t, deliveries)
		target.ExpectBodies(t, []amqp.Delivery{m}, want)
		if i == 0 { // it is the consumer's only credit
			target.Eventually(t, "a cancel", func() bool { return cancels.Load() > 0 })
		}
		target.Must(t, m.Ack(false))
	}
	if crossed.Load() > 0 {
		t.Errorf("%d deliveries crossed %d cancels", crossed.Load(), cancels.Load())
	}
}
