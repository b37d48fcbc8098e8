package broker_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

func newPolicy(name, pattern string, priority int64, definition string) policy.Policy {
	p := policy.Policy{VHost: "/", Name: name, Pattern: pattern, Priority: priority}
	if err := json.Unmarshal([]byte(definition), &p.Definition); err != nil {
		panic(err)
	}
	return p
}

func operatorPolicy(name, pattern, definition string) policy.Policy {
	p := newPolicy(name, pattern, 0, definition)
	p.Operator = true
	return p
}

var badPolicies = []struct{ component, value, want string }{
	{"policy", `{"pattern":"","definition":{}}`, "no policy provided"},
	{"policy", `{"pattern":"","definition":{"b":1,"c":"x"}}`, `[{<<"b">>,1},{<<"c">>,<<"x">>}] are not recognised policy settings`},
	{"policy", `{"pattern":"","definition":{"max-length":"a"}}`, `<<"a">> is not a valid maximum length`},
	{"policy", `{"pattern":"","definition":{"message-ttl":1.5}}`, "1.5 is not a valid message TTL"},
	{"policy", `{"pattern":"","definition":{"expires":0}}`, "0 is not a valid queue expiry"},
	{"policy", `{"pattern":"","definition":{"overflow":"x"}}`, `<<"x">> is not a valid overflow value`},
	{"policy", `{"pattern":"","definition":{"dead-letter-exchange":true}}`, "true is not a valid dead letter exchange name"},
	{"policy", `{"pattern":"","definition":{"expires":1},"priority":"x"}`, `priority should be a number, actually was <<"x">>`},
	{"policy", `{"pattern":1,"definition":{"expires":1}}`, "pattern should be a binary but was 1"},
	{"policy", `{"pattern":"","definition":{"expires":1},"apply-to":"x"}`,
		"apply-to 'x' unrecognised; should be one of: 'queues', 'classic_queues',  'quorum_queues', 'streams', 'exchanges', or 'all'"},
	{"operator_policy", `{"pattern":"","definition":{"dead-letter-exchange":"x"}}`, `[{<<"dead-letter-exchange">>,<<"x">>}] are not recognised policy settings`},
}

func TestARefusalShowsOnlyTheTopOfADeepValue(t *testing.T) {
	s := serve(t)
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	s.refused(s.Define(parameter("/", policy.ComponentPolicy, "p", deep)), "406 PRECONDITION_FAILED - Validation failed\n\np not a list [[[[[[[[...]]]]]]]]\n")
}

func TestBadPoliciesAreRefusedInRabbitMQsWords(t *testing.T) {
	s := serve(t)
	for _, tc := range badPolicies {
		s.refused(s.Define(parameter("/", tc.component, "p", tc.value)), "406 PRECONDITION_FAILED - Validation failed\n\n"+tc.want+"\n")
	}
}

func TestWhichPolicyGoverns(t *testing.T) {
	s := serve(t)
	quorum := []any{"x-queue-type", "quorum"}
	s.define(queue("a"), queue("ab"), queue("ab.quorum", quorum...), queue("b"), queue("b.quorum", quorum...), queue("c"))
	exchanges := newPolicy("exchanges", "", 9, `{"federation-upstream-set":"all"}`)
	exchanges.ApplyTo = "exchanges"
	s.define(
		newPolicy("low", "^a", 0, `{"max-length":5,"message-ttl":100,"overflow":"reject-publish"}`).Parameter(),
		newPolicy("mirrors", "^ab", 1, `{"ha-mode":"all"}`).Parameter(),
		newPolicy("poison", "^b", 1, `{"delivery-limit":3}`).Parameter(),
		operatorPolicy("cap", "^a$", `{"max-length":9,"message-ttl":50,"overflow":"drop-head","expires":9999999}`).Parameter(),
		exchanges.Parameter(),
	)
	for range 2 {
		for name, want := range map[string]string{
			"a":         "{low cap map[expires:9999999 max-length:5 message-ttl:50 overflow:drop-head]}",
			"ab":        "{mirrors  map[ha-mode:all]}",
			"ab.quorum": "{low  map[max-length:5 message-ttl:100 overflow:reject-publish]}",
			"b":         "{  map[]}",
			"b.quorum":  "{poison  map[delivery-limit:3]}",
			"c":         "{  map[]}",
		} {
			s.equal("what governs "+name, fmt.Sprint(s.info(name).Applied), want)
		}
		s.equal("the exchanges' policies", []string{s.Exchanges("/")[0].Policy, s.Exchanges("/")[1].Policy}, []string{"exchanges", "exchanges"})
		s = s.restart()
	}
}

