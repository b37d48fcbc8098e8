package broker_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

func second[T any](_ T, err error) error { return err }

// publish reports the error with which a publish closes its channel.
func publish(ch *amqp.Channel, exchange, key string, m amqp.Publishing) error {
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if ch.Publish(exchange, key, false, false, m) != nil || ch.Qos(0, 0, false) != nil {
		return <-closed
	}
	return nil
}

// need is one right that an operation takes.
type need struct{ access, kind, name string }

// operations work on the queue q and the exchanges x and y, and have their needs in the order of RabbitMQ's checks.
var operations = []struct {
	name  string
	needs []need
	do    func(*amqp.Channel) error
}{
	{"passive queue declare", nil, func(ch *amqp.Channel) error {
		return second(ch.QueueDeclarePassive("q", true, false, false, false, nil))
	}},
	{"passive exchange declare", nil, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive("x", "topic", true, false, false, false, nil)
	}},
	{"queue redeclare", []need{{"configure", "queue", "q"}}, func(ch *amqp.Channel) error {
		return second(ch.QueueDeclare("q", true, false, false, false, nil))
	}},
	{"queue declare", []need{{"configure", "queue", "nq"}, {"read", "queue", "nq"}, {"write", "exchange", "amq.default"}}, func(ch *amqp.Channel) error {
		return second(ch.QueueDeclare("nq", true, false, false, false, amqp.Table{"x-dead-letter-exchange": ""}))
	}},
	{"exchange declare", []need{{"configure", "exchange", "nx"}, {"read", "exchange", "nx"}, {"write", "exchange", "y"}}, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare("nx", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "y"})
	}},
	{"queue bind", []need{{"write", "queue", "q"}, {"read", "exchange", "x"}}, func(ch *amqp.Channel) error { return ch.QueueBind("q", "k", "x", false, nil) }},
	{"queue unbind", []need{{"write", "queue", "q"}, {"read", "exchange", "x"}}, func(ch *amqp.Channel) error { return ch.QueueUnbind("q", "k", "x", nil) }},
	{"exchange bind", []need{{"write", "exchange", "y"}, {"read", "exchange", "x"}}, func(ch *amqp.Channel) error {
		return ch.ExchangeBind("y", "k", "x", false, nil)
	}},
	{"exchange unbind", []need{{"write", "exchange", "y"}, {"read", "exchange", "x"}}, func(ch *amqp.Channel) error {
		return ch.ExchangeUnbind("y", "k", "x", false, nil)
	}},
	{"publish", []need{{"write", "exchange", "x"}}, func(ch *amqp.Channel) error { return publish(ch, "x", "k", amqp.Publishing{}) }},
	{"publish by name", []need{{"write", "exchange", "amq.default"}}, func(ch *amqp.Channel) error { return publish(ch, "", "q", amqp.Publishing{}) }},
	{"get", []need{{"read", "queue", "q"}}, func(ch *amqp.Channel) error { _, _, err := ch.Get("q", true); return err }},
	{"consume", []need{{"read", "queue", "q"}}, func(ch *amqp.Channel) error { return second(ch.Consume("q", "", true, false, false, false, nil)) }},
	{"reply-to", nil, func(ch *amqp.Channel) error {
		return second(ch.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))
	}},
	{"purge", []need{{"read", "queue", "q"}}, func(ch *amqp.Channel) error { return second(ch.QueuePurge("q", false)) }},
	{"queue delete", []need{{"configure", "queue", "q"}}, func(ch *amqp.Channel) error { return second(ch.QueueDelete("q", false, false, false)) }},
	{"exchange delete", []need{{"configure", "exchange", "x"}}, func(ch *amqp.Channel) error { return ch.ExchangeDelete("x", false, false) }},
}

