package api

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/api"
	"github.com/leveretmq/leveret/test/internal/target"
)

// Each caller is a user with the tag of that name, who may do anything in the vhost home and has no access to away.
// But "limited" is a management user whose patterns match nothing, and "" does not log in.
var callers = []string{"", "none", "impersonator", "limited", "management", "policymaker", "monitoring", "administrator"}

func (r rule) allows(caller, vhost string) bool {
	isAdmin, atHome := caller == "administrator", vhost == "home"
	hasRole := caller != "" && caller != "none" && caller != "impersonator"
	return map[rule]bool{
		anybody:            true,
		anyRole:            hasRole,
		monitors:           isAdmin || caller == "monitoring",
		policymakers:       isAdmin || caller == "policymaker",
		administrators:     isAdmin,
		viewers:            isAdmin || hasRole && atHome,
		viewersAndMonitors: isAdmin || caller == "monitoring" || hasRole && atHome,
		permitted:          hasRole && atHome && caller != "limited",
		vhostPolicymakers:  isAdmin || caller == "policymaker" && atHome,
		vhostMonitors:      isAdmin || caller == "monitoring" && atHome,
	}[r]
}

type entry = map[string]any

func worldDefinitions() string {
	d := map[string][]entry{"global_parameters": {{"name": "g", "value": 1}}}
	add := func(list string, e entry) { d[list] = append(d[list], e) }
	permit := func(user, vhost, pattern string) {
		add("permissions", entry{"user": user, "vhost": vhost, "configure": pattern, "write": pattern, "read": pattern})
	}
	for _, name := range callers[1:] {
		tag, pattern := name, ".*"
		switch name {
		case "none":
			tag = ""
		case "limited":
			tag, pattern = "management", "^$"
		}
		add("users", entry{"name": name, "password": "secret", "tags": tag})
		permit(name, "home", pattern)
	}
	add("users", entry{"name": "owner", "password": "secret", "tags": "management"})
	add("users", entry{"name": "subject", "password": "secret", "limits": entry{"max-channels": 5}})
	policy := entry{"pattern": "none", "definition": entry{"max-length": 100}}
	for _, v := range []string{"home", "away"} {
		add("vhosts", entry{"name": v, "limits": entry{"max-queues": 100}})
		permit("owner", v, ".*")
		permit("subject", v, ".*")
		add("topic_permissions", entry{"user": "subject", "vhost": v, "exchange": "x", "write": "", "read": ""})
		add("parameters", entry{"vhost": v, "component": "operator_policy", "name": "p", "value": policy})
		add("policies", entry{"vhost": v, "name": "p", "pattern": "none", "definition": policy["definition"]})
		// None of these links can reach its source, so they leave the queues alone.
		for _, name := range []string{"kept", "doomed"} {
			add("parameters", entry{"vhost": v, "component": "shovel", "name": name, "value": entry{"src-uri": "amqp:///none", "src-queue": "q", "dest-uri": "amqp:///none"}})
		}
		add("parameters", entry{"vhost": v, "component": "federation-upstream", "name": "u", "value": entry{"uri": "amqp:///none"}})
		add("policies", entry{"vhost": v, "name": "f", "pattern": "^amq.match$", "definition": entry{"federation-upstream": "u"}})
		for _, q := range []string{"q", "idle", "consumed"} {
			add("queues", entry{"vhost": v, "name": q})
		}
		add("queues", entry{"vhost": v, "name": "replicated", "durable": true, "arguments": entry{"x-queue-type": "quorum"}})
		add("exchanges", entry{"vhost": v, "name": "x", "type": "direct"})
		add("bindings", entry{"vhost": v, "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k"})
	}
	text, _ := json.Marshal(d)
	return string(text)
}

// world is a broker with something of every kind in two vhosts.
type world struct {
	client
	node                  string
	connections, messages map[string]string
	links                 map[string]string
}

func newWorld(t *testing.T) *world {
	w := &world{client: start(t), connections: map[string]string{}, messages: map[string]string{}}
	w.node = get[entry](w.client, "overview")["node"].(string)
	w.restore("home", "away")
	w.links = map[string]string{}
	target.Eventually(t, "the federation links", func() bool {
		for _, link := range get[[]entry](w.client, "federation-links") {
			w.links[link["vhost"].(string)] = link["id"].(string)
		}
		return len(w.links) == 2
	})
	return w
}

// restore puts back whatever an operation may have taken away.
func (w *world) restore(vhosts ...string) {
	w.must("POST definitions", worldDefinitions())
	w.must("PUT faults/f", faultBody)
	owner := w.as("owner", "secret")
	for _, v := range vhosts {
		owner.publish(v, "q", "body")
		w.messages[v] = get[browsed](owner, "queues/"+v+"/q/messages?count=1").Items[0].ID
	}
	for _, v := range []string{"home", "away"} {
		if w.connections[v] == "" || w.call("GET connections/"+w.connections[v], "").status == 404 {
			ch, name := owner.channel(v)
			_, err := ch.Consume("consumed", "", false, false, false, false, nil)
			target.Must(w.t, err)
			w.connections[v] = name
		}
	}
}

func (w *world) state() string {
	return w.must("GET definitions", "") + w.must("GET queues?columns=name,messages,state", "") + w.must("GET connections/username/owner?columns=name", "") + w.must("GET faults", "")
}

func (w *world) try(op operation, caller, vhost string) answer {
	root, _ := url.Parse(w.httpURL)
	fill := strings.NewReplacer("$V", vhost, "$U", caller, "$C", w.connections[vhost], "$M", w.messages[vhost], "$L", w.links[vhost], "$A", w.amqpURL, "$N", w.node, "$P", root.Port())
	return w.as(caller, "secret").call(fill.Replace(op.request), fill.Replace(op.body))
}

