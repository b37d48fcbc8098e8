package bridge

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// oldAndNew returns the same vhost of the broker to leave and of the Leveret to come to, where it does not yet exist.
func oldAndNew(t *testing.T) (from, to *site) {
	if withRabbitMQ() {
		from = useRabbitMQ(t)
	} else {
		from = alone(t)
		from.vhost = from.newVHost("old/one").vhost
	}
	to = startLeveret(t)
	to.vhost = from.vhost
	return from, to
}

func migrate(t *testing.T, from, to *site, status int, want string, flags ...string) {
	t.Helper()
	command := to.command(append([]string{"migrate", "--from", from.login()}, flags...)...)
	out, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status || !strings.Contains(string(out), want) || strings.Contains(string(out), "guest:guest") {
		t.Fatalf("got status %d, want %d and %q:\n%s", got, status, want, out)
	}
}

func TestMigrate(t *testing.T) {
	from, to := oldAndNew(t)
	from.topic("a.*")
	from.queue("copy", object{"x-queue-type": "quorum"})
	from.must("POST bindings/$V/e/x/q/copy", object{"routing_key": "b"})
	from.must("PUT exchanges/$V/inner", object{"type": "fanout", "durable": true, "internal": true})
	from.must("POST bindings/$V/e/x/e/inner", object{"routing_key": "#"})
	from.must("PUT policies/$V/p", object{"pattern": "^q$", "definition": object{"max-length": 10}})
	if withRabbitMQ() {
		from.queue("stream", object{"x-queue-type": "stream"})
		from.must("POST bindings/$V/e/x/q/stream", object{"routing_key": "#"})
	}
	old := from.open()
	exclusive, err := old.QueueDeclare("", false, false, true, false, nil)
	target.Must(t, err)
	old.Bind(exclusive.Name, "#", "x", nil)
	old.Send("x", "a.1", amqp.Publishing{UserId: "guest", Headers: amqp.Table{"CC": []any{"b"}}, Body: []byte("1")})
	old.Fill("q", "2", "3")

	migrate(t, from, to, 0, "migrate takes all unless", "--help")
	migrate(t, from, to, 0, "Nothing has changed", "--dry-run")
	migrate(t, from, to, 65, "no virtual host 'misspelt'", "-p", "misspelt")
	to.await(0, "vhosts", "name", from.vhost)
	old.AwaitDepth("q", 3)
	migrate(t, from, to, 69, "no such queue here", "--messages-only")
	migrate(t, from, to, 75, "Moved 4 messages, and ")
	migrate(t, from, to, 75, "1 messages are left in queue '"+exclusive.Name)
	old.Drain(exclusive.Name)
	if withRabbitMQ() {
		from.must("DELETE queues/$V/stream", nil)
	}
	migrate(t, from, to, 0, "Moved 0 messages.", "--from-amqp", strings.Replace(from.amqpURL, "guest:guest@", "", 1))
	migrate(t, to, to, 64, "Name the new one")

	here := to.open()
	messages := here.Drain("q")
	target.ExpectBodies(t, messages, "1", "2", "3")
	if m := messages[0]; m.Exchange != "x" || m.RoutingKey != "a.1" || m.UserId != "guest" {
		t.Errorf("got %+v", m)
	}
	target.ExpectBodies(t, here.Drain("copy"), "1")
	to.await(1, "queues/$V", "policy", "p")
	to.await(1, copies, "destination", "inner")
	old.AwaitDepth("q", 0)
}

// That happens when the old broker is in a container, and reports a port that outside it is the new one's.
func TestMigrateNoticesThatTheAMQPAddressIsTheNewBrokers(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("q", object{})
	from.open().Fill("q", "1")
	migrate(t, from, to, 69, "leads back to this broker", "--from-amqp", to.amqpURL)
	migrate(t, from, to, 0, "Moved 1 messages.")
}

func TestMigrateLeavesWhatDoesNotFitEvenInAnAutoDeleteQueue(t *testing.T) {
	from, to := oldAndNew(t)
	from.must("PUT queues/$V/q", object{"durable": true, "auto_delete": true})
	old := from.open()
	old.Fill("q", "1", "2", "3")
	to.newVHost(to.vhost).queue("q", object{"x-max-length": 1})
	migrate(t, from, to, 69, "length limit")
	old.AwaitDepth("q", 2)
	target.ExpectBodies(t, to.open().Drain("q"), "1")
	to.must("DELETE queues/$V/q", nil)
	empty := from.newVHost(from.vhost + "/empty")
	t.Cleanup(func() { empty.must("DELETE vhosts/$V", nil) })
	migrate(t, from, to, 0, "Moved 0 messages.", "-p", empty.vhost)
	migrate(t, from, to, 0, "Moved 2 messages.")
	target.ExpectBodies(t, to.open().Drain("q"), "2", "3")
}

