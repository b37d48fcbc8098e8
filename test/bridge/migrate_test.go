package bridge

import (
	"bufio"
	"io"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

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
	migrate(t, from, to, 0, "Moved 4 messages.")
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
	to.newVHost(to.vhost).queue("q", object{"x-max-length": 1, "x-overflow": "reject-publish"})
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
