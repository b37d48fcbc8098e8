package conformance_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	raw "github.com/leveretmq/leveret/test/internal/rawamqp"
	"github.com/leveretmq/leveret/test/internal/target"
)

type queueShape struct {
	durable, autoDelete, exclusive bool
	args                           amqp.Table
}

func (s queueShape) declare(ch *target.Chan, name string) error {
	_, err := ch.QueueDeclare(name, s.durable, s.autoDelete, s.exclusive, false, s.args)
	return err
}

// queueActions holds every method that names a queue which must exist.
var queueActions = map[string]func(ch *target.Chan, queue string) error{
	"passive declare": func(ch *target.Chan, queue string) error {
		_, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
		return err
	},
	"bind": func(ch *target.Chan, queue string) error { return ch.QueueBind(queue, "k", "amq.direct", false, nil) },
	"purge": func(ch *target.Chan, queue string) error {
		_, err := ch.QueuePurge(queue, false)
		return err
	},
	"get": func(ch *target.Chan, queue string) error {
		_, _, err := ch.Get(queue, true)
		return err
	},
	"consume": func(ch *target.Chan, queue string) error {
		_, err := ch.Consume(queue, "", true, false, false, false, nil)
		return err
	},
}

func lockedText(t *testing.T, queue string) string {
	return "RESOURCE_LOCKED - cannot obtain exclusive access to locked " + describe(t, "queue", queue) +
		". It could be originally declared on another connection or the exclusive property value" +
		" does not match that of the original declaration."
}

func TestMissingQueue(t *testing.T) {
	t.Parallel()
	for name, act := range queueActions {
		runParallel(t, name, func(t *testing.T) {
			ch, queue := target.Open(t), target.Name(t)
			_ = act(ch, queue)
			ch.ExpectClose(404, notFoundText(t, "queue", queue))
		})
	}
}

func TestQueueRedeclare(t *testing.T) {
	t.Parallel()
	with := func(key string, value any) queueShape { return queueShape{durable: true, args: amqp.Table{key: value}} }
	const ttl = "x-message-ttl"
	plain, minute := queueShape{durable: true}, with(ttl, int32(60000))
	for _, tc := range []struct {
		name            string
		original, again queueShape
		arg, difference string
	}{
		{"durable", plain, plain, "", ""},
		{"transient", queueShape{}, queueShape{}, "", ""},
		{"unknown arguments", with("x-note", "a"), with("x-other", "b"), "", ""},
		{"classic is the default type", plain, with("x-queue-type", "classic"), "", ""},
		{"classic left out", with("x-queue-type", "classic"), plain, "", ""},
		{"integer width", minute, with(ttl, int64(60000)), "", ""},
		{"lazy mode", with("x-queue-mode", "lazy"), with("x-queue-mode", "lazy"), "", ""},
		{"version", with("x-queue-version", int32(2)), with("x-queue-version", int32(2)), "", ""},
		{"master locator", with("x-queue-master-locator", "min-masters"), with("x-queue-master-locator", "min-masters"), "", ""},
		{"exclusive is never durable", queueShape{exclusive: true}, queueShape{exclusive: true, durable: true}, "", ""},
		{"durable differs first", plain, queueShape{autoDelete: true}, "durable", "received 'false' but current is 'true'"},
		{"auto_delete differs second", minute, queueShape{durable: true, autoDelete: true},
			"auto_delete", "received 'true' but current is 'false'"},
		{"argument added", plain, minute, ttl, "received the value '60000' of type 'signedint' but current is none"},
		{"argument dropped", minute, plain, ttl, "received none but current is the value '60000' of type 'signedint'"},
		{"argument changed", minute, with(ttl, int32(5)), ttl, "received '5' but current is '60000'"},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch, queue := target.Open(t), target.Name(t)
			target.Must(t, tc.original.declare(ch, queue))
			ch.Fill(queue, "kept")
			if err := tc.again.declare(ch, queue); tc.arg == "" {
				target.Must(t, err)
			} else {
				ch.ExpectClose(406, inequivalentText(t, "queue", queue, tc.arg, tc.difference))
				ch = ch.Conn.Open()
			}
			target.ExpectBodies(t, ch.Drain(queue), "kept")
		})
	}
}

func TestQueueDeclareReportsReadyMessagesAndConsumers(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 5)
	target.Must(t, ch.Qos(2, 0, false))
	target.ReceiveN(t, ch.Subscribe(queue, false, nil), 2)
	active, err := ch.QueueDeclare(queue, true, false, false, false, nil)
	target.Must(t, err)
	passive, err := ch.QueueDeclarePassive(queue, false, true, true, false, amqp.Table{"x-message-ttl": "ignored"})
	target.Must(t, err)
	if want := (amqp.Queue{Name: queue, Messages: 3, Consumers: 1}); active != want || passive != want {
		t.Errorf("declare gave %+v and passive declare %+v, want %+v", active, passive, want)
	}
}

func TestConcurrentDeclaresMakeOneQueue(t *testing.T) {
	t.Parallel()
	ch, queue := target.Open(t), target.Name(t)
	const durable raw.Flags = 2
	clients := make([]*raw.Conn, 8)
	for i := range clients {
		clients[i] = raw.Dial(t)
	}
	for _, c := range clients {
		c.Send(raw.Declare(1, queue, durable), raw.Message(1, queue, "x"))
	}
	for _, c := range clients {
		c.Expect(1, raw.QueueDeclareOk)
	}
	ch.AwaitDepth(queue, len(clients))
}

