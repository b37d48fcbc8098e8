package leverettest_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/leverettest"
)

func TestNacksFollowTheSeedAndSpareOtherQueues(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c := dial(t, b.AMQPURL, "q", "spared")
	fault := leverettest.Fault{Kind: "nack", Queue: "q", Share: 0.25, Seed: 3}
	end := b.Inject(fault)
	if nacked := c.nacked(c.send("", "spared", 50)); nacked != nil {
		t.Errorf("another queue nacked %v", nacked)
	}
	together := c.nacked(c.send("amq.fanout", "", 200))
	if len(together) < 25 || len(together) > 75 || c.length("q") != 200-len(together) || c.length("spared") != 250 {
		t.Errorf("%d of 200 were nacked, and the queues hold %d and %d", len(together), c.length("q"), c.length("spared"))
	}
	end()
	end = b.Inject(fault)
	for i := range 30 { // in batches of one
		if nacked := c.nacked(c.send("", "q", 1)) != nil; nacked != slices.Contains(together, i) {
			t.Errorf("publish %d: nacked is %v, and the first run nacked %v", i, nacked, together)
		}
	}
	end()
	if nacked := c.nacked(c.send("", "q", 50)); nacked != nil {
		t.Errorf("after its end, it nacked %v", nacked)
	}
}

