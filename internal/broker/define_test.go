package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/simdisk"
)

func parameter(vhost, component, name, value string) catalog.Parameter {
	return catalog.Parameter{VHost: vhost, Component: component, Name: name, Value: []byte(value)}
}

// shop is a set of definitions, each ahead of those that it refers to.
func shop() []catalog.Definition {
	return []catalog.Definition{
		catalog.Binding{VHost: "shop", Source: "x", Destination: "q", Key: "k"},
		catalog.Binding{VHost: "shop", Source: "amq.fanout", Destination: "x", ToExchange: true},
		catalog.Queue{VHost: "shop", Name: "q", Durable: true},
		catalog.Exchange{VHost: "shop", Name: "x", Type: "direct", Durable: true},
		parameter("shop", policy.ComponentPolicy, "p", `{"pattern":"q","definition":{"max-length":1}}`),
		parameter("", "", "cluster_name", `"c"`),
		catalog.Permission{VHost: "shop", User: "ann", Configure: ".*", Write: ".*", Read: ".*"},
		queue("outside"),
		catalog.NewUser("ann", "secret"),
		catalog.VHost{Name: "shop"},
	}
}

// census counts what shop defines, in the catalog and in the running broker.
func (s *served) census() string {
	c := s.Catalog()
	return fmt.Sprint(len(catalog.All[catalog.VHost](c)), len(catalog.All[catalog.User](c)), len(catalog.All[catalog.Permission](c)),
		len(catalog.All[catalog.Parameter](c)), len(s.Queues("")), len(s.Exchanges("shop")), len(s.Bindings("")), len(s.Policies("", false)))
}

const withoutShop, withShop = "1 1 1 0 0 0 0 0", "2 2 2 2 2 9 4 1"

func TestDefinitionsWorkAndLast(t *testing.T) {
	s := serve(t)
	for range 2 {
		s.define(shop()...)
		s.equal("the census", s.census(), withShop)
	}
	s = s.restart()
	s.equal("the census", s.census(), withShop)
	ch := sure(s.dial("shop", "ann").Channel())
	for _, body := range []string{"1", "2"} {
		s.ok(publish(ch, "amq.fanout", "k", amqp.Publishing{Body: []byte(body)}))
	}
	s.equal("the queue", bodiesOf(sure(sure(s.Operator("shop")).Get("q", 9, broker.Ack, -1))), []string{"2"})
}