func TestExclusiveQueueIsLocked(t *testing.T) {
	t.Parallel()
	actions := map[string]func(*target.Chan, string) error{
		"same declare":  queueShape{exclusive: true}.declare,
		"other declare": queueShape{durable: true, autoDelete: true}.declare,
		"unbind":        func(ch *target.Chan, queue string) error { return ch.QueueUnbind(queue, queue, "amq.direct", nil) },
		"delete": func(ch *target.Chan, queue string) error {
			_, err := ch.QueueDelete(queue, false, false, false)
			return err
		},
	}
	for name, act := range queueActions {
		actions[name] = act
	}
	for name, act := range actions {
		runParallel(t, name, func(t *testing.T) {
			owner, stranger, queue := target.Open(t), target.Open(t), target.Name(t)
			target.Must(t, queueShape{exclusive: true}.declare(owner, queue))
			owner.Bind(queue, queue, "amq.direct", nil)
			target.Must(t, owner.Close())
			stranger.Fill(queue, "anyone may publish")
			_ = act(stranger, queue)
			stranger.ExpectClose(405, lockedText(t, queue))
			target.ExpectBodies(t, owner.Conn.Open().Drain(queue), "anyone may publish")
		})
	}
}

func TestExclusivityCannotBeRedeclared(t *testing.T) {
	t.Parallel()
	for _, exclusive := range []bool{true, false} {
		ch, queue := target.Open(t), target.Name(t)
		target.Must(t, queueShape{exclusive: exclusive}.declare(ch, queue))
		_ = queueShape{exclusive: !exclusive}.declare(ch, queue)
		ch.ExpectClose(405, lockedText(t, queue))
	}
}

func TestExclusiveQueueGoesWithItsConnection(t *testing.T) {
	t.Parallel()
	runParallel(t, "after a close", func(t *testing.T) {
		owner, successor, queue := target.Open(t), target.Open(t), target.Name(t)
		target.Must(t, queueShape{exclusive: true, durable: true}.declare(owner, queue))
		owner.Fill(queue, "dropped")
		target.Must(t, owner.Conn.Close())
		awaitQueueGone(t, queue)
		target.Must(t, queueShape{exclusive: true}.declare(successor, queue))
		expectReady(t, successor, queue, 0)
	})
	runParallel(t, "after a hang-up", func(t *testing.T) {
		c, queue := raw.Dial(t), target.Name(t)
		c.Call(raw.Declare(1, queue, raw.Exclusive), 1, raw.QueueDeclareOk)
		c.HangUp()
		awaitQueueGone(t, queue)
	})
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*target.Chan) error{
		"cancel":           func(ch *target.Chan) error { return ch.Cancel("tag", false) },
		"channel close":    func(ch *target.Chan) error { return ch.Close() },
		"connection close": func(ch *target.Chan) error { return ch.Conn.Close() },
	} {
		runParallel(t, name, func(t *testing.T) {
			ch, queue := target.Open(t), target.Name(t)
			target.Must(t, queueShape{autoDelete: true}.declare(ch, queue))
			ch.Fill(queue, "a get is not a consumer")
			ch.Take(queue, true)
			first, second := target.Open(t), target.Open(t)
			consumeAs(t, first, queue, "tag")
			consumeAs(t, second, queue, "tag")
			target.Must(t, leave(first))
			target.Eventually(t, "one consumer", func() bool { return ch.Inspect(queue).Consumers == 1 })
			target.Must(t, leave(second))
			awaitQueueGone(t, queue)
		})
	}
}

func TestPurgeDropsOnlyReadyMessages(t *testing.T) {
	t.Parallel()
	ch := target.Open(t)
	queue := filledQueue(ch, 4)
	held, requeued := ch.Take(queue, false), ch.Take(queue, false)
	target.Must(t, requeued.Reject(true))
	if n, err := ch.QueuePurge(queue, false); n != 3 || err != nil {
		t.Fatalf("purged %d (%v), want 3", n, err)
	}
	ch.Fill(queue, "new")
	target.Must(t, held.Reject(true))
	target.ExpectBodies(t, ch.Drain(queue), "0", "new")
}

func TestQueueDelete(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name                        string
		ready                       int
		consumer, ifUnused, ifEmpty bool
		refusal                     string
	}{
		{name: "unconditional", ready: 2, consumer: true},
		{name: "if unused and unused", ready: 2, ifUnused: true},
		{name: "if empty and only unacked", consumer: true, ifEmpty: true},
		{name: "if unused and in use", consumer: true, ifUnused: true, refusal: " in use"},
		{name: "if empty and not empty", ready: 1, ifEmpty: true, refusal: " not empty"},
		{name: "emptiness is checked first", ready: 1, consumer: true, ifUnused: true, ifEmpty: true, refusal: " not empty"},
	} {
		runParallel(t, tc.name, func(t *testing.T) {
			ch, holder := target.Open(t), target.Open(t)
			queue := filledQueue(ch, tc.ready+1)
			if tc.consumer {
				target.Must(t, holder.Qos(1, 0, false))
				target.Receive(t, holder.Subscribe(queue, false, nil))
			} else {
				holder.Take(queue, false)
			}
			n, err := ch.QueueDelete(queue, tc.ifUnused, tc.ifEmpty, false)
			if tc.refusal != "" {
				ch.ExpectClose(406, "PRECONDITION_FAILED - "+describe(t, "queue", queue)+tc.refusal)
				expectReady(t, holder, queue, tc.ready)
				return
			}
			if n != tc.ready || err != nil {
				t.Fatalf("deleted %d (%v), want %d", n, err, tc.ready)
			}
			awaitQueueGone(t, queue)
			if n, err := ch.QueueDelete(queue, true, true, false); n != 0 || err != nil {
				t.Errorf("a second delete gave %d (%v), want 0", n, err)
			}
		})
	}
}
