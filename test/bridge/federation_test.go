package bridge

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

const copies = "exchanges/$V/x/bindings/source"

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

func TestExchangeFollowsItsBindings(t *testing.T) {
	eachPair(t, func(t *testing.T, host, other *site) {
		host.topic("first")
		host.federate("exchanges", "x", object{"uri": other.uri(), "expires": 600_000, "message-ttl": 500_000})
		bare := strings.Replace(other.uri(), "guest:guest@", "", 1)
		expectFields(t, "status", host.list("federation-links/$V")[0], object{"type": "exchange", "exchange": "x", "upstream": "up", "upstream_exchange": "x", "uri": bare})
		expectFields(t, "the backlog", other.list("queues/$V")[0]["arguments"].(object), object{
			"x-expires": 600_000.0, "x-message-ttl": 500_000.0, "x-internal-purpose": "federation", "x-queue-type": "classic",
		})

		here, there := host.open(), other.open()
		here.Bind("q", "second", "x", nil)
		other.await(1, copies, "routing_key", "second")
		target.Must(t, here.QueueUnbind("q", "first", "x", nil))
		other.await(0, copies, "routing_key", "first")
		there.Send("x", "first", text("unwanted"))
		there.Send("x", "second", amqp.Publishing{UserId: "guest", Body: []byte("wanted")})
		m := here.Take("q", true)
		if string(m.Body) != "wanted" || m.Exchange != "x" || m.RoutingKey != "second" || m.UserId != "" {
			t.Errorf("got %+v", m)
		}
		expectFields(t, "x-received-from", hops(m, "x-received-from")[0], object{"uri": bare, "exchange": "x", "redelivered": false, "vhost": other.vhost})

		host.must("DELETE policies/$V/federate", nil)
		other.await(0, "queues/$V", "durable", true)
		other.await(0, "exchanges/$V", "type", "x-federation-upstream")
	})
}

func TestTwoWayFederationDeliversOnce(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *site) {
		for _, s := range []*site{a, b} {
			s.topic("k")
			if s.process != nil {
				s.must("PUT cluster-name", object{"name": "renamed " + s.httpURL})
			}
		}
		a.federate("exchanges", "x", object{"uri": b.uri(), "max-hops": 5})
		b.federate("exchanges", "x", object{"uri": a.uri(), "max-hops": 5})
		ends := []*target.Chan{a.open(), b.open()}
		// Each message follows, on the same link, the echo of the last, if there is one.
		for i := range 4 {
			ends[i%2].Send("x", "k", text(strconv.Itoa(i)))
			for _, ch := range ends {
				target.ExpectBodies(t, []amqp.Delivery{ch.Take("q", true)}, strconv.Itoa(i))
			}
		}
	})
}

func TestHopsAreCounted(t *testing.T) {
	s := alone(t)
	var chain []*site
	for i := range 4 {
		at := s.newVHost(strconv.Itoa(i))
		at.topic("k")
		chain = append(chain, at)
		if i > 0 {
			at.federate("exchanges", "x", object{"uri": chain[i-1].localURI(), "max-hops": 2, "trust-user-id": true, "bind-nowait": i == 1})
		}
	}
	last := chain[3].open()
	last.Bind("q", "far", "x", nil)
	chain[1].await(1, copies, "routing_key", "far")
	chain[0].open().Send("x", "k", text("three hops"))
	chain[2].open().AwaitDepth("q", 1)
	chain[1].open().Send("x", "far", amqp.Publishing{UserId: "guest", Body: []byte("two hops")})
	if m := last.Take("q", true); string(m.Body) != "two hops" || len(hops(m, "x-received-from")) != 2 || m.UserId != "guest" {
		t.Errorf("got %+v", m)
	}
	chain[0].await(0, copies, "routing_key", "far")
	if link := s.list("federation-links/3")[0]; link["forwarded"].(float64) > 1 {
		t.Errorf("the last link has carried more than one message: %v", link)
	}
}