func TestPolicyAgainstArguments(t *testing.T) {
	s := serve(t)
	s.define(queue("looser", "x-max-length", 3), queue("stricter", "x-max-length", 1), queue("dead"), queue("own"),
		queue("diverted", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "own"),
		queue("classic", "x-overflow", "reject-publish"), queue("quorum", "x-overflow", "reject-publish", "x-queue-type", "quorum"))
	s.define(newPolicy("p", "^(?!dead|own)", 0, `{"max-length":2,"overflow":"drop-head","dead-letter-exchange":"","dead-letter-routing-key":"dead"}`).Parameter())
	for _, name := range []string{"looser", "stricter", "diverted", "quorum"} {
		s.put(name, name, "2", "3")
	}
	s.holds("looser", "2", "3")
	s.holds("stricter", "3")
	s.holds("own", "diverted")
	s.holds("dead", "looser", "stricter", "2", "quorum")
	s.put("classic", "1", "2")
	s.refused(second(s.operator.Publish(testMessage("", "classic", "3"))), refusal(broker.ErrRejected))
}

func TestPolicyActsOnWhatExists(t *testing.T) {
	s := serve(t)
	s.define(queue("q"), queue("dead"), queue("idle"), catalog.Binding{VHost: "/", Source: "amq.fanout", Destination: "dead"})
	const count = 20_000 // more than one slice of trimming
	s.fill("q", count)
	limit := newPolicy("limit", "^q$", 0, `{"max-length":2,"dead-letter-exchange":"amq.fanout"}`).Parameter()
	s.define(limit)
	s.holds("q", "19998", "19999")
	s.becomes("dead letters", func() any { return s.info("dead").Ready }, count-2)
	s.ok(s.Undefine(limit))
	s.put("q", "more")
	s.holds("q", "19998", "19999", "more")

	alternate := newPolicy("alternate", "^(amq.direct)?$", 0, `{"alternate-exchange":"amq.fanout"}`).Parameter()
	s.define(alternate)
	s.equal("routed", sure(s.operator.Publish(testMessage("amq.direct", "k", ""))), true)
	s.equal("routed by the default exchange", sure(s.operator.Publish(testMessage("", "absent", ""))), false)
	s.ok(s.Undefine(alternate))
	s.equal("routed", sure(s.operator.Publish(testMessage("amq.direct", "k", ""))), false)

	s.define(newPolicy("expiry", "^idle$", 0, `{"expires":1}`).Parameter(), newPolicy("ttl", "^q$", 0, `{"message-ttl":0,"dead-letter-routing-key":"k"}`).Parameter())
	s.becomes("the idle queue's absence", func() any { return s.Queue("/", "idle") == nil }, true)
	s.put("q", "brief")
	s.holds("q", "19998", "19999", "more")
}

func TestConsumerTimeoutByPolicyReachesALiveConsumer(t *testing.T) {
	s := serve(t)
	s.define(queue("q"))
	ch := s.channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	sure(ch.Consume("q", "", false, false, false, false, nil))
	s.define(newPolicy("p", "", 0, `{"consumer-timeout":1}`).Parameter())
	s.put("q", "held")
	s.equal("the code", receive(t, closed).Code, amqp.PreconditionFailed)
}
