package cluster_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

func numerals(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}
}

func acked(t *testing.T, ch *target.Chan, queue, body string) bool {
	t.Helper()
	target.Must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, persistent(body))
	target.Must(t, err)
	return target.Confirmed(t, confirm)
}

func TestADeclareIsInEffectOnEveryNodeWhenItReturns(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	channels := []*target.Chan{c.Nodes[0].Open(), c.Nodes[1].Open(), c.Nodes[2].Open()}
	for i := range 30 {
		declarer, publisher, reader := channels[i%3], channels[(i+1)%3], channels[(i+2)%3]
		exchange, queue := declarer.Exchange("fanout", nil), declarer.Queue(nil)
		declarer.Bind(queue, "", exchange, nil)
		publisher.Send(exchange, "", persistent("at once"))
		target.ExpectBodies(t, reader.Drain(queue), "at once")
	}
}

func TestAClassicQueueIsDownWithItsNodeAndComesBack(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	home, ch := c.Nodes[0], c.Nodes[1].Open()
	declareKind(t, home.Open(), "q", "classic")
	ch.Send("", "q", persistent("kept"))
	cancelled := ch.NotifyCancel(make(chan string, 1))
	target.Receive(t, ch.Subscribe("q", false, nil))

	home.Kill()
	target.Receive(t, cancelled)
	if acked(t, ch, "q", "refused") {
		t.Error("a message for a queue that is down was confirmed")
	}
	clustertest.AwaitRunning(c.Without(home)...)
	_, _, _ = ch.Get("q", true)
	ch.ExpectClose(404, fmt.Sprintf("NOT_FOUND - home node '%s' of durable queue 'q' in vhost '/' is down or inaccessible", home.Name))

	home.Start()
	clustertest.AwaitRunning(c.Nodes...)
	target.ExpectBodies(t, c.Nodes[2].Open().Drain("q"), "kept")
}

func TestMessagesHeldThroughALostNodeGoBack(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	ch := c.Nodes[0].Open()
	declareKind(t, ch, "q", "classic")
	ch.Fill("q", numerals(5)...)
	far := c.Nodes[1].Open()
	target.Must(t, far.Qos(2, 0, false))
	target.ReceiveN(t, far.Subscribe("q", false, nil), 2)
	ch.AwaitDepth("q", 3)
	c.Nodes[1].Kill()
	ch.AwaitDepth("q", 5)
	target.ExpectBodies(t, ch.Drain("q"), numerals(5)...)
}

func TestALoneNodeKeepsItsMessagesAndAPolicyReplicatesThem(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 1)
	first := c.Nodes[0]
	ch := first.Open()
	declareKind(t, ch, "mirrored", "classic")
	declareKind(t, ch, "quorum", "quorum")
	bodies := numerals(3000)
	ch.Fill("mirrored", bodies...)
	ch.Fill("quorum", bodies...)
	target.Must(t, ch.Qos(1, 0, false))
	deliveries := ch.Subscribe("mirrored", false, nil)
	held := target.Receive(t, deliveries)

	c.Grow(2)
	c.Nodes[1].Ctl("set_policy", "ha", "^mirrored$", `{"ha-mode":"all"}`)
	awaitReplicas(t, first, "mirrored", c.Nodes...)
	awaitReplicas(t, first, "quorum", c.Nodes...)
	target.Must(t, held.Ack(false))
	if next := target.Receive(t, deliveries); string(next.Body) != "1" || next.Redelivered {
		t.Errorf("the consumer went on with %q, redelivered %v", next.Body, next.Redelivered)
	}
	ch.Inspect("mirrored") // which is answered once the ack is committed
	first.Kill()
	for queue, want := range map[string][]string{"mirrored": bodies[1:], "quorum": bodies} {
		target.ExpectBodies(t, target.ReceiveN(t, c.Nodes[2].Open().Subscribe(queue, true, nil), len(want)), want...)
	}
}

func TestAMinorityRefusesReplicatedWrites(t *testing.T) {
	t.Parallel()
	c := clustertest.StartRelayed(t, 3)
	leader, ch := c.Nodes[0], c.Nodes[0].Open()
	declareKind(t, ch, "q", "quorum")
	declareKind(t, ch, "own", "classic")
	ch.Fill("q", "before")
	deliveries := leader.Open().Subscribe("q", false, nil)
	target.Receive(t, deliveries)
	c.Isolate(leader)
	if acked(t, ch, "q", "alone") {
		t.Error("a minority confirmed a message")
	}
	if !acked(t, ch, "own", "local") {
		t.Error("a classic queue of the node itself refused a message")
	}
	clustertest.AwaitRunning(c.Without(leader)...)
	c.Nodes[1].Open().Fill("q", "majority")
	c.Heal()
	target.ExpectBodies(t, target.ReceiveN(t, deliveries, 1), "majority")
}

func TestOutcomesForDeliveriesFromBeforeAFailoverCount(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	leader, other := c.Nodes[0], c.Nodes[1]
	ch := leader.Open()
	for _, queue := range []string{"plain", "transacted", "out"} {
		declareKind(t, ch, queue, "quorum")
	}
	ch.Fill("plain", "one")
	ch.Fill("transacted", "two")
	plain, transacted := other.Open(), other.Open()
	target.Must(t, transacted.Tx())
	fromPlain, fromTransacted := plain.Subscribe("plain", false, nil), transacted.Subscribe("transacted", false, nil)
	held := target.Receive(t, fromPlain)
	target.Must(t, target.Receive(t, fromTransacted).Ack(false))
	target.Must(t, transacted.PublishWithContext(t.Context(), "", "out", false, false, persistent("result")))

	leader.Kill()
	target.Must(t, held.Ack(false))
	target.Must(t, transacted.TxCommit())
	target.Must(t, plain.Close())
	target.Must(t, transacted.Close())
	ch = other.Open()
	target.ExpectBodies(t, slices.Concat(ch.Drain("plain"), ch.Drain("transacted"), ch.Drain("out")), "result")
}