func TestBacklogOutlivesItsLink(t *testing.T) {
	host := alone(t)
	other := startLeveret(t)
	host.topic("k")
	host.must("POST bindings/$V/e/x/q/q", object{"routing_key": "stale"})
	host.federate("exchanges", "x", object{"uri": other.uri(), "resource-cleanup-mode": "never", "queue-type": "quorum"})
	host.must("DELETE policies/$V/federate", nil)
	other.await(0, "consumers", "ack_required", true)
	host.must("DELETE bindings/$V/e/x/q/q/stale", nil)
	there := other.open()
	there.Send("x", "k", text("while removed"))
	host.federate("exchanges", "x", object{"uri": other.uri(), "queue-type": "quorum"})
	other.await(0, copies, "routing_key", "stale")
	target.ExpectBodies(t, []amqp.Delivery{host.open().Take("q", true)}, "while removed")

	host.process.Stop()
	there.Send("x", "k", text("while stopped"))
	host.revive()
	target.ExpectBodies(t, []amqp.Delivery{host.open().Take("q", true)}, "while stopped")

	host.set("federation-upstream", "up", object{"uri": other.uri()})
	other.await(1, "queues", "type", "classic")
	other.await(1, "consumers", "ack_required", true)
	host.must("DELETE exchanges/$V/x", nil)
	other.await(0, "queues", "durable", true)
}

func TestQueueTakesOnlyWhatIsWantedHereAndNotThere(t *testing.T) {
	eachPair(t, func(t *testing.T, host, other *site) {
		host.queue("q", object{})
		host.federate("queues", "q", object{"uri": other.uri(), "queue": "remote", "consumer-tag": "tag"})
		expectFields(t, "status", host.list("federation-links/$V")[0], object{"type": "queue", "queue": "q", "upstream_queue": "remote", "consumer_tag": "tag"})
		here, there := host.open(), other.open()
		consumers := func(n int) {
			t.Helper()
			target.Eventually(t, strconv.Itoa(n)+" consumers upstream", func() bool { return there.Inspect("remote").Consumers == n })
		}
		there.Bind("remote", "k", "amq.direct", nil)
		there.Send("amq.direct", "k", amqp.Publishing{Headers: amqp.Table{"CC": []any{"copy"}}})
		if q := there.Inspect("remote"); q.Messages != 1 || q.Consumers != 0 {
			t.Errorf("with no consumer downstream, the upstream has %+v", q)
		}
		m := target.Receive(t, here.Subscribe("q", true, nil))
		expectFields(t, "headers", m.Headers, object{"x-original-exchange": "amq.direct", "x-original-routing-key": "k", "CC": nil})
		expectFields(t, "x-received-from", hops(m, "x-received-from")[0], object{"visit-count": int64(1), "redelivered": false})

		own := there.Subscribe("remote", true, nil)
		consumers(2)
		there.Fill("remote", "1", "2", "3", "4")
		target.ExpectBodies(t, target.ReceiveN(t, own, 4), "1", "2", "3", "4")
		target.Must(t, here.Close())
		consumers(1)
	})
}

func TestPoliciesChooseUpstreams(t *testing.T) {
	s := alone(t)
	for _, name := range []string{"east-1", "east-2", "west"} {
		s.set("federation-upstream", name, object{"uri": s.newVHost(name).localURI()})
	}
	s.set("federation-upstream-set", "set", []object{{"upstream": "west", "queue": "renamed"}, {"upstream": "undefined"}})
	policy := func(key, value string) {
		s.must("PUT policies/$V/p", object{"pattern": "^q", "definition": object{key: value}})
	}
	policy("federation-upstream-pattern", "^east")
	_, err := s.open().QueueDeclare("q", false, false, false, false, nil)
	target.Must(t, err)
	s.await(2, "federation-links", "status", "running")
	policy("federation-upstream-set", "set")
	s.await(1, "federation-links", "upstream_queue", "renamed")
	policy("federation-upstream-set", "all")
	s.await(3, "federation-links", "upstream_queue", "q")

	s.must("DELETE vhosts/west", nil)
	id := s.await(1, "federation-links/state/down", "upstream", "west")[0]["id"].(string)
	if out, _ := s.ctl("federation_status", "--only-down"); !strings.Contains(out, id) || strings.Contains(out, "east") {
		t.Errorf("federation_status:\n%s", out)
	}
	if out, status := s.ctl("restart_federation_link", id); status != 0 {
		t.Errorf("restart_federation_link: %s", out)
	}
	policy("federation-upstream", "east-1")
	s.await(1, "federation-links", "type", "queue")
	s.must("DELETE queues/$V/q", nil)
	s.await(0, "federation-links", "type", "queue")
}