// checkOperations tries each with its needs met one by one, on one connection, whose rights change under it.
func checkOperations(t *testing.T, conn *amqp.Connection, vhost string, permit func(configure, write, read string)) {
	for _, op := range operations {
		patterns := map[string]string{}
		for met := 0; met <= len(op.needs); met++ {
			permit(patterns["configure"], patterns["write"], patterns["read"])
			want := ""
			if met < len(op.needs) {
				n := op.needs[met]
				want = fmt.Sprintf("403 ACCESS_REFUSED - %s access to %s '%s' in vhost '%s' refused for user 'ann'", n.access, n.kind, n.name, vhost)
				patterns[n.access] = "^" + n.name + "$"
			}
			ch := sure(conn.Channel())
			if got := refusal(op.do(ch)); got != want {
				t.Errorf("%s with %d rights: got %q, want %q", op.name, met, got, want)
			}
			_ = ch.Close() // a refusal has closed it
		}
	}
}

func TestEachOperationNeedsExactlyItsRights(t *testing.T) {
	s := serve(t)
	s.define(queue("q"), catalog.Exchange{VHost: "/", Name: "x", Type: "topic", Durable: true}, catalog.Exchange{VHost: "/", Name: "y", Type: "fanout"})
	s.define(catalog.VHost{Name: "other"})
	s.grant("other", "ann", ".*", ".*", ".*")
	s.refused(second(s.Connect(t.Context(), s.Users().Lookup("ann"), "/")), "530 NOT_ALLOWED - access to vhost '/' refused for user 'ann'")
	s.grant("/", "ann", "", "", "")
	checkOperations(t, s.dial("/", "ann"), "/", func(configure, write, read string) { s.grant("/", "ann", configure, write, read) })
}

func TestRequestsFromOutsideAConnectionNeedRights(t *testing.T) {
	s := serve(t)
	s.define(queue("q"), queue("to"))
	s.grant("/", "ann", "", "", "")
	c := sure(s.Connect(t.Context(), s.Users().Lookup("ann"), "/"))
	const read, write = "read access to queue 'q'", "write access to exchange 'amq.default'"
	check := func(err error, what string) {
		t.Helper()
		s.refused(err, "403 ACCESS_REFUSED - "+what+" in vhost '/' refused for user 'ann'")
	}
	_, _, err := c.Browse("q", message.ID{}, 1, -1)
	check(err, read)
	check(second(c.Get("q", 0, broker.Ack, -1)), read)
	check(c.DeleteMessage("q", message.ID{}), read)
	check(second(c.Move("q", "to", broker.Selection{})), read)
	check(second(c.Replay("q", broker.Selection{})), read)
	check(second(c.NewSession(nil).OpenBrowser("q", nil)), read)
	check(c.Pause("q", true), "configure access to queue 'q'")
	s.grant("/", "ann", "", "", ".*")
	check(second(c.Publish(testMessage("", "q", ""))), write)
	check(second(c.TestRoute(testMessage("", "q", ""))), write)
	check(second(c.Move("q", "to", broker.Selection{})), write)
	check(second(c.Replay("q", broker.Selection{})), write)
	check(second(c.Publish(testMessage("missing", "q", ""))), "write access to exchange 'missing'")
}

func TestPatternsArePerlsAndBounded(t *testing.T) {
	s := serve(t)
	s.grant("/", "ann", `^(?!secret\.)`, `^(a+)+$`, "队列")
	c := sure(s.Connect(t.Context(), s.Users().Lookup("ann"), "/"))
	for _, tc := range []struct {
		access broker.Access
		name   string
		want   bool
	}{
		{broker.Configure, "open", true}, {broker.Configure, "secret.x", false},
		{broker.Write, "aaa", true}, {broker.Write, strings.Repeat("a", 200) + "b", false},
		{broker.Read, "my 队列 1", true}, {broker.Read, "队", false},
	} {
		s.equal(fmt.Sprint(tc.access, " of ", tc.name), c.CheckQueueAccess(tc.access, tc.name) == nil, tc.want)
	}
}

const topicRefusal = "403 ACCESS_REFUSED - %s access to topic '%s' in exchange 'amq.topic' in vhost '%s' refused for user 'a.b'"

