package cluster_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

// The load publishes each message to two quorum queues. It consumes one, and lets the other keep all.
const (
	loadExchange, flowing, kept = "amq.fanout", "flowing", "kept"
	loadBatch                   = 20
	loadPause                   = 10 * time.Millisecond
)

// load is a publisher and a consumer on each node, which connect again whenever they must.
type load struct {
	t       testing.TB
	cancel  context.CancelFunc
	running sync.WaitGroup
	// How many messages have been confirmed and delivered through each node.
	confirms, deliveries map[*clustertest.Node]*atomic.Int64

	mu                        sync.Mutex
	sent, confirmed, consumed map[string]bool
}

func startLoad(t testing.TB, c *clustertest.Cluster) *load {
	ch := c.Nodes[0].Open()
	for _, queue := range []string{flowing, kept} {
		_, err := ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1})
		target.Must(t, err)
		ch.Bind(queue, "", loadExchange, nil)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &load{
		t: t, cancel: cancel, confirms: map[*clustertest.Node]*atomic.Int64{}, deliveries: map[*clustertest.Node]*atomic.Int64{},
		sent: map[string]bool{}, confirmed: map[string]bool{}, consumed: map[string]bool{},
	}
	for _, n := range c.Nodes {
		confirms, deliveries := new(atomic.Int64), new(atomic.Int64)
		l.confirms[n], l.deliveries[n] = confirms, deliveries
		l.running.Go(func() {
			reconnect(ctx, n, func(ch *amqp.Channel, attempt int) { l.publish(ch, fmt.Sprint(n.Name, "/", attempt), confirms) })
		})
		l.running.Go(func() { reconnect(ctx, n, func(ch *amqp.Channel, _ int) { l.consume(ch, deliveries) }) })
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) stop() {
	l.cancel()
	l.running.Wait()
}

func reconnect(ctx context.Context, n *clustertest.Node, use func(ch *amqp.Channel, attempt int)) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		attemptCtx, end := context.WithCancel(ctx)
		conn, err := amqp.DialConfig(n.AMQPURL, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
			socket, err := net.Dial(network, address)
			if err == nil {
				context.AfterFunc(attemptCtx, func() { _ = socket.Close() })
			}
			return socket, err
		}})
		if err == nil {
			if ch, err := conn.Channel(); err == nil {
				use(ch, attempt)
			}
		}
		end()
		time.Sleep(loadPause)
	}
}

func (l *load) note(set map[string]bool, body string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set[body] = true
}

func (l *load) publish(ch *amqp.Channel, publisher string, count *atomic.Int64) {
	if ch.Confirm(false) != nil {
		return
	}
	for number := 0; ; time.Sleep(loadPause) {
		pending := map[string]*amqp.DeferredConfirmation{}
		for range loadBatch {
			number++
			body := fmt.Sprintf("%s %09d", publisher, number)
			l.note(l.sent, body)
			confirm, err := ch.PublishWithDeferredConfirm(loadExchange, "", false, false, amqp.Publishing{Body: []byte(body)})
			if err != nil {
				return
			}
			pending[body] = confirm
		}
		for body, confirm := range pending {
			if confirm.Wait() {
				l.note(l.confirmed, body)
				count.Add(1)
			}
		}
	}
}

func (l *load) consume(ch *amqp.Channel, count *atomic.Int64) {
	if ch.Qos(loadBatch, 0, false) != nil {
		return
	}
	deliveries, err := ch.Consume(flowing, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		l.note(l.consumed, string(d.Body))
		count.Add(1)
		_ = d.Ack(false) // the loop ends with the channel
	}
}

// awaitProgress waits until messages that are published from now on have been confirmed, and some delivered, through each of the nodes.
func (l *load) awaitProgress(nodes ...*clustertest.Node) {
	l.t.Helper()
	for _, n := range nodes {
		confirms, deliveries := l.confirms[n].Load(), l.deliveries[n].Load()
		target.Eventually(l.t, "confirms from "+n.Name, func() bool { return l.confirms[n].Load() > confirms+loadBatch })
		target.Eventually(l.t, "deliveries from "+n.Name, func() bool { return l.deliveries[n].Load() > deliveries+loadBatch })
	}
}

// check takes what is left in the two queues of a load that has stopped.
func (l *load) check(unconsumed, all []string) {
	l.t.Helper()
	last, held, flowed := map[string]string{}, map[string]bool{}, l.consumed
	for _, body := range all {
		publisher, number, _ := strings.Cut(body, " ")
		if number <= last[publisher] {
			l.t.Fatalf("%q comes after number %s", body, last[publisher])
		}
		last[publisher], held[body] = number, true
	}
	for _, body := range unconsumed {
		flowed[body] = true
	}
	for queue, got := range map[string]map[string]bool{kept: held, flowing: flowed} {
		for body := range l.confirmed {
			if !got[body] {
				l.t.Fatalf("%s has lost %q", queue, body)
			}
		}
		for body := range got {
			if !l.sent[body] {
				l.t.Fatalf("%s has invented %q", queue, body)
			}
		}
	}
}

type replicated struct {
	Leader   string
	Messages int
	Replicas []struct {
		State string
		Lag   int
	}
}

func leaderOf(t testing.TB, c *clustertest.Cluster, asked *clustertest.Node, queue string) *clustertest.Node {
	t.Helper()
	var q replicated
	target.Eventually(t, "a leader for "+queue, func() bool {
		asked.Get("queues/%2F/"+queue, &q)
		return q.Leader != ""
	})
	return c.Named(q.Leader)
}

// contents consumes a queue without settling anything.
func contents(t testing.TB, n *clustertest.Node, queue string) []string {
	t.Helper()
	ch := n.Open()
	count := ch.Inspect(queue).Messages
	defer func() { target.Must(t, ch.Conn.Close()) }()
	return target.Bodies(target.ReceiveN(t, ch.Subscribe(queue, false, nil), count))
}

// readEveryReplica ends the cluster. It boots each node alone, checks that all hold the same, and returns that by queue.
func readEveryReplica(t *testing.T, c *clustertest.Cluster, queues ...string) map[string][]string {
	t.Helper()
	clustertest.AwaitRunning(c.Nodes...)
	for _, queue := range queues {
		awaitReplicas(t, c.Nodes[0], queue, c.Nodes...)
		c.Nodes[0].Open().Fill(queue, "end")
	}
	for _, queue := range queues {
		leader := leaderOf(t, c, c.Nodes[0], queue)
		target.Eventually(t, "the replicas of "+queue+" to catch up", func() bool {
			var q replicated
			leader.Get("queues/%2F/"+queue, &q)
			lag := 0
			for _, r := range q.Replicas {
				lag += r.Lag
			}
			return lag == 0
		})
	}
	for _, n := range c.Nodes {
		n.Stop()
	}
	agreed := map[string][]string{}
	for i, n := range c.Nodes {
		n.Ctl("force_boot", "--data-dir", n.DataDir)
		n.Start()
		for _, queue := range queues {
			got := contents(t, n, queue)
			if len(got) == 0 || got[len(got)-1] != "end" {
				t.Fatalf("the replica of %s on %s, with %d messages, lacks the last", queue, n.Name, len(got))
			}
			got = got[:len(got)-1]
			if i > 0 && strings.Join(got, "\n") != strings.Join(agreed[queue], "\n") {
				t.Fatalf("the replica of %s on %s differs from the first: it has %d messages, against %d", queue, n.Name, len(got), len(agreed[queue]))
			}
			agreed[queue] = got
		}
		n.Stop()
	}
	return agreed
}
