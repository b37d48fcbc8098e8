// Package conformance_test checks, from outside, that a broker behaves as
// RabbitMQ's clients expect. It starts Leveret unless LEVERET_TEST_URL names
// another broker, whose login must be guest/guest:
//
//	LEVERET_TEST_URL=amqp://guest:guest@127.0.0.1:5672/ go test ./test/conformance
//
// Every test passes on RabbitMQ 4.2, except those that call target.Differs.
package conformance_test

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

func TestMain(m *testing.M) {
	// Tests mostly wait on the broker, so more run at once than there are
	// cores. A -parallel flag, parsed later, still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// runParallel runs a parallel subtest on the broker of t.
func runParallel(t *testing.T, name string, test func(t *testing.T)) {
	target.URL(t)
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// describe names a queue or exchange as reply texts do.
func describe(t *testing.T, kind, name string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, target.Vhost(t))
}

func notFoundText(t *testing.T, kind, name string) string {
	return "NOT_FOUND - no " + describe(t, kind, name)
}

// numerals returns "0", "1" and so on, n in all.
func numerals(n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = strconv.Itoa(i)
	}
	return bodies
}

// filledQueue declares a queue that holds numerals(n).
func filledQueue(ch *target.Chan, n int) string {
	queue := ch.Queue(nil)
	ch.Fill(queue, numerals(n)...)
	return queue
}

func textMessage(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

func expectReady(t *testing.T, ch *target.Chan, queue string, want int) {
	t.Helper()
	if got := ch.Inspect(queue).Messages; got != want {
		t.Fatalf("queue has %d ready messages, want %d", got, want)
	}
}

// awaitQueueGone waits until a passive declare gets a 404.
func awaitQueueGone(t *testing.T, queue string) {
	t.Helper()
	conn := target.Dial(t)
	target.Eventually(t, "the deletion of "+queue, func() bool {
		ch := conn.Open()
		_, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
		return err != nil && ch.CloseReason().Code == amqp.NotFound
	})
}