func TestNacksSpareOtherVHostsAndTheBrokersOwnWork(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c, other := dial(t, b.AMQPURL, "dead"), dial(t, otherVHost(t, b), "q")
	_, err := c.QueueDeclare("q", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
	must(t, err)
	c.nacked(c.send("", "q", 1))
	b.Inject(leverettest.Fault{Kind: "nack", VHost: "/"})
	if other.nacked(other.send("", "q", 1)) != nil || c.nacked(c.send("", "q", 1)) == nil {
		t.Error("the fault is not in its vhost alone")
	}
	if got := stomp(t, b)("q"); got != "ERROR" {
		t.Errorf("STOMP got %q", got)
	}
	must(t, receive(t, c.consume("q")).Reject(false))
	if letter := receive(t, c.consume("dead")); string(letter.Body) != "0" {
		t.Errorf("the dead letter is %q", letter.Body)
	}
}

func TestLostAcksRedeliver(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c := dial(t, b.AMQPURL, "q")
	c.nacked(c.send("", "q", 20))
	b.Inject(leverettest.Fault{Kind: "redeliver", Queue: "q", Share: 0.5, Count: 5})
	deliveries, seen := c.consume("q"), map[string]bool{}
	for range 25 {
		d := receive(t, deliveries)
		if d.Redelivered != seen[string(d.Body)] {
			t.Errorf("message %s: redelivered is %v", d.Body, d.Redelivered)
		}
		seen[string(d.Body)] = true
		must(t, d.Ack(false))
	}
	must(t, c.Close())
	if left := dial(t, b.AMQPURL).length("q"); len(seen) != 20 || left != 0 {
		t.Errorf("%d messages came, and %d are left", len(seen), left)
	}
}

func TestADelayHoldsOnlyTheConfirm(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c, spared := dial(t, b.AMQPURL, "q"), dial(t, b.AMQPURL, "spared")
	b.Inject(leverettest.Fault{Kind: "delay", Queue: "q", Delay: 10 * time.Minute})
	deliveries := c.consume("q")
	first := c.send("", "q", 1)[0]
	receive(t, deliveries)
	c.send("", "q", 1)
	receive(t, deliveries) // so the connection is still read
	spared.nacked(spared.send("", "spared", 1))
	if c.length("q") != 0 || first.Acked() {
		t.Error("the confirm has come")
	}
	tx := dial(t, b.AMQPURL)
	must(t, tx.Tx())
	must(t, tx.Publish("", "q", false, false, amqp.Publishing{}))
	go tx.TxCommit() //nolint:errcheck // it is still waiting at the end, and must not keep the broker from stopping
	receive(t, deliveries)
}

func TestDelayedAnswersCome(t *testing.T) {
	t.Parallel()
	const delay = 50 * time.Millisecond
	b := leverettest.Start(t)
	c, tx, send := dial(t, b.AMQPURL, "q"), dial(t, b.AMQPURL), stomp(t, b)
	must(t, tx.Tx())
	b.Inject(leverettest.Fault{Kind: "delay", Delay: delay})
	for name, succeeds := range map[string]func() bool{
		"confirm":       func() bool { return c.nacked(c.send("", "q", 100)) == nil },
		"STOMP receipt": func() bool { return send("q") == "RECEIPT" },
		"commit": func() bool {
			return tx.Publish("", "q", false, false, amqp.Publishing{}) == nil && tx.TxCommit() == nil
		},
	} {
		start := time.Now()
		if ok, took := succeeds(), time.Since(start); !ok || took < delay {
			t.Errorf("%s: success is %v after %v", name, ok, took)
		}
	}
}

func TestDropCutsAQueuesConsumers(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	publisher, consumer := dial(t, b.AMQPURL, "q"), dial(t, b.AMQPURL)
	publisher.send("", "q", 1)
	receive(t, consumer.consume("q"))
	closed := consumer.conn.NotifyClose(make(chan *amqp.Error, 1))
	b.Inject(leverettest.Fault{Kind: "drop", Queue: "q"})
	if err := receive(t, closed); err == nil || err.Server {
		t.Errorf("the connection ended with %v, and not by a lost socket", err)
	}
	if d := receive(t, publisher.consume("q")); !d.Redelivered {
		t.Error("the unacknowledged message is not marked")
	}
}

func TestDropsRepeat(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	other, send := dial(t, otherVHost(t, b), "q"), stomp(t, b)
	end := b.Inject(leverettest.Fault{Kind: "drop", VHost: "/", Every: 10 * time.Millisecond})
	if got := send("q"); got != "" {
		t.Errorf("STOMP got %q", got)
	}
	for range 2 {
		if conn, err := amqp.Dial(b.AMQPURL); err == nil { // it may be cut as it opens
			_ = receive(t, conn.NotifyClose(make(chan *amqp.Error, 1)))
		}
	}
	end()
	if _, answer := call(t, b, "GET", "faults", ""); answer != "[]" || other.length("q") != 0 {
		t.Errorf("the faults are %s", answer)
	}
}

func TestAnAlarmBlocksItsScope(t *testing.T) {
	t.Parallel()
	for vhost, health := range map[string]int{"other": 200, "": 503} {
		b := leverettest.Start(t)
		c, outside := dial(t, otherVHost(t, b), "q"), dial(t, b.AMQPURL, "q")
		notices := c.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
		end := b.Inject(leverettest.Fault{Kind: "alarm", VHost: vhost, Resource: "disk"})
		confirms := c.send("", "q", 1)
		if notice := receive(t, notices); !notice.Active || notice.Reason != "low on disk" {
			t.Errorf("in %q: got %+v", vhost, notice)
		}
		if status, _ := call(t, b, "GET", "health/checks/alarms", ""); status != health {
			t.Errorf("in %q: the health check says %d", vhost, status)
		}
		if vhost != "" && (outside.nacked(outside.send("", "q", 1)) != nil || stomp(t, b)("q") != "RECEIPT") {
			t.Error("a publish in another vhost failed")
		}
		if dial(t, b.AMQPURL+"other").length("q") != 0 {
			t.Errorf("in %q: the publish got through", vhost)
		}
		end()
		if receive(t, notices).Active || c.nacked(confirms) != nil {
			t.Errorf("in %q: the publisher did not go on", vhost)
		}
	}
}

func TestFaultsOverHTTP(t *testing.T) {
	t.Parallel()
	b := leverettest.Start(t)
	c := dial(t, b.AMQPURL, "q")
	expect := func(request, body string, status int, mention string) {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		if got, answer := call(t, b, method, path, body); got != status || !strings.Contains(answer, mention) {
			t.Errorf("%s %s: got %d %s, want %d with %q", request, body, got, answer, status, mention)
		}
	}
	expect("PUT faults/f", `{"kind":"nack","count":9}`, 201, "")
	expect("PUT faults/f", `{"kind":"nack","count":2}`, 204, "")
	expect("PUT faults/f", `{"kind":"nack","qeue":"q"}`, 400, "qeue")
	expect("PUT faults/f", `{"kind":"nack","share":0}`, 400, "share")
	expect("PUT faults/f", `{"kind":"nack","share":"half"}`, 400, "share must be a number")
	expect("PUT faults/f", `{"kind":"nack","vhost":"none"}`, 404, "vhost")
	if nacked := c.nacked(c.send("", "q", 5)); !slices.Equal(nacked, []int{0, 1}) {
		t.Errorf("nacked %v", nacked)
	}
	expect("GET faults/f", "", 200, `"hits":2`)
	expect("DELETE faults/f", "", 204, "")
	expect("DELETE faults/f", "", 404, "")
}
