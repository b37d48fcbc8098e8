package broker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

func TestCountersAgreeAtEveryLevel(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	conn := s.dial("/", "guest")
	ch := sure(conn.Channel())
	s.ok(ch.Confirm(false))
	for _, key := range []string{"q", "q", "q", "q", "q", "q", "returned", "dropped"} {
		sure(ch.PublishWithDeferredConfirm("", key, key == "returned", false, amqp.Publishing{Body: []byte("abc")})).Wait()
	}
	_, _, err := ch.Get("q", true)
	s.ok(err)
	got, _, err := ch.Get("q", false)
	s.ok(err)
	s.ok(got.Nack(false, true))
	s.ok(ch.Qos(2, 0, false))
	deliveries := sure(ch.Consume("q", "tag", false, true, false, false, amqp.Table{"x-priority": int64(1)}))
	s.ok(receive(t, deliveries).Ack(false))
	receive(t, deliveries)
	receive(t, deliveries)

	want := broker.Counters{Publish: 8, Confirm: 8, ReturnUnroutable: 1, DropUnroutable: 1, Deliver: 3, Get: 1, GetNoAck: 1, Redeliver: 1, Ack: 1}
	s.becomes("the vhost's counters", func() any { return s.Totals("/").Counters }, want)
	client := s.Connections("/")[0]
	channel := s.Channels("")[0]
	s.equal("the channel", channel, broker.ChannelInfo{
		ID: channel.ID, Name: fmt.Sprint(conn.LocalAddr(), " -> ", s.Address, " (1)"), Number: 1, Connection: client, VHost: "/", User: "guest",
		Confirm: true, Consumers: 1, Unacked: 2, Prefetch: 2, Counters: want,
	})
	s.equal("the consumers", s.Consumers(""), []broker.ConsumerInfo{{
		VHost: "/", Queue: "q", Tag: "tag", Connection: client, ChannelID: channel.ID, ChannelNumber: 1, ChannelName: channel.Name,
		AckRequired: true, Exclusive: true, Active: true, Activity: "up", Prefetch: 2, Unacked: 2, Arguments: table("x-priority", 1),
	}})
	q := s.info("q")
	s.equal("the queue's counters", q.Counters, broker.Counters{Publish: 6, Deliver: 3, Get: 1, GetNoAck: 1, Redeliver: 1, Ack: 1})
	s.equal("the queue", fmt.Sprint(q.Ready, q.ReadyBytes, q.Unacked, q.UnackedBytes, q.Enqueued, q.Dequeued, q.Consumers, q.ActiveConsumers), "2 6 2 6 6 2 1 0")
	x, _ := s.Exchange("/", "")
	s.equal("the exchange", fmt.Sprint(x.PublishIn, x.PublishOut), "8 6")

	s.ok(conn.Close())
	sure(s.operator.DeleteQueue("q", false, false))
	totals := s.Totals("")
	s.equal("the node's counters", totals.Counters, want)
	s.equal("churn", totals.Churn, broker.Churn{
		ConnectionsCreated: 1, ConnectionsClosed: 1, ChannelsCreated: 1, ChannelsClosed: 1, QueuesCreated: 1, QueuesDeleted: 1,
	})
	s.equal("what is left", fmt.Sprint(totals.Connections, totals.Channels, totals.Consumers, totals.Queues, totals.RecvBytes > 0), "0 0 0 0 true")
}

func TestChannelShowsItsTransaction(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	s.put("q", "1", "2")
	ch := s.channel()
	s.ok(ch.Tx())
	deliveries := sure(ch.Consume("q", "", false, false, false, false, nil))
	first := receive(t, deliveries)
	receive(t, deliveries)
	state := func() any {
		c := s.Channels("/")[0]
		return fmt.Sprint(c.Transactional, c.Unacked, c.Uncommitted, c.AcksUncommitted, c.Counters.Publish, c.Counters.Ack)
	}
	for _, end := range []struct {
		do   func() error
		want string
	}{{ch.TxRollback, "true 2 0 0 0 0"}, {ch.TxCommit, "true 1 0 0 1 1"}} {
		s.ok(first.Ack(false))
		s.ok(ch.Publish("amq.fanout", "", false, false, amqp.Publishing{}))
		s.becomes("the channel", state, "true 1 1 1 0 0")
		s.ok(end.do())
		s.becomes("the channel", state, end.want)
	}
}