func TestMigrateFillsAQueueThatWasOverItsLimit(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("q", fragile)
	from.open().Fill("q", numbers(1, 5)...)
	from.limit("q", 2)
	migrate(t, from, to, 0, "Moved 5 messages.")
	to.expectFull("q")
	target.ExpectBodies(t, to.open().Drain("q"), numbers(1, 5)...)
}

func (s *site) expectFull(queue string) {
	ch := s.open()
	target.Must(s.t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, text("over"))
	target.Must(s.t, err)
	if target.Confirmed(s.t, confirm) {
		s.t.Error("the limit is not back")
	}
}

func TestTwoRunsOfMigrateAtOnceLeaveTheLimitInPlace(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("q", object{"x-max-length": 1, "x-overflow": "reject-publish"})
	to.must("PUT faults/hold", object{"kind": "alarm"})
	start := func() *exec.Cmd {
		from.open().Fill("q", "m")
		command := to.command("migrate", "--from", from.login())
		out, err := command.StdoutPipe()
		target.Must(t, err)
		target.Must(t, command.Start())
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.Contains(lines.Text(), "waiting for") {
				return command
			}
		}
		t.Fatalf("it did not wait: %v", command.Wait())
		return nil
	}
	first, second := start(), start()
	target.Must(t, first.Process.Kill())
	_ = first.Wait() // it was killed
	target.Eventually(t, "the first pull to end", func() bool { return strings.Contains(to.process.Log(), "pulled messages") })
	to.must("DELETE faults", nil)
	_ = second.Wait() // it may have missed what the first gave back
	migrate(t, from, to, 0, "None is left")
	to.expectFull("q")
}

func TestMigratePushesNothingOutOfAQueue(t *testing.T) {
	for _, limit := range []string{"max-length", "max-length-bytes"} {
		t.Run(limit, func(t *testing.T) {
			from, to := oldAndNew(t)
			from.queue("q", fragile)
			from.must("PUT policies/$V/p", object{"pattern": "^q$", "definition": object{limit: 3}})
			migrate(t, from, to, 0, "Moved 0 messages.")
			from.open().Fill("q", "3", "4")
			here := to.open()
			here.Fill("q", "1", "2")
			migrate(t, from, to, 69, "length limit")
			migrate(t, from, to, 69, "length limit")
			target.ExpectBodies(t, here.Drain("q"), "1", "2", "3")
			migrate(t, from, to, 0, "Moved 1 messages.")
			target.ExpectBodies(t, here.Drain("q"), "4")
		})
	}
}

func TestMigrateKeepsARefusedMessageHoweverOftenItRuns(t *testing.T) {
	from := source(t)
	to, relax := startStrict(t)
	to.vhost = from.vhost
	from.queue("q", object{"x-queue-type": "quorum", "x-delivery-limit": 1})
	old := from.open()
	old.Send("", "q", tooLarge)
	old.Fill("q", numbers(1, 20)...)
	migrate(t, from, to, 69, "1 messages went back")
	migrate(t, from, to, 69, "published anew")
	migrate(t, from, to, 69, `id "big"`)
	relax()
	migrate(t, from, to, 0, "Moved 1 messages.")
	expectInOrder(t, to.open().Subscribe("q", true, nil), append(numbers(1, 20), string(tooLarge.Body)))
}

func TestMigrateLeavesWhatASelectorHereWouldDrop(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("q", object{})
	old := from.open()
	old.Send("", "q", amqp.Publishing{Headers: amqp.Table{"wanted": true}, Body: []byte("1")})
	old.Fill("q", "2")
	to.newVHost(to.vhost).queue("q", object{"x-selector": "wanted = TRUE"})
	migrate(t, from, to, 69, "was returned", "--messages-only")
	if left := target.Bodies(old.Drain("q")); !slices.Contains(left, "2") {
		t.Errorf("the old queue has %q", left)
	}
	target.ExpectBodies(t, []amqp.Delivery{to.open().Take("q", true)}, "1")
}