func TestOneBadDefinitionChangesNothing(t *testing.T) {
	s := serve(t)
	for want, bad := range map[string]catalog.Definition{
		"vhost nowhere not found":                    catalog.Queue{VHost: "nowhere", Name: "q"},
		"user bob not found":                         catalog.Permission{VHost: "shop", User: "bob"},
		"invalid_regexp":                             catalog.Permission{VHost: "shop", User: "ann", Read: "("},
		`invalid_regexp: "ann["`:                     catalog.TopicPermission{VHost: "shop", User: "ann", Write: "{username}["},
		"no queue 'absent' in vhost 'shop'":          catalog.Binding{VHost: "shop", Source: "x", Destination: "absent"},
		"no exchange 'absent' in vhost 'shop'":       catalog.Binding{VHost: "shop", Source: "absent", Destination: "q"},
		"x-match":                                    catalog.Binding{VHost: "shop", Source: "amq.match", Destination: "q", Arguments: table("x-match", "some")},
		"routing key must be":                        catalog.Binding{VHost: "shop", Source: "x", Destination: "q", Key: strings.Repeat("k", 256)},
		"invalid arg 'x-max-length'":                 catalog.Queue{VHost: "shop", Name: "z", Arguments: table("x-max-length", -1)},
		"queue name must be":                         queue(strings.Repeat("q", 256)),
		"unknown exchange type 'odd'":                catalog.Exchange{VHost: "shop", Name: "z", Type: "odd"},
		"unsupported default queue type 'stream'":    catalog.VHost{Name: "z", DefaultQueueType: "stream"},
		"hashing algorithm 'rot13'":                  catalog.User{Name: "z", HashAlgorithm: "rot13"},
		`[{<<"x">>,1}] in user-limits`:               catalog.User{Name: "z", Limits: map[string]int64{"x": 1}},
		"component odd not found":                    parameter("shop", "odd", "n", "1"),
		"not JSON":                                   parameter("", "", "n", "{"),
		`should be a number, actually was <<"2">>`:   parameter("shop", policy.ComponentVHostLimits, "limits", `{"max-queues":"2"}`),
		"queue limit in vhost 'shop' (0) is reached": parameter("shop", policy.ComponentVHostLimits, "limits", `{"max-queues":0}`),
	} {
		if got := refusal(s.Define(append(shop(), bad)...)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
		s.equal("the census after "+want, s.census(), withoutShop)
	}
}

// crashAtEachCall cuts the power at each disk call of a job in turn, and checks what a restart finds.
func crashAtEachCall(t *testing.T, prepare func(*served), job func(*served) error, check func(s *served, finished bool)) {
	for n, finished := 1, false; !finished; n++ {
		s := serve(t)
		prepare(s)
		s.disk.SetHook(simdisk.FailAt(n, simdisk.ErrCrashed))
		finished = job(s) == nil
		outcomes := []*simdisk.Disk{s.disk.Crash(rand.New(rand.NewPCG(1, uint64(n)))), s.disk.Kill()}
		_ = s.Stop() // its disk has gone
		for _, disk := range outcomes {
			after := serveFrom(t, disk)
			check(after, finished)
			after.ok(after.Stop())
		}
		if finished && n == 1 {
			t.Fatal("the job never touched the disk")
		}
	}
}

func TestACrashKeepsAllDefinitionsOrNone(t *testing.T) {
	crashAtEachCall(t, func(*served) {}, func(s *served) error { return s.Define(shop()...) }, func(s *served, finished bool) {
		if finished || s.census() != withoutShop {
			s.equal("the census", s.census(), withShop)
		}
	})
}

func TestDeletingAVHostOrAUserClosesItsConnections(t *testing.T) {
	s := serve(t)
	s.define(shop()...)
	s.grant("/", "ann", ".*", ".*", ".*")
	inShop, atRoot, bystander := s.dial("shop", "ann"), s.dial("/", "ann"), s.channel()
	shopClosed, rootClosed := inShop.NotifyClose(make(chan *amqp.Error, 1)), atRoot.NotifyClose(make(chan *amqp.Error, 1))
	ch, stale := sure(inShop.Channel()), sure(s.Operator("shop"))
	sure(ch.QueueDeclare("", false, true, true, false, nil))
	s.ok(publish(ch, "", "q", amqp.Publishing{DeliveryMode: 2}))
	receive(t, sure(ch.Consume("q", "", false, false, false, false, nil)))

	s.ok(s.Undefine(catalog.VHost{Name: "shop"}))
	s.refused(receive(t, shopClosed), "320 CONNECTION_FORCED - vhost 'shop' is down")
	s.refused(second(stale.DeclareQueue(queue("late"))), "320 CONNECTION_FORCED - vhost 'shop' is down")
	s.refused(s.Undefine(catalog.VHost{Name: "shop"}), "404 NOT_FOUND - vhost shop not found")
	s.equal("the node's publishes", s.Totals("").Counters.Publish, uint64(1))

	s.ok(s.Undefine(catalog.User{Name: "ann"}))
	s.refused(receive(t, rootClosed), "320 CONNECTION_FORCED - user 'ann' is deleted")
	s.ok(bystander.Qos(1, 0, false))
	s.equal("connections", len(s.Connections("")), 1)

	s.define(catalog.VHost{Name: "shop"})
	s.equal("the census", s.restart().census(), "2 1 1 1 1 8 1 0")
}

func TestLimits(t *testing.T) {
	s := serve(t)
	s.grant("/", "ann", ".*", ".*", ".*")
	limits := parameter("/", policy.ComponentVHostLimits, policy.VHostLimitsName, `{"max-connections":1,"max-queues":1}`)
	s.define(limits)
	first := s.dial("/", "ann")
	s.refused(second(s.tryDial("/", "guest")), "530 NOT_ALLOWED - access to vhost '/' refused for user 'guest': connection limit (1) is reached")
	ch := sure(first.Channel())
	for range 2 {
		sure(ch.QueueDeclare("q", true, false, false, false, nil))
	}
	s.refused(second(ch.QueueDeclare("r", true, false, false, false, nil)),
		"406 PRECONDITION_FAILED - cannot declare queue 'r': queue limit in vhost '/' (1) is reached")

	s.ok(s.Undefine(limits))
	ann := catalog.NewUser("ann", "secret")
	ann.Limits = map[string]int64{"max-connections": 2, "max-channels": 2}
	s.define(ann)
	other := s.dial("/", "ann")
	s.refused(second(s.tryDial("/", "ann")), "530 NOT_ALLOWED - connection refused for user 'ann': user connection limit (2) is reached")
	sure(first.Channel())
	s.ok(sure(other.Channel()).Close())
	sure(other.Channel())
	s.refused(second(other.Channel()), "530 NOT_ALLOWED - number of channels opened for user 'ann' has reached the maximum allowed user limit of (2)")
	s.becomes("connections", func() any { return len(s.Connections("")) }, 1)
	sure(s.dial("/", "ann").Channel())
}

func TestDefaultQueueType(t *testing.T) {
	s := serve(t)
	s.define(queue("old"))
	s.define(catalog.VHost{Name: "/", DefaultQueueType: "quorum"}, queue("imported"))
	ch := s.channel()
	for range 2 {
		sure(ch.QueueDeclare("old", true, false, false, false, nil))
		sure(ch.QueueDeclare("new", true, false, false, false, nil))
		sure(ch.QueueDeclare("transient", false, false, false, false, nil))
		sure(ch.QueueDeclare("typed", true, false, false, false, amqp.Table{"x-queue-type": "classic"}))
	}
	for name, want := range map[string]string{"old": "classic", "imported": "quorum", "new": "quorum", "transient": "classic", "typed": "classic"} {
		s.equal("the type of "+name, s.info(name).Type, want)
	}
}

func TestADisabledFeatureRefusesOnlyNewUses(t *testing.T) {
	s := serve(t)
	for feature, def := range map[broker.Feature]catalog.Exchange{
		broker.FeatureDelayed:        {Type: "x-delayed-message", Arguments: table("x-delayed-type", "direct")},
		broker.FeatureConsistentHash: {Type: "x-consistent-hash"},
		broker.FeatureDeduplication:  {Type: "x-message-deduplication", Arguments: table("x-cache-size", 1)},
	} {
		def.Name = def.Type
		s.ok(s.operator.DeclareExchange(def))
		s.SetFeature(feature, false)
		s.ok(s.operator.DeclareExchange(def))
		def.Name += "2"
		s.refused(s.operator.DeclareExchange(def), "406 PRECONDITION_FAILED - unknown exchange type '"+def.Type+"'")
		s.SetFeature(feature, true)
		s.ok(s.operator.DeclareExchange(def))
	}
}