func TestEveryRouteHasAnEntry(t *testing.T) {
	for _, route := range api.New(api.Options{}).Operations() {
		if _, ok := operations[route]; !ok {
			t.Errorf("%s has no entry in operations", route)
		}
	}
}

func TestRolesOverHTTP(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, name := range slices.Sorted(maps.Keys(operations)) {
		op, vhosts := operations[name], []string{"home"}
		if strings.Contains(op.request+op.body, "$V") || strings.Contains(op.request, "$C") {
			vhosts = append(vhosts, "away")
		}
		w.checkRefusals(name, op, vhosts)
		for _, vhost := range vhosts {
			w.checkAdmissions(name, op, vhost)
		}
	}
}

func (w *world) checkRefusals(name string, op operation, vhosts []string) {
	changes, before := !strings.HasPrefix(op.request, "GET"), ""
	if changes {
		before = w.state()
	}
	for _, vhost := range vhosts {
		for _, caller := range callers {
			if op.rule.allows(caller, vhost) {
				continue
			}
			got := w.try(op, caller, vhost)
			// RabbitMQ gives a refused publish a 400.
			if got.status != 401 && (got.status != 400 || !strings.Contains(got.body, "403 ACCESS_REFUSED")) {
				w.t.Errorf("%s as %q in %s: got %d %.200s, want a refusal", name, caller, vhost, got.status, got.body)
			}
		}
	}
	if changes && w.state() != before {
		w.t.Errorf("%s: a refused call changed something", name)
	}
}

var monitoredEverywhere = regexp.MustCompile("connections|channels|/api/vhost")

func (w *world) checkAdmissions(name string, op operation, vhost string) {
	for _, caller := range callers {
		if !op.rule.allows(caller, vhost) {
			continue
		}
		got := w.try(op, caller, vhost)
		if got.status/100 != 2 {
			w.t.Errorf("%s as %q in %s: got %d %.200s", name, caller, vhost, got.status, got.body)
		}
		seesAway := caller == "administrator" || caller == "monitoring" && monitoredEverywhere.MatchString(name)
		if !seesAway && strings.Contains(got.body, `"away"`) {
			w.t.Errorf("%s shows %q the vhost away: %.200s", name, caller, got.body)
		}
		if op.rule != anybody && op.rule != anyRole && !strings.HasPrefix(op.request, "GET") {
			w.restore(vhost)
		}
	}
}

func TestUsersSeeAndCloseTheirOwnConnections(t *testing.T) {
	t.Parallel()
	user := newWorld(t).as("management", "secret")
	_, name := user.channel("home")
	for _, list := range []string{"connections", "channels", "connections/username/management", "connections/" + name + "/channels"} {
		if got := get[[]entry](user, list); len(got) != 1 || got[0]["user"] != "management" {
			t.Errorf("%s: %v", list, got)
		}
	}
	user.expect(204, "DELETE connections/"+name, "")
	user.expect(404, "GET connections/"+name, "")
}

// amqpOperations leave the world as the next caller needs it.
var amqpOperations = map[string]func(*amqp.Channel) error{
	"queue.declare": func(ch *amqp.Channel) error { return second(ch.QueueDeclare("new", true, false, false, false, nil)) },
	"queue.bind":    func(ch *amqp.Channel) error { return ch.QueueBind("q", "new", "x", false, nil) },
	"queue.unbind":  func(ch *amqp.Channel) error { return ch.QueueUnbind("q", "new", "x", nil) },
	"queue.purge":   func(ch *amqp.Channel) error { return second(ch.QueuePurge("q", false)) },
	"queue.delete":  func(ch *amqp.Channel) error { return second(ch.QueueDelete("idle", false, false, false)) },
	"exchange.declare": func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare("new", "topic", true, false, false, false, nil)
	},
	"exchange.bind":   func(ch *amqp.Channel) error { return ch.ExchangeBind("x", "k", "amq.topic", false, nil) },
	"exchange.unbind": func(ch *amqp.Channel) error { return ch.ExchangeUnbind("x", "k", "amq.topic", false, nil) },
	"exchange.delete": func(ch *amqp.Channel) error { return ch.ExchangeDelete("new", false, false) },
	"basic.consume":   func(ch *amqp.Channel) error { return second(ch.Consume("q", "", false, false, false, false, nil)) },
	"basic.get":       func(ch *amqp.Channel) error { _, _, err := ch.Get("q", false); return err },
	"basic.publish":   func(ch *amqp.Channel) error { return publishAs(ch, "") },
	"impersonation":   func(ch *amqp.Channel) error { return publishAs(ch, "subject") },
}

func replyCode(err error) int {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Code
	} else if err != nil {
		return -1
	}
	return 0
}

func second[T any](_ T, err error) error { return err }

func publishAs(ch *amqp.Channel, user string) error {
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := ch.Publish("x", "k", false, false, amqp.Publishing{UserId: user}); err != nil {
		return err
	}
	if ch.Qos(0, 0, false) != nil {
		return <-closed
	}
	return nil
}

func TestRolesOverAMQP(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, caller := range callers[1:] {
		user := w.as(caller, "secret")
		if _, _, err := user.dial("away"); replyCode(err) != amqp.NotAllowed {
			t.Errorf("%s opens the vhost away: %v", caller, err)
		}
		for name, do := range amqpOperations {
			want := 0
			if caller == "limited" {
				want = amqp.AccessRefused
			} else if name == "impersonation" && caller != "impersonator" {
				want = amqp.PreconditionFailed
			}
			ch, _ := user.channel("home")
			if err := do(ch); replyCode(err) != want {
				t.Errorf("%s as %s: got %v, want code %d", name, caller, err, want)
			}
		}
	}
}