func TestMigrateIntoAClusterLosesNothingAtALimit(t *testing.T) {
	from := alone(t)
	from.queue("q", fragile)
	from.open().Fill("q", numbers(1, 5)...)
	from.limit("q", 2)
	c := clustertest.Start(t, 3)
	var queue struct{ Leader string }
	c.Nodes[0].API("POST", "definitions", from.must("GET definitions", nil), nil)
	target.Eventually(t, "a leader", func() bool {
		c.Nodes[0].Get("queues/%2F/q", &queue)
		return queue.Leader != ""
	})
	leader := c.Named(queue.Leader)
	c.Without(leader)[0].CtlFails("length limit", "migrate", "--from", from.login())
	leader.Ctl("migrate", "--from", from.login())
	target.ExpectBodies(t, leader.Open().Drain("q"), numbers(1, 5)...)
}

func TestMigrateGoesBackForWhatComesBehindIt(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("a", object{})
	from.queue("b", object{})
	old := from.open()
	old.Fill("b", "1")
	to.must("PUT faults/hold", object{"kind": "alarm"})
	command := to.command("migrate", "--from", from.login())
	target.Must(t, command.Start())
	to.await(1, "connections", "state", "blocked")
	old.Fill("a", "late")
	to.must("DELETE faults", nil)
	target.Must(t, command.Wait())
	target.ExpectBodies(t, to.open().Drain("a"), "late")
}

func TestMigrateFailsWhileMessagesAreOutOfReach(t *testing.T) {
	from, to := oldAndNew(t)
	from.queue("q", object{})
	old := from.open()
	old.Fill("q", "held")
	held := old.Take("q", false)
	migrate(t, from, to, 75, "a consumer holds them")
	target.Must(t, held.Nack(false, true))
	old.AwaitDepth("q", 1)
	migrate(t, from, to, 0, "Moved 1 messages.")
	if from.process != nil {
		from.must("PUT exchanges/$V/later", object{"type": "x-delayed-message", "arguments": object{"x-delayed-type": "fanout"}})
		old.Send("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}})
		migrate(t, from, to, 75, "left in exchange 'later'")
	}
}

func TestMigrateLeavesOutOnlyTheBacklogsOfTheOldBrokersOwnLinks(t *testing.T) {
	from, to := oldAndNew(t)
	own, remote := from.newVHost(from.vhost+"/down"), startLeveret(t)
	t.Cleanup(func() { own.must("DELETE vhosts/$V", nil) })
	for _, down := range []*site{own, remote} {
		down.topic("k")
	}
	own.federate("exchanges", "x", object{"uri": from.localURI()})
	remote.federate("exchanges", "x", object{"uri": from.uri()})
	remote.process.Stop()
	from.open().Send("x", "k", text("before"))
	own.open().AwaitDepth("q", 1)

	migrate(t, from, to, 0, "Moved 2 messages.")
	to.in(own.vhost).await(1, "federation-links/$V", "status", "running")
	if unread := to.await(1, "queues/$V", "consumers", 0.0)[0]; unread["messages"] != 1.0 {
		t.Errorf("the other broker's backlog is %v", unread)
	}
	to.await(2, "exchanges/$V", "type", "x-federation-upstream")
}

func (s *site) names(path, field string) string {
	var names []string
	for _, row := range s.list(path) {
		names = append(names, row[field].(string))
	}
	return strings.Join(names, " ")
}

func (s *site) addAdministrator(name string) {
	s.must("PUT users/"+name, object{"password": name, "tags": "administrator"})
}

func TestMigrateRemovesTheDefaultsThatTheOldBrokerLacked(t *testing.T) {
	from := alone(t)
	from.addAdministrator("admin")
	from.newVHost("app").queue("q", object{})
	from.in("app").open().Fill("q", "1")
	from.user = "admin"
	from.in("app").must("PUT permissions/$V/admin", object{"configure": ".*", "write": ".*", "read": ".*"})
	expect := func(to *site, users, vhosts, permitted string) {
		t.Helper()
		to.user = "admin"
		got := []string{to.names("users", "name"), to.names("vhosts", "name"), to.names("permissions", "user")}
		if want := []string{users, vhosts, permitted}; !slices.Equal(got, want) {
			t.Errorf("got the users, vhosts and permissions %q, want %q", got, want)
		}
	}

	// The import would give guest, who runs it, permissions in the new vhost.
	from.must("DELETE permissions/app/guest", nil)
	from.must("DELETE permissions/%2F/guest", nil)
	to := startLeveret(t)
	migrate(t, from, to, 0, "Moved 1 messages.")
	expect(to, "admin guest", "/ app", "admin")

	from.must("DELETE users/guest", nil)
	from.must("DELETE vhosts/%2F", nil)
	to = startLeveret(t)
	migrate(t, from, to, 0, "Would delete the default user 'guest'", "--dry-run")
	migrate(t, from, to, 0, "guest stays", "--messages-only", "-p", to.newVHost("app").declaring("q").vhost)
	migrate(t, from, to, 0, "Deleting the default user 'guest'")
	expect(to, "admin", "app", "admin")

	// These were made on purpose.
	to = startLeveret(t)
	to.addAdministrator("own")
	to.declaring("mine").user = "own"
	to.must("PUT users/guest", object{"password": "changed", "tags": ""})
	migrate(t, from, to, 0, "Keeping the user 'own'")
	expect(to, "admin guest own", "/ app", "guest admin own")
}

// docs/moving-from-rabbitmq.md starts the new node like this, since RabbitMQ's files may let guest in from anywhere.
func TestMigrateIntoANodeThatNeverHadADefaultUser(t *testing.T) {
	from := alone(t)
	from.addAdministrator("admin")
	from.user = "admin"
	from.must("PUT permissions/$V/admin", object{"configure": ".*", "write": ".*", "read": ".*"})
	from.declaring("q").open().Fill("q", "1")
	from.must("DELETE users/guest", nil)
	none := filepath.Join(t.TempDir(), "none.json")
	target.Must(t, os.WriteFile(none, []byte("{}\n"), 0o600))
	to := startLeveret(t, "--load-definitions", none)
	if status, _ := to.call("guest", "GET whoami", nil); status != 401 {
		t.Errorf("guest gets the status %d", status)
	}
	command := exec.Command(process.Binary(t), "migrate", "-n", to.name, "--from", from.login())
	command.Env = to.process.Env
	if out, err := command.CombinedOutput(); err != nil || !strings.Contains(string(out), "Moved 1 messages.") {
		t.Fatalf("%v\n%s", err, out)
	}
	to.user = "admin"
	if users := to.names("users", "name"); users != "admin" {
		t.Errorf("the users are %q", users)
	}
}

func (s *site) declaring(queue string) *site {
	s.queue(queue, object{})
	return s
}

// These are the steps of docs/moving-from-rabbitmq.md.
func TestTransientMessagesMoveByWayOfAnInterimNode(t *testing.T) {
	from, interim := oldAndNew(t)
	queues := map[string]object{"durable": {"durable": true}, "transient": {"durable": false}, "auto": {"durable": false, "auto_delete": true}}
	old := from.open()
	for name, settings := range queues {
		from.must("PUT queues/$V/"+name, settings)
		old.Send("", name, text("1"))
		old.Send("", name, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("2")})
	}
	migrate(t, from, interim, 0, "Moved 6 messages. None is left.")
	final := startLeveret(t).in(from.vhost)
	migrate(t, interim, final, 0, "Moved 6 messages. None is left.")
	interim.process.Stop()
	for name := range queues {
		target.ExpectBodies(t, final.open().Drain(name), "1", "2")
	}
}

