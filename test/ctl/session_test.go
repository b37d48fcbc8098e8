package ctl_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// toolsVariable names a directory with RabbitMQ's own rabbitmqctl and its kin. The session then runs against
// the node $RABBITMQ_NODENAME, whose AMQP URL is $LEVERET_TEST_URL. It resets that node and shuts it down.
const toolsVariable = "LEVERET_TEST_RABBITMQ_SBIN"

// step is a command of testdata/session.txt, which explains its own format.
type step struct {
	line    int
	command string
	want    []string
	status  int
}

func TestSession(t *testing.T) {
	t.Parallel()
	side, url := "rabbitmq", os.Getenv(target.URLVariable)
	sh := &shell{t, t.TempDir(), append(os.Environ(), "PATH="+os.Getenv(toolsVariable)+":"+os.Getenv("PATH"))}
	if os.Getenv(toolsVariable) == "" {
		broker, ours := start(t, "--node-name", "session@localhost")
		side, url, sh = "leveret", broker.AMQPURL, ours
		sh.env = append(sh.env, "RABBITMQ_NODENAME=session@localhost")
	}
	node := strings.TrimSpace(sh.ok("echo $RABBITMQ_NODENAME"))
	for _, s := range readSession(t, side) {
		if s.command == "@connect" {
			connectToShop(t, url)
			continue
		}
		stdout, stderr, status := sh.run(s.command)
		got := slices.Collect(strings.Lines(strings.ReplaceAll(stdout, node, "NODE")))
		if status != s.status || !matches(got, s.want, strings.HasSuffix(s.command, "# in any order")) || status != 0 && stderr == "" {
			t.Errorf("session.txt:%d: %s\ngot exit status %d and\n%s%s\nwant %d and\n%s",
				s.line, s.command, status, strings.Join(got, ""), stderr, s.status, strings.Join(s.want, "\n"))
		}
	}
}

func readSession(t *testing.T, side string) (steps []*step) {
	text, err := os.ReadFile("testdata/session.txt")
	target.Must(t, err)
	for i, line := range strings.Split(string(text), "\n") {
		if only, rest, _ := strings.Cut(line, ">"); only == side {
			line = strings.TrimPrefix(rest, " ")
		} else if only == "leveret" || only == "rabbitmq" || line == "" || line[0] == '#' {
			continue
		}
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			steps = append(steps, &step{line: i + 1, command: command})
		} else if status, ok := strings.CutPrefix(line, "exit "); ok {
			steps[len(steps)-1].status, err = strconv.Atoi(status)
			target.Must(t, err)
		} else {
			last := steps[len(steps)-1]
			last.want = append(last.want, strings.NewReplacer("→", "\t", "¶", "").Replace(line))
		}
	}
	return steps
}

func matches(got, want []string, anyOrder bool) bool {
	got = slices.Clone(got)
	for _, line := range want {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", "[^\t]+") + "\n$")
		i := slices.IndexFunc(got, pattern.MatchString)
		if i < 0 || i > 0 && !anyOrder {
			return false
		}
		got = slices.Delete(got, i, i+1)
	}
	return len(got) == 0
}

// connectToShop leaves a consumer that holds one of three messages.
func connectToShop(t *testing.T, url string) {
	ch := target.DialURL(t, url, amqp.Config{Vhost: "shop", Properties: amqp.Table{"connection_name": "till"}}).Open()
	target.Must(t, ch.ExchangeDeclare("events", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
	for name, arguments := range map[string]amqp.Table{
		"orders": {"x-max-length": 100, "x-queue-type": "classic"}, `a "b"/订单`: {"x-queue-type": "classic"},
	} {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		target.Must(t, err)
	}
	ch.Bind("orders", "order.#", "events", amqp.Table{"t": true, "n": amqp.Table{"f": 1.5}})
	ch.Fill("orders", "hello", "hello", "hello")
	target.Must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume("orders", "clerk", false, false, false, false, amqp.Table{"x-priority": 1})
	target.Must(t, err)
	target.Receive(t, deliveries)
}