func TestAQuorumQueueKeepsItsRulesAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	declareKind(t, c.Nodes[2].Open(), "dead", "classic")
	queue := c.Nodes[0].Open().Queue(amqp.Table{
		"x-queue-type": "quorum", "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead",
		"x-max-length": 2, "x-overflow": "reject-publish",
	})
	ch := c.Nodes[1].Open()
	ch.Fill(queue, "poison", "settled")
	first, second := ch.Take(queue, false), ch.Take(queue, false)
	target.Must(t, first.Nack(false, true))
	target.Must(t, second.Ack(false))
	ch.AwaitDepth(queue, 1)

	c.Nodes[0].Kill()
	again := ch.Take(queue, false)
	if count := again.Headers["x-delivery-count"]; string(again.Body) != "poison" || count != int64(1) {
		t.Fatalf("got %q with a count of %v", again.Body, count)
	}
	target.Must(t, again.Nack(false, true))
	target.ExpectBodies(t, []amqp.Delivery{ch.Take("dead", true)}, "poison")
	target.ExpectBodies(t, ch.Drain(queue))
	ch.Fill(queue, "one", "two")
	if acked(t, ch, queue, "three") && acked(t, ch, queue, "four") {
		t.Error("the length limit is gone")
	}
}

func TestAPauseOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	queue := c.Nodes[0].Open().Queue(amqp.Table{"x-queue-type": "quorum"})
	ch := c.Nodes[1].Open()
	ch.Fill(queue, "waits")
	c.Nodes[1].Ctl("pause_queue", queue)
	deliveries := c.Nodes[2].Open().Subscribe(queue, true, nil)

	c.Nodes[0].Kill()
	target.ExpectBodies(t, ch.Drain(queue))
	ch.AwaitDepth(queue, 1)
	c.Nodes[2].Ctl("resume_queue", queue)
	target.ExpectBodies(t, target.ReceiveN(t, deliveries, 1), "waits")
}

func TestAGroupKeepsItsOrderAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	queue := c.Nodes[0].Open().Queue(amqp.Table{"x-queue-type": "quorum", "x-retry-delay": 600_000})
	ch := c.Nodes[1].Open()
	send := func(body string, priority uint8) {
		ch.Send("", queue, amqp.Publishing{Body: []byte(body), Priority: priority, Headers: amqp.Table{"x-group-id": body[:1]}})
	}
	send("a1", 0)
	target.Must(t, ch.Take(queue, false).Nack(false, true))
	send("a2", 0)
	send("b1", 0)

	c.Nodes[0].Kill()
	ch.AwaitDepth(queue, 3)
	send("b2", 9)
	send("c1", 9)
	target.ExpectBodies(t, ch.Drain(queue), "c1", "b1", "b2")
}

func TestANodeThatWasAwayAndANewReplicaCatchUp(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	ch, away := c.Nodes[0].Open(), c.Nodes[2]
	declareKind(t, ch, "q", "quorum")
	ch.Fill("q", numerals(100)...)
	away.Stop()
	for range 50 {
		ch.Take("q", true)
	}
	away.Start()
	clustertest.AwaitRunning(c.Nodes...)
	c.Nodes[0].Ctl("delete_member", "q", c.Nodes[1].Name)
	awaitReplicas(t, away, "q", c.Nodes[0], away)
	ch.Fill("q", "later")
	c.Nodes[0].Ctl("add_member", "q", c.Nodes[1].Name)
	if got, want := readEveryReplica(t, c, "q")["q"], append(numerals(100)[50:], "later"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the replicas hold %q", got)
	}
}

func TestRequestAndReplyAcrossNodes(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 3)
	declareKind(t, c.Nodes[0].Open(), "requests", "quorum")
	client, server := c.Nodes[1].Open(), c.Nodes[2].Open()
	replies := client.Subscribe("amq.rabbitmq.reply-to", true, nil)
	client.Send("", "requests", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
	server.Send("", server.Take("requests", true).ReplyTo, amqp.Publishing{Body: []byte("pong")})
	target.ExpectBodies(t, target.ReceiveN(t, replies, 1), "pong")
}

func TestADelayedMessageWaitsForRoomOnAnotherNode(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, 2)
	ch, other := c.Nodes[0].Open(), c.Nodes[1].Open()
	full := other.Queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	unique := other.Queue(amqp.Table{"x-message-deduplication": true})
	later := ch.Exchange("x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	ch.Bind(full, "", later, nil)
	ch.Bind(unique, "", later, nil)
	for _, body := range []string{"a1", "a2", "b1"} {
		ch.Send(later, "", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-delay": 1, "x-deduplication-header": body[:1]}})
	}
	ch.AwaitDepth(unique, 2)
	target.ExpectBodies(t, []amqp.Delivery{ch.Take(full, true), ch.Take(full, true), ch.Take(full, true)}, "a1", "a2", "b1")
	awaitAnswer(t, c.Nodes[0], "exchanges/%2F/"+later+"?columns=messages_delayed", `{"messages_delayed":0}`)
	target.ExpectBodies(t, ch.Drain(unique), "a1", "b1")
}