func TestMigrateCanBeInterrupted(t *testing.T) {
	for _, victim := range []string{"command", "source", "target"} {
		t.Run(victim, func(t *testing.T) {
			from, to := oldAndNew(t)
			from.queue("q", object{})
			f := &flow{key: "q", arrived: map[string]bool{}}
			f.publishOnce(from.open(), 12_000)
			// Slow confirms make it last until it is interrupted.
			to.must("PUT faults/slow", object{"kind": "delay", "delay_ms": 900})
			command := to.command("migrate", "--from", from.login())
			out, err := command.StdoutPipe()
			target.Must(t, err)
			target.Must(t, command.Start())
			midway := false
			for lines := bufio.NewScanner(out); !midway && lines.Scan(); {
				midway = strings.HasSuffix(lines.Text(), " of 12000") && !strings.Contains(lines.Text(), " 0 of")
			}
			if !midway {
				t.Fatalf("it ended with no report of progress: %v", command.Wait())
			}
			killed := map[string]*site{"source": from, "target": to}[victim]
			if killed == nil {
				target.Must(t, command.Process.Kill())
			} else {
				killed.kill()
			}
			_, _ = io.Copy(io.Discard, out)
			if command.Wait() == nil {
				t.Error("it ended well")
			}
			if killed != nil {
				killed.revive()
			}
			to.must("DELETE faults", nil)
			to.await(0, "connections", "user_provided_name", "Migration")
			old := from.open()
			target.Eventually(t, "the source to take back what was on its way", func() bool { return old.Inspect("q").Consumers == 0 })
			migrate(t, from, to, 0, "None is left")
			f.expectAll(t, to)
		})
	}
}