func TestConnectionShowsAlarmsAndCanBeClosed(t *testing.T) {
	s := serve(t)
	conn := s.dial("/", "guest")
	ch, closed := sure(conn.Channel()), conn.NotifyClose(make(chan *amqp.Error, 1))
	client := s.Connection(fmt.Sprint(conn.LocalAddr(), " -> ", s.Address))
	info := client.Info()
	platform, _ := info.Properties.Get("platform")
	s.equal("the connection", fmt.Sprint(info.Protocol, "|", info.Mechanism, "|", info.State, "|", info.Channels, "|", string(platform.Data)),
		"AMQP 0-9-1|PLAIN|running|1|golang")
	s.Alarms.Set("memory", true)
	s.equal("the state", client.Info().State, "blocking")
	s.ok(ch.Publish("", "q", false, false, amqp.Publishing{}))
	s.becomes("the state", func() any { return client.Info().State }, "blocked")
	client.Disconnect("enough")
	s.equal("connections", len(s.Connections("")), 0)
	s.refused(receive(t, closed), "320 CONNECTION_FORCED - enough")
}

func TestStuckDeadLettersAreNotUnacknowledged(t *testing.T) {
	s := serve(t)
	s.define(queue("q", "x-queue-type", "quorum", "x-overflow", "reject-publish", "x-dead-letter-strategy", "at-least-once", "x-dead-letter-exchange", "absent"))
	s.put("q", "1", "2")
	sure(s.operator.Get("q", 1, broker.Reject, -1))
	s.holds("q", "1", "2")
	q := s.info("q")
	s.equal("the queue", fmt.Sprint(q.Ready, q.Unacked, q.UnackedBytes, q.Enqueued, q.Dequeued), "1 0 0 2 1")
	q = s.restart().info("q")
	s.equal("the queue after a restart", fmt.Sprint(q.Ready, q.Unacked, q.Enqueued, q.Dequeued), "2 0 2 0")
}

func TestListingFollowsChurn(t *testing.T) {
	s, rng, model := serve(t), rand.New(rand.NewPCG(1, 2)), map[string]*broker.Queue{}
	for _, changes := range []int{0, 50, 1, 3, 200, 40_000, 2} { // one burst is too long to keep track of
		for range changes {
			name := fmt.Sprint(rng.IntN(100))
			if model[name] != nil {
				sure(s.operator.DeleteQueue(name, false, false))
				delete(model, name)
			} else {
				sure(s.operator.DeclareQueue(catalog.Queue{Name: name}))
				model[name] = s.Queue("/", name)
			}
		}
		names := slices.Sorted(maps.Keys(model))
		if !slices.EqualFunc(s.Queues("/"), names, func(q *broker.Queue, name string) bool { return q == model[name] }) {
			t.Fatalf("after %d changes the list is %v, want %v", changes, s.Queues("/"), names)
		}
	}
}

func TestBindingsBySourceAndDestination(t *testing.T) {
	s := serve(t)
	implicit := catalog.Binding{VHost: "/", Destination: "amq-like", Key: "amq-like"}
	toQueue := catalog.Binding{VHost: "/", Source: "amq.direct", Destination: "amq-like", Key: "k", Arguments: table("a", 1)}
	toExchange := catalog.Binding{VHost: "/", Source: "amq.direct", Destination: "amq.fanout", ToExchange: true, Arguments: table("b", 2)}
	s.define(queue("amq-like"), toQueue, toExchange)
	s.equal("all", s.Bindings(""), []catalog.Binding{implicit, toExchange, toQueue})
	s.equal("by source", s.BindingsFrom("/", "amq.direct"), []catalog.Binding{toExchange, toQueue})
	s.equal("by the default source", s.BindingsFrom("/", ""), []catalog.Binding{implicit})
	s.equal("by queue", s.BindingsTo("/", "amq-like", false), []catalog.Binding{implicit, toQueue})
	s.equal("by exchange", s.BindingsTo("/", "amq.fanout", true), []catalog.Binding{toExchange})
}