// checkTopics takes a user a.b, who may write ^{username}\. and read ^{vhost}$ on amq.topic.
func checkTopics(s *served, conn *amqp.Connection, vhost string) {
	ch := sure(conn.Channel())
	sure(ch.QueueDeclare("q", true, false, false, false, nil))
	s.ok(publish(ch, "amq.topic", "a.b.1", amqp.Publishing{}))
	s.ok(publish(ch, "amq.direct", "axb.1", amqp.Publishing{}))
	s.ok(ch.QueueBind("q", vhost, "amq.topic", false, nil))
	s.refused(publish(ch, "amq.topic", "axb.1", amqp.Publishing{}), fmt.Sprintf(topicRefusal, "write", "axb.1", vhost))
	s.refused(publish(sure(conn.Channel()), "amq.topic", "a.b.1", amqp.Publishing{Headers: amqp.Table{"BCC": []any{"z"}}}),
		fmt.Sprintf(topicRefusal, "write", "z", vhost))
	s.refused(sure(conn.Channel()).QueueBind("q", "#", "amq.topic", false, nil), fmt.Sprintf(topicRefusal, "read", "#", vhost))
}

func TestTopicPermissions(t *testing.T) {
	s := serve(t)
	s.grant("/", "a.b", ".*", ".*", ".*")
	conn := s.dial("/", "a.b")
	early := sure(conn.Channel())
	s.ok(publish(early, "amq.topic", "any", amqp.Publishing{}))
	permission := catalog.TopicPermission{VHost: "/", User: "a.b", Exchange: "amq.topic", Write: `^{username}\.`, Read: "^{vhost}$"}
	s.define(permission)
	s.refused(publish(early, "amq.topic", "any", amqp.Publishing{}), fmt.Sprintf(topicRefusal, "write", "any", "/"))
	checkTopics(s, conn, "/")
	s.ok(s.Undefine(permission))
	s.ok(publish(sure(conn.Channel()), "amq.topic", "any", amqp.Publishing{}))
}

func TestRevokingReachesLiveChannels(t *testing.T) {
	s := serve(t)
	s.define(queue("kept"), queue("lost"))
	s.grant("/", "ann", "", "^amq", ".*")
	conn := s.dial("/", "ann")
	ch, publisher := sure(conn.Channel()), sure(conn.Channel())
	cancels := ch.NotifyCancel(make(chan string, 2))
	kept, lost := sure(ch.Consume("kept", "kept", false, false, false, false, nil)), sure(ch.Consume("lost", "lost", false, false, false, false, nil))
	s.ok(publish(publisher, "", "lost", amqp.Publishing{}))
	held := receive(t, lost)

	s.grant("/", "ann", "", "", "^kept$")
	s.equal("the cancelled consumer", receive(t, cancels), "lost")
	s.refused(publish(publisher, "", "lost", amqp.Publishing{}), "403 ACCESS_REFUSED - write access to exchange 'amq.default' in vhost '/' refused for user 'ann'")
	s.put("lost", "unseen")
	s.put("kept", "seen")
	s.equal("the delivery", string(receive(t, kept).Body), "seen")
	s.ok(held.Ack(false))
	s.holds("lost", "unseen")
	s.equal("ready", s.info("lost").Ready, 1)

	s.ok(s.Undefine(catalog.Permission{VHost: "/", User: "ann"}))
	s.equal("the cancelled consumer", receive(t, cancels), "kept")
}

func TestImpersonatorTagIsLive(t *testing.T) {
	s := serve(t)
	s.grant("/", "ann", ".*", ".*", ".*")
	ch := sure(s.dial("/", "ann").Channel())
	s.define(catalog.NewUser("ann", "secret", "impersonator"))
	s.ok(publish(ch, "", "q", amqp.Publishing{UserId: "bob"}))
	s.define(catalog.NewUser("ann", "secret"))
	s.refused(publish(ch, "", "q", amqp.Publishing{UserId: "bob"}), "406 PRECONDITION_FAILED - user_id property set to 'bob' but authenticated user was 'ann'")
}