// The race detector, and a deadlock, are what this can find beyond its count.
func TestAdministrationBesideTraffic(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	var admin sync.WaitGroup
	done := make(chan struct{})
	admin.Go(func() {
		for i := 0; ; i++ {
			s.Totals("")
			s.Channels("")
			s.Consumers("")
			s.Bindings("")
			s.Exchanges("")
			_, _, err := s.operator.Browse("q", message.ID{}, 10, 1)
			for _, err := range []error{
				err, s.operator.Pause("q", true), s.Define(shop()...), s.operator.Pause("q", false), s.Undefine(catalog.VHost{Name: "shop"}),
				s.Define(catalog.VHost{Name: "/", Tracing: i%2 == 0}, newPolicy("p", "", 0, fmt.Sprintf(`{"max-length":%d}`, 9999+i)).Parameter(),
					catalog.Permission{VHost: "/", User: "guest", Write: fmt.Sprint("amq|", i), Read: "q"}),
			} {
				if err != nil {
					t.Error(err)
				}
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	deliveries := sure(s.channel().Consume("q", "", false, false, false, false, nil))
	for round := range 20 {
		ch := s.channel()
		for i := range 20 {
			s.ok(ch.Publish("", "q", false, false, amqp.Publishing{Body: make([]byte, round*i)}))
		}
		for range 20 {
			s.ok(receive(t, deliveries).Ack(false))
		}
	}
	close(done)
	admin.Wait()
	s.becomes("acknowledgements", func() any { return s.info("q").Counters.Ack }, uint64(400))
}

func TestFirehose(t *testing.T) {
	s := serve(t)
	s.define(queue("q"), queue("taps"), catalog.Binding{VHost: "/", Source: "amq.rabbitmq.trace", Destination: "taps", Key: "#"},
		catalog.Binding{VHost: "/", Source: "amq.direct", Destination: "q", Key: "k"})
	conn := s.dial("/", "guest")
	ch := sure(conn.Channel())
	taps := sure(s.channel().Consume("taps", "", true, false, false, false, nil))
	pass := func(body string) {
		s.ok(publish(ch, "amq.direct", "k", amqp.Publishing{Body: []byte(body), Priority: 3, Headers: amqp.Table{"h": "v"}}))
		_, _, err := ch.Get("q", true)
		s.ok(err)
	}
	pass("before")
	for _, body := range []string{"first", "second"} {
		s.define(catalog.VHost{Name: "/", Tracing: true})
		pass(body)
		for _, want := range []struct {
			key, header string
			value       any
		}{{"publish.amq.direct", "routed_queues", []any{"q"}}, {"deliver.q", "redelivered", int32(0)}} {
			d := receive(t, taps)
			s.equal("the trace", d.Exchange+" "+d.RoutingKey+" "+string(d.Body), "amq.rabbitmq.trace "+want.key+" "+body)
			s.equal("its headers", d.Headers, amqp.Table{
				"exchange_name": "amq.direct", "routing_keys": []any{"k"}, "node": "", "vhost": "/", "user": "guest", "channel": int32(1),
				"connection": fmt.Sprint(conn.LocalAddr(), " -> ", s.Address), want.header: want.value,
				"properties": amqp.Table{"priority": int32(3), "headers": amqp.Table{"h": "v"}},
			})
		}
		s.define(catalog.VHost{Name: "/"})
		pass("between")
	}
}

func manyQueues(count int) (defs []catalog.Definition) {
	for i := range count {
		defs = append(defs, queue(fmt.Sprintf("orders.%08x", uint32(i)*2654435761)))
	}
	return defs
}

// BenchmarkQueueListing is a poll that follows the coming and going of one queue.
func BenchmarkQueueListing(b *testing.B) {
	for _, tc := range []struct{ queues, page int }{{10_000, 10_000}, {100_000, 100}} {
		b.Run(fmt.Sprintf("%d of %d", tc.page, tc.queues), func(b *testing.B) {
			s := serve(b)
			s.define(manyQueues(tc.queues)...)
			for b.Loop() {
				sure(s.operator.DeleteQueue(sure(s.operator.DeclareQueue(catalog.Queue{})).Name, false, false))
				for _, q := range s.Queues("")[:tc.page] {
					runtime.KeepAlive(q.Info().Ready)
				}
			}
		})
	}
}
